"""The blocks of release 0.1.0's manual run, and so do programs that use the names in its text."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import accelcheck
from accelcheck.operators import dense

pytestmark = pytest.mark.usefixtures("release")

TOP_TESTS = """
import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles

@cocotb.test()
async def reset(dut):
    Clock(dut.clk, 10, "ns").start()
    dut.rst_n.value = 0
    await ClockCycles(dut.clk, 2)
    assert dut._name == "accel_top"

@cocotb.test()
async def left_out(dut):
    assert False
"""
PIPELINE = """
module net_wrapper(input clk, input [23:0] model_inp, output [29:0] model_out);
    reg [29:0] stages[0:5];
    integer i;
    always @(posedge clk) begin
        for (i = 0; i < 3; i = i + 1) stages[0][10*i+:10] <= $signed(model_inp[4*i+:4]) + $signed(model_inp[4*i+12+:4]);
        for (i = 1; i < 6; i = i + 1) stages[i] <= stages[i-1];
    end
    assign model_out = stages[5];
endmodule
"""
BOARD = """
[System_Config.My_Board]
core_clock=200e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
OffChipFlash_clock_scale=0.125

[Memory_Mode.Shared_Sram]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""


@pytest.fixture
def all_pass(outcomes):
    def run(*arguments):
        found = outcomes(*arguments)
        assert set(found.values()) == {"passed"}
        return list(found)

    return run


@pytest.mark.parametrize(
    ("program", "needs", "options"),
    [
        ("software", "onnx", ""),
        ("fpga", "cocotb", "--target pynq"),
        ("rewrites", "qonnx", "--target cpu"),
        ("cpu", "onnxruntime", "--target cpu"),
        ("ethosu", "ethosu.vela", "--target ethos-u55-256"),
    ],
)
def test_programs(all_pass, program, needs, options):
    pytest.importorskip(needs)
    all_pass(f"programs/test_{program}.py", *options.split())


def test_hooks_in_a_conftest(all_pass, monkeypatch):
    monkeypatch.chdir("programs")
    assert all_pass("test_hooks.py") == ["test_dense[desk-exact-red]", "test_dense[rack-exact-red]"]
    desk, rack = map(json.loads, Path("reported.jsonl").read_text().splitlines())
    assert (desk["target"], rack["target"], desk["backend"]) == ("desk", "rack", "exact")
    assert (desk["verdict"], desk["evidence"], desk["error"], desk["used"]) == ("passed", "executed", None, ["exact"])
    assert desk["metrics"]["estimated_cycles_per_frame"] == 64
    checks = [[*words, message.partition(";")[0]] for *words, message in desk["checks"]]
    assert ["outputs", "passed", "executed", "8 of 8 frames exact"] in checks


def test_the_readmes_test_with_the_manuals_conftest(block, python):
    assert block("README") == block("pytest")
    Path("test_network.py").write_text(block("README"))
    Path("conftest.py").write_text(block("pytest", index=1))
    printed = python("-m", "pytest", "test_network.py", "-s", "-m", "vivado", "--model", "tfc", "--bits", "w2a2")
    assert "test_network[pynq-z1-dataflow-tfc-w2a2] passed {" in printed
    assert "1 passed" in printed


@pytest.mark.parametrize(
    ("page", "needs", "target"),
    [("operators", "onnxruntime", "cpu"), ("rewrites", "qonnx", "cpu"), ("ethos-u", "ethosu.vela", "ethos-u55-256")],
)
def test_a_pages_test(block, all_pass, page, needs, target):
    pytest.importorskip(needs)
    Path("test_page.py").write_text("import pytest\n" + block(page))
    Path("known_faults.toml").write_text(block("known-faults", "toml"))
    all_pass("test_page.py", "--target", target)


def test_own_rtl_and_cocotb_tests(block, all_pass, monkeypatch):
    pytest.importorskip("cocotbext.axi")
    shutil.copy("written/net.onnx", "examples/own-rtl")
    monkeypatch.chdir("examples/own-rtl")
    # The pages set LANES to 8, at which the example cannot keep its estimate.
    Path("design.toml").write_text(Path("design.toml").read_text().replace('"CYCLES"', "4"))
    Path("top_tests.py").write_text(TOP_TESTS)
    Path("test_pages.py").write_text(block("own-rtl") + block("simulation"))
    assert all_pass("test_pages.py") == ["test_net", "test_registers", "test_network[pynq-z1-dataflow]"]


