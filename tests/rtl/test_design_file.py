"""What design.toml may say, and what a mistake in it or in the RTL gets. Nothing here builds a simulator."""

import numpy as np
import onnx
import pytest

import accelcheck
from accelcheck import BadInput, Bench

PORTS = "input [15:0] s_tdata, input s_tvalid, output s_tready, output [15:0] m_tdata, output m_tvalid, input m_tready"
TOML = """\
top = "dut"
sources = ["dut.sv"]
{keys}
[streams.s]
dtype = "INT8"
{s}
[streams.m]
dtype = "INT8"
{m}
"""


@pytest.fixture
def write(designs):
    def design(keys="", s="", m="", more="input clk, input rst,", body="", ports=PORTS, toml=TOML):
        (designs / "dut.sv").write_text(
            f"module dut #(parameter N = 2, localparam L = 3) ({more} {ports});\n{body}\nendmodule\n"
        )
        (designs / "design.toml").write_text(toml.format(keys=keys, s=s, m=m), encoding="utf-8")
        return designs / "design.toml"

    return design


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"keys": "cycle_per_frame = 4"},
            "design.toml:3: cycle_per_frame: unknown key 'cycle_per_frame'. Did you mean",
        ),
        ({"keys": "cycles_per_frame = 0"}, "design.toml:3: cycles_per_frame: a frame takes one cycle at least"),
        ({"keys": "patience = = 3"}, "not valid TOML: Invalid value (at line 3"),
        ({"keys": "parameters = {M = 1}"}, "design.toml:3: parameters.M: unknown parameter of dut 'M'"),
        ({"keys": "parameters = {L = 1}"}, "unknown parameter of dut 'L'"),
        ({"keys": "parameters = {N = [1]}"}, "parameters.N: give a number or a string"),
        ({"keys": 'parameters = {N = "8\'h2"}'}, "would be passed as text"),
        ({"keys": 'defines = {"A B" = 1}'}, "design.toml:3: defines.A B: 'A B' cannot be defined"),
        ({"keys": 'clock = "clck"'}, "design.toml:3: clock: unknown one-bit input 'clck'. Did you mean 'clk'?"),
        ({"keys": "latency = 3"}, "latency: this is for outputs with no valid"),
        ({"keys": 'include_folders = ["sok"]'}, "include_folders: in "),
        ({"keys": 'memories = ["*.hex"]'}, "design.toml:3: memories: nothing matches '*.hex'"),
        ({"keys": 'unwatched = ["x"]'}, "unwatched: unknown inner link 'x'"),
        ({"keys": "ties = {rst = 2}"}, "ties.rst: 2 does not fit the 1 bit of rst"),
        ({"more": "input clk, input enable, input [3:0] mode,"}, "nothing drives the inputs enable, mode"),
        ({"more": "input [7:0] w_tdata, input w_tvalid, output w_tready,"}, "add a table [streams.w]"),
        ({"more": "input [2:0] s_tkeep,"}, "s_tkeep has 3 bits, which is neither one a byte nor one a lane"),
        ({"s": "lanes = 3"}, "design.toml:6: streams.s.lanes: 3 lanes of INT8 are 24 bits, and s_tdata has 16"),
        ({"s": "lanes = 1"}, "if the rest is padding, set padded = true"),
        ({"s": "lanes = 1.5"}, "design.toml:6: streams.s.lanes: give a whole number"),
        ({"s": 'lanes = "LANES"'}, "unknown parameter 'LANES'"),
        ({"s": 'direction = "out"'}, "`direction` is 'out', but s_tdata is an input"),
        ({"s": 'valid = "m_tvalid"'}, "this stream's valid must be a one-bit input"),
        ({"s": 'last = "m_tready"'}, "the port m_tready is already part of the stream s"),
        ({"s": 'valid = ""'}, "no valid was found for it"),
        ({"s": 'layout = "NHWC"'}, "no model was given"),
        ({"toml": TOML.replace("INT8", "INT2")}, "set `lanes`: how many INT2 elements the 16 bits of s_tdata hold"),
        ({"toml": TOML.replace("INT8", "float")}, "design.toml:5: streams.s.dtype: unknown data type 'float'"),
        ({"toml": TOML.replace('"dut"', '"dud"')}, "design.toml:1: top: unknown module 'dud'. Did you mean 'dut'?"),
        ({"toml": TOML.replace("dut.sv", "dut.vs")}, "unknown file 'dut.vs'. Did you mean 'dut.sv'?"),
        ({"toml": TOML.replace("streams.m", "streams.n")}, "design.toml:7: streams.n: unknown stream 'n'"),
        ({"toml": 'top = "dut"'}, "sources: Field required"),
        ({"body": "assign m_tdata = ;"}, "dut.sv:2:18: syntax error"),
        ({"body": "missing part ();"}, "dut.sv:2:1: Cannot find file containing module: 'missing'"),
        ({"body": '`include "gone.svh"'}, "dut.sv:2:10: Cannot find include file: 'gone.svh'"),
        ({"body": 'if (N < 3) $error("N is too small");'}, "dut.sv:2:12: N is too small"),
        ({"body": "ac_gate g (); endmodule module ac_gate;"}, "dut.sv:2: the testbench has a module named ac_gate"),
        ({"body": 'reg r[2]; initial $readmemh("é.mem", r);'}, "the memory file 'é.mem' was not found"),
        ({"body": "initial assert (N > 2);"}, "dut.sv:2: the design stops at once with these parameters"),
        ({"body": 'reg r[2]; initial $readmemh("w.mem", r);'}, "dut.sv:2: the memory file 'w.mem' was not found"),
        (
            {"more": "input a, input b,", "body": "reg x, y; always @(posedge a) x <= y; always @(posedge b) y <= !x;"},
            "the design has several clocks",
        ),
        (
            {"more": "input clk, rst_n,", "body": "int x; always @(posedge clk) if (rst_n) x <= 0; else x <= x + 1;"},
            "rst_n is named as active low but used as active high",
        ),
        (
            {"more": "bus b,", "body": "endmodule interface bus; logic x; endinterface module other;"},
            "Wrap the design in a module with plain ports",
        ),
    ],
)
def test_a_mistake_gets_its_file_line_and_cause(write, cli, change, message):
    status, output = cli("verify", "--rtl", write(**change))
    assert status == 2
    assert message in output


