"""Directed frames, range analysis and coverage, against the golden model alone."""

import itertools

import numpy as np
import pytest

import accelcheck
from accelcheck import Bench
from accelcheck.datatypes import DataType
from accelcheck.golden.evaluation import evaluate
from accelcheck.ir.frames import Port
from accelcheck.operators import conv2d
from accelcheck.stimulus.directed import directed
from accelcheck.stimulus.inputs import mixed_values, random_frames
from accelcheck.stimulus.ranges import Ranges
from dataflow_models import Sketch


def rng():
    return np.random.default_rng(0)


def codes(model, frames, name):
    return evaluate(model.graph, frames, [name], [name], fed_codes=())[name]


def small_layer(kind="INT4"):
    net = Sketch()
    weights = rng().integers(-7, 8, (24, 5))
    sums = net.matmul(net.typed(kind, 24), weights)
    return net.finish(net.quant(net.node("Add", sums, net.constant(np.arange(5) + 0.25)), 2, scale=37)), weights, sums


def test_each_accumulator_reaches_both_ends_of_its_range():
    model, weights, sums = small_layer()
    reached = codes(model, model.stimulus(200, rng()), sums)
    assert reached.max(0).tolist() == np.maximum(weights * -8, weights * 7).sum(0).tolist()
    assert reached.min(0).tolist() == np.minimum(weights * -8, weights * 7).sum(0).tolist()
    by_chance = codes(model, random_frames(model.graph, model.inputs, 200, rng()), sums)
    assert (by_chance.max(0) < reached.max(0)).all()


def test_each_threshold_is_met_and_just_missed():
    model, _, sums = small_layer()
    reached = codes(model, model.stimulus(200, rng()), sums)
    for channel, step in itertools.product(range(5), (-1.5, -0.5, 0.5)):
        first = int(np.ceil(step * 37 - channel - 0.25))
        assert {first - 1, first} <= set(reached[:, channel].tolist())


@pytest.mark.parametrize("name", ["tfc-w2a2", "tfc-w1a1", "tfc-mnist", "resnet-w2a2", "mobilenet-w4a4"])
def test_four_frames_fill_the_first_accumulator_through_a_float_head(name):
    model = accelcheck.load(name)
    first = model.coverage(model.stimulus(4, rng())).report()[1]["accumulators"][0]
    assert first["used"] == first["reachable"]


@pytest.mark.parametrize("window", [{"pads": 1}, {"stride": 2, "dilation": 2}, {"groups": 2}, {"groups": "depthwise"}])
def test_windows_are_aimed_through_any_geometry(window):
    model = conv2d(dtype="int8", **window)
    (row,) = model.coverage(model.stimulus(4, rng())).report()[1]["accumulators"]
    assert row["used"] == row["reachable"]


def test_patterns_and_extremes_are_among_the_frames():
    model, _, _ = small_layer("UINT8")
    (frames,) = model.stimulus(100, rng()).values()
    rows = frames.tolist()
    assert all(frame in rows for frame in ([0] * 24, [255] * 24, [255] + [0] * 23))
    assert any((np.diff(frame) > 0).all() for frame in frames)
    assert len(np.unique(frames[::2])) > 240


@pytest.mark.parametrize("name", ["BIPOLAR", "INT16", "FIXED<12,3>", "UINT52"])
def test_a_stream_with_no_model_gets_its_extremes(name):
    kind = DataType.parse(name)
    frames = mixed_values(Port("s", (30,), np.dtype(np.float64), kind), 20, rng()) / kind.scale
    assert all([end] * 30 in frames.tolist() for end in (kind.min, kind.max))
    assert frames.all() or not kind.bipolar


@pytest.mark.parametrize("mode", ["ROUND", "FLOOR"])
def test_floats_sit_on_both_sides_of_each_rounding_tie(mode):
    net = Sketch()
    model = net.finish(net.quant(net.input("x", (1, 30)), 4, scale=0.037, mode=mode))
    frames = model.stimulus(20, rng())["x"]
    steps, after = (model.golden(each) for each in (frames, np.nextafter(frames, np.float32(9))))
    before = model.golden(np.nextafter(frames, np.float32(-9)))
    # Next to zero the neighbours are larger, since runtimes flush the smallest floats.
    assert len(np.unique(steps[steps != after])) >= 14
    assert len(np.unique(steps[steps != before])) >= 14


