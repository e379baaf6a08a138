"""Cuts a part out of an ONNX model."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from accelcheck.datatypes import DataType
from accelcheck.errors import Unsupported
from accelcheck.ir.graph import Graph
from accelcheck.ir.values import Array
from accelcheck.models.annotations import annotate_type
from accelcheck.models.importer import inlined
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.subgraphs import in_order, reads
from accelcheck.models.writer import value_info


def extract(
    proto: onnx.ModelProto,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    *,
    nodes: Sequence[onnx.NodeProto] | None = None,
    constants: Mapping[str, Array] | None = None,
    types: Mapping[str, DataType] | None = None,
) -> onnx.ModelProto:
    """A copy with only what computes `outputs` from `inputs`. Inputs that nothing reads are left out.

    `nodes` take the place of the model's own, `constants` of the tensors that they name, and `types` of annotations.
    """
    tensors = {each.name: each for each in proto.graph.initializer}
    tensors |= {name: onnx.numpy_helper.from_array(array, name) for name, array in (constants or {}).items()}
    given = {*tensors, *(each.name for each in inputs)}
    needed, kept = {each.name for each in outputs}, []
    for _, node in reversed(in_order(proto.graph.node if nodes is None else nodes)):
        if any(name and name in needed and name not in given for name in node.output):
            kept.append(node)
            needed.update(reads(node))
    read = [each for each in inputs if each.name in needed]
    weights = [tensor for name, tensor in tensors.items() if name in needed]
    graph = onnx.helper.make_graph(kept[::-1], proto.graph.name or "part", read, outputs, weights)
    notes = proto.graph.quantization_annotation
    graph.quantization_annotation.extend(note for note in notes if note.tensor_name in needed)
    for name, kind in (types or {}).items():
        if name in needed:
            annotate_type(graph, name, kind.name)
    graph.quantization_annotation.sort(key=lambda note: note.tensor_name)
    return onnx.helper.make_model(graph, opset_imports=proto.opset_import, ir_version=max(4, proto.ir_version))


def whole_number_types(graph: Graph, names: Sequence[str]) -> dict[str, DataType]:
    """The types that these tensors need as inputs, for those that hold only whole numbers."""
    types = {}
    for name in names:
        values = graph.tensors[name].quantized
        if values and np.all(values.scale == 1):
            types[name] = DataType.holding(values.low, values.high)
    return types


def part_of(model: OnnxModel, starts: Sequence[str], ends: Sequence[str]) -> OnnxModel:
    """The model from the tensors `starts`, and any inputs that it still needs, to `ends`."""
    graph = model.graph
    inputs, outputs = (
        [value_info(name, graph.tensors[name].shape, graph.tensors[name].dtype) for name in dict.fromkeys(names)]
        for names in ([*graph.inputs, *starts], ends)
    )
    types = {port.name: port.values for port in model.inputs if port.values} | whole_number_types(graph, starts)
    proto = extract(inlined(model.proto), inputs, outputs, types=types)
    made = {name for node in proto.graph.node for name in node.output}

    def source() -> onnx.ModelProto:
        if inner := [name for name in ends if name not in made and name in graph.producers and name not in starts]:
            raise Unsupported(f"{graph.label(inner[0])} is no tensor of the file, so the model cannot be cut there")
        return proto

    return OnnxModel(f"a part of {model.name}", source)
