"""Writes ONNX models node by node."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

QONNX_DOMAIN = "qonnx.custom_op.general"


class Writer:
    """Each method returns the name of the tensor that it made. Names begin with `prefix`."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def input(self, name: str, shape: Sequence[int], dtype: Any = np.float32) -> str:
        self.inputs.append(value_info(name, shape, dtype))
        return name

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"{self.prefix}const_{len(self.initializers)}"
        self.initializers.append(onnx.numpy_helper.from_array(np.asarray(value).astype(dtype), name))
        return name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        """An operator that ONNX does not have is QONNX's."""
        name = self.node_name(op)
        domain = None if onnx.defs.has(op) else QONNX_DOMAIN
        self.nodes.append(onnx.helper.make_node(op, inputs, [f"{name}_out"], name, domain=domain, **attributes))
        return f"{name}_out"

    def node_name(self, op: str) -> str:
        return f"{self.prefix}{op}_{len(self.nodes)}"

    def model(self, outputs: Mapping[str, Sequence[int]], opset: int = 13, dtype: Any = np.float32) -> onnx.ModelProto:
        """`outputs` gives the shape of each."""
        ports = [value_info(name, shape, dtype) for name, shape in outputs.items()]
        graph = onnx.helper.make_graph(self.nodes, "model", self.inputs, ports, self.initializers)
        opsets = [onnx.helper.make_opsetid("", opset)]
        # onnx would write its own newest IR version, which runtimes take months to accept.
        ir_version = max(8, onnx.helper.find_min_ir_version_for(opsets))
        opsets += [onnx.helper.make_opsetid(QONNX_DOMAIN, 1)] if any(node.domain for node in self.nodes) else []
        return onnx.helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)


def value_info(name: str, shape: Sequence[int], dtype: Any) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