@pytest.mark.parametrize("name", ["tfc-w1a1", "tfc-w3a5", "resnet-w1a1", "mobilenet-w4a4"])
def test_no_frame_leaves_the_ranges(name):
    model = accelcheck.load(name)
    ranges, frames = Ranges(model.graph, model.inputs), model.stimulus(40, rng())
    names = [name for name, tensor in model.graph.tensors.items() if tensor.is_integer]
    for tensor, values in evaluate(model.graph, frames, names, names).items():
        assert ranges.box(tensor).holds(values.reshape(40, -1)).all(), tensor


def test_an_inner_layer_is_driven_only_with_what_the_one_before_can_make():
    """Sums of 64 bipolar products are even, and a compiler may put a threshold on either side of an odd number."""
    model = accelcheck.load("tfc-w1a1")
    ranges = Ranges(model.graph, model.inputs)
    frames = np.array([*directed(ranges, "MatMul_1_out", model.graph.nodes, 100, rng())])
    assert (frames.min(), frames.max()) == (-64, 64)
    assert not (frames % 2).any()


def test_stimulus_repeats_by_seed():
    model = accelcheck.load("resnet-w2a2")
    first, again, other = (model.stimulus(6, np.random.default_rng(seed))["input"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_coverage_counts_the_steps_that_were_reached():
    net = Sketch()
    model = net.finish(net.quant(net.typed("INT4", 2), 3, scale=4))
    shares, rows = model.coverage({"in0": np.array([[0, 0], [4, 0]], np.float32)}).report()
    # -8..7 over 4 rounds to -2..2, for each of two channels.
    assert (rows["thresholds"][0]["reached"], rows["thresholds"][0]["reachable"]) == (3, 10)
    assert shares == {"threshold_coverage": 0.3}


def test_outputs_that_never_vary_fail_as_vacuous():
    def outputs_check(scale, **request):
        net = Sketch()
        model = net.finish(net.quant(net.matmul(net.typed("INT4", 4), np.ones((4, 2))), 4, scale=scale))
        return Bench("cpu").compile(model).run(**request).checks["outputs"]

    assert outputs_check(4).status == "passed"
    assert outputs_check(1000).status == "failed"
    assert "vacuous" in outputs_check(1000).message
    # One frame, however often it is sent, cannot be asked to vary.
    assert outputs_check(4, inputs=np.ones((20, 4))).status == "passed"


def test_frames_that_a_node_cannot_take_name_it():
    net = Sketch()
    model = net.finish(net.node("Gather", net.constant(np.eye(5)), net.input("tokens", (1, 3), np.int64)))
    with pytest.raises(accelcheck.BadInput, match=r"\(Gather\) cannot take these frames .* give inputs"):
        model.golden([[0, 1, 5]])


class ShortSums(accelcheck.Backend):
    """Computes golden's answer, except that sums over 64 inputs saturate where random frames never take them."""

    name, families = "short-sums", ("cpu",)

    def compile(self, job):
        graph = job.model.graph

        def execute(frames):
            for node in graph.nodes:
                if node.op == "MatMul" and graph.constants[node.inputs[1]].shape == (64, 64):
                    sums = codes(job.model, frames, name := node.outputs[0]).clip(-30, 30)
                    return evaluate(graph, {name: sums}, graph.outputs, fed_codes=[name])
            return job.model.evaluate(frames)

        return accelcheck.Artifact(execute=execute)


def test_a_software_backends_inner_layers_are_driven_alone_on_request():
    net = Sketch()
    x = net.quant(net.matmul(net.quant(net.input("x", (1, 16)), 2), rng().integers(-1, 2, (16, 64))), 2, 3, narrow=1)
    model = net.finish(net.matmul(x, rng().integers(-1, 2, (64, 64))))
    build = Bench("cpu", ShortSums()).compile(model)
    build.run().assert_passed()
    with pytest.raises(accelcheck.CheckFailed, match=r"whole model passed, but MatMul_\d is wrong when compiled alone"):
        build.run(layers=True).assert_matches_golden()
    healthy = Bench("cpu").compile("resnet-w2a2").run(20, layers=True)
    assert healthy.checks["layers"].message == "10 layers are right when compiled alone"
