"""A pass must have been able to fail."""

import re

import numpy as np
import pytest

from accelcheck import Artifact, Backend, Bench
from accelcheck.models.writer import Writer
from accelcheck.rewrites import chain, model_of

X = np.random.default_rng(0).uniform(-1, 1, (20, 4)).astype(np.float32)


class Golden(Backend):
    name, families = "golden", ("cpu",)

    def compile(self, job):
        return Artifact(execute=job.model.evaluate)


def run(model, inputs=X, **options):
    return Bench("cpu", Golden()).compile(model).run(inputs=inputs, **options)


@pytest.mark.parametrize(
    ("inputs", "options", "device"),
    [
        (X, {"atol": 1}, "zeros"),
        (X[:1], {"atol": 1}, "zeros"),
        (X, {"rtol": 1}, "zeros"),
        (X + 10, {"atol": 1}, "one constant"),
        (X[:2] + 10, {"atol": 1}, "one constant"),
        (X + 10, {"rtol": 0.12}, "one constant"),
        (np.arange(80).reshape(20, 4), {"atol": 4.5}, "the previous frame's outputs"),
    ],
)
def test_a_tolerance_that_a_dead_device_would_pass_fails(inputs, options, device):
    words = f"^vacuous: a device that returns {device} would pass too. Give a smaller atol and rtol"
    run(chain((1, 4), "Neg"), inputs, **options).assert_fails("outputs", match=words)
    run(chain((1, 4), "Neg"), inputs, **{name: size / 100 for name, size in options.items()}).assert_passed()


def test_so_does_one_with_expected_outputs_of_your_own():
    run(chain((1, 4), "Neg"), expect=X * 3, device_outputs=X * 3, atol=3).assert_fails("outputs", match="^vacuous")


def test_one_frame_that_tells_is_enough():
    inputs = X / 100
    inputs[17] = 5
    run(chain((1, 4), "Neg"), inputs, atol=0.1).assert_passed()


def two_outputs(*steps):
    writer = Writer()
    x = y = writer.input("x", (1, 4))
    for op, operand in steps:
        y = writer.node(op, y, writer.constant(operand))
    return model_of(writer, writer.node("Neg", x), y)


def test_each_output_must_be_able_to_fail():
    found = run(two_outputs(("Mul", 1e-4)), atol=1e-3)
    found.assert_fails("outputs", match="a device that returns zeros for 'Mul_0_out' would pass too")


def test_outputs_that_rounding_hides_are_vacuous_or_named():
    lost = [("Add", 2.0**23), ("Sub", 2.0**23)]
    run(chain((1, 4), *lost)).assert_fails("outputs", match="^vacuous: .* lost in rounding")
    assert "'Sub_1_out' was not checked, as rounding hides" in run(two_outputs(*lost)).checks["outputs"].message


def test_a_few_frames_may_have_one_answer_unless_it_is_zero():
    run(chain((1, 4), "Relu"), -np.abs(X[:1])).assert_fails("outputs", match="outputs of 1 frame are all zero")
    few = run(chain((1, 4), "Sign"), np.abs(X[:3]))
    few.assert_passed()
    assert "all frames have the same answer, so a constant would pass too" in few.checks["outputs"].message
    run(chain((1, 4), "Sign"), np.abs(X)).assert_fails("outputs", match="the same for all 20 frames")


def test_a_pass_states_an_error_that_does_fail():
    model = chain((1, 4), ("MatMul", X[:4]), "Tanh")
    passed = run(model)
    error = passed.metrics["smallest_error_caught"]
    assert passed.checks["outputs"].message == f"20 of 20 frames exact; an error of {100 * error:.4f}% would fail"
    assert run(model, device_outputs=model.golden(X) * (1 + error)).checks["outputs"].failed
    assert not run(model, device_outputs=model.golden(X) * (1 + error / 20)).checks["outputs"].failed
    assert "smallest_error_caught" not in run(model, atol=1e-3).metrics


@pytest.mark.parametrize("offset", [0.001, 0.1, 0.4, 0.9, 3])
def test_a_suggested_tolerance_passes_and_is_never_vacuous(offset):
    model = chain((1, 4), "Sigmoid")
    outputs = model.golden(X) + offset
    text = run(model, device_outputs=outputs).checks["outputs"].message
    if offset > 0.1:
        assert "atol=" not in text
        assert text.endswith("and a tolerance that large would pass a dead device too.")
    else:
        run(model, device_outputs=outputs, atol=float(re.search(r"atol=(\S+)", text)[1])).assert_passed()


class Coarse(Backend):
    name, families = "coarse", ("cpu",)

    def __init__(self, error):
        self.error = error

    def compile(self, job):
        return Artifact(execute=lambda frames: {k: y + self.error(y) for k, y in job.model.evaluate(frames).items()})


def test_a_tolerance_is_for_frames_of_ordinary_size():
    build = Bench("cpu", Coarse(lambda y: y / 1000)).compile(chain((1, 4), "Neg"))
    assert build.run().checks["outputs"].message.endswith("atol=0.00101 would have passed.")
    build.run(atol=0.00101).assert_passed()


def test_none_is_suggested_for_a_fault_that_only_large_frames_show():
    build = Bench("cpu", Coarse(lambda y: y * (np.abs(y) > 100))).compile(chain((1, 4), "Neg"))
    check = build.run().checks["outputs"]
    assert check.failed
    assert "atol" not in check.message
