"""On a board, a design gives golden's outputs at its estimated rate."""

import pytest

import accelcheck
from accelcheck_xilinx.board import pool_of
from accelcheck_xilinx.farm.settings import read_farm

pytestmark = [pytest.mark.vivado, pytest.mark.board]


@pytest.fixture(autouse=True)
def _asked_for_and_present(accel, request):
    """A bitstream takes Vivado many minutes."""
    named = request.config.getoption("markexpr").split()
    if "board" not in {*accel.require, *named} and not request.node.get_closest_marker("slow"):
        pytest.skip("runs with --require board, or -m board")
    pool_of(read_farm()).require(accel.target.name)


@accelcheck.matrix(model=["tfc-w2a2", "tfc-w1a1", pytest.param("cnv-w1a1", marks=pytest.mark.slow)])
def test_on_board(accel, model):
    build = accel.compile(model, target_fps=10_000 if model.name.startswith("tfc") else 1_000)
    run = build.stage("board", frames=100)
    run.assert_passed()
    run.assert_throughput(at_least=0.9)