@pytest.mark.parametrize(
    ("reset", "body", "active_high"),
    [
        ("rst", "", True),
        ("aresetn", "", False),
        ("ap_rst_n", "", False),
        ("nRST", "", False),
        ("rst_ni", "", False),
        ("i_reset", "", True),
        ("reset", "int x; always @(posedge tick) if (!reset) x <= 0; else x <= x + 1;", False),
        ("reset", "reg x; wire r = ~reset; always @(posedge tick) if (r) x <= 0; else x <= s_tvalid;", False),
        ("rst", "int x, y; always @(posedge tick) if (rst || y[3]) begin x <= 0; y <= 0; end else x <= y;", True),
        ("clear", "int x; always @(posedge tick, negedge clear) if (!clear) x <= 0; else x <= x + 1;", False),
    ],
)
def test_clock_and_reset_are_read_from_the_rtl(write, reset, body, active_high):
    toml = write(more=f"input tick, input {reset},", body=f"{body} reg q; always @(posedge tick) q <= !q;")
    unit = Bench().rtl(toml).graph.units[0]
    assert (unit.clocks, unit.resets) == (("tick",), {reset: active_high})


def test_keys_override_what_is_read(write):
    keys = 'clock = ["A", "b"]\nreset = "go"\nreset_active = "LOW"\nties = {rst = 0, offset = -1}\nparameters = {n = 5}'
    toml = write(keys, "lanes = 1\npadded = true", "runs_ahead = true", "input a, b, go, rst, input [3:0] offset,")
    graph = Bench().rtl(toml).graph
    unit = graph.units[0]
    assert (unit.clocks, unit.resets, unit.ties) == (("a", "b"), {"go": False}, {"rst": 0, "offset": 15})
    assert unit.parameters == {"N": 5}
    assert [(link.stream.lanes, link.stream.runs_ahead) for link in graph.links] == [(1, False), (2, True)]


