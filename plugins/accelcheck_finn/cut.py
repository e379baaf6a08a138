"""The part of a model that FINN gets: from its first integers to its last. The float head and tail stay on the host."""

import math
from functools import partial

import numpy as np
import onnx

from accelcheck import Unsupported
from accelcheck.ir import DataType, Graph, Node, Tensor
from accelcheck.models import (
    OnnxModel,
    annotate_type,
    extract,
    first_integers,
    inlined,
    last_integers,
    refuse_weights_on_host,
    value_info,
    with_domains,
)

_INPUT = "accelcheck_codes"
# FINN leaves these after its last layer, as float arithmetic for the host.
_TAIL = {"Add", "Sub", "Mul", "Div", "Neg", "Relu", "Clip", "Cast", "View", "Transpose"}
_NEWEST_IR = 10
_HLS_ONLY = {
    "MaxPool": "Pool",
    "AveragePool": "Pool",
    "GlobalAveragePool": "GlobalAccPool",
    "Concat": "StreamingConcat",
    "Split": "StreamingSplit",
    "Resize": "UpsampleNearestNeighbour",
}


def edges(graph: Graph) -> tuple[Tensor, Tensor]:
    """The tensors at which the hardware starts and ends."""
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        raise Unsupported("finn takes models with one input and one output")
    if not graph.rowwise:
        raise Unsupported(f"finn takes models whose first axis is the batch, but {graph.why_not_rowwise}")
    if nested := [node for node in graph.producers.values() if node.proto.op_type in ("If", "Loop", "Scan")]:
        raise Unsupported(f"{nested[-1]} has a graph of its own, and FINN takes no control flow")
    firsts = first_integers(graph, host_does=("Cast", "Clip", "DequantizeLinear"))
    lasts = last_integers(graph, host_does=partial(_is_left_to_host, graph))
    nodes = graph.between(firsts, lasts)
    quantized = all(graph.tensors[name].quantized for name in (*firsts, *lasts))
    if not firsts or not quantized or not any(first in node.inputs for first in firsts for node in nodes):
        raise Unsupported("finn needs a quantized layer after a quantized input; --input-type gives the input a type")
    reads_input = any(graph.inputs[0] in node.inputs for node in graph.between(firsts, graph.outputs))
    if len(firsts) > 1 or len(lasts) > 1 or (reads_input and firsts[0] != graph.inputs[0]):
        around = graph.label(firsts[0] if len(lasts) == 1 else lasts[-1])
        raise Unsupported(f"a branch goes around {around}, and FINN's forks exist only as HLS")
    return graph.tensors[firsts[0]], graph.tensors[lasts[0]]


def _refuse_what_has_no_rtl(graph: Graph, nodes: list[Node]) -> None:
    """At once, and by the user's own names. FINN itself would take a minute to say so, or crash on the way."""
    for node in nodes:
        tensors = [graph.tensors[name] for name in (*node.inputs, *node.outputs) if name in graph.tensors]
        forks = sum(each in nodes for each in graph.consumers(node.inputs[0])) > 1
        if node.op == "Resize" and (mode := node.attributes.get("mode", "nearest")) != "nearest":
            raise Unsupported(f"{node} has the mode {mode}, and FINN has no layer that interpolates")
        if layer := _HLS_ONLY.get(node.op, "DuplicateStreams" if forks else ""):
            raise Unsupported(
                f"{node} needs FINN's layer {layer}, which exists only as HLS and so needs Vitis. "
                "accelcheck builds only FINN's RTL layers"
            )
        if any(tensor.dtype != np.float32 for tensor in tensors):
            raise Unsupported(f"{node} does not work on float32 tensors, as FINN's QONNX front end needs")
        if node.proto.op_type.startswith("QLinear") or node.proto.domain == "com.microsoft":
            raise Unsupported(f"{node} has its quantizers inside it, and FINN takes only QONNX's")
        for each in (node, *(_behind(graph, name) for name in node.inputs if name in graph.constants)):
            if each and _has_widths_by_channel(graph, each):
                raise Unsupported(f"{each} has a bit width for each channel, and FINN takes only one for a tensor")
        groups = node.attributes.get("group", 1)
        if groups > 1 and any(tensor.frame_shape[0] != groups for tensor in tensors):
            raise Unsupported(f"{node} has {groups} groups, and FINN takes only plain and depthwise convolutions")


