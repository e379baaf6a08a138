"""Release 0.1.0's examples run as they stand."""

import json
import re
import shlex
from pathlib import Path

import onnx
import pytest

from accelcheck.operators import conv2d

SUITE = """
import pytest
from accelcheck.operators import dense

@pytest.mark.vivado
def test_network(accel):
    accel.compile("tfc-w2a2", target_fps=10_000).run(frames=10, stall=0).assert_passed()

@pytest.mark.ethosu
def test_npu(accel):
    accel.compile(dense(dtype="int8")).assert_offloaded()

@pytest.mark.operators
def test_cpu(accel):
    accel.compile(dense()).run(frames=4).assert_passed()
"""


@pytest.fixture
def commands(release, monkeypatch):
    """Those of own-rtl's README, in its folder."""
    monkeypatch.chdir("examples/own-rtl")
    blocks = re.findall(r"```sh\n(.*?)```", Path("README.md").read_text(), re.DOTALL)
    return [shlex.split(line) for line in "".join(blocks).splitlines()]


def test_own_rtl_from_the_command_line(commands, python):
    function, export, model, _ = commands
    assert "100 of 100 frames exact [simulated]" in python("-m", *function)
    python(*export[1:])
    assert "8.0 cycles a frame against an estimate of 8" in python("-m", *model)


def test_own_rtl_from_pytest(commands, outcomes):
    pytest.importorskip("cocotbext.axi")
    assert outcomes(*commands[-1][1:]) == dict.fromkeys(["test_net[2]", "test_net[4]", "test_with_cocotb"], "passed")


def test_own_rtl_fails_as_its_readme_says(commands, python):
    source = Path("rtl/net.sv")
    source.write_text(source.read_text().replace("if (sum_ready)", "if (1)"))
    assert "failed  protocol" in python("-m", *commands[0], status=1)


def test_the_reference_backend(release, install, python):
    install(release / "examples/reference_backend")
    onnx.save(conv2d().proto, "model.onnx")
    verify = ("-m", "accelcheck", "verify", "--target", "cpu", "--backend", "reference", "--frames", 3)
    assert "passed  outputs" in python(*verify, "model.onnx")
    assert "only standard ONNX operators" in python(*verify, "tfc", status=2)


def test_the_nightly_plan(release, block, cli, monkeypatch):
    pytest.importorskip("ethosu.vela")
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "1")
    Path("suites").mkdir()
    Path("suites/test_flows.py").write_text(SUITE)
    Path("suites/baseline.json").write_text(block("baselines", "json"))
    status, printed = cli("nightly", "examples/nightly.toml")
    assert status == 0, printed
    cases = json.loads(Path("out/nightly/latest/summary.json").read_text())["cases"]
    assert {name.partition("::")[2]: case["status"] for name, case in cases.items()} == {
        "test_network[pynq-z1-dataflow]": "passed",
        "test_npu[ethos-u55-256-vela]": "passed",
        "test_cpu[cpu-onnxruntime]": "passed",
    }
