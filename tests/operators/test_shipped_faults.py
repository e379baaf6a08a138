"""The shipped known faults excuse no other fault in the cases that they cover."""

import inspect
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from accelcheck import Artifact, Backend, Bench, CompilerFailure
from accelcheck.operators import dense
from accelcheck.pytest_front.known_faults import Fault
from accelcheck.results.check import Check

SUITES = Path(__file__).parents[2] / "suites"
FAULTS = [Fault(**each) for each in tomllib.loads((SUITES / "known_faults.toml").read_text())["fault"]]
CASES_FOR_EACH = 2
FRAMES = 8


def noise(y, step):
    values = np.random.default_rng(0).uniform(y.min(), y.max(), y.shape)
    return np.rint(values / step) * step if step else values


WRONG_VALUES = {
    "zeros": lambda y, step: 0 * y,
    "noise": noise,
    "small noise": lambda y, step: y + np.random.default_rng(0).normal(0, 0.05, y.shape),
    "plus one": lambda y, step: y + 1,
    "plus a step": lambda y, step: y + (step or 0.01),
    "sign flip": lambda y, step: -y,
    "not a number": lambda y, step: y * np.nan,
}
WRONG_SHAPES = {
    "a lost channel": lambda y, step: y[:, 1:],
    "twice as wide": lambda y, step: np.concatenate([y, y], -1),
    "no rows": lambda y, step: y[:, :, :0] if y.ndim > 2 else y[:, :0],
    "another axis": lambda y, step: y[..., None],
}


class Faulty(Backend):
    """Gives golden's output after `spoil`. Its taps show the fault arising in the last layer."""

    name, families = "faulty", ("cpu",)

    def __init__(self, spoil, tapped):
        self.spoil, self.tapped = spoil, tapped

    def compile(self, job):
        graph = job.model.graph
        (name,) = graph.outputs
        quantized, last = graph.tensors[name].quantized, graph.producers[name]
        step = quantized and quantized.scale.item()

        def execute(frames):
            return {name: self.spoil(job.model.evaluate(frames)[name], step).astype(np.float32)}

        def taps(frames):
            outputs = execute(frames)
            if last.op != "DequantizeLinear":
                return outputs
            codes = np.rint(np.nan_to_num(outputs[name]) / step) + quantized.zero_point
            return {**outputs, last.inputs[0]: codes.astype(np.int32)}

        return Artifact(execute=execute, taps=taps if self.tapped else None)


class Crashing(Backend):
    name, families = "crashing", ("cpu",)

    def __init__(self, message):
        self.message = message

    def compile(self, job):
        raise CompilerFailure(self.message)


class Found(Exception):
    pass


def model_of(case):
    """A rewrite's test makes its own model, so it is run as far as that."""
    parameters = case.callspec.params
    if "model" in parameters:
        return parameters["model"]

    def stop(model, rewrite):
        raise Found(model)

    with pytest.raises(Found) as found:
        case.function(stop, *(parameters[name] for name in list(inspect.signature(case.function).parameters)[1:]))
    return found.value.args[0]


@pytest.fixture
def cases(pytester):
    files = [SUITES / f"test_{name}.py" for name in ("operators", "rewrites_finn", "rewrites_onnx")]
    options = ("--accel-target=cpu", "--accel-strength=exhaustive", "-k", "not conv2d_shapes")
    return pytester.inline_genitems(*files, *options, "-p", "no:pytest_embedded", "-p", "no:labgrid")[0]


def planted_failures(model):
    plants = [*product(WRONG_VALUES.items(), (False, True)), *product(WRONG_SHAPES.items(), (False,))]
    for (mistake, spoil), tapped in plants:
        check = Bench("cpu", Faulty(spoil, tapped)).compile(model).run(FRAMES).checks["outputs"]
        if check.failed:
            yield mistake, check


def cannot_be_told(fault, mistake, facts):
    """What the messages leave open. Each of these has a comment in the file."""
    if facts.get("outputs") == 1 and facts["dtype"] != "int16":
        return mistake in ("noise", "small noise")
    if facts.get("outputs") == 1 and "got 0" in fault.fails.pattern:
        return mistake == "zeros"
    if facts.get("outputs") == 10 and facts["dtype"] == "int8":
        return mistake in ("noise", "small noise")
    return fault.backend == "iree" and mistake == "noise"


def test_every_entry_names_a_check_and_a_pattern():
    assert [each.reason for each in FAULTS if not each.check or each.fails.search("8 of 8 frames differ")] == []


def test_wrong_outputs_of_another_kind_are_not_excused(cases, monkeypatch):
    # No choice of borderline values explains these, and trying them all is slow.
    monkeypatch.setattr("accelcheck.golden.yardstick.SEARCH_LIMIT", 1)
    monkeypatch.setattr("accelcheck.pytest_front.known_faults._cpu_features", frozenset)
    excused = []
    for fault in (each for each in FAULTS if each.check == "outputs"):
        covered = [case for case in cases if fault.covers(case, fault.backend, "9999")]
        assert covered, fault.reason
        for index in np.random.default_rng(0).permutation(len(covered))[:CASES_FOR_EACH]:
            model = model_of(covered[index])
            excused += [
                f"{covered[index].name}, {mistake}: {check.message} Excused as: {fault.reason}"
                for mistake, check in planted_failures(model)
                if fault.describes(check, check.message)
                and not cannot_be_told(fault, mistake, getattr(model, "facts", {}))
            ]
    assert not excused, "\n".join(excused)


@pytest.mark.parametrize(
    "message",
    [
        "hls4ml raised IndexError: list index out of range",
        "Vela exited with status 1:\n    assert op.ofm is not None\nAssertionError",
        "finn raised StageError: in minimize_bit_width: AssertionError:\n    assert wdt.allowed(weights)",
        "FINN's stage qonnx_to_finn broke the model: 'output' has shape (8, 1), not (8, 12)",
        "onnxruntime raised InvalidGraph: [ONNXRuntimeError] : 10 : INVALID_GRAPH : Node (MaxPool_2) has no input",
        "tvm raised InternalError: Check failed: axis < ndim",
        "iree raised CompilerToolError: error: 'linalg.generic' op expected 2 operands",
        "openvino was killed by signal 11 (Segmentation fault)",
    ],
)
def test_another_crash_is_not_excused(message):
    bench = Bench("cpu", Crashing(message))
    with pytest.raises(CompilerFailure) as error:
        bench.compile(dense())
    check = Check("compile", "failed", "estimated", str(error.value))
    assert [each.reason for each in FAULTS if each.describes(check, check.message)] == []
