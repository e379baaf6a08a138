import venv

import numpy as np
import onnx
import pytest

import accelcheck
from accelcheck import BadInput, CheckFailed, Unsupported
from accelcheck.models.catalog import Bits
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.operators import conv2d, dense, elementwise, pool2d
from accelcheck.zoo.mnist import digits
from accelcheck.zoo.network import Network
from accelcheck_finn import environment, specimens
from accelcheck_finn.cut import cut, edges
from projects import read

FIXED = {"Defaults": {"depth": 2}}


def test_tfc_2w2a_is_exact_and_as_fast_as_estimated(finn, corpus):
    build = finn().compile(corpus / "qonnx/TFC_2W2A.onnx", target_fps=10_000, fifo_sizing="minimal")
    run = build.run(inputs=digits()[0][:100], stall=0)
    run.assert_passed()
    assert run.checks["outputs"].message == "100 of 100 frames exact"
    assert [unit.cycles for unit in build.graph.units if "MVAU" in unit.name] == [7168, 4096, 4096, 640]
    assert run.metrics["measured_cycles_per_frame"] <= 7241
    again = finn().compile(build.model, config=build.config)
    assert again.config == build.config
    assert {path.name: path.read_bytes() for path in again.rtl.glob("*.*")} == {
        path.name: path.read_bytes() for path in build.rtl.glob("*.*")
    }


def test_tfc_2w2a_is_too_slow_with_fifos_of_two(finn, corpus):
    run = finn().compile(corpus / "qonnx/TFC_2W2A.onnx", target_fps=10_000, config=FIXED).run(10, stall=0)
    run.assert_matches_golden()
    with pytest.raises(CheckFailed, match=r"throughput: .* against an estimate of 7,168"):
        run.assert_throughput()


def test_the_out_folder_has_the_model_of_each_stage(finn, cli, tmp_path):
    onnx.save(specimens.two_layers("w2a2").proto, tmp_path / "net.onnx")
    case = ("--target", "pynq", "--backend", "finn", "--frames", 2, "--stall", 0)
    status, text = cli("verify", tmp_path / "net.onnx", *case, "--out", out := tmp_path / "out")
    assert status == 0, text
    stages = read(out / "result.json")["details"]["stages"]
    first, *_, last = (onnx.load(out / f"stages/{name}.onnx").graph.node for name in stages)
    assert [node.op_type for node in first].count("MatMul") == 2
    config = read(out / "final_hw_config.json")
    built = {node.name: onnx.helper.get_node_attr_value(node, "SIMD") for node in last if node.op_type == "MVAU_rtl"}
    assert built == {name: config[name]["SIMD"] for name in ("MVAU_rtl_0", "MVAU_rtl_1")}


def test_links_name_only_tensors_that_they_carry(finn):
    links = finn().compile(specimens.convnet("w2a2"), target_fps=20_000, config=FIXED).graph.links
    # Negative gains turn the signs of some of each convolution's sums, so those are not golden's.
    assert [(link.name, link.stream.tensor, link.stream.axes) for link in links if link.stream.tensor] == [
        ("input", "Quant_0_out", (1, 2, 0)),
        ("Thresholding_rtl_0_out", "Quant_2_out", (1, 2, 0)),
        ("Thresholding_rtl_1_out", "Quant_4_out", (1, 2, 0)),
        ("output", "MatMul_0_out", None),
    ]


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (specimens.two_layers("w1a1"), "MVAU_hls_0 exists only as HLS"),
        (specimens.convolution("w4a4", depthwise=True), "VVAU_hls_0 exists only as HLS.*Versal"),
        (pool2d(dtype="int4"), "MaxPool_1.* needs FINN's layer Pool, which exists only as HLS"),
        ("resnet", "DuplicateStreams, which exists only as HLS"),
        (conv2d(dtype="int4", groups=2), "only plain and depthwise"),
        (conv2d(dtype="int4", activation="sigmoid"), "Sigmoid_0 .* without an RTL layer"),
        (conv2d(dtype="int4", zero_point=1), "refuses the model in qonnx_to_finn: .*zero-point"),
        (dense(), "needs a quantized layer"),
        (elementwise(dtype="int8"), "one input"),
    ],
    ids=str,
)
def test_what_has_no_rtl_is_unsupported_and_named(finn, model, named):
    with pytest.raises(Unsupported, match=named):
        finn().compile(model)


