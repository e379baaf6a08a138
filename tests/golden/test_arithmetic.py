"""Faults in arithmetic are caught, and what float32 alone can do is not taken for one."""

import numpy as np
import pytest

import accelcheck
from accelcheck.golden.comparing import compare
from accelcheck.golden.evaluation import evaluate
from accelcheck.ir.comparison import Tolerance
from accelcheck.models.writer import Writer
from accelcheck.rewrites import chain, model_of
from dataflow_models import Sketch

F = np.float32


def quant(scale, bits=8, signed=1):
    return ("Quant", scale, 0, bits, {"signed": signed, "narrow": 0, "rounding_mode": "ROUND"})


def thresholds(*values):
    return ("MultiThreshold", [values], {"out_dtype": "UINT8"})


def judged(model, inputs, device, **options):
    frames = {"input": np.asarray(inputs, F)}
    name = model.outputs[0].name
    return model.compare(frames, model.evaluate(frames), {name: np.asarray(device, model.outputs[0].dtype)}, **options)


def judged_as_hardware(model, inputs, codes):
    graph, feeds = model.graph, {"input": np.asarray(inputs)}
    names = ["input", *graph.outputs]
    expected = evaluate(graph, feeds, graph.outputs, names)
    return compare(graph, feeds, expected, {graph.outputs[0]: np.asarray(codes)}, codes=names)


def test_thresholds_may_drift_by_rounding_and_no_further():
    scale = F(0.037)
    steps = ((np.arange(-128, 127) + 0.5) * scale).astype(F)
    inputs = np.stack([np.nextafter(steps, F(-9)), steps, np.nextafter(steps, F(9)), steps + F(4e-6)])
    model = chain((1, 255), quant(scale))

    def device(drift):
        codes, position = np.searchsorted(steps + F(drift), inputs, "right") - 128, inputs / np.float64(scale)
        return np.where(position % 1 == 0.5, np.rint(position), codes) * scale

    comparison = judged(model, inputs, device(0))
    assert not comparison.failed
    assert comparison.counts["borderline"]
    assert judged(model, inputs, device(8e-6)).failed


def test_an_exact_tie_follows_the_rounding_mode():
    model, inputs = chain((1, 3), quant(0.5)), [[0.25, 0.75, -0.25]]
    assert model.golden(inputs).tolist() == [[0, 1, 0]]
    assert "got 0.5, expected 0" in str(judged(model, inputs, [[0.5, 1, 0]]))
    assert judged(model, inputs, [[0, 1, -0.5]]).failed


def test_a_tie_reached_by_exact_sums_is_not_borderline():
    model = chain((1, 2), ("MatMul", [[1.0], [0.5]]), ("Add", 0.25), quant(0.5))
    assert model.golden([[1, 0]]).tolist() == [[1]]
    assert judged(model, [[1, 0]], [[1.5]]).failed


def test_an_exact_value_beside_a_step_may_cross_it_when_constants_are_folded():
    bias, step = F(0.75), np.nextafter(F(0.125), F(1))
    model, x = chain((1, 1), ("Add", bias), thresholds(step)), F(-0.625)
    assert (model.golden([[x]]), x >= step - bias) == (0, True)
    assert judged(model, [[x]], [[1]]).counts == {"borderline": 1}


def test_thresholds_outside_the_inputs_type():
    model = chain((1, 2), thresholds(-200, 0, 300), input_type="INT8")
    assert model.golden([[-128, 127]]).tolist() == [[1, 2]]
    assert judged_as_hardware(model, [[-128, 127]], [[1, 3]]).failed


def test_an_accumulator_that_is_one_bit_short():
    model = chain((1, 3), ("MatMul", [[64], [64], [-1]]), input_type="BINARY")
    assert model.golden([[1, 1, 0]]).tolist() == [[128]]
    assert "got -128, expected 128" in str(judged_as_hardware(model, [[1, 1, 0]], [[-128]]))


def test_an_accumulator_that_is_cut_to_the_thresholds_width():
    model = chain((1, 64), ("MatMul", np.full((64, 1), 7.0)), thresholds(-5, 0, 100), input_type="UINT4")
    assert model.golden([[15] * 64]).tolist() == [[3]]
    assert judged_as_hardware(model, [[15] * 64], [[2]]).failed


def test_integers_past_float32_are_kept_exactly():
    writer = Writer()
    limits = writer.constant([[2**24 + 1, 2**31 - 1]], np.float64)
    model = model_of(writer, writer.node("MultiThreshold", writer.input("input", (1, 4), np.float64), limits))
    assert model.golden([[2**24, 2**24 + 1, 2**31 - 2, 2**31 - 1]]).tolist() == [[0, 1, 1, 2]]


def test_hardware_sums_past_float32_are_not_borderline():
    summed = chain((1, 2), ("MatMul", [[2**20], [1]]), input_type="INT8")
    assert not judged_as_hardware(summed, [[32, -1]], [[2**25 - 1]]).failed
    assert judged_as_hardware(summed, [[32, -1]], [[2**25]]).failed
    stepped = chain((1, 2), ("MatMul", [[2**20], [1]]), thresholds(2**25), input_type="INT8")
    assert judged_as_hardware(stepped, [[32, -1]], [[1]]).failed


def test_a_long_exact_sum_in_floats_may_not_be_off_by_one():
    model = chain((1, 1024), ("MatMul", np.full((1024, 1), 100.0)), input_type="UINT8")
    assert judged(model, [[100] * 1024], [[10_240_001]]).failed


