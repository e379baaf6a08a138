"""The shipped sweeps find the faults of pools that onnx's own ReferenceEvaluator has, with no case written for them.

The faults of the real compilers are strict entries in suites/known_faults.toml, which the suites themselves prove.
"""

import tomllib
from pathlib import Path

import pytest
from onnx.reference import ReferenceEvaluator

from accelcheck import Artifact, Backend, Bench, CompilerFailure
from accelcheck.ir.calls import as_calls, from_calls
from accelcheck.pytest_front.known_faults import Fault

SUITES = Path(__file__).parents[2] / "suites"


class Reference(Backend):
    name, families = "reference", ("cpu",)

    def compile(self, job):
        def execute(frames):
            (call,) = as_calls(job.model.graph, frames)["input"]
            try:
                (output,) = ReferenceEvaluator(job.model.proto).run(None, {"input": call})
            except Exception as error:
                raise CompilerFailure(str(error)) from error
            return from_calls(job.model.graph, {"output": output[None]}, 1)

        return Artifact(execute=execute)


def passes(model):
    try:
        return Bench("cpu", Reference()).compile(model).run(frames=1).checks["outputs"].status == "passed"
    except CompilerFailure:
        return False


@pytest.fixture
def cases(pytester):
    options = ("--accel-target=cpu", "-p", "no:pytest_embedded", "-p", "no:labgrid", "-p", "no:cacheprovider")
    return pytester.inline_genitems(SUITES / "test_operators.py", *options)[0]


def test_each_kind_of_fault_is_found(cases):
    pools = [
        case.callspec.params["model"] for case in cases if case.originalname in ("test_pool2d", "test_pool2d_ceil_mode")
    ]
    failing = [model.facts for model in pools if not passes(model)]
    kinds = {
        "uneven pads": lambda facts: facts["pads"] == (0, 1, 2, 0) and facts["pool"] == "max",
        "SAME_LOWER": lambda facts: facts["pads"] == "same_lower" and facts["dilation"] == 1,
        "ceil_mode": lambda facts: facts["ceil_mode"] and facts["pool"] == "average",
    }
    assert [kind for kind, holds in kinds.items() if not any(map(holds, failing))] == []
    assert len(failing) < len(pools) / 2


def test_the_default_rows_reach_every_strict_fault_of_a_cpu_compiler(cases):
    faults = [Fault(**each) for each in tomllib.loads((SUITES / "known_faults.toml").read_text())["fault"]]
    faults = [each for each in faults if each.strict and each.backend in ("onnxruntime", "tvm", "iree", "openvino")]
    assert len(faults) > 5
    assert [each.reason for each in faults if not any(each.covers(case, each.backend, "9999") for case in cases)] == []
