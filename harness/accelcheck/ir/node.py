"""One operator of a graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import onnx


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    inputs: tuple[str, ...]
    """An empty name stands for an optional input that is left out."""
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    opset: int
    proto: onnx.NodeProto
    """The node in the file that this one came from."""

    def __post_init__(self) -> None:
        # Backends read the same nodes as golden.
        object.__setattr__(self, "attributes", MappingProxyType(dict(self.attributes)))

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.proto.op_type})"