@pytest.mark.parametrize(
    ("names", "given", "taken"),
    [
        ("in0_V_TDATA in0_V_TVALID in0_V_TREADY out0_V_TDATA out0_V_TVALID out0_V_TREADY", "IN0_v", "out0_v"),
        ("io_in_bits io_in_valid io_in_ready io_out_bits io_out_valid io_out_ready", "io_in", "io_out"),
        ("data_i valid_i ready_o data_o valid_o ready_i", "in", "out"),
        ("i_data i_vld o_rdy o_data o_vld i_rdy", "in", "o_data"),
        ("a_data_in a_valid_in a_ready_out a_data_out a_valid_out a_ready_in", "a_in", "a_out"),
        ("idat ivld irdy odat ovld ordy", "in", "out"),
        ("srcData srcValid srcReady dstData dstValid dstReady", "src", "dst"),
        ("data_in_tdata data_in_tvalid data_in_tready last_tdata last_tvalid last_tready", "data_in", "last"),
    ],
)
def test_streams_are_found_in_common_spellings(write, names, given, taken):
    kinds = ["input [7:0]", "input", "output", "output [7:0]", "output", "input"]
    ports = ", ".join(map(" ".join, zip(kinds, names.split(), strict=True)))
    toml = write(
        ports=ports, toml=TOML.replace("streams.s", f"streams.{given}").replace("streams.m", f"streams.{taken}")
    )
    graph = Bench().rtl(toml).graph
    pins = [link.outer_pins for link in (*graph.inputs, *graph.outputs)]
    assert [name for each in pins for name in (each.data, each.valid, each.ready)] == names.split()


def test_ports_of_any_other_name_can_be_named(write):
    toml = write(
        s='data = "din"\nvalid = "push"\nready = "room"',
        m='data = "dout"\nvalid = "some"\nready = "pop"',
        ports="input [7:0] din, input push, output room, output [7:0] dout, output some, input pop",
    )
    assert [link.outer_pins.ready for link in Bench().rtl(toml).graph.links] == ["room", "pop"]


@pytest.fixture
def listed(write, designs):
    def build(text):
        (designs / "my rtl").mkdir(exist_ok=True)
        (designs / "my rtl" / "é part.sv").write_text("module part; endmodule", encoding="utf-8")
        (designs / "my rtl" / "inner.f").write_text('"é part.sv" +define+B\n', encoding="utf-8")
        (designs / "files.f").write_bytes(text.encode())
        return Bench().rtl(write(body="part p ();", toml=TOML.replace("dut.sv", "files.f"))).graph

    return build


@pytest.mark.parametrize(
    "text",
    [
        'dut.sv\n-F "my rtl/inner.f"\n+define+A=8\'h1',
        "\ufeff// a list\r\n-sv\r\n-D A=8'h1 -DB # two macros\r\n.\\dut.sv\r\nmy rtl/é part.sv\r\n",
        '/* gone.sv\n*/ +define+A=8\'h1+B\n${PLACE}/dut.sv dut.sv \\\n-v "my rtl/*.sv"',
    ],
)
def test_file_lists_as_tools_write_them(listed, designs, monkeypatch, text):
    monkeypatch.setenv("PLACE", str(designs))
    graph = listed(text)
    assert (list(graph.sources), graph.defines) == (["dut.sv", "my rtl/é part.sv"], {"A": "8'h1", "B": ""})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dut.sv\ngone.sv", r"files.f:2: in .*unknown file 'gone.sv'"),
        ("\n\n+incdr+x", r"files.f:3: unknown option '\+incdr\+x'. Did you mean '\+incdir\+'"),
        ("$NOT_SET/dut.sv", "files.f:1: the environment variable NOT_SET is not set"),
        ("-f files.f", "files.f:1: files.f lists itself"),
        ("dut.sv -y", "files.f:1: -y needs a value"),
        ("// nothing", "sources: these name no Verilog"),
    ],
)
def test_a_bad_file_list(listed, text, message):
    with pytest.raises(BadInput, match=message):
        listed(text)


