"""The operators that onnxruntime's quantizer writes mean what they mean there, and reach backends as written."""

import numpy as np
import pytest

import accelcheck
from accelcheck.models import dialects, standard_model
from quantized_models import assert_agrees_with_onnxruntime, frames_for, model, node, noise

f32, u8 = np.float32, np.uint8
MAP, ROWS = (1, 3, 5, 4), (1, 3, 8)
CONSTANTS = {
    "s": f32(0.021),
    "z": u8(120),
    "t": f32(0.034),
    "u": u8(99),
    "fine": f32(1 / 256),
    "coarse": f32(0.4),
    "other": noise(MAP[2:], u8, 2),
    "map": noise(MAP, u8, 3),
    "mask": noise(MAP) > 0,
    "nought": u8(0),
    "w": noise((8, 8), u8),
    "scales": np.abs(noise(8)) / 50,
    "zeros": noise(8, u8),
    "floats": noise(8),
    "kernel": noise((8, 4, 2, 2), u8),
    "bias": noise(8, np.int16).astype(np.int32),
    "wide": noise(8, np.int16),
    "packed": noise((4, 2, 8), u8),
    "blocks": np.abs(noise(8)),
    "nibbles": noise(4, u8),
    "four": noise(4),
}
POOL = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 1, 0, 1]}
N_BITS = {"K": 24, "N": 4, "block_size": 16}
CASES = {
    "add": ("QLinearAdd", "x s z other t u t z", MAP, {}),
    "mul": ("QLinearMul", "x s z other t u t z", MAP, {}),
    "sigmoid": ("QLinearSigmoid", "x s z fine -", MAP, {}),
    "leaky relu": ("QLinearLeakyRelu", "x s z t u", MAP, {"alpha": 0.3}),
    "leaky relu by default": ("QLinearLeakyRelu", "x s z fine u", MAP, {}),
    "softmax": ("QLinearSoftmax", "x s z fine nought", MAP, {"opset": 13, "axis": 1}),
    "old softmax": ("QLinearSoftmax", "x s z fine nought", MAP, {"opset": 11, "axis": 2}),
    "old softmax by default": ("QLinearSoftmax", "x s z fine nought", MAP, {"opset": 11}),
    "pool": ("QLinearAveragePool", "x s z t u", MAP, POOL),
    "pool that counts pads": ("QLinearAveragePool", "x s z t u", MAP, POOL | {"count_include_pad": 1}),
    "pool that rounds up": ("QLinearAveragePool", "x s z t u", MAP, POOL | {"ceil_mode": 1, "strides": [2, 2]}),
    "same pool": ("QLinearAveragePool", "x s z t u", MAP, {"kernel_shape": [2, 2], "auto_pad": "SAME_LOWER"}),
    "pool in NHWC": ("QLinearAveragePool", "x s z t u", MAP, POOL | {"channels_last": 1}),
    "global pool": ("QLinearGlobalAveragePool", "x s z t u", MAP, {}),
    "global pool in NHWC": ("QLinearGlobalAveragePool", "x s z t u", MAP, {"channels_last": 1}),
    "concat": ("QLinearConcat", "t z x s z map t u", MAP, {"axis": -2}),
    "where": ("QLinearWhere", "mask x s z map t u t z", MAP, {}),
    "gemm": ("QGemm", "x s z w t u bias coarse z", (1, 8), {}),
    "gemm by column": ("QGemm", "x s z w scales zeros bias coarse z", (1, 8), {"transB": 1, "alpha": 0.7}),
    "gemm to floats": ("QGemm", "x s z w scales zeros", (8, 2), {"transA": 1}),
    "conv in NHWC": ("QLinearConv", "x s z kernel scales u coarse z bias", MAP, {"channels_last": 1, "pads": [1] * 4}),
    "dequantize": ("DequantizeLinear", "x scales zeros", ROWS, {"axis": 2}),
    "integers to floats": ("MatMulIntegerToFloat", "x w s scales z zeros floats", ROWS, {}),
}
ON_FLOATS = {
    "quantize to 16 bits": ("QuantizeLinear", "x scales wide", ROWS, {"axis": -1}),
    "dynamic": ("DynamicQuantizeMatMul", "x w scales zeros floats", ROWS, {}),
    "dynamic with no zero point": ("DynamicQuantizeMatMul", "x w s", ROWS, {}),
    "four bits": ("MatMulNBits", "x packed blocks", (1, 2, 24), N_BITS),
    "four bits with zero points": ("MatMulNBits", "x packed blocks nibbles - four", (1, 24), N_BITS),
}


def built(name, **more):
    op, inputs, shape, attributes = (CASES | ON_FLOATS)[name]
    used = {name: CONSTANTS[name] for name in inputs.split() if name in CONSTANTS}
    fused = node(op, inputs, domain="com.microsoft", **attributes | more)
    return model([fused], shape, 12, u8 if name in CASES else f32, **used)


@pytest.mark.parametrize("name", CASES | ON_FLOATS)
def test_agrees_with_onnxruntime(name):
    assert_agrees_with_onnxruntime(built(name))


def test_every_operator_that_is_taken_has_a_case():
    assert {op for op, *_ in (CASES | ON_FLOATS).values()} == set(dialects._MICROSOFT_ATTRIBUTES)


def test_a_code_that_is_off_by_one_fails():
    made = built("add")
    frames = frames_for(made)
    expected = made.evaluate(frames)
    got = expected["y"].copy()
    got[3, 0, 0, 0] ^= 1
    assert made.compare(frames, expected, {"y": got}).failed


@pytest.mark.parametrize(
    ("name", "attributes", "said"),
    [
        ("gemm", {"beta": 2.0}, "the attribute 'beta'"),
        ("dequantize", {"block_size": 2}, "the attribute 'block_size'"),
        ("same pool", {"auto_pad": "SAME"}, "auto_pad=SAME is not supported"),
        ("four bits", {"accuracy_level": 4}, "an accuracy_level above 1"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(name, attributes, said):
    with pytest.raises(accelcheck.Unsupported, match=said):
        built(name, **attributes)


def test_a_missing_attribute_is_named():
    with pytest.raises(accelcheck.BadInput, match="lacks its attribute 'opset'"):
        built("softmax", opset=None)


@pytest.mark.parametrize(
    ("op", "inputs", "said"),
    [
        ("QLinearAdd", "x s z", "lacks input 3"),
        ("QLinearAdd", "x - z x t u t z", "lacks input 1"),
        ("QLinearSigmoid", "x s z", "lacks input 3"),
        ("MatMulIntegerToFloat", "x w", "lacks input 2"),
        ("QLinearAdd", "x scales zeros x t u t z", "'scales' must be a single number"),
        ("QLinearSigmoid", "x s z scales zeros", "'scales' must be a single number"),
        ("QLinearConcat", "t u x s", "a zero point for each piece"),
    ],
)
def test_a_missing_or_misshapen_input_is_named(op, inputs, said):
    fused = node(op, inputs, domain="com.microsoft", axis=1 if op == "QLinearConcat" else None)
    with pytest.raises(accelcheck.BadInput, match=f"{op}.*{said}"):
        model([fused], (1, 8), 12, u8, **CONSTANTS)


def test_another_operator_of_the_domain_is_refused_by_name():
    with pytest.raises(accelcheck.Unsupported, match=r"'QAttention' of domain 'com\.microsoft'"):
        model([node("QAttention", "x", domain="com.microsoft")], ROWS)


def test_backends_get_the_nodes_as_written():
    made = built("add")
    given = standard_model(made)
    assert given.graph.node == made.proto.graph.node
    assert given.opset_import == made.proto.opset_import
