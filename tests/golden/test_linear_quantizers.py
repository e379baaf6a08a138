"""ONNX's own quantizers in all their types and granularities: their values, and their borderline values."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import accelcheck
from accelcheck.golden.minifloats import Minifloat
from quantized_models import assert_agrees_with_onnxruntime, by_onnxruntime, model, node, noise

f32 = np.float32
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]
MINIFLOATS = [*FLOAT8, ml_dtypes.float4_e2m1fn, ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn]


def there_and_back(shape, scale, zero, opset=21, dtype=f32, forth=None, **attributes):
    nodes = [
        node("QuantizeLinear", "x s z", "q", **attributes, **forth or {}),
        node("DequantizeLinear", "q s z", **attributes),
    ]
    return model(nodes, shape, opset, dtype, s=scale, z=zero)


def fails(made, x, y):
    frames, (port,) = {"x": np.asarray(x, made.inputs[0].dtype)}, made.outputs
    return made.compare(frames, made.evaluate(frames), {port.name: np.asarray(y, port.dtype)}).failed


@pytest.mark.parametrize("dtype", MINIFLOATS)
def test_steps_count_the_values_of_a_small_float_type(dtype):
    held = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype).astype(np.float64)
    values = np.unique(held[np.isfinite(held)])
    grid = Minifloat.of(np.dtype(dtype), saturate=False)
    steps = grid.step(values)
    assert steps.tolist() == list(range(-(len(values) // 2), len(values) // 2 + 1))
    assert grid.value(steps).tolist() == values.tolist()
    assert grid.step_of_value(values).tolist() == steps.tolist()
    ties = f32((values[1:] + values[:-1]) / 2)
    beyond = f32([1.01, 1.1, 1.2, 9, np.inf]) * f32(values[-1])
    others = np.concatenate([ties, np.nextafter(ties, f32(99)), np.nextafter(ties, f32(-99)), beyond, -beyond])
    np.testing.assert_array_equal(grid.value(grid.step(others)), others.astype(dtype).astype(np.float64))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", FLOAT8)
def test_float8_agrees_with_onnxruntime(dtype, saturate):
    # None just past the largest float8e5m2, where onnxruntime gives NaN for the infinity that the specification has.
    scales = f32([0.05, 1e-3, 1e-7, 300])
    assert_agrees_with_onnxruntime(there_and_back((1, 4, 9), scales, np.zeros(4, dtype), forth={"saturate": saturate}))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("scales", "attributes"),
    [((), {}), ((7,), {"axis": -1}), ((1, 3, 4), {"axis": 2, "block_size": 2}), ((1, 1, 7), {"block_size": 4})],
)
def test_integers_agree_with_onnxruntime_in_each_granularity(dtype, scales, attributes):
    zeros = (noise(scales, np.uint8) % 4).astype(dtype)
    assert_agrees_with_onnxruntime(there_and_back((1, 3, 7), np.abs(noise(scales)) / 9 + 0.01, zeros, **attributes))


@pytest.mark.parametrize(("dtype", "values"), [(ml_dtypes.int2, [-3, -1, 0, 0]), (ml_dtypes.uint2, [-1, -1, 0, 2])])
def test_two_bit_integers_saturate(dtype, values):
    assert there_and_back((1, 4), f32(1), np.ones((), dtype), 25).golden([[-9, -1, 0, 9]]).tolist() == [values]


def test_float16_scales_agree_with_onnxruntime():
    assert_agrees_with_onnxruntime(there_and_back((1, 16), np.float16(0.11), np.int8(3), dtype=np.float16))


def test_bfloat16_scales_give_bfloat16():
    made = there_and_back((1, 3), np.array(0.25, ml_dtypes.bfloat16), np.int8(0), dtype=ml_dtypes.bfloat16)
    y = made.evaluate({"x": np.array([[0.375, 1.1, -99]], ml_dtypes.bfloat16)})["y"]
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [[0.5, 1, -32]])


@pytest.mark.parametrize(
    ("scale", "attributes", "code"),
    [
        (f32(1), {}, 101),
        (f32(1), {"precision": TensorProto.FLOAT16}, 100),
        (np.float16(1), {}, 100),
        (np.float16(1), {"precision": TensorProto.FLOAT}, 101),
    ],
)
def test_the_division_has_the_precision_that_is_asked_for(scale, attributes, code):
    made = model([node("QuantizeLinear", "x s", **attributes)], (1, 1), 23, s=scale)
    assert made.golden([[100.51]]).item() == code


@pytest.mark.parametrize("scale", [f32(0.5), np.array(0.5, ml_dtypes.float8_e8m0fnu)])
def test_output_dtype_gives_both_types(scale):
    nodes = [
        node("QuantizeLinear", "x s", "q", output_dtype=TensorProto.FLOAT4E2M1),
        node("DequantizeLinear", "q s", output_dtype=TensorProto.FLOAT16),
    ]
    y = model(nodes, (1, 3), 24, s=scale).golden([[0.7, -2.6, 50]])
    assert (y.dtype, y.tolist()) == (np.float16, [[0.75, -3, 3]])


@pytest.mark.parametrize(
    ("made", "said"),
    [
        (lambda: there_and_back((1, 8), f32([[1, 1, 1]]), np.int8([[0, 0, 0]]), block_size=4), "in blocks of 4"),
        (lambda: there_and_back((1, 8), f32([1, 1]), np.int8([0, 0])), "2 scales or zero points do not fit axis 1"),
        (lambda: there_and_back((1, 2), f32([1, 1]), np.int8([0, 0]), axis=3), "has no axis 3"),
        (lambda: there_and_back((1, 2), f32(1), np.int8(0), forth={"output_dtype": 2}), "output_dtype is not int8"),
    ],
)
def test_a_bad_quantizer_is_named(made, said):
    with pytest.raises(accelcheck.BadInput, match=f"QuantizeLinear.*{said}"):
        made()


def test_a_tie_in_float8_is_borderline_and_the_rest_must_follow():
    nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z", "d"), node("MatMul", "d w")]
    w, scale = noise((2, 4)), f32(0.05)
    made = model(nodes, (1, 2), s=scale, z=np.zeros((), FLOAT8[0]), w=w)
    x, (below, above, far) = f32([[8.5, 6]]) * scale, (f32([[first, 6]]) * scale @ w for first in (8, 9, 10))
    mixed = np.where([0, 0, 1, 1], below, above)
    assert [fails(made, x, y) for y in (below, above, far, mixed)] == [False, False, True, True]
    assert fails(made, f32([[8.4, 6]]) * scale, above)


def test_a_tie_in_a_block_is_borderline():
    scales = f32([[0.3, 0.7]])
    made, spread = there_and_back((1, 4), scales, np.int8([[0, 0]]), block_size=2), scales.repeat(2)
    x = f32([[1, 1, 2.5, 1]]) * spread
    assert [fails(made, x, f32([[1, 1, code, 1]]) * spread) for code in (1, 2, 3, 4)] == [True, False, False, True]


@pytest.mark.parametrize("dtype", [FLOAT8[0], ml_dtypes.int4])
def test_a_tie_in_a_cast_is_borderline(dtype):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [node("Mul", "x k", "m"), node("Cast", "m", "q", to=to), node("Cast", "q", to=TensorProto.FLOAT)]
    made = model(nodes, (1, 1), k=f32(0.3))
    tie, below, above = (8.5, 8, 9) if dtype in FLOAT8 else (3, 2, 3)
    verdicts = [fails(made, [[tie / 0.3]], [[y]]) for y in (below - 1, below, above, above + 1)]
    assert verdicts == [True, False, False, True]


@pytest.mark.parametrize("test", [node("Equal", "d zero"), node("Cast", "d", to=TensorProto.BOOL)], ids=["==", "bool"])
def test_equality_is_borderline_only_within_rounding(test):
    nodes = [node("Mul", "x k", "m"), node("Sub", "m one", "d"), test]
    made = model(nodes, (1, 1), k=f32(0.3), one=f32(1), zero=f32(0))
    at_zero = test.op_type == "Equal"
    assert not any(fails(made, [[1 / 0.3]], [[y]]) for y in (True, False))
    assert [fails(made, [[3.334]], [[y]]) for y in (at_zero, not at_zero)] == [True, False]


def test_equality_of_infinities_and_nan():
    made = model([node("Equal", "x k")], (1, 4), k=f32([np.inf, np.inf, np.nan, -0.0]))
    assert made.evaluate({"x": f32([[np.inf, -np.inf, np.nan, 0]])})["y"].tolist() == [[True, False, False, True]]
    made = model([node("Cast", "x", to=TensorProto.BOOL)], (1, 4))
    assert made.evaluate({"x": f32([[-np.inf, np.nan, -0.0, 1e-40]])})["y"].tolist() == [[True, True, False, True]]


DYNAMIC = node("DynamicQuantizeLinear", "x", "q s z")


def test_dynamic_quantization_agrees_with_onnxruntime():
    x = noise((6, 16))
    x[1], x[2], x[3] = 0, np.abs(x[2]), -np.abs(x[3])
    made = model([DYNAMIC], (1, 16), 11)
    assert_agrees_with_onnxruntime(made, {"x": x})
    assert made.evaluate({"x": x[1:2]})["s"].item() == 1


def test_a_dynamic_scale_is_not_taken_for_a_fixed_one():
    made = model([DYNAMIC, node("DequantizeLinear", "q s z")], (1, 16), 13)
    assert not any(tensor.quantized for tensor in made.graph.tensors.values())
    assert_agrees_with_onnxruntime(made)


def test_a_tie_under_a_dynamic_scale_is_borderline():
    made, scale = model([DYNAMIC, node("DequantizeLinear", "q s z")], (1, 3), 13), f32(0.7) / f32(255)
    x = f32([[0, 100.5, 255]]) * scale
    verdicts = [fails(made, x, f32([[0, code, 255]]) * scale) for code in (99, 100, 101, 102)]
    assert verdicts == [True, False, False, True]


@pytest.mark.parametrize("zeros", ["", "a", "- b", "a b", "a columns"])
@pytest.mark.parametrize("shape", [(1, 9), (1, 2, 3, 9)])
def test_integer_products_equal_onnxruntime_s(shape, zeros):
    constants = {"w": noise((9, 5), np.uint8), "a": np.uint8(77), "b": np.uint8(3), "columns": noise(5, np.uint8)}
    made = model([node("MatMulInteger", f"x w {zeros}")], shape, dtype=np.uint8, **constants)
    frames = {"x": noise((4, *shape[1:]), np.uint8, 1)}
    np.testing.assert_array_equal(made.evaluate(frames)["y"], by_onnxruntime(made, frames)["y"], strict=True)


def test_integer_products_take_a_zero_point_for_each_row_and_are_exact_past_float32():
    """onnxruntime takes no such zero points."""
    x, w = noise((3, 3000), np.uint8) | 128, noise((3000, 2), np.uint8, 1) | 128
    rows, columns = np.uint8([0, 1, 250]), np.uint8([2, 0])
    made = model([node("MatMulInteger", "x w rows columns")], x.shape, dtype=np.uint8, w=w, rows=rows, columns=columns)
    expected = (x.astype(np.int64) - rows[:, None]) @ (w.astype(np.int64) - columns)
    assert expected.max() > 1 << 26
    got = made.evaluate({"x": x.reshape(-1, *made.inputs[0].frame_shape)})["y"]
    assert got.reshape(3, 2).tolist() == expected.tolist()


def test_integer_convolution_pads_with_its_zero_point():
    x, w, zeros = noise((3, 4, 5, 6), np.uint8), noise((6, 2, 3, 2), np.uint8), noise(6, np.uint8)

    def convolution(w, zeros):
        conv = node("ConvInteger", "x w a b", group=2, pads=[1, 0, 2, 1], strides=[2, 1])
        return model([conv], (1, 4, 5, 6), dtype=np.uint8, w=w, a=np.uint8(77), b=zeros)

    got = convolution(w, zeros).evaluate({"x": x})["y"]
    for channel, zero in enumerate(zeros):  # One at a time, which every release of onnxruntime takes.
        expected = by_onnxruntime(convolution(w, zero), {"x": x})["y"]
        np.testing.assert_array_equal(got[:, channel], expected[:, channel], strict=True)
