"""Quantized models pass `verify` when they are right, and fail when a single code is one step off."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import accelcheck
from accelcheck.models import Writer
from quantized_models import by_onnxruntime, model, node, noise

f32 = np.float32
IMAGE = (3, 8, 8)
SIGNED = {"activation_type": "QInt8", "weight_type": "QInt8"}
UNSIGNED = {"activation_type": "QUInt8", "weight_type": "QUInt8"}
FORMS = {
    "QDQ in int8": ("QDQ", SIGNED, False, {"QuantizeLinear"}),
    "QDQ by channel": ("QDQ", UNSIGNED, True, {"QuantizeLinear"}),
    "QOperator": ("QOperator", UNSIGNED, False, {"QLinearAdd", "QLinearConcat", "QGemm"}),
    "QOperator by channel": ("QOperator", UNSIGNED | {"weight_type": "QInt8"}, True, {"QLinearConv", "QGemm"}),
    "dynamic": (None, {"weight_type": "QUInt8"}, False, {"ConvInteger", "MatMulInteger"}),
}


def network():
    writer = Writer()
    x = writer.input("x", (1, *IMAGE))
    a, b = (writer.node("Conv", x, writer.constant(noise((4, 3, 3, 3), seed=seed) / 4)) for seed in (1, 2))
    a, b = writer.node("LeakyRelu", a, alpha=0.2), writer.node("Sigmoid", b)
    x = writer.node("Concat", writer.node("Add", a, b), writer.node("Mul", a, b), axis=1)
    x = writer.node("GlobalAveragePool", writer.node("AveragePool", x, kernel_shape=[2, 2]))
    x = writer.node("Gemm", writer.node("Flatten", x), writer.constant(noise((8, 5))), writer.constant(noise(5)))
    return writer.model({x: (1, 5)})


def write_quantized(form, path):
    """With weights of 7 bits, whose products no processor saturates."""
    quantization = pytest.importorskip("onnxruntime.quantization")

    class Frames(quantization.CalibrationDataReader):
        feeds = iter([{"x": noise((1, *IMAGE), seed=seed)} for seed in range(8)])

        def get_next(self):
            return next(self.feeds, None)

    layout, types, per_channel, written = FORMS[form]
    options = {name: quantization.QuantType[kind] for name, kind in types.items()}
    options |= {"per_channel": per_channel, "reduce_range": True}
    onnx.save(network(), source := path.with_name("float.onnx"))
    if layout:
        quantization.quantize_static(source, path, Frames(), quantization.QuantFormat[layout], **options)
    else:
        quantization.quantize_dynamic(source, path, **options)
    assert written <= {each.op_type for each in onnx.load(path).graph.node}
    return path


@pytest.mark.parametrize(
    ("form", "backend"),
    [*((form, "onnxruntime") for form in FORMS), ("QDQ in int8", "openvino"), ("dynamic", "openvino")],
)
def test_a_network_from_onnxruntime_s_quantizer_passes(cli, tmp_path, form, backend):
    pytest.importorskip(backend)
    path = write_quantized(form, tmp_path / "int8.onnx")
    np.save(inputs := tmp_path / "x.npy", noise((10, *IMAGE)))
    status, printed = cli("verify", path, "--target", "cpu", "--backend", backend, "--inputs", inputs)
    assert status == 0, printed
    assert "passed  outputs" in printed


@pytest.mark.parametrize("form", FORMS)
def test_it_fails_with_one_weight_one_step_off(cli, tmp_path, form):
    path = write_quantized(form, tmp_path / "int8.onnx")
    faulty = onnx.load(path)
    dense = next(each for each in faulty.graph.initializer if each.dims == [8, 5])
    codes = onnx.numpy_helper.to_array(dense).copy()
    codes[1, 0] ^= 1
    dense.CopyFrom(onnx.numpy_helper.from_array(codes, dense.name))
    onnx.save(faulty, faulty_path := tmp_path / "faulty.onnx")
    np.save(inputs := tmp_path / "x.npy", x := noise((40, *IMAGE)))
    np.save(outputs := tmp_path / "y.npy", *by_onnxruntime(accelcheck.load(faulty_path), {"x": x}).values())
    status, printed = cli("verify", path, "--target", "cpu", "--inputs", inputs, "--device-outputs", outputs)
    assert status == 1
    assert "of 40 frames differ" in printed or "together are wrong" in printed


def there_and_back(scale, zero, **attributes):
    nodes = [node("QuantizeLinear", "m s z", "q", **attributes), node("DequantizeLinear", "q s z", "d", **attributes)]
    return nodes, {"s": f32(scale), "z": zero}


def of_qonnx(op, attributes, **operands):
    quantizer = node(op, " ".join(["m", *operands]), "d", domain="qonnx.custom_op.general", **attributes)
    return [quantizer], {name: f32(value) for name, value in operands.items()}


def cast(to):
    return [node("Cast", "m", "q", to=to), node("Cast", "q", "d", to=onnx.TensorProto.FLOAT)], {}


QUANTIZERS = {
    "dynamic": ([node("DynamicQuantizeLinear", "m", "q s z"), node("DequantizeLinear", "q s z", "d")], {}),
    "float8": there_and_back(0.05, np.zeros((), ml_dtypes.float8_e4m3fn)),
    "float4": there_and_back(0.7, np.zeros((), ml_dtypes.float4_e2m1fn)),
    "int4": there_and_back(0.6, np.ones((), ml_dtypes.int4)),
    "blocks": there_and_back([[0.05, 0.07]], np.int8([[0, 3]]), block_size=4),
    "FloatQuant": of_qonnx("FloatQuant", {}, s=0.05, exponent=4, mantissa=3, bias=7, limit=448),
    "widths by channel": of_qonnx("Quant", {"signed": 1, "narrow": 0}, s=0.13, z=0, bits=[8, 2, 4, 6] * 2),
    "cast to float8": cast(onnx.TensorProto.FLOAT8E5M2),
}


@pytest.mark.parametrize("name", QUANTIZERS)
def test_one_inner_code_that_is_one_step_off_fails(name):
    nodes, constants = QUANTIZERS[name]
    first, last, x = noise((8, 8)) / 4, noise((8, 4), seed=1), noise((20, 8), seed=2)
    whole = model([node("MatMul", "x w", "m"), *nodes, node("MatMul", "d v")], (1, 8), 23, w=first, v=last, **constants)
    quantizer = model([node("Identity", "x", "m"), *nodes], (1, 8), 23, **constants)
    right = quantizer.golden(x @ first)
    # The next value up, of an element that does not set a dynamic scale.
    frame = np.abs(right[:, 0]).argsort()[5]
    raised = quantizer.golden((x @ first)[frame] + np.outer(np.geomspace(1e-3, 1, 100), np.eye(8)[0]))[:, 0]
    wrong = right.copy()
    wrong[frame, 0] = raised[raised > right[frame, 0]].min()
    expected = whole.evaluate({"x": x})
    assert [whole.compare({"x": x}, expected, {"y": each @ last}).failed for each in (right, wrong)] == [False, True]
