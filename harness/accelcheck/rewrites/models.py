"""Small models for rewrites to work on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from accelcheck.models.annotations import annotate_type
from accelcheck.models.importer import import_graph
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.writer import Writer, value_info


def chain(shape: Sequence[int], *steps: str | tuple[Any, ...], input_type: str | None = None) -> OnnxModel:
    """Operators in a line. A step is a name, or a name followed by its constant operands and a dict of attributes.

    Constants are float32, unless they are numpy arrays of integers.
    """
    writer = Writer()
    x = writer.input("input", shape)
    for op, *operands in ((step,) if isinstance(step, str) else step for step in steps):
        attributes = operands.pop() if operands and isinstance(operands[-1], dict) else {}
        kinds = [each.dtype if isinstance(each, np.ndarray) and each.dtype.kind != "f" else "f4" for each in operands]
        x = writer.node(op, x, *map(writer.constant, operands, kinds, strict=True), **attributes)
    return model_of(writer, x, input_type=input_type)


def model_of(writer: Writer, *outputs: str, input_type: str | None = None, opset: int = 13) -> OnnxModel:
    """The model that a Writer holds, with every tensor's shape declared, as QONNX's rewrites need."""
    proto = writer.model(dict.fromkeys(outputs, ()), opset)
    graph = import_graph(proto, {})
    del proto.graph.output[:]
    for tensor in (graph.tensors[name] for node in writer.nodes for name in node.output if name in graph.tensors):
        if tensor.name not in outputs:
            proto.graph.value_info.append(value_info(tensor.name, tensor.shape, tensor.dtype))
    proto.graph.output.extend(
        value_info(name, graph.tensors[name].shape, graph.tensors[name].dtype) for name in outputs
    )
    if input_type:
        for name in graph.inputs:
            annotate_type(proto.graph, name, input_type)
    return OnnxModel("-".join(node.op_type for node in writer.nodes), lambda: proto)
