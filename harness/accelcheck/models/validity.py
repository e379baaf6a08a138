"""What makes a model invalid though golden could evaluate it. A compiler that refuses such a model is not at fault."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import onnx

from accelcheck.errors import BadInput
from accelcheck.golden.schemas import schema_of
from accelcheck.ir.node import Node
from accelcheck.models.dialects import STANDARD_DOMAINS


class InvalidModel(BadInput):
    """Whatever the sizes of its axes."""


def check_operand_types(node: Node, dtype: Callable[[str], np.dtype[Any]]) -> None:
    """ONNX converts no operand by itself."""
    if node.proto.domain not in STANDARD_DOMAINS:
        return
    firsts: dict[str, str] = {}
    for name, variable in zip(node.inputs, _type_variables(node.op, node.opset, len(node.inputs)), strict=False):
        if name and variable and dtype(first := firsts.setdefault(variable, name)) != dtype(name):
            both = f"{first!r} is {dtype(first)} and {name!r} is {dtype(name)}"
            raise InvalidModel(f"{node} is not valid ONNX: {both}, and they must have one type")


@cache
def _type_variables(op: str, opset: int, count: int) -> list[str]:
    """Operands with the same one have the same type. It is empty for those that may each have their own."""
    schema = schema_of(op, opset)
    formals = [each.type_str if each.is_homogeneous else "" for each in schema.inputs] if schema else []
    return formals + formals[-1:] * (count - len(formals))


def check_declared_type(info: onnx.ValueInfoProto, found: np.dtype[Any], what: str) -> None:
    if number := info.type.tensor_type.elem_type:
        declared = onnx.helper.tensor_dtype_to_np_dtype(number)
        if declared != found:
            raise InvalidModel(f"{what} {info.name!r} is declared as {declared}, but holds {found}")


def check_single_makers(graph: onnx.GraphProto) -> None:
    for name, count in Counter(name for node in graph.node for name in node.output if name).items():
        if count > 1:
            raise InvalidModel(f"{count} nodes make the tensor {name!r}")
