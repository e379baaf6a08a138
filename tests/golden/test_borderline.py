"""A frame passes only under one consistent choice of its borderline values."""

import ml_dtypes
import numpy as np
import pytest

from accelcheck.golden.borderline import Terms
from accelcheck.golden.comparing import compare
from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.tapped import by_layers
from accelcheck.golden.yardstick import Yardstick
from accelcheck.models.writer import Writer
from accelcheck.rewrites import chain, model_of
from float_graphs import Network, rounding_every_step

F = np.float32
SCALE = F(0.037)
ON_A_STEP = np.nextafter(F(2.5 * SCALE), F(0))
QUANT = ("Quant", SCALE, 0, 8, {"signed": 1, "narrow": 0, "rounding_mode": "ROUND"})


def judged(model, inputs, device, taps=None):
    frames = {"input": np.asarray(inputs, F)}
    port = model.outputs[-1]
    expected = model.evaluate(frames)
    return model.compare(frames, expected, expected | {port.name: np.asarray(device, port.dtype)}, taps=taps)


@pytest.mark.parametrize(("codes", "passes"), [([2, 4], True), ([3, 6], True), ([2, 6], False), ([4, 8], False)])
def test_one_choice_must_explain_every_output(codes, passes):
    model = chain((1, 1), QUANT, ("MatMul", [[1, 2]]))
    assert judged(model, [[ON_A_STEP]], [np.array(codes) * SCALE]).failed != passes


def test_a_borderline_value_excuses_no_other_in_its_frame():
    model = chain((1, 2), QUANT)
    assert not judged(model, [[ON_A_STEP, SCALE]], [[3 * SCALE, SCALE]]).failed
    assert not judged(model, [[ON_A_STEP, SCALE]], [[2 * SCALE, SCALE]]).failed
    assert judged(model, [[ON_A_STEP, SCALE]], [[3 * SCALE, 2 * SCALE]]).failed


def test_many_independent_choices_are_found():
    model, inputs = chain((1, 60), QUANT, ("Mul", 3.0)), np.full((1, 60), ON_A_STEP)
    codes = np.random.default_rng(0).integers(2, 4, (1, 60))
    assert judged(model, inputs, codes * SCALE * 3).counts == {"borderline": 1}


WEIGHTS = 2.0 ** np.arange(24).reshape(-1, 1) % 1009


def tangled(count):
    """The first frame of `count` has 24 borderline values in one sum, half of them on each side."""
    model, inputs = chain((1, 24), QUANT, ("MatMul", WEIGHTS)), np.zeros((count, 24))
    inputs[0] = ON_A_STEP
    codes = np.zeros((count, 24))
    codes[0] = [2, 3] * 12
    return model, inputs, (codes * SCALE).astype(F), codes @ WEIGHTS * SCALE


def test_what_the_search_cannot_settle_is_held_to_the_spread():
    model, inputs, _, device = tangled(1)
    comparison = judged(model, inputs.repeat(6, 0), (device + SCALE / 2).repeat(6, 0))
    assert str(comparison).startswith("0 of 6 frames exact, 6 within the spread that borderline values cause")


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e4, -1e3])
def test_one_such_frame_in_a_thousand_is_not_exempt(value):
    model, inputs, _, device = tangled(1000)
    device[0] = value
    assert str(judged(model, inputs, device)).startswith("1 of 1000 frames differ. First: frame 0")


@pytest.mark.parametrize(("turned", "fails"), [(0, False), (200, False), (100, True)])
def test_a_crowd_of_equal_values_falls_as_one(turned, fails):
    """An image's background on a step would else make the spread as wide as the outputs."""
    model, inputs = chain((1, 200), QUANT, ("MatMul", np.ones((200, 1)))), np.full((1, 200), ON_A_STEP)
    assert judged(model, inputs, [[(400 + turned) * SCALE]]).failed == fails


def test_taps_excuse_a_frame_that_is_past_the_spread():
    """All of 900 values round up. No sample does that, yet each may."""
    inputs = (np.arange(900).reshape(1, -1) % 100 + F(0.5)) * SCALE
    model, inner = chain((1, 900), QUANT, ("MatMul", np.ones((900, 1)))), np.ceil(inputs / SCALE - 0.25)
    inner = np.where(inputs.astype(F) / np.float64(SCALE) % 1 == 0.5, np.rint(inner - 0.5), inner) * SCALE
    device = inner.sum(keepdims=True)
    assert judged(model, inputs, device).failed
    assert judged(model, inputs, device, lambda frames: {"Quant_0_out": inner}).counts == {"borderline": 1}


