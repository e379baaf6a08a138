"""Where one turned step turns many more, every frame is held to golden's spread, and each layer to its own inputs."""

import copy

import numpy as np
import pytest
from onnx import numpy_helper

from accelcheck import Artifact, Backend, Bench, Job, load
from accelcheck.models import OnnxModel
from accelcheck.models.writer import Writer
from accelcheck.plugin import registry
from accelcheck.rewrites import chain, model_of
from float_graphs import Network, rounding_every_step

pytest.importorskip("onnxruntime")


def eight_bit_network(last=""):
    """Six wide layers, so that most frames have a value on a step."""
    writer, rng = Writer(), np.random.default_rng(0)

    def quantized(x, scale):
        scale, zero = writer.constant(scale), writer.constant(0, np.int8)
        return writer.node("DequantizeLinear", writer.node("QuantizeLinear", x, scale, zero), scale, zero)

    x = quantized(writer.input("x", (1, 24, 12, 12)), 1 / 127)
    for _ in range(6):
        weights = writer.constant(rng.normal(0, 0.1, (24, 24, 3, 3)))
        x = quantized(writer.node("Relu", writer.node("Conv", x, weights, pads=[1] * 4)), 0.0313)
    x = writer.node("MatMul", writer.node("Flatten", x), writer.constant(rng.normal(0, 0.02, (24 * 144, 40))))
    if last == "quantizer":
        x = quantized(x, 0.021)
    elif last:
        x = writer.node(last, x, **({} if last == "Relu" else {"axis": 1}))
    return model_of(writer, x)


def with_weights_off(model, layer, share):
    proto = copy.deepcopy(model.proto)
    name = [node.input[1] for node in proto.graph.node if node.op_type in ("Conv", "MatMul")][layer]
    (tensor,) = (each for each in proto.graph.initializer if each.name == name)
    weights = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array((weights * (1 + share)).astype(weights.dtype), name))
    return OnnxModel("faulty", lambda: proto)


class Substituting(Backend):
    """onnxruntime on other models than it is given: one for its outputs, and one for its taps."""

    name, families = "substituting", ("cpu",)

    def __init__(self, real, tapped):
        self.real, self.tapped = real, tapped

    def compile(self, job):
        def built(model):
            return registry.find_backend("onnxruntime").compile(Job(model, job.target, job.folder, {"optimize": False}))

        return Artifact(execute=built(self.real).execute, taps=self.tapped and built(self.tapped).taps)


def frames(count):
    """A hundred or two of each frame's values lie on a step of the first quantizer."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (count, 24, 12, 12))
    return np.where(rng.random(x.shape) < 0.05, (np.floor(x * 126) + 0.5) / 127, x)


def run(model, real, tapped, count=8, **options):
    return Bench("cpu", Substituting(real, tapped)).compile(model).run(inputs=frames(count), **options)


@pytest.mark.parametrize("last", ["", "quantizer", "Relu", "Softmax", "ArgMax"])
def test_a_healthy_network_passes_whatever_it_ends_in(last):
    model = eight_bit_network(last)
    found = run(model, model, None, 40)
    found.assert_passed()
    assert found.metrics["undecided_frames"] or last == "ArgMax"


def test_a_large_network_that_goes_straight_to_the_spread_is_still_judged(monkeypatch):
    monkeypatch.setattr("accelcheck.golden.yardstick._LARGE_ELEMENTS", 1)
    model = eight_bit_network()
    run(model, model, None).assert_passed()
    run(model, with_weights_off(model, 3, 0.05), None).assert_fails("outputs", match="differ|together")


def test_a_pass_by_the_spread_says_so():
    model = eight_bit_network()
    found = run(model, model, model)
    assert found.metrics["undecided_frames"] == 8
    words = "8 within the spread that borderline values cause; each layer is right on its own inputs"
    assert words in found.checks["outputs"].message


@pytest.mark.parametrize("layer", [0, 3, 6])
def test_weights_that_are_off_fail_by_the_outputs_alone(layer):
    model = eight_bit_network()
    run(model, with_weights_off(model, layer, 0.05), None).assert_fails("outputs", match="differ|together")


def test_a_fault_that_the_spread_hides_is_found_in_its_layer():
    model = eight_bit_network()
    faulty = with_weights_off(model, 2, 0.001)
    run(model, faulty, None).assert_passed()
    run(model, faulty, faulty).assert_fails(
        "outputs", match="but one layer is not. First wrong layer: Conv_10, frame 0"
    )


def test_a_small_tolerance_hides_no_fault_and_a_large_one_accepts_it():
    model = eight_bit_network()
    faulty = with_weights_off(model, 2, 0.001)
    run(model, model, model, atol=1e-6).assert_passed()
    run(model, faulty, faulty, atol=1e-6).assert_fails("outputs", match="First wrong layer: Conv_10")
    run(model, with_weights_off(model, 6, 0.02), None, atol=1e-6).assert_fails("outputs", match="together|differ")
    run(model, faulty, faulty, atol=0.2).assert_passed()


def test_a_fault_that_only_the_build_with_taps_has_is_named_and_fails_nothing():
    model = eight_bit_network()
    found = run(model, model, with_weights_off(model, 2, 0.05))
    found.assert_passed()
    assert "not judged, as a build with taps has a fault of its own in Conv_10" in found.checks["outputs"].message


@pytest.mark.parametrize(("turned", "fails"), [(1, False), (40, True)])
def test_a_step_that_the_device_turns_once_in_thousands_of_frames_is_allowed_for(turned, fails):
    """900 values on a step go into one sum, which is 3.5 deviations short of the next quantizer's step."""
    scale = np.float32(0.037)
    x = np.full((1, 900), 0.037 * 20.5) + np.arange(900) % 90 * np.float64(scale)
    first = ("Quant", scale, 0, 8, {"signed": 1, "narrow": 0, "rounding_mode": "ROUND"})
    middle = x.sum() / scale
    second = ("Quant", 2000 * scale, 0, 8, {"signed": 1, "narrow": 0, "rounding_mode": "ROUND"})
    offset = (2000 * 30.5 - 53 - middle) * scale
    model = chain((1, 900), first, ("MatMul", np.ones((900, 1))), ("Add", offset), second, ("MatMul", [[1, -2]]))
    device = np.float32([[1, -2]]) * (30 + turned) * 2000 * scale
    assert Bench("cpu").compile(model).run(inputs=x, device_outputs=device).checks["outputs"].failed == fails


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_the_built_in_eight_bit_convnet_passes_but_for_a_frame_of_nan(backend):
    pytest.importorskip(backend)
    build = Bench("cpu", backend).compile(load("cnv-w8a8"))
    found = build.run(12)
    found.assert_passed()
    (outputs,) = found.outputs.values()
    outputs[7] = np.nan
    build.run(inputs=found.inputs, device_outputs=outputs).assert_fails(
        "outputs", match="^1 of 12 .*frame 7, .*got nan"
    )


