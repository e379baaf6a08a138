"""Synthesis with the real Yosys, and the stages from the command line and the suites."""

import json
from pathlib import Path

import pytest

from accelcheck import Bench, CheckFailed, ToolError
from accelcheck.plugin import registry
from accelcheck_xilinx.overlay import read_overlay
from accelcheck_xilinx.reports import read_utilization
from accelcheck_xilinx.yosys import count_resources
from standins.designs import adders, plus_one
from standins.lab import tool

SMALL = ["tfc-w1a2", "--target", "pynq", "--frames", "3", "--stall", "0", "--target-fps", "400000"]


@pytest.fixture(autouse=True)
def _no_farm(lab):
    """Keeps this machine's own boards and Vivado out of reach."""


def test_the_count_replaces_the_estimate_and_fails_past_it_or_the_part():
    version = tool("yosys").version
    build = adders(Bench("pynq"), resources={"lut": 100})
    used = build.stage("synthesis").used
    assert 8 <= used["lut"] <= 300
    assert 9 <= used["ff"] <= 80
    build.assert_check("resources")
    assert f"Yosys {version} counts {used['lut']} of 53,200 lut (estimated 100)" in build.checks["resources"].message
    assert build.checks["resources"].evidence == "synthesized"
    for capacity, estimate, words in [(5, 100, "Too many lut"), (300, 2, "50% above the estimate of lut")]:
        small = registry.find_target("pynq").model_copy(update={"capacity": {"lut": capacity}})
        build = adders(Bench(small), resources={"lut": estimate})
        build.stage("synthesis")
        with pytest.raises(CheckFailed, match=words):
            build.assert_check("resources")


def test_a_compiled_design_is_near_its_estimate():
    tool("yosys")
    build = Bench("pynq").compile("tfc-w2a3", target_fps=30_000, config={"Defaults": {"depth": 8}})
    used = build.stage("synthesis").used
    assert {kind: build.metrics[f"estimated_{kind}"] for kind in used} == pytest.approx(used, rel=0.3)


def test_rtl_that_means_another_thing_to_synthesis_fails_in_the_netlist():
    tool("yosys"), tool("verilator")
    build = adders(Bench("pynq"), last=True)
    source = build.rtl / "adder.sv"
    source.write_text(source.read_text().replace("8'(STEP)", "\n`ifdef SYNTHESIS\n8'd3\n`else\n8'd1\n`endif\n"))
    build.run(3, expect=plus_one, stall=0).assert_passed()
    netlist = build.stage("synthesis").netlist()
    assert netlist.run(3, expect=plus_one, stall=0).checks["outputs"].status == "failed"
    netlist.run(3, expect=lambda frames: (frames + 3) % 256).assert_passed()


@pytest.mark.parametrize(
    ("line", "words"),
    [("absent part ();", "unknown module 'absent'"), ('logic m[4]; initial $readmemh("absent.mem", m);', "absent.mem")],
)
def test_what_yosys_cannot_read_is_an_error_with_its_log(line, words):
    tool("yosys")
    build = adders(Bench("pynq"))
    source = build.rtl / "adder.sv"
    source.write_text(source.read_text().replace("endmodule", f"{line}\nendmodule"))
    with pytest.raises(ToolError, match=words):
        build.stage("synthesis")
    assert words in build.record.files["yosys.log"].read_text()


def test_memories_made_of_luts_are_counted_and_no_cell_is_passed_over():
    cells = {"LUT6": 3, "RAM64M": 2, "SRLC32E": 1, "CARRY4": 9, "FDRE": 5, "RAMB36E1": 2, "RAMB18E1": 1, "DSP48E2": 4}
    assert count_resources(cells) == {"lut": 12, "ff": 5, "bram18": 5, "dsp": 4}
    with pytest.raises(ToolError, match="URAM288"):
        count_resources({"URAM288": 1})


@pytest.mark.parametrize(
    ("word", "words"), [("board", "there is no pynq-z1 board"), ("vivado", "Vivado is not installed")]
)
def test_a_required_stage_that_is_absent_exits_3_and_fails_pytest(cli, pytester, word, words):
    tool("verilator")
    status, said = cli("verify", *SMALL, "--require", word)
    assert (status, words in said) == (3, True)
    suites = ["--pyargs", "accelcheck_suites.test_synthesis", "accelcheck_suites.test_board"]
    result = pytester.runpytest_subprocess(*suites, "--target=pynq", f"--require={word}", "-p", "no:labgrid")
    assert result.ret == 1
    assert words in result.stdout.str()


def test_a_compiled_model_goes_through_vivado_to_a_board(lab, cli, tmp_path):
    tool("verilator")
    lab.vivado(luts=300)
    lab.configure(lab.boards(1, STANDIN_QUIET_CYCLES=1200))
    status, said = cli("verify", *SMALL, "--require", "vivado,board", "--out", tmp_path)
    assert status == 0, said
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["evidence"], result["used"]) == ("on-board", ["board", "dataflow", "simulation", "vivado"])
    metrics = result["metrics"]
    assert metrics["board_cycles_per_frame"] == pytest.approx(metrics["measured_cycles_per_frame"], rel=0.05)
    overlay = read_overlay(tmp_path / "overlay.bit", registry.find_target("pynq").part)
    assert (overlay.hwh, overlay.clock_mhz) == (tmp_path / "overlay.hwh", 100)
    assert [each.dma for each in overlay.senders + overlay.receivers] == ["send_00", "receive_00"]
    assert (
        read_utilization(Path(result["files"]["shell_utilization.rpt"]).read_text()).used["lut"] == metrics["shell_lut"]
    )