@pytest.mark.parametrize(
    ("sign", "code", "words"), [(1, 3, "up or away from zero"), (-1, -3, "down or away from zero")]
)
def test_borderline_values_that_all_fall_one_way_are_reported(sign, code, words):
    model, inputs = chain((1, 20), QUANT), np.full((1, 20), sign * ON_A_STEP)
    text = str(judged(model, inputs, np.full((1, 20), code * SCALE)))
    assert text.endswith(f"1 borderline; all 20 borderline values that left golden's side went {words}")


def test_borderline_values_that_fall_both_ways_are_not():
    model, above = chain((1, 40), QUANT), np.nextafter(F(2.5 * SCALE), F(1))
    comparison = judged(model, [[ON_A_STEP, above] * 20], [[3 * SCALE, 2 * SCALE] * 20])
    assert str(comparison) == "0 of 1 frames exact, 1 borderline"


@pytest.mark.parametrize("by_difference", [False, True])
def test_a_maximum_equals_one_of_its_inputs_however_they_were_rounded(by_difference):
    writer, rng = Writer(), np.random.default_rng(0)
    y = writer.node("MatMul", writer.input("input", (1, 8)), writer.constant(rng.normal(size=(8, 8))))
    operands = (y, writer.node("ReduceMax", y, axes=[1]))
    is_top = writer.node("Equal", *((writer.node("Sub", *operands), writer.constant(0)) if by_difference else operands))
    model, x = model_of(writer, writer.node("Where", is_top, y, writer.constant(0))), rng.normal(size=(6, 8))
    right = model.golden(x)
    assert not judged(model, x, right * F(1 + 2e-7)).failed
    assert judged(model, x, 0 * right).counts["wrong"] == judged(model, x, 0.6 * right).counts["wrong"] == 6


@pytest.mark.parametrize("seed", [0, 13, 17, 36])
def test_a_device_that_sums_in_bfloat16_may_pick_other_peaks(seed):
    net = Network(ml_dtypes.bfloat16, np.random.default_rng(seed))
    shape = (1, 6, net.width)
    y = net.dense(net.activated(net.input("x", shape, net.dtype)))
    x = np.random.default_rng(seed).uniform(-1, 1, (100, *shape[1:])).astype(net.dtype)
    sums = rounding_every_step(net.model({y: shape}, 22, net.dtype), x)[y]
    is_top = net.node("Equal", y, net.node("ReduceMax", y, net.constant([1], np.int64)))
    model = model_of(net, name := net.node("Where", is_top, y, net.number(0)), opset=22)
    peaks, expected = sums * (sums == sums.max(1, keepdims=True)), model.evaluate({"x": x})
    assert not model.compare({"x": x}, expected, {name: peaks}).failed
    assert model.compare({"x": x}, expected, {name: sums}).failed


def test_a_tap_after_a_clip_does_not_hide_the_tap_before_it():
    model = chain((1, 1), QUANT, ("Clip", 0.0, float(SCALE)), ("Mul", 1.0), ("MatMul", [[1.0]]))
    graph, feeds = model.graph, {"input": np.full((1, 1), ON_A_STEP)}
    taps = {"Quant_0_out": np.full((1, 1), 3 * SCALE), "Clip_1_out": np.full((1, 1), SCALE)}
    yardstick = Yardstick(Terms(graph), feeds, model.evaluate(feeds))
    assert [each.agreement for each in by_layers(yardstick, np.array([0]), taps)] == ["borderline"]


def test_an_index_that_picks_a_row_may_go_either_way_at_a_near_tie():
    writer = Writer()
    index = writer.node("ArgMax", writer.node("Mul", writer.input("input", (1, 4)), writer.constant(0.3)), axis=1)
    model = model_of(writer, writer.node("Gather", writer.constant([5.0, 5.5, 90, 70]), index))
    assert [judged(model, NEAR, [[value]]).failed for value in (5, 5.5, 90)] == [False, False, True]


def test_a_value_between_two_steps_is_neither():
    model, edge = chain((1, 1), ("Mul", 0.1), "Floor"), [[30.0]]
    assert [judged(model, edge, [[value]]).failed for value in (2, 2.5, 3)] == [False, True, False]


def test_a_near_tie_in_an_index_that_is_used_further_may_go_either_way():
    model = chain((1, 4), ("Mul", 0.3), ("ArgMax", {"axis": 1}), ("Cast", {"to": 1}), ("Add", 10.0))
    assert [judged(model, NEAR, [[value]]).failed for value in (10, 11, 18)] == [False, False, True]


