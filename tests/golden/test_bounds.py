"""Bounds follow each tensor's own type, element by element, and allow for cancellation and for nothing more."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from accelcheck import Bench
from accelcheck.models.writer import Writer
from accelcheck.rewrites import chain, model_of

F = np.float32
TYPE = onnx.TensorProto


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(F)


def judged(model, inputs, device):
    (port,), (result,) = model.inputs, model.outputs
    frames = {port.name: np.asarray(inputs, port.dtype)}
    return model.compare(frames, model.evaluate(frames), {result.name: np.asarray(device).astype(result.dtype)})


def perceptron(layers):
    return [step for i in range(layers) for step in (("MatMul", noise(64, 64, seed=i) * 0.3), "Relu")]


@pytest.mark.parametrize("layers", [1, 6])
def test_one_half_tensor_loosens_only_itself(layers):
    model, x = chain((1, 64), *perceptron(layers), ("Cast", {"to": TYPE.FLOAT16})), noise(8, 64)
    right = chain((1, 64), *perceptron(layers)).golden(x)
    assert not judged(model, x, right * (1 + 1e-6)).failed
    assert judged(model, x, right * 0.995).counts["wrong"] == 8


@pytest.mark.parametrize(("to", "dtype"), [(TYPE.FLOAT16, np.float16), (TYPE.BFLOAT16, ml_dtypes.bfloat16)])
def test_a_narrow_tensor_in_the_middle_may_be_rounded_or_not(to, dtype):
    model, x = chain((1, 16), ("Cast", {"to": to}), ("Cast", {"to": TYPE.FLOAT}), ("Mul", 3.0)), noise(8, 16)
    assert not judged(model, x, x * 3).failed
    assert not judged(model, x, x.astype(dtype).astype(F) * 3).failed
    assert judged(model, x, x * 3 * (1 + 3 * float(ml_dtypes.finfo(dtype).eps))).failed


@pytest.mark.parametrize("layers", [0, 4])
@pytest.mark.parametrize("masked", [-1e9, np.finfo(F).min, -np.inf])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_a_masked_logit_does_not_widen_its_row(op, masked, layers):
    mask = np.where(np.arange(64) < 8, 0, masked)
    model, x = chain((1, 64), *perceptron(layers), ("Add", mask), op), noise(8, 64)
    right = model.golden(x)
    assert not judged(model, x, np.nextafter(right, F(0), where=mask == 0, out=right.copy())).failed
    assert judged(model, x, right * np.where(mask == 0, 1.001, 1)).counts["wrong"] == 8


@pytest.mark.parametrize("layers", [0, 4])
def test_nor_does_a_mask_that_is_computed(layers):
    writer = Writer()
    x, kept = writer.input("x", (1, 8)), writer.input("kept", (1, 8))
    for i in range(layers):
        x = writer.node("MatMul", x, writer.constant(noise(8, 8, seed=i)))
    mask = writer.node("Mul", writer.node("Sub", writer.constant(1), kept), writer.constant(np.finfo(F).min))
    model = model_of(writer, writer.node("Softmax", writer.node("Add", x, mask)))
    frames = {"x": noise(4, 8), "kept": np.tile(F([1, 1, 1, 0, 0, 0, 0, 0]), (4, 1))}
    ((name, right),) = model.evaluate(frames).items()
    assert not model.compare(frames, {name: right}, {name: right * F(1 + 2e-7)}).failed
    assert model.compare(frames, {name: right}, {name: right * F(1.001)}).counts["wrong"] == 4


@pytest.mark.parametrize("dtype", [F, np.float16])
def test_a_row_that_is_wholly_masked_may_not_be_nan(dtype):
    writer = Writer()
    masked = writer.node("Add", writer.input("x", (1, 8), dtype), writer.constant(np.finfo(dtype).min, dtype))
    model, x = model_of(writer, writer.node("Softmax", masked)), noise(4, 8)
    assert not judged(model, x, np.full((4, 8), 0.12501)).failed
    assert judged(model, x, np.full((4, 8), np.nan)).counts["wrong"] == 4


@pytest.mark.parametrize(("op", "low"), [("Sigmoid", -47), ("Softmax", -95)])
def test_the_logarithm_of_what_may_be_zero_may_be_infinite(op, low):
    model, x = chain((1, 3), op, "Log"), [[low, 0, 1]]
    right = model.golden(x)
    assert "1 element not judged" in str(judged(model, x, right + F([-np.inf, 0, 0])))
    assert judged(model, x, right + F([0, -np.inf, 0])).failed


@pytest.mark.parametrize(("dtype", "terms"), [(np.float16, 4096), (ml_dtypes.bfloat16, 1024)])
def test_a_long_narrow_mean_may_be_summed_in_order_and_may_not_be_zero(dtype, terms):
    writer = Writer()
    model = model_of(writer, writer.node("ReduceMean", writer.input("x", (1, 8, terms), dtype), axes=[2]))
    x = noise(6, 8, terms).astype(dtype)
    x[0] = np.sort(x[0].astype(F))
    assert not judged(model, x, x.cumsum(2, dtype)[..., -1:] / terms).failed
    assert judged(model, x[1:], np.zeros((5, 8, 1))).counts["wrong"] == 5


def test_values_that_are_ranked_must_come_in_order():
    writer = Writer()
    x = writer.node("Mul", writer.input("x", (1, 3), np.float16), writer.constant(0.3, np.float16))
    values = writer.node("TopK", x, writer.constant([2], np.int64))
    writer.nodes[-1].output.append("indices")
    model, x = model_of(writer, values), [[6.5, 6.5, 1]]
    low, high = np.nextafter(right := model.golden(x)[0, 0], np.float16(0)), right
    assert not judged(model, x, [[high, low]]).failed
    assert judged(model, x, [[low, high]]).failed


def layer_norm(width):
    writer = Writer()
    ones, zeros = (writer.constant(np.full(width, value)) for value in (1, 0))
    return model_of(writer, writer.node("LayerNormalization", writer.input("x", (1, width)), ones, zeros), opset=17)


def in_one_pass(x):
    mean = x.mean(1, keepdims=True)
    return (x - mean) / np.sqrt((x * x).mean(1, keepdims=True) - mean * mean + F(1e-5))


def test_a_normalisation_may_lose_what_cancels_and_only_where_it_does():
    model, x = layer_norm(8), noise(20, 8)
    assert not judged(model, x + 100, in_one_pass(x + 100)).failed
    assert not judged(model, 3 + x / 4096, in_one_pass(3 + x / 4096)).failed
    assert judged(model, x, in_one_pass(x + 100)).counts["wrong"] > 15
    assert judged(model, x + 100, in_one_pass(x + 100) * 1.2).counts["wrong"] == 20


@pytest.mark.parametrize(
    "step",
    [
        ("ReduceL2", {"axes": [3]}),
        ("ReduceLogSumExp", {"axes": [3]}),
        ("LpNormalization", {"axis": 3}),
        ("InstanceNormalization", [1, 1], [0, 0]),
        ("LRN", {"size": 1}),
        ("Resize", np.zeros(0), [1, 1, 1.5, 1.5], {"mode": "cubic"}),
        ("Resize", np.zeros(0), [1, 1, 1.5, 1.5], {"mode": "linear"}),
    ],
    ids=lambda step: step[0],
)
def test_a_large_channel_does_not_widen_a_small_one(step):
    pytest.importorskip("onnxruntime")
    model, x = chain((1, 2, 6, 6), step), noise(8, 2, 6, 6) * F([1, 1e4]).reshape(2, 1, 1)
    run = Bench("cpu").compile(model).run(inputs=x)
    run.assert_passed()
    (got,) = run.outputs.values()
    assert judged(model, x, got * np.reshape([1.001, 1], (2, 1, 1))).counts["wrong"] == 8


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_layer_is_held_to_a_thousandth(op, gates):
    pytest.importorskip("onnxruntime")
    model = chain((20, 2, 4), (op, noise(1, 8 * gates, 4), noise(1, 8 * gates, 8, seed=1) / 2, {"hidden_size": 8}))
    run = Bench("cpu").compile(model).run(20)
    run.assert_passed()
    assert judged(model, run.inputs["input"][:1], next(iter(run.outputs.values()))[:1] * 1.001).failed


def test_a_zero_bin_of_a_transform_keeps_the_rounding_of_its_signal():
    writer = Writer()
    model = model_of(writer, writer.node("DFT", writer.input("x", (1, 6, 1))), opset=17)
    x = np.ones((1, 6, 1), F)
    assert not judged(model, x, model.golden(x) + 5e-7).failed
    assert judged(model, x, model.golden(x) + 1e-3).failed


def test_a_result_too_large_for_its_type_must_be_infinite():
    model = chain((1, 2), "Exp")
    assert not judged(model, [[100, 1]], [[np.inf, np.nextafter(F(np.e), F(3))]]).failed
    assert judged(model, [[100, 1]], [[0, np.e]]).failed
    assert judged(model, [[100, 1]], [[np.inf, np.inf]]).failed


def test_an_overflow_on_the_way_may_happen_or_not():
    writer = Writer()
    large = writer.constant(1000, np.float16)
    model = model_of(
        writer, writer.node("Div", writer.node("Mul", writer.input("x", (1, 2), np.float16), large), large)
    )
    assert not judged(model, [[100.5, 0.5]], [[np.inf, 0.5]]).failed
    assert not judged(model, [[100.5, 0.5]], [[100.5, 0.5]]).failed
    assert judged(model, [[100.5, 0.5]], [[np.inf, 0.51]]).failed
    assert judged(model, [[100.5, 0.5]], [[7, 0.5]]).failed


def test_a_flat_image_in_a_half_normalisation_has_one_right_result():
    writer = Writer()
    ones, zeros = (writer.constant([value], np.float16) for value in (1, 0))
    normalized = writer.node("InstanceNormalization", writer.input("x", (1, 1, 24, 24), np.float16), ones, zeros)
    model, x = model_of(writer, normalized), np.full((1, 1, 24, 24), 0.9)
    x[..., :3, :3] = 0.5
    assert not judged(model, x, model.golden(x) * 1.001).failed
    assert all(judged(model, x, np.full_like(x, value)).failed for value in (np.nan, 1000, 0))


def test_an_output_with_no_elements_is_no_obstacle():
    writer = Writer()
    x, zero = writer.node("Mul", writer.input("x", (1, 4)), writer.constant(0.3)), writer.constant([0], np.int64)
    model = model_of(writer, x, writer.node("Slice", x, zero, zero, writer.constant([1], np.int64)))
    frames = {"x": noise(3, 4)}
    expected = model.evaluate(frames)
    assert not model.compare(frames, expected, expected | {x: expected[x] + F(1e-39)}).failed
    assert model.compare(frames, expected, expected | {x: expected[x] * 2}).failed
