"""TopK with `sorted=0` may give its lists in any order. This follows that order, and puts a device's in golden's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from accelcheck.golden.dependence import ELEMENTWISE
from accelcheck.golden.operators import softmax_axes
from accelcheck.golden.verdict import Arrays
from accelcheck.ir.comparison import same
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, aligned, compact, is_float, real

_IN_PLACE = ELEMENTWISE | {"QuantizeLinear", "DequantizeLinear"}


@dataclass(frozen=True)
class _Order:
    """A tensor whose places along `axis` follow those of a TopK's lists."""

    source: Node
    axis: int
    lists: Array
    """The number of the list that each element follows. It has the tensor's rank, and broadcasts against it."""

    def widened(self, before: int, after: int = 0) -> _Order:
        """With so many new axes on each side."""
        return _Order(self.source, self.axis + before, self.lists[(None,) * before + (...,) + (None,) * after])

    def equals(self, other: _Order) -> bool:
        return self.source is other.source and self.axis == other.axis and bool(np.all(self.lists == other.lists))

    def is_one_along(self, axes: Sequence[int]) -> bool:
        """Whether elements that meet along these axes come from the same list."""
        return all(compact(self.lists).shape[axis] == 1 for axis in axes)


class Orders:
    def __init__(self, graph: Graph, nodes: Sequence[Node]) -> None:
        self.graph = graph
        self.of: dict[str, _Order] = {}
        """The tensors that are defined but for their order."""
        self.readers: set[Node] = set()
        """The nodes whose results may depend on that order in any other way."""
        for node in nodes:
            if any(name in self.of for name in node.inputs):
                if not self._follow(node):
                    self.readers.add(node)
            elif node.op == "TopK" and not node.attributes.get("sorted", 1):
                self._start(node)

    def _shape(self, name: str) -> tuple[int, ...]:
        return self.graph.call_shape(name) if name in self.graph.tensors else self.graph.constants[name].shape

    def _one_place(self, name: str, axis: int) -> tuple[int, ...]:
        shape = self._shape(name)
        return (*shape[:axis], 1, *shape[axis + 1 :])

    def _start(self, node: Node) -> None:
        shape = self._shape(node.outputs[0])
        axis = node.attributes.get("axis", -1) % len(shape)
        if shape[axis] > 1 and math.prod(shape):
            lists = np.arange(math.prod(shape) // shape[axis]).reshape(self._one_place(node.outputs[0], axis))
            self.of |= dict.fromkeys(node.outputs, _Order(node, axis, lists))

    def _is_even(self, name: str, axis: int, rank: int) -> bool:
        """Whether an operand that has no such order is the same all along an axis."""
        constants = self.graph.constants
        shape = compact(aligned(real(constants[name]), rank)).shape if name in constants else self._shape(name)
        return rank - axis > len(shape) or shape[axis - rank] == 1

    def _shared(self, names: Sequence[str], rank: int) -> _Order | None:
        """The order of operands that are broadcast together, if they agree."""
        orders = [self.of[name].widened(rank - len(self._shape(name))) for name in names if name in self.of]
        others = (name for name in names if name and name not in self.of)
        agree = all(map(orders[0].equals, orders)) and all(self._is_even(name, orders[0].axis, rank) for name in others)
        return orders[0] if agree else None

    def _follow(self, node: Node) -> bool:
        """Whether the node's result has the same order, or none. Its order is noted."""
        result = self._result(node)
        if isinstance(result, _Order):
            self.of[node.outputs[0]] = result
        return bool(result)

    def _result(self, node: Node) -> _Order | bool | None:
        """True for a result that is the same in any order, and False or None for one that may not be."""
        rank, places = len(self._shape(node.outputs[0])), [i for i, name in enumerate(node.inputs) if name in self.of]
        order = self.of[node.inputs[places[0]]]
        if node.op in _IN_PLACE:
            is_by_channel = node.op not in ELEMENTWISE and math.prod(self._shape(node.inputs[1])) > 1
            return not is_by_channel and self._shared(node.inputs, rank)
        if node.op == "MatMul":
            return self._of_product(node, places, order)
        if node.op in ("Scatter", "ScatterElements") and places[0] == 1:
            return node.attributes.get("axis", 0) % rank == order.axis and bool(self._shared(node.inputs[1:], rank))
        if node.op == "GatherElements" and places == [1]:
            return node.attributes.get("axis", 0) % rank == order.axis and order
        if node.op == "Gather" and places == [1]:
            before = node.attributes.get("axis", 0) % len(self._shape(node.inputs[0]))
            return order.widened(before, rank - before - order.lists.ndim)
        return places == [0] and len(self.graph.varying(node)) == 1 and self._of_first(node, order, rank)

    def _of_first(self, node: Node, order: _Order, rank: int) -> _Order | bool:
        match node.op:
            case "View":
                return self._viewed(node, order)
            case "Expand":
                return order.widened(rank - order.lists.ndim)
            case "Transpose":
                perm = list(node.attributes.get("perm", range(rank)[::-1]))
                return _Order(order.source, perm.index(order.axis), order.lists.transpose(perm))
            case "OneHot":
                new = node.attributes.get("axis", -1) % rank
                return _Order(order.source, order.axis + (new <= order.axis), np.expand_dims(order.lists, new))
            case "Softmax" | "LogSoftmax":
                return order.is_one_along(np.ravel(softmax_axes(node, rank)).tolist()) and order
        return node.op.startswith("Reduce") and self._reduced(node, order, rank)

    def _viewed(self, node: Node, order: _Order) -> _Order | bool:
        old, new = self._shape(node.inputs[0]), self._shape(node.outputs[0])
        for axis, size in enumerate(new):
            if size == old[order.axis] and math.prod(new[:axis]) == math.prod(old[: order.axis]):
                lists = np.broadcast_to(order.lists, self._one_place(node.inputs[0], order.axis))
                return _Order(order.source, axis, lists.reshape(self._one_place(node.outputs[0], axis)))
        return False

    def _reduced(self, node: Node, order: _Order, rank: int) -> _Order | bool:
        given = [real(self.graph.constants[name]).tolist() for name in node.inputs[1:] if name]
        axes = [axis % order.lists.ndim for axis in np.ravel(given or node.attributes.get("axes", [])).tolist()]
        if not axes:
            return order if node.attributes.get("noop_with_empty_axes") else True
        if order.axis in axes:
            return True
        if not order.is_one_along(axes):
            return False
        if rank == order.lists.ndim:
            return _Order(order.source, order.axis, compact(order.lists))
        return _Order(order.source, order.axis - sum(axis < order.axis for axis in axes), order.lists.max(tuple(axes)))

    def _of_product(self, node: Node, places: Sequence[int], order: _Order) -> _Order | bool:
        first, second = (len(self._shape(name)) for name in node.inputs)
        if places == [0]:
            return second == 2 and order.axis < first - 1 and order.is_one_along([-1]) and order
        if places != [0, 1] or first != second or first < 2 or order.axis != first - 1:
            return False
        # Weights and the rows that they weigh.
        return _Order(order.source, first - 2, order.lists.swapaxes(-1, -2)).equals(
            self.of[node.inputs[1]]
        ) and order.is_one_along([-2])

    def leaving_out(self, taps: Callable[[Array], Arrays]) -> Callable[[Array], Arrays]:
        """Another build may have yet another order."""
        return lambda rows: {name: array for name, array in taps(rows).items() if name not in self.of}

    def as_golden(self, expected: Arrays, observed: Arrays) -> dict[str, Array]:
        """A device's outputs with each list in golden's order. Entries of one list move together in all outputs."""
        ordered = dict(observed)
        for source in {self.of[name].source for name in observed if name in self.of}:
            names = [name for name in observed if name in self.of and self.of[name].source is source]
            names.sort(key=lambda name: is_float(expected[name].dtype))
            places = {name: self._places(name, len(observed[name])) for name in names}
            got, wanted = ([each[name].ravel()[places[name]] for name in names] for each in (observed, expected))
            partners = _partners(got, wanted)[..., None]
            for name, entries in zip(names, got, strict=True):
                ordered[name] = np.empty(observed[name].shape, observed[name].dtype)
                ordered[name].put(places[name], np.take_along_axis(entries, partners, 1))
        return ordered

    def _places(self, name: str, frames: int) -> Array:
        """The places in the flattened frames of a tensor, by list, entry, and element of that entry."""
        order, shape = self.of[name], self._shape(name)
        size, length = math.prod(shape), shape[order.axis]
        lists = np.broadcast_to(order.lists, self._one_place(name, order.axis)).ravel()
        rows = np.moveaxis(np.arange(size).reshape(shape), order.axis, -1).reshape(-1, length)
        places = rows[np.argsort(lists, stable=True)].reshape(lists.max() + 1, -1, length).swapaxes(1, 2)
        return np.reshape(np.arange(frames).reshape(-1, 1, 1, 1) * size + places, (-1, *places.shape[1:]))


def _partners(got: Sequence[Array], wanted: Sequence[Array]) -> Array:
    """For each of golden's entries, the place of the device's that is most like it."""
    own, golden = (each[0][..., 0].astype(np.float64) for each in (got, wanted))
    partners = np.take_along_axis(np.argsort(own), np.argsort(np.argsort(golden)), 1)
    if sum(each.shape[-1] for each in got) == 1:
        return partners
    # Sorting settles a list whose first elements, such as its indices, are right and all differ.
    is_settled = (np.take_along_axis(own, partners, 1) == golden).all(1) & np.diff(np.sort(golden)).all(1)
    if len(left := np.flatnonzero(~is_settled)):
        partners[left] = _nearest([each[left] for each in got], [each[left] for each in wanted])
    return partners


def _nearest(got: Sequence[Array], wanted: Sequence[Array]) -> Array:
    partners, taken = np.empty(got[0].shape[:2], np.intp), np.zeros(got[0].shape[:2])
    for place in range(partners.shape[1]):
        costs = sum((_unlikeness(own, golden[:, [place]]) for own, golden in zip(got, wanted, strict=True)), taken)
        partners[:, place] = costs.argmin(1)
        np.put_along_axis(taken, partners[:, [place]], np.inf, 1)
    return partners


def _unlikeness(own: Array, golden: Array) -> Array:
    """From 0 to 1, for each entry."""
    if not is_float(golden.dtype):
        return np.asarray((own != golden).mean(-1))
    own, golden = own.astype(np.float64), golden.astype(np.float64)
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(np.abs(own - golden) / (np.abs(own) + np.abs(golden)), nan=1)
    return np.asarray(np.where(same(own, golden), 0, shares).mean(-1))