def test_taps_from_another_build_cannot_fail_right_outputs():
    model = chain((1, 1), QUANT, ("Mul", 3.0))
    for code in (2, 3):
        taps = {"Quant_0_out": np.full((1, 1), 9, F)}
        assert not judged(model, [[ON_A_STEP]], [[code * SCALE * 3]], lambda frames, taps=taps: taps).failed


def test_taps_name_the_first_wrong_layer():
    step = ("MultiThreshold", [[0.5]], {"out_dtype": "BIPOLAR", "out_scale": 2.0, "out_bias": -1.0})
    layers = [("MatMul", np.eye(3)), step, ("MatMul", np.eye(3)), step, ("MatMul", np.eye(3))]
    graph, feeds = chain((1, 3), *layers, input_type="INT4").graph, {"input": np.full((20, 3), -1)}
    inner, names = ["MultiThreshold_1_out", "MultiThreshold_3_out"], list(graph.tensors)
    expected, taps = evaluate(graph, feeds, graph.outputs, names), evaluate(graph, feeds, inner, names)
    observed = {name: array.copy() for name, array in expected.items()}
    taps[inner[1]][17, 2] = observed["MatMul_4_out"][17, 2] = 1
    comparison = compare(
        graph, feeds, expected, observed, codes=names, taps=lambda rows: {name: taps[name][rows] for name in inner}
    )
    assert str(comparison) == (
        "1 of 20 frames differ. First wrong layer: MatMul_2, frame 17, channel 2: got 1, expected -1. "
        "Its inputs were right."
        " It is one step off, as at a threshold or in rounding."
    )


@pytest.mark.parametrize(("device", "told"), [(30, "First: frame 0"), (6, "First wrong layer: Quant_0")])
def test_a_layer_is_named_only_if_the_build_with_taps_has_the_fault(device, told):
    model = chain((1, 1), QUANT, ("Mul", 3.0))
    taps = {"Quant_0_out": np.full((1, 1), 2 * SCALE, F), model.outputs[0].name: np.full((1, 1), 6 * SCALE, F)}
    assert told in str(judged(model, [[SCALE]], [[device * SCALE]], lambda frames: taps))


NEAR = [[1.0, np.nextafter(F(1), F(2)), 0.5, 0.9999]]


@pytest.mark.parametrize(("op", "sign"), [("ArgMax", 1), ("ArgMin", -1)])
@pytest.mark.parametrize(("index", "passes"), [(0, True), (1, True), (2, False), (3, False), (4, False), (-1, False)])
def test_a_near_tie_may_go_either_way(op, sign, index, passes):
    model = chain((1, 4), ("Mul", 0.3 * sign), (op, {"axis": 1, "keepdims": 0}))
    assert judged(model, NEAR, [index]).failed != passes


@pytest.mark.parametrize("before", [[], [QUANT], [("Mul", 0.5)]])
@pytest.mark.parametrize("last", [0, 1])
def test_an_exact_tie_goes_by_index(before, last):
    model = chain((1, 3), *before, ("ArgMax", {"axis": 1, "select_last_index": last}))
    assert model.golden([[0, 0.4, 0.4]]).tolist() == [[1 + last]]
    assert judged(model, [[0, 0.4, 0.4]], [[2 - last]]).failed


def test_equal_sums_in_hardware_take_the_lowest_index():
    model = chain((1, 2), ("MatMul", np.eye(2)), ("Mul", 0.37), ("ArgMax", {"axis": 1}), input_type="INT4")
    feeds, name = {"input": np.array([[7, 7]])}, model.outputs[0].name
    assert compare(model.graph, feeds, {name: np.array([[0]])}, {name: np.array([[1]])}, codes=["input", name]).failed


@pytest.mark.parametrize(("indices", "passes"), [([1, 0], True), ([0, 1], True), ([1, 1], False), ([1, 3], False)])
def test_top_k(indices, passes):
    writer = Writer()
    x = writer.node("Mul", writer.input("input", (1, 4)), writer.constant(0.3))
    writer.node("TopK", x, writer.constant([2], np.int64))
    writer.nodes[-1].output.append("indices")
    assert judged(model_of(writer, "indices"), NEAR, [indices]).failed != passes


@pytest.mark.parametrize("last", [("Less", 0.3), ("GreaterOrEqual", 0.3), ("Cast", {"to": 6})])
def test_comparisons_and_casts_have_borderline_values_too(last):
    model = chain((1, 1), ("Mul", 0.1), last)
    edge = 10.0 if last[0] == "Cast" else 3.0
    sides = model.golden([[edge - 1], [edge + 1]])
    assert not judged(model, [[edge], [edge]], sides).failed
    assert judged(model, [[edge - 0.001], [edge - 0.001]], sides).counts == {"wrong": 1}
