"""The part of a model that FINN gets: from its first integers to its last. The float head and tail stay on the host."""

import numpy as np
import onnx

from accelcheck.datatypes import DataType
from accelcheck.errors import Unsupported
from accelcheck.models.graph import Graph, Tensor
from accelcheck.models.node import Node
from accelcheck.models.onnx_model import OnnxModel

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
    if len(graph.inputs) != 1 or len(graph.outputs) != 1 or not graph.rowwise:
        raise Unsupported("finn takes models with one input and one output, whose first axis is the batch")
    integers = [tensor for tensor in graph.tensors.values() if tensor.quantized]
    layers = [tensor for tensor in integers[1:] if not _is_tail(graph, graph.producers[tensor.name])]
    if not layers:
        raise Unsupported("finn needs a quantized layer after a quantized input; --input-type gives the input a type")
    first, last = integers[0], layers[-1]
    for given, wanted in ((first.name, last.name), (last.name, graph.outputs[0])):
        for node in graph.between([given], [wanted]):
            if given != graph.inputs[0] and graph.inputs[0] in node.inputs:
                raise Unsupported(f"a branch goes around {graph.label(given)}, and FINN's forks exist only as HLS")
    return first, last


def _refuse_what_has_no_rtl(graph: Graph, nodes: list[Node]) -> None:
    """At once, and by the user's own names. FINN itself would take a minute to say so, or crash on the way."""
    for node in nodes:
        tensors = [graph.tensors[name] for name in (*node.inputs, *node.outputs) if name in graph.tensors]
        forks = sum(each in nodes for each in graph.consumers(node.inputs[0])) > 1
        if layer := _HLS_ONLY.get(node.op, "DuplicateStreams" * forks):
            raise Unsupported(f"{node} needs FINN's layer {layer}, which exists only as HLS and so needs Vitis")
        if any(tensor.dtype != np.float32 for tensor in tensors):
            raise Unsupported(f"{node} does not work on float32 tensors, as FINN's QONNX front end needs")
        groups = node.attributes.get("group", 1)
        if groups > 1 and any(tensor.frame_shape[0] != groups for tensor in tensors):
            raise Unsupported(f"{node} has {groups} groups, and FINN takes only plain and depthwise convolutions")


def _is_tail(graph: Graph, node: Node) -> bool:
    return node.op in _TAIL and sum(name in graph.tensors for name in node.inputs) == 1


def cut(model: OnnxModel) -> onnx.ModelProto:
    """The model between its edges, for one frame, whose input is the first edge's integers."""
    graph, (first, last) = model.graph, edges(model.graph)
    assert first.quantized is not None
    _refuse_what_has_no_rtl(graph, graph.between([first.name], [last.name]))
    weights = {tensor.name: tensor for tensor in model.proto.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    initializers: list[onnx.TensorProto] = []

    def constant(name: str, value: np.ndarray) -> str:
        initializers.append(onnx.numpy_helper.from_array(value, name))
        return name

    factors = first.quantized.scale.astype(np.float32)
    scale = constant(f"{_INPUT}_scale", factors.reshape(()) if factors.size == 1 else factors)
    nodes.append(onnx.helper.make_node("Mul", [_INPUT, scale], [first.name], f"{_INPUT}_scaled"))
    known, waiting = {"", first.name}, [last.name]
    while waiting:
        if (name := waiting[-1]) in known:
            waiting.pop()
        elif name in weights:
            initializers.append(weights[name])
            known.add(name)
        elif missing := [each for each in _operands(graph, name) if each not in known]:
            waiting += missing
        else:
            node = _producer(graph, name)
            if _is_view(graph, name):
                shape = constant(f"{name}_shape", np.array([1, *graph.tensors[name].frame_shape], np.int64))
                node = onnx.helper.make_node("Reshape", [node.input[0], shape], [name], node.name)
            nodes.append(node)
            known.update(node.output)
    ports = (
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, *tensor.frame_shape))]
        for name, tensor in ((_INPUT, first), (last.name, last))
    )
    body = onnx.helper.make_graph(nodes, "cut", next(ports), next(ports), initializers)
    codes = DataType.holding(first.quantized.low, first.quantized.high)
    note = body.quantization_annotation.add(tensor_name=_INPUT)
    note.quant_parameter_tensor_names.add(key="finn_datatype", value=codes.name)
    return onnx.helper.make_model(body, opset_imports=model.proto.opset_import, ir_version=_NEWEST_IR)


def _is_view(graph: Graph, name: str) -> bool:
    """Exporters write these with the batch size in them, or compute their shape from tensors before the cut."""
    return name in graph.tensors and graph.producers[name].op == "View"


def _operands(graph: Graph, name: str) -> list[str]:
    if name not in graph.producers:
        raise Unsupported(f"a layer depends on the shape of {name!r}, which FINN does not get")
    return list(_producer(graph, name).input)[: 1 if _is_view(graph, name) else None]


def _producer(graph: Graph, name: str) -> onnx.NodeProto:
    node = graph.producers[name].proto
    if name in node.output:
        return node
    # The sum inside a Gemm or a Conv, before its bias and factors.
    attributes = [each for each in node.attribute if each.name not in ("alpha", "beta")]
    return onnx.NodeProto(
        op_type=node.op_type,
        domain=node.domain,
        name=node.name,
        input=node.input[:2],
        output=[name],
        attribute=attributes,
    )