def test_a_pipeline_with_no_handshake(block):
    Path("src").mkdir()
    Path("src/net.v").write_text(PIPELINE)
    Path("design.toml").write_text(block("own-rtl", "toml", 1))
    inputs = [[-8, 7, 0, -8, 7, 1], [1, 2, 3, 4, 5, 6]]
    accelcheck.Bench().rtl("design.toml").run(inputs=inputs, expect=[[-16, 14, 1], [5, 7, 9]]).assert_passed()


def test_the_script(block):
    exec(block("architecture"), names := {})
    assert names["build"].bench.result().verdict == "passed"


def test_the_outline_of_a_backend(block):
    exec(block("writing-a-backend"), names := {"accelcheck": accelcheck})
    (backend,) = names["accelcheck_backends"]()
    assert accelcheck.Bench("cpu", backend).backend.name == "mine"


def test_a_config_on_a_target_of_ones_own(block):
    Path("arty.toml").write_text(block("settings", "toml"))
    Path("config.json").write_text(block("dataflow", "json"))
    build = accelcheck.Bench("arty.toml").compile("tfc-w2a2", config="config.json")
    assert {"PE": 16, "SIMD": 49, "ram_style": "block"}.items() <= build.config["MatMul_0"].items()
    assert (build.config["MatMul_1"]["PE"], build.fifo_depths["MatMul_1_in_fifo"]) == (2, 32)
    assert build.fifo_depths["MatMul_2_in_fifo"] == 16
    build.assert_check("resources")


def test_a_package_of_rewrites(block):
    pytest.importorskip("qonnx")
    from accelcheck.operators import conv2d
    from accelcheck.rewrites import Rewriter

    exec(block("rewrites", index=1).replace("/opt/qonnx-dev/bin/python", sys.executable), names := {})
    rewritten = Rewriter()(conv2d(), names["lower"])
    rewritten.assert_kept(changed=True)
    assert "MatMul" in rewritten.ops


def test_offload_on_a_second_tvm(block):
    pytest.importorskip("tvm")
    from accelcheck.models.writer import Writer
    from accelcheck.rewrites import model_of

    writer = Writer()
    sums = writer.node("Conv", writer.input("x", (1, 1, 4, 4)), writer.constant([[[[1, 2], [3, 4]]]]))
    names = {"model": model_of(writer, writer.node("Floor", writer.node("Relu", sums)))}
    exec(block("cpu").replace("/opt/tvm-0.26/bin/python", sys.executable), names)
    names["accel"] = accelcheck.Bench("cpu", *names["accelcheck_backends"]())
    exec(block("operators", index=1), names)
    assert names["accel"].result().backend == "tvm-old"


def test_velas_reports_for_a_board_of_ones_own(block, cli):
    pytest.importorskip("ethosu.vela")
    Path("board.toml").write_text(block("ethos-u", "toml"))
    Path("my_board.ini").write_text(BOARD)
    status, printed = cli("verify", "ds-cnn", "--target", "board.toml", "--frames", 2, "--out", "out")
    assert status == 0, printed
    next(Path("out").rglob("*_per-layer.csv")).rename("kws_per-layer.csv")
    next(Path("out").rglob("*_summary_*.csv")).rename("kws_summary_Ethos_U55_High_End_Embedded.csv")
    exec(block("ethos-u", index=1), names := {})
    layers, totals = names["layers"], names["totals"]
    assert (totals.system_config, totals.clock_hz) == ("My_Board", 200e6)
    assert sum(layer.macs for layer in layers) == totals.macs > 0
    with pytest.raises(accelcheck.BadInput, match=r"absent\.csv"):
        names["read_layers"]("absent.csv")


def test_litert():
    pytest.importorskip("ai_edge_litert")
    accelcheck.Bench("cpu", "litert").compile(dense()).run(frames=4).assert_passed()


def test_synthesis_and_its_netlist(block):
    bench = accelcheck.Bench("pynq")
    # The rest needs Vivado and a board.
    exec(block("synthesis").partition('    build.stage("vivado")')[0], names := {})
    try:
        names["test_all_the_way"](bench)
    except accelcheck.MissingTool as error:
        pytest.skip(str(error))
    assert bench.result().metrics["yosys_lut"] > 0
    exec(block("synthesis", index=1), {"build": bench.rtl("examples/own-rtl/design.toml", "written/net.onnx")})