def fused_add(zero_point, optimize):
    """onnxruntime's run of a quantized Add on every pair of bytes, each repeated to fill a vector register."""
    pytest.importorskip("onnxruntime")
    writer = Writer()
    scale, zero = writer.constant(0.19), writer.constant(zero_point, np.uint8)
    terms = [writer.node("DequantizeLinear", writer.input(x, (1, 16), np.uint8), scale, zero) for x in "ab"]
    model = model_of(writer, writer.node("QuantizeLinear", writer.node("Add", *terms), writer.constant(0.38), zero))
    a, b = (each.reshape(-1, 1).repeat(16, 1).astype(np.uint8) for each in np.indices((256, 256)))
    return accelcheck.Bench("cpu").compile(model, optimize=optimize).run(inputs={"a": a, "b": b})


def test_a_fused_add_may_settle_near_ties_otherwise():
    fused, plain = fused_add(128, True), fused_add(128, False)
    (name,) = fused.outputs
    differing = (fused.outputs[name] != plain.outputs[name]).any(1).sum()
    assert differing == 6692
    assert fused.comparison.counts + plain.comparison.counts == {"borderline": differing}


def test_a_fused_add_may_not_turn_exact_ties():
    """onnxruntime adds the zero point before it rounds, which for an odd one turns ties the other way."""
    assert fused_add(127, True).comparison.counts["wrong"] == 72
    assert not fused_add(127, False).comparison.failed


def test_folded_constants_raise_no_false_alarm():
    mean, scale = F(1000.3), F(0.37)
    inputs = (mean + np.arange(-20, 20, dtype=F) * np.spacing(mean)).reshape(-1, 1)
    model = chain((1, 1), ("Sub", mean), ("Mul", scale))
    comparison = judged(model, inputs, inputs * scale - mean * scale)
    assert (comparison.failed, comparison.counts["close"] > 30) == (False, True)


def test_the_bound_on_floats_takes_any_order_of_summing_and_no_half_precision():
    rng = np.random.default_rng(0)
    inputs, weights = rng.normal(size=(50, 300)).astype(F), rng.normal(size=(300, 8)).astype(F)
    model = chain((1, 300), ("MatMul", weights), "Relu")
    one_by_one = np.cumsum((inputs[:, :, None] * weights)[:, ::-1], axis=1, dtype=F)[:, -1]
    assert not judged(model, inputs, np.maximum(one_by_one, 0)).failed
    coarse = np.maximum(inputs @ weights.astype(np.float16).astype(F), 0)
    comparison = judged(model, inputs, coarse)
    assert comparison.counts["wrong"] > 40
    atol = float(str(comparison).partition("atol=")[2].split()[0])
    assert not judged(model, inputs, coarse, tolerance=Tolerance(atol)).failed
    assert judged(model, inputs, coarse, tolerance=Tolerance(atol * 0.9)).failed


def test_the_bound_stays_tight_in_a_deep_float_network():
    writer, rng = Writer(), np.random.default_rng(0)
    x = writer.input("input", (1, 256))
    for _ in range(50):
        x = writer.node(
            "Add", x, writer.node("MatMul", writer.node("Relu", x), writer.constant(rng.normal(0, 0.03, (256, 256))))
        )
    model, inputs = model_of(writer, x), rng.normal(size=(4, 256))
    right = model.golden(inputs)
    assert not judged(model, inputs, right * (1 + 1e-6)).failed
    assert judged(model, inputs, right * 1.001).counts["wrong"] == 4


@pytest.mark.parametrize("gain", [1e3, 1e7, 1e12])
def test_huge_logits_excuse_only_a_near_tie(gain):
    model, inputs = chain((1, 3), ("Mul", gain), "Softmax"), [[0.7, 0.7, 0.6]]
    assert not judged(model, inputs, [[0.50001, 0.49999, 0]]).failed
    assert judged(model, inputs, [[0.4995, 0.4995, 0.001]]).failed


def test_an_operator_with_no_rule_of_its_own_is_bounded_too():
    inputs = np.random.default_rng(0).normal(size=(50, 2, 64)).astype(F)
    model = chain((1, 2, 64), ("Mul", 1.7), ("InstanceNormalization", [1, 1], [0, 0]))
    scaled = inputs.astype(np.float64) * 1.7
    right = (scaled - scaled.mean(2, keepdims=True)) / np.sqrt(scaled.var(2, keepdims=True) + 1e-5)
    assert not judged(model, inputs, right).failed
    assert judged(model, inputs, right + 1e-3).failed


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_a_number_never_passes(value):
    assert judged(chain((1, 1), "Sigmoid"), [[0.3]], [[value]], tolerance=Tolerance(atol=1e30)).failed


@pytest.mark.parametrize("shape", [(1, 1), (1, 16), (1, 1, 10)])
def test_a_shape_that_would_broadcast_fails(shape):
    assert "has shape" in str(judged(chain((1, 10), "Relu"), np.zeros((1, 10)), np.zeros(shape)))


@pytest.mark.parametrize("channels", [1, 255, 256, 2047, 2048, 4000])
@pytest.mark.parametrize("frames", [1, 2, 5])
def test_frames_that_share_a_pass_keep_their_own_extreme_sums(channels, frames):
    net = Sketch()
    model = net.finish(net.conv(net.typed("TERNARY", channels, 1, 2), np.ones((1, channels, 1, 1))))
    signs = np.array([[1, -1], [-1, -1], [1, 1], [-1, 1], [0, 1]])[:frames].reshape(frames, 1, 1, 2)
    inputs = np.repeat(signs, channels, axis=1)
    inputs[:, 0] = 0
    np.testing.assert_array_equal(model.golden(inputs), signs * (channels - 1))
