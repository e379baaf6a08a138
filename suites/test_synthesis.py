"""Designs fit their part as estimated, meet their clock, and mean the same to synthesis as to simulation."""

import pytest

import accelcheck
from accelcheck_xilinx.vivado import find_vivado

pytestmark = pytest.mark.vivado
MODELS = ["tfc-w2a2", pytest.param("cnv-w1a1", marks=pytest.mark.slow)]


@pytest.fixture
def stage(accel, request):
    """The stage that the test is named for. Those take minutes, so they run only when required or among the slow."""
    name = "vivado" if "vivado" in request.node.originalname else "synthesis"
    if name not in accel.require and not request.node.get_closest_marker("slow"):
        pytest.skip(f"runs with --require {name}")
    if name == "vivado":
        find_vivado()
    return name


def compiled(accel, model):
    return accel.compile(model, target_fps=10_000 if model.name.startswith("tfc") else 1_000)


@accelcheck.matrix(model=MODELS)
def test_fits_by_yosys(accel, stage, model):
    build = compiled(accel, model)
    build.stage(stage)
    build.assert_check("resources")


@accelcheck.matrix(model=["tfc-w2a2", pytest.param("tfc-w4a4", marks=pytest.mark.slow)])
def test_netlist_matches_golden(accel, stage, model):
    run = compiled(accel, model).stage(stage).netlist().run(frames=10)
    run.assert_passed()


@accelcheck.matrix(model=MODELS)
def test_fits_and_meets_timing_in_vivado(accel, stage, model):
    build = compiled(accel, model)
    build.stage(stage)
    build.assert_check("resources")
    build.assert_check("timing")
