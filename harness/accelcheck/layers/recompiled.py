"""Drives the inner layers of a software backend alone. Nothing can be fed to them, so each is compiled anew."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from accelcheck.errors import CompilerFailure, Unsupported
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.models.graph import layer_name
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.reduction.case import Case
from accelcheck.result import Check

if TYPE_CHECKING:
    from accelcheck.run import Request, Run


def _layers(model: OnnxModel, run: Run) -> Iterator[tuple[str, OnnxModel]]:
    """From one quantizer to the next, both included, so that the backend knows the layer's types."""
    graph = model.graph
    steps = {node.outputs[0]: node for node in graph.nodes if node.op in STEP_OPS}
    whole = Case.of(model, {name: frames[:1] for name, frames in run.inputs.items()})
    for end in dict.fromkeys([*steps, *graph.outputs]):
        nodes = graph.between(steps.keys() - {end}, [end])
        starts = [steps[name].inputs[0] for name in steps if any(name in node.inputs for node in nodes)]
        if starts:
            case = whole.starting_at(starts).ending_at(end)
            case.declare_outputs()
            yield layer_name(nodes), case.model


def judge_layers(run: Run, request: Request) -> Check:
    from accelcheck.bench import Bench

    build, bench, evidence = run.build, run.build.bench, run.checks["outputs"].evidence
    layers = list(_layers(build.model, run)) if isinstance(build.model, OnnxModel) else []
    if len(layers) < 2:
        return Check.skipped("layers", "the model has no quantizer between two layers")
    limits, refused = vars(request.tolerance) if request.tolerance else {}, []
    for name, layer in layers:
        own = Bench(bench.target, bench.backend, seed=bench.seed)
        try:
            comparison = own.compile(layer, **build.options).run(request.frames, **limits).comparison
        except (Unsupported, CompilerFailure):
            refused.append(name)
            continue
        if comparison and comparison.failed:
            bench.details["wrong_layer"] = {"nodes": [name], "units": [], "only_alone": True}
            message = f"the whole model passed, but {name} is wrong when compiled alone: {comparison}"
            return Check("outputs", "failed", evidence, message)
    if len(refused) == len(layers):
        return Check.skipped("layers", "the backend compiles none of them alone")
    others = f"; these could not be: {', '.join(refused)}" * bool(refused)
    return Check(
        "layers", "passed", evidence, f"{len(layers) - len(refused)} layers are right when compiled alone{others}"
    )