@pytest.mark.parametrize(
    ("mode", "said"),
    [
        ("nearest", "UpsampleNearestNeighbour, which exists only as HLS.*builds only FINN's RTL layers"),
        ("linear", "has the mode linear, and FINN has no layer that interpolates"),
    ],
)
def test_a_resize_is_refused_for_its_true_cause(finn, mode, said):
    net = Network("upsample", Bits(4, 4), (2, 3, 3), calibration_frames=2)
    larger = net.add("Resize", net.quantize(net.input, 4, 1), net.constant([]), net.constant([1, 1, 2, 2]), mode=mode)
    proto = net.finish(net.quantize(larger, 4, 1))
    with pytest.raises(Unsupported, match=said):
        finn().compile(OnnxModel("upsample", lambda: proto))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": {"MVAU_0": {"PE": 2}}}, "unknown node 'MVAU_0'. Did you mean 'MVAU_rtl_0'"),
        ({"config": {"MVAU_rtl_0": {"SIMDD": 2}}}, "Did you mean 'SIMD'"),
        ({"config": {"MVAU_rtl_0": {"PE": 5}}}, "PE = 5 does not divide 12"),
        ({"config": {"MVAU_rtl_0": {"PE": 0}}}, "PE must be a whole number from 1"),
        ({"config": {"Defaults": {"mem_mode": ["external", "all"]}}}, "mem_mode must be 'internal_decoupled'"),
        ({"target_fps": -1}, "target_fps must be"),
        ({"finn_fifo_depth": 1}, "finn_fifo_depth must be"),
    ],
)
def test_bad_settings_are_refused(finn, options, message):
    with pytest.raises(BadInput, match=message):
        finn().compile(specimens.matrix_vector("w2a2"), **options)


def test_defaults_apply_to_the_types_that_they_list(finn):
    config = {"Defaults": {"PE": [4, ["MVAU_rtl"]], "depth": 2}, "MVAU_rtl_1": {"PE": 2.0}}
    units = finn().compile(specimens.two_layers("w2a2"), config=config).graph.units
    assert [unit.config["PE"] for unit in units if unit.config] == [4, 1, 2]


def test_a_missing_finn_names_the_command(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ACCELCHECK_TOOLS", str(tmp_path))
    status, output = cli("verify", "tfc", "--target", "pynq", "--backend", "finn")
    assert status == 3
    assert "accelcheck install finn" in output


def test_an_environment_of_another_python_is_refused_and_made_again(cli, monkeypatch, tmp_path):
    def run_tool(command, limit):
        if "venv" in command:
            venv.create(command[-1], symlinks=True)

    monkeypatch.setenv("ACCELCHECK_TOOLS", str(tmp_path))
    monkeypatch.setattr(environment.process, "run_tool", run_tool)
    assert cli("install", "finn")[0] == 0
    older = tmp_path / "finn/lib/python3.11"
    next(older.parent.iterdir()).rename(older)
    status, output = cli("verify", "tfc", "--target", "pynq", "--backend", "finn")
    assert (status, "by another Python" in output, "Run: accelcheck install finn" in output) == (3, True, True)
    assert cli("install", "finn")[0] == 0
    assert (environment.version(), older.exists()) == (environment.VERSION, False)


def test_the_cut_leaves_out_the_float_head_and_tail():
    model = accelcheck.load("tfc-w2a2")
    assert [each.name for each in edges(model.graph)] == ["Quant_0_out", "MatMul_3_out"]
    operators = [node.op_type for node in cut(model).graph.node]
    assert (operators[0], operators[-1], operators.count("BatchNormalization")) == ("Mul", "MatMul", 3)


def test_the_cut_ends_inside_a_gemm_and_takes_one_frame():
    def write():
        net = Network("gemm", Bits(4, 4), (2, 3), calibration_frames=5)
        x = net.add("Flatten", net.activation(net.input))
        y = net.add("Gemm", x, net.weights((6, 4), 1), net.constant([0.3] * 4), alpha=0.7)
        proto = net.finish(y)
        for port in (*proto.graph.input, *proto.graph.output):
            port.type.tensor_type.shape.dim[0].dim_value = 5
        return proto

    model = OnnxModel("gemm", write)
    part = OnnxModel("cut", lambda: cut(model))
    onnx.checker.check_model(part.proto)
    codes = np.arange(-3, 3).reshape(1, 2, 3)
    frames = codes * edges(model.graph)[0].quantized.scale
    np.testing.assert_allclose(part.golden(codes) * 0.7 + 0.3, model.golden(frames), atol=1e-5)