def _behind(graph: Graph, weights: str) -> Node | None:
    """The node that makes a constant, before any change of its layout."""
    node = graph.producers.get(weights)
    return _behind(graph, node.inputs[0]) if node and node.op in ("View", "Transpose") else node


def _has_widths_by_channel(graph: Graph, node: Node) -> bool:
    if node.op not in ("Quant", "Trunc"):
        return False
    return any(math.prod(graph.constants[name].shape) > 1 for name in (node.inputs[3], node.inputs[-1]))


def _is_left_to_host(graph: Graph, node: Node) -> bool:
    is_tail = node.op in _TAIL and len(graph.varying(node)) == 1
    return is_tail or not any(graph.tensors[name].quantized for name in node.outputs if name in graph.tensors)


def cut(model: OnnxModel) -> onnx.ModelProto:
    """The model between its edges, for one frame, whose input is the first edge's integers."""
    graph, (first, last) = model.graph, edges(model.graph)
    assert first.quantized is not None
    refuse_weights_on_host(graph, [first.name], [last.name])
    inside = graph.between([first.name], [last.name])
    _refuse_what_has_no_rtl(graph, inside)
    scale = first.quantized.scale.astype(np.float32)
    constants = {f"{_INPUT}_scale": scale.reshape(()) if scale.size == 1 else scale}
    nodes = [onnx.helper.make_node("Mul", [_INPUT, *constants], [first.name], f"{_INPUT}_scaled")]
    reshapes, bare_sum = {}, []
    for node in inside:
        name = node.outputs[0]
        if node.op == "View" and name in node.proto.output:
            # Exporters write these with the batch size in them, or compute their shape from tensors before the cut.
            constants[f"{name}_shape"] = np.array([1, *graph.tensors[name].frame_shape], np.int64)
            reshapes[name] = onnx.helper.make_node(
                "Reshape", [node.inputs[0], f"{name}_shape"], [name], node.proto.name
            )
        elif name == last.name and name not in node.proto.output:
            bare_sum.append(_bare_sum(node.proto, name))
    whole = with_domains(inlined(model.proto))
    nodes += [reshapes.get(node.output[0], node) for node in whole.graph.node if first.name not in node.output]
    inputs = [value_info(_INPUT, (1, *first.frame_shape), np.float32)]
    outputs = [value_info(last.name, (1, *last.frame_shape), np.float32)]
    proto = extract(whole, inputs, outputs, nodes=nodes + bare_sum, constants=constants)
    if any(graph.inputs[0] in node.input for node in proto.graph.node) and graph.inputs[0] != first.name:
        raise Unsupported(f"a layer depends on the shape of {graph.inputs[0]!r}, which FINN does not get")
    # FINN works the other types out itself.
    del proto.graph.quantization_annotation[:]
    annotate_type(proto.graph, _INPUT, DataType.holding(first.quantized.low, first.quantized.high).name)
    proto.ir_version = _NEWEST_IR
    return proto


def _bare_sum(node: onnx.NodeProto, name: str) -> onnx.NodeProto:
    """The sum inside a Gemm or a Conv, before its bias and factors."""
    attributes = [each for each in node.attribute if each.name not in ("alpha", "beta")]
    return onnx.NodeProto(
        op_type=node.op_type,
        domain=node.domain,
        name=node.name,
        input=node.input[:2],
        output=[name],
        attribute=attributes,
    )