@pytest.fixture(scope="module")
def tied():
    """Eight 3-bit layers, half of whose sums are on a step, and a right device that turns those at random."""
    rng, scale = np.random.default_rng(0), np.float32(0.23)
    step = ("Quant", scale, 0, 3, {"signed": 1, "narrow": 0, "rounding_mode": "ROUND"})
    weights = rng.choice([-0.5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0.5], (8, 32, 32))
    model = chain((1, 32), step, *(each for matrix in weights for each in (("MatMul", matrix), step)))
    codes = rng.integers(-4, 4, (12, 32))
    inputs = codes * scale
    for matrix in weights:
        codes = np.rint(codes @ matrix + rng.uniform(-1e-6, 1e-6, codes.shape)).clip(-4, 3)
    return Bench("cpu").compile(model), inputs, (codes * scale).astype(np.float32)


def test_a_spread_that_is_as_wide_as_the_outputs_is_said_and_is_no_pass_in_most_frames(tied):
    build, inputs, outputs = tied
    build.run(inputs=inputs, device_outputs=outputs).assert_fails("outputs", match="^vacuous: 12 of 12 frames are far")
    build.run(inputs=inputs).assert_passed()
    found = build.run(inputs=inputs, device_outputs=np.vstack([outputs[:3], build.model.golden(inputs[3:])]))
    found.assert_passed()
    assert "in 3 frames rounding allows errors of over half the outputs' size" in found.checks["outputs"].message


def test_outputs_that_only_a_wide_spread_takes_do_not_count_as_passing_for_a_dead_device(tied):
    build, inputs, outputs = tied
    frames, name = {"input": inputs.astype(np.float32)}, build.model.outputs[0].name
    comparison = build.model.compare(frames, build.model.evaluate(frames), {name: outputs})
    assert not comparison.failed
    assert not comparison.rules.accepts(np.arange(len(outputs)), {name: outputs})


@pytest.mark.parametrize(("source", "words"), [(None, "Every element has the same value"), (3, "those of frame 3")])
def test_even_that_lets_no_dead_or_stale_frame_pass(tied, source, words):
    build, inputs, outputs = tied
    outputs = outputs.copy()
    outputs[1] = 0 if source is None else outputs[source]
    build.run(inputs=inputs, device_outputs=outputs).assert_fails("outputs", match=f"frame 1, .*{words}")


@pytest.mark.parametrize("change", [lambda y: y * 1.01, lambda y: y[::-1]])
def test_where_steps_seldom_turn_a_frame_must_be_one_of_the_few_right_results(change):
    """In a 2-bit network one turned step changes everything, so a spread would let anything pass."""
    build = Bench("cpu").compile(load("cnv-w2a2"))
    found = build.run(3)
    found.assert_passed()
    (outputs,) = found.outputs.values()
    outputs[2] = change(outputs[2])
    build.run(inputs=found.inputs, device_outputs=outputs).assert_fails("outputs", match="^1 of 3 .* frame 2")


