"""The operators that onnxruntime's quantizer writes mean what they mean there, and reach backends as written."""

import ml_dtypes
import numpy as np
import pytest

import accelcheck
from accelcheck.models import dialects, standard_model
from quantized_models import assert_agrees_with_onnxruntime, frames_for, model, node, noise

f32, u8 = np.float32, np.uint8
GATHER, LSTM = "GatherBlockQuantized", "DynamicQuantizeLSTM"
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
    assert {op for op, *_ in (CASES | ON_FLOATS).values()} | {GATHER, LSTM} == set(dialects._MICROSOFT_ATTRIBUTES)


def gather(dtype, shape, scales, zeros=None, **attributes):
    constants = {"table": noise(shape, u8), "scales": np.abs(noise(scales))}
    if zeros:
        constants["zeros"] = noise(zeros, u8, 1)
    if dtype != u8:
        constants |= {name: (x % 16).astype(dtype) for name, x in constants.items() if name != "scales"}
    inputs = f"table x scales {'zeros' if zeros else ''}"
    fused = node(GATHER, inputs, domain="com.microsoft", **{"block_size": 16} | attributes)
    return model([fused], (1, 3), 21, np.int64, **constants)


@pytest.mark.parametrize(
    ("dtype", "shapes", "attributes"),
    [
        (ml_dtypes.uint4, [(6, 40), (6, 3), (6, 3)], {}),
        (ml_dtypes.uint4, [(6, 256), (6, 2)], {"block_size": None}),
        (ml_dtypes.int4, [(6, 32), (6, 2)], {"quantize_axis": -1}),
        (ml_dtypes.int4, [(32, 6), (2, 6), (2, 6)], {"quantize_axis": 0, "gather_axis": 1}),
        (u8, [(6, 24), (6, 3), (6, 2)], {}),
        (u8, [(6, 16), (6, 2)], {}),
        (u8, [(6, 32), (6, 2)], {"bits": 8}),
        (u8, [(6, 32), (6, 2), (6, 2)], {"bits": 8}),
        (u8, [(6, 12), (6, 3), (6, 1)], {"bits": 2}),
    ],
)
def test_a_table_in_blocks_agrees_with_onnxruntime(dtype, shapes, attributes):
    assert_agrees_with_onnxruntime(gather(dtype, *shapes, **attributes), {"x": np.arange(-6, 6).reshape(4, 3)})


def test_a_table_of_small_floats_is_refused():
    with pytest.raises(accelcheck.Unsupported, match="a table of float8_e4m3fn"):
        gather(ml_dtypes.float8_e4m3fn, (6, 32), (6, 2))


def lstm(optional="- - - - -", dtype=u8, by_column=False, batch=1, **attributes):
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    scales = (count, 24) if by_column else (count,)
    # Seven bits, whose sums saturate on no processor.
    constants = {"w": noise((count, 3, 24), dtype) // 2, "r": noise((count, 6, 24), dtype, 1) // 2}
    constants |= {"ws": np.abs(noise(scales)) / 90, "rs": np.abs(noise(scales, seed=1)) / 90}
    constants |= {"z": np.full(scales, 60 if dtype == u8 else 0, dtype), "b": noise((count, 48)) / 2}
    constants |= {"h": noise((count, 1, 6)), "c": noise((count, 1, 6), seed=1)}
    constants |= {"lengths": np.int32([2]), "p": noise((count, 18))}
    inputs = f"x w r {optional} ws z rs z"
    fused = node(LSTM, inputs, "y last cell", domain="com.microsoft", hidden_size=6, **attributes)
    return model([fused], (5, batch, 3), 13, **{name: constants[name] for name in constants if name in inputs.split()})


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"dtype": np.int8, "by_column": True, "optional": "b - - - -"},
        {"direction": "reverse", "optional": "b - h - -", "input_forget": 0},
        {"direction": "bidirectional", "optional": "b - h c -", "activations": ["Sigmoid", "Tanh", "Tanh"] * 2},
    ],
)
def test_a_dynamic_lstm_agrees_with_onnxruntime_and_can_fail(form):
    assert_agrees_with_onnxruntime(made := lstm(**form))
    frames = frames_for(made)
    expected = made.evaluate(frames)
    assert made.compare(frames, expected, {**expected, "y": expected["y"] * f32(1.02)}).failed


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ({"batch": 2}, "a batch above 1"),
        ({"optional": "- lengths - - -"}, "sequence_lens"),
        ({"optional": "- - - - p"}, "the input P"),
        ({"input_forget": 1}, "input_forget"),
        ({"activations": ["Relu"] * 3}, "a choice of activations"),
        ({"clip": 1.0}, "the attribute 'clip'"),
    ],
)
def test_other_forms_of_a_dynamic_lstm_are_refused(form, said):
    with pytest.raises(accelcheck.Unsupported, match=said):
        lstm(**form)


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