def test_a_source_is_not_shadowed_by_a_file_in_an_include_folder(write, designs):
    (designs / "old").mkdir()
    (designs / "old" / "dut.sv").write_text("module dut; endmodule")
    assert Bench().rtl(write('include_folders = "old"')).graph.sources == {"dut.sv": designs / "dut.sv"}


def model(body, ports="(float[1, 2, 1, 3] x) => (float[1, 2, 1, 3] y)"):
    constants = "<float step = {0.5}, float zero = {0}, float bits = {8}, uint8 middle = {128}>"
    header = '<ir_version: 10, opset_import: ["": 13, "qonnx.custom_op.general": 1]>'
    body = body.replace("Quant(", "qonnx.custom_op.general.Quant <signed = 1, narrow = 0> (")
    return onnx.parser.parse_model(f"{header} net {ports} {constants} {{ {body} }}")


@pytest.fixture
def with_model(write, designs):
    def build(proto, **change):
        onnx.save(proto, designs / "net.onnx")
        return Bench().rtl(write(**change), accelcheck.load(designs / "net.onnx"))

    return build


RELU = "h = Tanh(x) q = Quant(h, step, zero, bits) r = Relu(q) y = Sigmoid(r)"
QDQ = "i = QuantizeLinear(x, step, middle) q = DequantizeLinear(i, step, middle) r = Relu(q) y = Sigmoid(r)"
WIRES = "assign {m_tvalid, s_tready} = {s_tvalid, m_tready};"
HARDWARE = WIRES + "for (genvar i = 0; i < 16; i++) assign m_tdata[i] = s_tdata[i] && !s_tdata[i | 7];"


@pytest.mark.parametrize(
    ("body", "s", "m", "right"),
    [
        (RELU, "", "", True),
        (RELU, 'layout = "NHWC"', "axes = [1, 2, 0]", True),
        (RELU, 'layout = "NHWC"', "", False),
        (RELU, 'tensor = "x"', 'tensor = "q"', False),
        (QDQ, "zero_point = false", "zero_point = false", True),
    ],
)
def test_streams_carry_the_integers_between_head_and_tail(with_model, body, s, m, right):
    inputs = np.random.default_rng(0).standard_normal((8, 2, 1, 3), np.float32)
    run = with_model(model(body), s=s, m=m, body=HARDWARE).run(inputs=inputs)
    assert run.checks["outputs"].status == ("passed" if right else "failed")


@pytest.mark.parametrize(
    ("proto", "change", "message"),
    [
        (model("y = Relu(x)"), {}, "no tensor of the model is quantized"),
        (model(RELU), {"m": 'tensor = "h"'}, r"design.toml:9: streams.m.tensor: 'h' from .* is not quantized"),
        (model(RELU), {"m": 'tensor = "rr"'}, "unknown tensor 'rr'. Did you mean 'r'"),
        (model(RELU), {"s": "elements = 4"}, r"`elements` is 4, but a frame of 'q' has the shape \(2, 1, 3\)"),
        (model(RELU), {"s": "axes = [0, 2, 3, 1]"}, "`axes` must hold each of its axes once"),
        (model(RELU), {"s": 'tensor = "r"', "m": 'tensor = "q"'}, "depend on the model's input 'x'"),
        (
            model("y = Quant(x, step, zero, bits) z = Relu(y)", "(float[1, 2] x) => (float[1, 2] y, float[1, 2] z)"),
            {},
            "the output streams m do not pair up",
        ),
    ],
)
def test_a_model_that_does_not_fit_the_streams(with_model, proto, change, message):
    with pytest.raises(BadInput, match=message):
        with_model(proto, **change)
