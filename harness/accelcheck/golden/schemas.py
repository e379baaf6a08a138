"""What the ONNX specification declares for an operator in a given opset."""

from functools import cache
from typing import Any

import onnx

from accelcheck.ir.node import Node


@cache
def schema_of(op: str, opset: int) -> onnx.defs.OpSchema | None:
    """None where the operator came after that opset."""
    try:
        return onnx.defs.get_schema(op, opset)
    except onnx.defs.SchemaError:
        return None


def setting(node: Node, name: str) -> Any:
    """An attribute's value, or else its default in the node's own opset."""
    return node.attributes[name] if name in node.attributes else default_of(node.op, node.opset, name)


@cache
def default_of(op: str, opset: int, name: str) -> Any:
    """None where the attribute has no default, or is not in that opset."""
    # A part of a split node can be an operator that is newer than the model.
    declared = (schema_of(op, opset) or onnx.defs.get_schema(op)).attributes.get(name)
    if declared is None or not declared.default_value.name:
        return None
    value = onnx.helper.get_attribute_value(declared.default_value)
    return value.decode() if isinstance(value, bytes) else value
