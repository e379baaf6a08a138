"""Says which tensor of a model each of a design's streams carries, and in what order."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from accelcheck.errors import BadInput, Unsupported, choose
from accelcheck.ir.graph import Graph, Tensor
from accelcheck.models.base import Model
from accelcheck.models.edges import first_integers, last_integers, refuse_weights_on_host
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.rtl.schema import StreamKeys, about
from accelcheck.streams.graph import Link, Stream


def _assigned(path: Path, graph: Graph, tables: Mapping[str, StreamKeys], is_input: bool) -> dict[str, str]:
    """A stream takes the tensor that it names, else the model's port of its own name, else the next one left."""
    ports, side = (graph.inputs, "input") if is_input else (graph.outputs, "output")
    integers = first_integers if is_input else last_integers
    assigned = {}
    for name, keys in tables.items():
        if keys.tensor or name in ports:
            with about(path, "streams", name, "tensor"):
                tensor = choose("tensor", keys.tensor or name, graph.tensors)
                found = integers(graph, [tensor]) if tensor in ports else [tensor]
                if len(found) != 1 or not graph.tensors[found[0]].is_integer:
                    raise BadInput(f"{graph.label(tensor)} is not quantized, and a stream carries integers")
                assigned[name] = found[0]
    everything = dict.fromkeys(each for port in ports for each in integers(graph, [port]))
    left = [each for each in everything if each not in assigned.values()]
    waiting = [name for name in tables if name not in assigned]
    with about(path, "streams"):
        if waiting and not everything:
            raise BadInput("no tensor of the model is quantized; quantize its input, or give it a type (--input-type)")
        if waiting and len(waiting) != len(left):
            raise BadInput(
                f"the {side} streams {', '.join(waiting)} do not pair up with the model's {side} integers, "
                f"{', '.join(map(graph.label, left)) or 'of which none is left'}; set each stream's `tensor`"
            )
    return assigned | dict(zip(waiting, left, strict=False))


def _carrying(stream: Stream, keys: StreamKeys, tensor: Tensor) -> Stream:
    shape, elements = tensor.frame_shape, math.prod(tensor.frame_shape)
    if stream.elements not in (0, elements):
        raise BadInput(f"`elements` is {stream.elements}, but a frame of {tensor.name!r} has the shape {shape}")
    if keys.layout and keys.axes is not None:
        raise BadInput("give `layout` or `axes`, not both")
    axes = (*range(1, len(shape)), 0) if keys.layout == "nhwc" else keys.axes
    if axes is not None and sorted(axes) != list(range(len(shape))):
        raise BadInput(f"a frame of {tensor.name!r} has the shape {shape}; `axes` must hold each of its axes once")
    return replace(stream, elements=elements, tensor=tensor.name, axes=axes, with_zero_point=keys.zero_point)


def _refuse_weights_left_out(graph: Graph, first: list[str], last: list[str]) -> None:
    try:
        refuse_weights_on_host(graph, first, last)
    except Unsupported as error:
        raise BadInput(
            f"{error}. If the RTL is meant to hold only a part of the model, set a stream's `tensor`"
        ) from None


def with_tensors(path: Path, links: list[Link], tables: Mapping[str, StreamKeys], model: Model) -> list[Link]:
    if not isinstance(model, OnnxModel):
        raise BadInput("RTL is checked against an ONNX or QONNX model")
    graph = model.graph
    inputs, outputs = (
        _assigned(path, graph, {each.name: tables[each.name] for each in links if (each.source is None) == side}, side)
        for side in (True, False)
    )
    with about(path, "streams"):
        if len(set(outputs.values())) < len(outputs):
            raise BadInput("two output streams carry one tensor; check such a design with --expect and no model")
        read = {name for node in graph.between(inputs.values(), list(outputs.values())) for name in node.inputs}
        if bypassing := (read | set(outputs.values())).intersection(graph.inputs).difference(inputs.values()):
            name = min(bypassing)
            raise BadInput(f"the outputs depend on the model's input {name!r} other than through the input streams")
        if not any(keys.tensor for keys in tables.values()):
            _refuse_weights_left_out(graph, list(inputs.values()), list(outputs.values()))
    carrying = []
    for link in links:
        with about(path, "streams", link.name):
            tensor = graph.tensors[(inputs | outputs)[link.name]]
            carrying.append(replace(link, stream=_carrying(link.stream, tables[link.name], tensor)))
    return carrying