def test_a_tap_of_a_constant_is_passed_over():
    model, x = chain((1, 2), ("Mul", 3.0), "Relu"), {"input": np.ones((1, 2), np.float32)}
    wrong = {"Relu_1_out": np.zeros((1, 2), np.float32)}
    comparison = model.compare(x, model.evaluate(x), wrong, taps=lambda frames: {"const_0": np.ones(1), **wrong})
    assert "got 0, expected 3" in str(comparison)


def test_a_tap_inside_a_fused_kernel_blames_no_layer():
    """OpenVINO fuses a normalisation that is written out, and computes its tapped parts a second time."""
    pytest.importorskip("openvino")
    net = Network(np.float32, np.random.default_rng(4))
    x = net.input("x", (1, 6, net.width))
    for _ in range(3):
        centred = net.centred(net.node("Mul", net.node("Round", net.node("Mul", x, net.number(100))), net.number(0.01)))
        variance = net.node("ReduceMean", net.node("Pow", centred, net.number(2)), net.constant([2], np.int64))
        x = net.node("Div", centred, net.node("Sqrt", net.node("Add", variance, net.number(1e-5))))
    proto = net.model({x: (1, 6, net.width)}, 18)
    on_steps = (np.random.default_rng(0).integers(-99, 99, (8, 6, net.width)) + 0.5) / 100
    found = Bench("cpu", "openvino").compile(OnnxModel("fused", lambda: proto)).run(inputs=on_steps)
    found.assert_passed()
    assert "each layer is right on its own inputs" in found.checks["outputs"].message


@pytest.fixture(scope="module")
def half():
    """A float16 network of 20 layers, frames, and what a device that sums in float16 makes of them."""
    net = Network(np.float16, np.random.default_rng(4))
    x = net.input("x", (1, 6, net.width), np.float16)
    for _ in range(10):
        x = net.normalized(net.residual(x))
    proto = net.model({x: (1, 6, net.width)}, 22, np.float16)
    inputs = np.random.default_rng(0).uniform(-1, 1, (30, 6, net.width)).astype(np.float16)
    return Bench("cpu").compile(OnnxModel("half", lambda: proto)), inputs, rounding_every_step(proto, inputs)[x]


def judged(half, change):
    build, inputs, outputs = half
    return build.run(inputs=inputs, device_outputs=change(outputs.astype(np.float32)).astype(np.float16))


def test_a_deep_half_network_passes_though_it_sums_in_half(half):
    found = judged(half, lambda y: y)
    found.assert_passed()
    assert found.metrics["smallest_error_caught"] <= 0.05


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda y: 0 * y, "30 of 30 frames differ.* would pass a dead device too"),
        (lambda y: y * 1.05, "frames differ"),
        (lambda y: y * 1.006, r"together are wrong. .* the values are 0\.[56]\d*% too large on average"),
        (
            lambda y: y + np.random.default_rng(0).choice([-0.02, 0.02], y.shape),
            "times as large as those of rounding",
        ),
        (lambda y: y + np.random.default_rng(0).choice([-0.007, 0.007], y.shape[1:]), "repeat from frame to frame"),
    ],
)
def test_errors_that_are_small_but_are_not_rounding_fail(half, change, words):
    judged(half, change).assert_fails("outputs", match=words)


def test_a_small_fault_that_comes_late_in_a_long_run_fails(half):
    build, inputs, _ = half
    inputs = np.random.default_rng(1).uniform(-1, 1, (150, *inputs.shape[1:]))
    outputs = build.model.golden(inputs)
    outputs[80:96] *= np.float16(1.008)
    build.run(inputs=inputs, device_outputs=outputs).assert_fails("outputs", match=r"frames \d+ to \d+ together")


def test_one_frame_whose_errors_are_each_in_bounds_and_too_large_together_fails():
    """An average's radius is that of its terms, though their errors mostly cancel."""
    writer, rng = Writer(), np.random.default_rng(0)
    x = writer.input("x", (1, 32, 24, 24), np.float16)
    sums = writer.node("Conv", x, writer.constant(rng.normal(0, 0.1, (64, 32, 3, 3)), np.float16))
    model = model_of(writer, writer.node("GlobalAveragePool", sums))
    build, inputs = Bench("cpu").compile(model), rng.uniform(-1, 1, (4, 32, 24, 24))
    outputs = model.golden(inputs)
    build.run(inputs=inputs, device_outputs=outputs + np.float16(1e-4)).assert_passed()
    outputs[2] += np.float16(0.02)
    words = "^1 of 4 frames differ. First: frame 2.* The frame's errors are .* times as large as those of rounding"
    build.run(inputs=inputs, device_outputs=outputs).assert_fails("outputs", match=words)
