"""Users' own cocotb tests, and the example that has some."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from accelcheck import BadInput, Bench
from accelcheck.flow.cocotb_tests import run_tests

EXAMPLE = Path(__file__).parents[2] / "examples" / "own-rtl"
HEADER = "import os\nimport cocotb\nfrom cocotb.triggers import Timer\n"
PASSES = "@cocotb.test()\nasync def passes(dut):\n    await Timer(1, 'ns')\n    assert len(dut.s_axis_tdata) == {}\n"
FAILS = "@cocotb.test()\nasync def fails(dut):\n    assert len(dut.aclk) == 2, 'a clock of two bits'\n"
SKIPPED = "@cocotb.test(skip=True)\nasync def skipped(dut):\n    assert False\n"


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "own rtl")


def shell(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", command], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    return done.returncode, done.stdout + done.stderr


def test_the_example_runs_as_its_page_says(example):
    pytest.importorskip("cocotbext.axi")
    page = (example / "README.md").read_text()
    commands = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    results = [shell(command, example) for command in commands]
    assert [status for status, _ in results] == [0, 0, 0], results
    assert all("100 of 100 frames exact" in output for _, output in results)
    assert "3 passed" in results[2][1]
    right, wrong, name = re.search(r"change `(.*?)` to `(.*?)` in `(.*?)`", page).groups()
    (example / name).write_text((example / name).read_text().replace(right, wrong))
    status, output = shell(commands[0], example)
    assert status == 1
    assert "failed  protocol: under random stalls" in output


def test_each_test_is_a_pytest_result(pytester):
    pytester.makepyfile(bench=HEADER + PASSES.format(16) + FAILS + SKIPPED)
    pytester.makepyfile(
        f"""
        def test_all(accel_rtl, accel_cocotb):
            accel_cocotb(accel_rtl.rtl({str(EXAMPLE)!r}), "bench.py")

        def test_one(accel_rtl, accel_cocotb):
            accel_cocotb(accel_rtl.rtl({str(EXAMPLE)!r}), "bench.py", only="passes")
        """
    )
    result = pytester.runpytest_subprocess("-v")
    result.stdout.fnmatch_lines(
        ["*test_all SUBPASSED?passes?*", "*test_all SUBFAILED?fails?*", "*test_all SUBSKIPPED?skipped?*"]
    )
    result.stdout.fnmatch_lines(["*test_all FAILED*", "*test_one PASSED*", "*a clock of two bits*"])
    assert result.ret == 1


@pytest.mark.parametrize(
    ("text", "options", "status", "message"),
    [
        ("", {}, "failed", "no test ran"),
        ("import absent\n", {}, "failed", "No module named 'absent'"),
        (PASSES.format(16), {"only": "other"}, "failed", "no test ran"),
        (PASSES.format(16) + "    os._exit(0)\n", {}, "failed", "no test ran: the simulator exited with status 0"),
        (PASSES.format(16) + "    while True: pass\n", {"seconds": 2}, "failed", "passed its time limit"),
        (SKIPPED, {}, "skipped", "every test was skipped"),
    ],
)
def test_no_result_is_never_a_pass(tmp_path, text, options, status, message):
    (tmp_path / "bench.py").write_text(HEADER + text)
    check, *_ = run_tests(Bench().rtl(EXAMPLE), tmp_path / "bench.py", **options)
    assert check.status == status
    assert message in check.message


def test_a_missing_module_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="is not a Python file"):
        run_tests(Bench().rtl(EXAMPLE), tmp_path / "gone.py")


def test_a_compiled_network_is_reached_through_its_top(tmp_path, icarus):
    build = Bench("pynq").compile("tfc-w1a1", target_fps=400_000)
    (tmp_path / "bench.py").write_text(HEADER + PASSES.format(build.graph.inputs[0].stream.bits))
    assert run_tests(build, tmp_path / "bench.py", engine=icarus)[0].message == "1 of 1 tests passed"


@pytest.mark.parametrize("engine", ["cocotb", "icarus"])
def test_a_design_s_own_error_fails_tests_that_pass(planted, tmp_path, request, engine):
    engine = request.getfixturevalue(engine) if engine == "icarus" else engine
    unchecked = "defines = {UNCHECKED = true}"
    drive = """
@cocotb.test()
async def runs(dut):
    cocotb.clock.Clock(dut.clk, 10, "ns").start(start_high=False)
    dut.rst.value, dut.s_tvalid.value, dut.m_tready.value, dut.s_tdata.value, dut.s_tkeep.value = 1, 1, 1, 0, 3
    await Timer(20, "ns")
    dut.rst.value = 0
    await Timer(200, "ns")
"""
    (tmp_path / "bench.py").write_text(f"{HEADER}import cocotb.clock\n{drive}")
    assert run_tests(planted("stage", "none", unchecked), tmp_path / "bench.py", engine=engine)[0].status == "passed"
    build = planted("stage", "error", unchecked)
    check, *_ = run_tests(build, tmp_path / "bench.py", engine=engine)
    assert check.status == "failed"
    assert "a soft error" in check.message
    assert "a soft error" in Path(build.bench.result().files["cocotb log"]).read_text()
