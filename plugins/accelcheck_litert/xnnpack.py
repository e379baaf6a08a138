"""The `litert` backend: LiteRT with XNNPACK, against the model's own golden outputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck import Artifact, CompilerFailure, Job, Unsupported
from accelcheck.ir import Frames, as_calls, frame_count, from_calls
from accelcheck.operators import Operator, OperatorModel
from accelcheck.plugin import Placement, offload_check, offload_details
from accelcheck_tflite.graph import Graph, Tensor
from accelcheck_tflite.model import TfliteModel
from accelcheck_tflite.runtime import schema, worker
from accelcheck_vela.tflite.operators import as_tflite, channels_last, rounds_as_described, weights_layout
from accelcheck_vela.tflite.writer import pack


def compile_for_cpu(job: Job) -> Artifact:
    source, model = job.model, as_tflite(job.model)
    if isinstance(source, OperatorModel) and not rounds_as_described(source.operator):
        raise Unsupported("TFLite's form of this quantized operator rounds elsewhere; check `as_tflite(model)` instead")
    try:
        parts = worker().call("delegated", model=model.content)
    except CompilerFailure:
        # Raises Unsupported where the model does not run without XNNPACK either.
        model.evaluate(model.stimulus(1, np.random.default_rng(0)))
        raise
    placements = list(_placements(model.graphs[0], parts))
    common = Artifact(checks=(offload_check(placements, "XNNPACK"),), details=offload_details(placements))
    if isinstance(source, OperatorModel):
        (written := job.folder / "compiler_input.tflite").write_bytes(model.content)
        return replace(common, execute=partial(_run_as_onnx, source, model), files=(written,))
    return replace(common, execute=partial(model.run, reference=False), explain=partial(_first_wrong_layer, model))


def _placements(graph: Graph, parts: list[dict[str, list[int]]]) -> Iterator[Placement]:
    """LiteRT gives only the tensors at the edges of each delegated part, so walk back from one edge to the other."""
    delegated = set()
    for part in parts:
        pending = [graph.tensors[number] for number in part["outputs"]]
        while pending:
            operator = graph.producers.get(pending.pop())
            if operator and operator not in delegated:
                delegated.add(operator)
                pending += [each for each in operator.inputs if each.index not in part["inputs"]]
    return (Placement(each.node, each.kind, each in delegated) for each in graph.operators)


def _run_as_onnx(source: OperatorModel, model: TfliteModel, frames: Frames) -> Frames:
    """Takes and gives the builder's real-valued NCHW frames, so that the golden model is not LiteRT's own."""
    graph, calls = model.graphs[0], as_calls(source.graph, frames)
    inputs = {
        tensor.name: np.stack(
            [tensor.quantize(_arranged(source.operator, tensor, each)) for each in calls[tensor.name]]
        )
        for tensor in graph.inputs
    }
    (result,), (output,) = model.run(inputs, reference=False).values(), graph.outputs
    result = np.moveaxis(output.dequantize(result.reshape(-1, *output.shape)), -1, 2)
    return from_calls(source.graph, {"output": result}, frame_count(frames))


def _arranged(operator: Operator, tensor: Tensor, array: NDArray[Any]) -> NDArray[Any]:
    if tensor.name == "operand" and operator.has_weights:
        # A dense layer without a bias of its own is a MatMul in ONNX, whose weights are (inputs, outputs).
        return weights_layout(operator, array.T if operator.kind == "dense" and operator.bias != "bias_add" else array)
    return array if len(tensor.shape) == 1 else channels_last(array, len(operator.input_shape))


def _first_wrong_layer(model: TfliteModel, frame: Frames) -> str:
    graph = model.graphs[0]
    inner: list[Tensor] = [each.outputs[0] for each in graph.operators if each.outputs and each.outputs[0].size]
    tree = schema().ModelT.InitFromPackedBuf(model.content, 0)
    tree.subgraphs[0].outputs, tree.signatureDefs = [each.index for each in inner], None
    tapped = TfliteModel(model.name, partial(pack, tree))
    try:
        expected, observed = (tapped.run(frame, reference=reference) for reference in (True, False))
    except CompilerFailure:
        return ""
    for tensor, name in zip(inner, expected, strict=True):
        if tapped.compare(frame, {name: expected[name]}, {name: observed[name]}).failed:
            errors = np.abs(observed[name].astype(np.float64) - expected[name])
            counted = f"{np.count_nonzero(errors):,} of {errors.size:,} elements, by up to {errors.max():g}"
            return f"First wrong layer: {graph.producers[tensor].label}, in {counted}."
    return ""
