"""A model's graph in the one form that the golden model and compilers read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from accelcheck.ir.node import Node
from accelcheck.ir.values import Quantized, Value

_LAYERS = ("Conv", "ConvTranspose", "MatMul", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")


def layer_name(nodes: Sequence[Node]) -> str:
    """What a message calls a run of nodes, one of which is to blame."""
    names = list(dict.fromkeys(node.name for node in [node for node in nodes if node.op in _LAYERS] or nodes))
    return " or ".join(names) if len(names) <= 3 else f"one from {names[0]} to {names[-1]}"


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    frame_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    quantized: Quantized | None
    """For a tensor that is exactly integers times a scale: a sample, with that scale and the integers' bounds."""

    @property
    def is_integer(self) -> bool:
        return self.quantized is not None or self.dtype.kind in "iub"

    @property
    def code_dtype(self) -> np.dtype[Any]:
        """The narrowest array type for its integers."""
        return np.min_scalar_type(-self.quantized.peak - 1) if self.quantized else self.dtype


InnerName = tuple[tuple[str, ...], str, str]
"""The outputs of an If, Loop or Scan in the file, the attribute that holds a graph, and a name in that graph."""


@dataclass(frozen=True)
class InnerTensor:
    shape: tuple[int | None, ...] | None
    """None stands for what differs from turn to turn."""
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Graph:
    """Nodes in order, with constants folded and shapes known.

    Gemm is split into MatMul and Add, a Conv's bias is its own Add, and every operator that only changes a shape is
    a `View` with a `shape` attribute. If, Loop and Scan are unrolled, but for a `Loop` whose turns depend on the input.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    """Those that depend on an input."""
    tensors: Mapping[str, Tensor]
    """The inputs, the outputs and all that `nodes` compute, in order."""
    constants: Mapping[str, Value]
    producers: Mapping[str, Node]
    """The node behind each tensor, folded constants included."""
    rowwise: bool
    """Whether every node treats the rows of the first axis apart, so that frames can be stacked along it."""
    why_not_rowwise: str = ""
    """A clause for a message."""
    inner_tensors: Mapping[InnerName, InnerTensor] = field(default_factory=dict)
    """Those that the graphs of the file's control flow declare, as they turned out."""

    def __post_init__(self) -> None:
        # Backends read the same graph as golden.
        for name in ("tensors", "constants", "producers", "inner_tensors"):
            object.__setattr__(self, name, MappingProxyType(getattr(self, name)))

    @cached_property
    def _consumers(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self.nodes:
            for name in node.inputs:
                found.setdefault(name, []).append(node)
        return found

    def consumers(self, name: str) -> list[Node]:
        return self._consumers.get(name, [])

    def between(self, given: Collection[str], wanted: Sequence[str]) -> list[Node]:
        """The nodes that compute `wanted` from `given`, in order."""
        needed, nodes = set(wanted) - set(given), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                nodes.append(node)
                needed.update(name for name in node.inputs if name not in given)
        return nodes[::-1]

    def call_shape(self, name: str) -> tuple[int, ...]:
        """A tensor's shape when the nodes work on one frame."""
        tensor = self.tensors[name]
        return (1, *tensor.frame_shape) if self.rowwise else tensor.shape

    def varying(self, node: Node) -> list[str]:
        """A node's operands that are not constants."""
        return [name for name in node.inputs if name in self.tensors]

    def label(self, name: str) -> str:
        """A tensor as a message names it."""
        return f"{name!r} from {self.producers[name]}" if name in self.producers else repr(name)
