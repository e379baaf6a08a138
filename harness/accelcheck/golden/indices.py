"""Operands that are positions or lengths in another operand, and the values that the specification allows them."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

import numpy as np

from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Value

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Indices:
    operand: int
    last: Array | int
    """The largest value. It broadcasts against the operand."""
    first: int = 0
    from_end: bool = False
    """Whether negative values count back from the end."""

    def strays(self, values: Array) -> Array:
        return (values > self.last) | (values < (-1 - self.last if self.from_end else self.first))


def _along_axis(node: Node, shapes: Sequence[Shape]) -> Indices:
    return Indices(1, shapes[0][node.attributes.get("axis", 0)] - 1, from_end=True)


def _coordinates(node: Node, shapes: Sequence[Shape]) -> Indices:
    skipped = node.attributes.get("batch_dims", 0)
    return Indices(1, np.array(shapes[0][skipped : skipped + shapes[1][-1]]) - 1, from_end=True)


def _sequence_lengths(node: Node, shapes: Sequence[Shape]) -> Indices:
    return Indices(4, shapes[0][node.attributes.get("layout", 0)], first=1)


def _write_positions(node: Node, shapes: Sequence[Shape]) -> Indices:
    axis = node.attributes.get("axis", -2)
    return Indices(2, shapes[0][axis] - shapes[1][axis])


_INDICES: dict[str, Callable[[Node, Sequence[Shape]], Indices]] = {
    **dict.fromkeys(("Gather", "GatherElements", "Scatter", "ScatterElements"), _along_axis),
    **dict.fromkeys(("GatherND", "ScatterND"), _coordinates),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), _sequence_lengths),
    **dict.fromkeys(
        ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), lambda node, shapes: Indices(1, shapes[0][1] - 1)
    ),
    "ReverseSequence": lambda node, shapes: Indices(1, shapes[0][node.attributes.get("time_axis", 0)], first=1),
    "RotaryEmbedding": lambda node, shapes: Indices(3, shapes[1][0] - 1),
    "RoiAlign": lambda node, shapes: Indices(2, shapes[0][0] - 1),
    "Attention": lambda node, shapes: Indices(6, shapes[1][-2], first=1),
    "GroupedMatMul": lambda node, shapes: Indices(2, shapes[1][0] - 1),
    "TensorScatter": _write_positions,
}
SCATTERS = frozenset({"Scatter", "ScatterElements", "ScatterND"})


def indices_of(node: Node, shapes: Sequence[Shape]) -> Indices | None:
    """`shapes` has that of each operand. Lengths begin at 1, since ONNX does not say what an empty sequence gives."""
    if node.op not in _INDICES:
        return None
    indices = _INDICES[node.op](node, shapes)
    return indices if indices.operand < len(node.inputs) and node.inputs[indices.operand] else None


def bring_in_range(node: Node, operands: list[Value | None], varying: Container[str]) -> Array | None:
    """Replaces the indices among `operands` that vary and are out of range, and returns their mask."""
    indices = indices_of(node, [() if x is None else x.shape for x in operands])
    if indices is None or node.inputs[indices.operand] not in varying or node.attributes.get("mode") == "circular":
        return None
    given = np.asarray(operands[indices.operand])
    strays = indices.strays(given) & (given != node.attributes.get("ignore_index", np.nan))
    if not strays.any():
        return None
    inside = indices.first + given.astype(np.int64) % (indices.last + 1 - indices.first)
    operands[indices.operand] = np.where(strays, inside, given).astype(given.dtype)
    return np.asarray(strays)


def scatter_targets(node: Node, shape: Shape, indices: Array) -> Array:
    """For each update, the place in the flattened result that it goes to."""
    places = np.arange(math.prod(shape)).reshape(shape)
    if node.op == "MaxUnpool":
        return np.asarray(places.ravel()[indices])
    if node.op == "ScatterND":
        return np.asarray(places[tuple(np.moveaxis(indices, -1, 0))])
    coordinates: list[Array] = list(np.indices(indices.shape, sparse=True))
    coordinates[node.attributes.get("axis", 0)] = indices
    return places[tuple(coordinates)]
