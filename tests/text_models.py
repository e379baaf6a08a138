"""Models in ONNX's text format, for tests that need many small ones."""

import numpy as np
import onnx.parser

from accelcheck.models.importer import import_graph
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.writer import value_info


def noise(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def written(inputs, body, outputs="y", opset=21, **constants):
    """`outputs` are names with spaces between them. Their types and shapes are worked out."""
    ports = ", ".join(f"float {name}" for name in outputs.split())
    proto = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> g ({inputs}) => ({ports}) {{{body}}}'
    )
    used = {*outputs.split(), *(name for node in proto.graph.node for name in node.input)}
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items() if name in used
    )
    tensors = import_graph(proto, {}).tensors
    for port in proto.graph.output:
        port.CopyFrom(value_info(port.name, tensors[port.name].shape, tensors[port.name].dtype))
    return OnnxModel("written", lambda: proto)
