"""The shapes that the graphs of If, Loop and Scan declare. Compilers read them, so they must be those in use."""

from collections.abc import Iterator, Mapping

import onnx

from accelcheck.ir.graph import InnerName, InnerTensor
from accelcheck.models.axes import Dims


def inner_name(owner: onnx.NodeProto, attribute: str, name: str) -> InnerName:
    return tuple(owner.output), attribute, name


def declared_in(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    return [*graph.input, *graph.output, *graph.value_info]


def in_common(one: InnerTensor, other: InnerTensor) -> InnerTensor:
    if one.shape is None or other.shape is None or len(one.shape) != len(other.shape):
        return InnerTensor(None, one.dtype)
    return InnerTensor(tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True)), one.dtype)


def fix_inner_shapes(graph: onnx.GraphProto, seen: Mapping[InnerName, InnerTensor], sizes: Dims) -> None:
    """Write the shapes that golden has `seen`. A graph that never runs gets the `sizes` of the axes that it names."""
    for info, tensor, is_control in _declarations(graph, seen):
        kind = info.type.tensor_type
        if tensor is None:
            _fix_names(info, sizes)
            continue
        kind.elem_type = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
        if tensor.shape is None or is_control:
            continue
        kind.ClearField("shape")
        kind.shape.SetInParent()
        for size in tensor.shape:
            kind.shape.dim.add(dim_value=size)


def fix_inner_names(graph: onnx.GraphProto, seen: Mapping[InnerName, InnerTensor], sizes: Dims) -> None:
    """Give only the axes named in `sizes` their size. A tensor that grows may have borrowed such a name."""
    for info, tensor, _ in _declarations(graph, seen):
        if tensor is None or (tensor.shape is not None and None not in tensor.shape):
            _fix_names(info, sizes)


def _fix_names(info: onnx.ValueInfoProto, sizes: Dims) -> None:
    for dim in info.type.tensor_type.shape.dim:
        if dim.dim_param in sizes:
            dim.dim_value = sizes[dim.dim_param]


def _declarations(
    graph: onnx.GraphProto, seen: Mapping[InnerName, InnerTensor]
) -> Iterator[tuple[onnx.ValueInfoProto, InnerTensor | None, bool]]:
    """Each with what was seen of it, and whether it is a Loop's count or condition, which runtimes shape as told."""
    for node in graph.node:
        for attribute in (each for each in node.attribute if each.type == onnx.AttributeProto.GRAPH):
            body, infos = attribute.g, declared_in(attribute.g)
            tensors = {each.name: seen.get(inner_name(node, attribute.name, each.name)) for each in infos}
            control = []
            if node.op_type == "Loop":
                control = [each.name for each in (*body.input[:2], *body.output[:1])]
                # What a turn gives is what the next would take.
                for taken, given in zip(body.input[2:], body.output[1:], strict=False):
                    if (first := tensors[taken.name]) and (last := tensors[given.name]):
                        tensors[taken.name] = tensors[given.name] = in_common(first, last)
            yield from ((info, tensors[info.name], info.name in control) for info in infos)
            yield from _declarations(body, seen)
