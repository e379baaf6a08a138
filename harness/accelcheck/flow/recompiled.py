"""Drives the inner layers of a software backend alone. Nothing can be fed to them, so each is compiled anew."""

from collections.abc import Callable, Iterator

from accelcheck.errors import CompilerFailure, Unsupported
from accelcheck.flow.run import Run
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.ir.graph import layer_name
from accelcheck.models.base import Model
from accelcheck.models.cutting import part_of
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.results.check import Check, Evidence
from accelcheck.results.record import Record


def _layers(model: OnnxModel) -> Iterator[tuple[str, OnnxModel]]:
    """From one quantizer to the next, both included, so that the backend knows the layer's types."""
    graph = model.graph
    steps = {node.outputs[0]: node for node in graph.nodes if node.op in STEP_OPS}
    for end in dict.fromkeys([*steps, *graph.outputs]):
        nodes = graph.between(steps.keys() - {end}, [end])
        starts = [steps[name].inputs[0] for name in steps if any(name in node.inputs for node in nodes)]
        if starts:
            yield layer_name(nodes), part_of(model, starts, [end])


def judge_layers(model: Model | None, run_alone: Callable[[Model], Run], record: Record) -> None:
    """Add the `layers` check to the record of a run that passed, or else the failures that its layers show."""
    layers = list(_layers(model)) if isinstance(model, OnnxModel) else []
    if len(layers) < 2:
        record.put(Check.skipped("layers", "the model has no quantizer between two layers"))
        return
    evidence: Evidence = record.by_name["outputs"].evidence
    failures: dict[str, list[str]] = {}
    refused = []
    for name, layer in layers:
        try:
            found = _faults(name, run_alone(layer))
        except Unsupported:
            refused.append(name)
            continue
        except CompilerFailure as error:
            found = {"compile": f"the compiler breaks on {name} alone: {error}"}
        for check, message in found.items():
            failures.setdefault(check, []).append(message)
            record.details.setdefault("wrong_layer", {"nodes": [name], "units": [], "only_alone": True})
    for check, messages in failures.items():
        message = "the whole model passed, but " + "\nAlso, ".join(messages)
        record.put(Check(check, "failed", evidence, message, findings=messages))
    if failures:
        return
    if len(refused) == len(layers):
        record.put(Check.skipped("layers", "the backend compiles none of them alone"))
        return
    message = f"{len(layers) - len(refused)} layers are right when compiled alone"
    if refused:
        message += f"; the backend does not support these alone: {', '.join(refused)}"
    record.put(Check("layers", "passed", evidence, message))


def _faults(name: str, run: Run) -> dict[str, str]:
    """By check. A layer whose frames all have one answer is no fault of the backend."""
    faults = [check for check in run.build_record.faults + run.record.faults if check.name != "outputs"]
    found = {check.name: f"{name} fails when compiled alone: {check.message}" for check in faults}
    if run.comparison and run.comparison.failed:
        found["outputs"] = f"{name} is wrong when compiled alone: {run.comparison}"
    return found
