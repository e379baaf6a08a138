"""Frames aimed at a layer's accumulators: at the ends of their ranges, and on and beside the thresholds after them."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from accelcheck.golden.windows import Axis, window_axes
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized
from accelcheck.stimulus.chains import channel_of_elements, thresholds, to_quantizer
from accelcheck.stimulus.ranges import Box, Ranges

_POOLS = ("AveragePool", "GlobalAveragePool")
_REFINEMENTS = 4


def is_sum(graph: Graph, node: Node) -> bool:
    """Whether `Sums` can take a node whose first operand is the only one that varies."""
    if node.op == "MatMul":
        return len(graph.constants[node.inputs[1]].shape) == 2
    return node.op == "Conv" or node.op in _POOLS


def _apart(axis: Axis) -> Array:
    """The coordinates of each tap, for windows that do not overlap and have the least padding."""
    taps = np.arange(axis.outputs)[:, None] * axis.stride - axis.before + np.arange(axis.kernel) * axis.dilation
    inside = ((taps >= 0) & (taps < axis.size)).sum(1)
    return taps[inside == inside.max()][:: -(-((axis.kernel - 1) * axis.dilation + 1) // axis.stride)]


class Sums:
    """A layer as rows of weights. A frame has sites, such as windows, and each site can be aimed at one row."""

    def __init__(self, ranges: Ranges, node: Node, rng: np.random.Generator) -> None:
        self.ranges, self.node, self.rng, self.box = ranges, node, rng, ranges.box(node.inputs[0])
        graph, get = ranges.graph, node.attributes.get
        shape = graph.call_shape(node.inputs[0])
        if node.op in _POOLS:
            weights, groups = np.ones((shape[1], 1, *get("kernel_shape", shape[2:]))), shape[1]
        else:
            value = graph.constants[node.inputs[1]]
            weights, groups = value.codes if isinstance(value, Quantized) else value, get("group", 1)
        if node.op == "MatMul":
            self.weights, self.places = weights.T, np.arange(self.box.size).reshape(1, -1, len(weights))
            """`places` has the element under each term, by group and site. -1 is padding."""
            return
        places = np.arange(shape[1]).reshape(groups, 1, -1)
        for axis in window_axes(node, shape[2:], weights.shape[2:]):
            taps, before = _apart(axis)[None, None, :, None, :], places[:, :, None, :, None]
            places = np.where((before < 0) | (taps < 0) | (taps >= axis.size), -1, before * axis.size + taps)
            places = places.reshape(groups, places.shape[1] * places.shape[2], -1)
        self.weights, self.places = weights.reshape(len(weights), -1), places

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """With a zero at the end, which is what padding reads."""
        return np.append(self.box.low, 0), np.append(self.box.high, 0)

    def _slots(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """For each frame: which of the jobs on `rows` it holds, in their order, and the elements that each one sets."""
        groups, sites = self.places.shape[:2]
        group = rows // (len(self.weights) // groups)
        order = np.argsort(group, kind="stable")
        turn = np.empty_like(rows)
        turn[order] = np.arange(len(rows)) - np.searchsorted(group[order], group[order])
        for frame in range(int(turn.max(initial=-1)) // sites + 1):
            jobs = np.flatnonzero(turn // sites == frame)
            yield jobs, self.places[group[jobs], turn[jobs] % sites]

    def _frame(self) -> Array:
        return np.append(self.box.random(1, self.rng)[0], 0)

    def extremes(self) -> Iterator[Array]:
        """Each row's largest and smallest sum, those that need the most bits first."""
        by_group = self.weights.reshape(len(self.places), -1, self.weights.shape[1])
        low, high = (
            end[self.places[:, 0], None].astype(by_group.dtype if by_group.dtype.kind == "f" else float)
            for end in self._ends
        )
        centre, radius = (by_group @ (low + high)).ravel(), (np.abs(by_group) @ (high - low)).ravel()
        rows = np.stack([np.argsort(-centre - radius), np.argsort(centre - radius)], 1).ravel()
        for jobs, places in self._slots(rows):
            frame, wanted = self._frame(), self.weights[rows[jobs]] * np.where(jobs % 2, -1, 1)[:, None]
            low, high = (end[places] for end in self._ends)
            frame[places] = np.where(wanted > 0, high, np.where(wanted < 0, low, frame[places]))
            yield frame[:-1]

    def _sums(self) -> Box | None:
        """The range of the sums as whole numbers, if they are any."""
        graph, name = self.ranges.graph, self.node.outputs[0]
        if self.node.op not in _POOLS:
            return self.ranges.box(name) if graph.tensors[name].quantized else None
        if not self.box.step:
            return None
        unit = self.box.unit[self.places[:, 0].max(1)] / self.weights.shape[1]
        shape = graph.call_shape(name)
        return Box.around(self.ranges.ends(name), unit.reshape(-1, *[1] * (len(shape) - 2)), self.box.step)

    def beside_thresholds(self, within: Collection[Node], most: int) -> Iterator[Array]:
        """Sums that just pass a step of the quantizer after this layer, and sums that just fall short."""
        graph, name = self.ranges.graph, self.node.outputs[0]
        if (chain := to_quantizer(graph, name, within)) is None or (sums := self._sums()) is None:
            return
        passing = thresholds(chain, sums, most)
        channels = np.broadcast_to(channel_of_elements(graph, name), passing.shape)
        lowest, width = int(passing.min()), int(np.ptp(passing)) + 1
        if width * len(self.weights) >= 1 << 62:
            return
        rows, targets = np.divmod(self.rng.permutation(np.unique(channels * width + (passing - lowest))), width)
        kept = most * math.prod(self.places.shape[:2])
        rows, targets = np.repeat(rows[:kept], 2), (lowest + targets[:kept, None] - [0, sums.step]).ravel()
        for jobs, places in self._slots(rows):
            frame = self._frame()
            frame[places] = self._summing_to(targets[jobs], self.weights[rows[jobs]], frame[places], places)
            yield frame[:-1]

    def _summing_to(self, targets: Array, weights: Array, values: Array, places: Array) -> Array:
        """Greedily: terms go to their ends while that falls short, and then the best single moves close the gap."""
        weights, step, jobs = weights.astype(np.int64), self.box.step, np.arange(len(targets))
        low, high = (end[places] for end in self._ends)

        def gap() -> Array:
            return (targets - (weights * values).sum(1))[:, None]

        ends = np.where(weights * np.sign(gap()) > 0, high, low)
        values = np.where(np.abs(np.cumsum(weights * (ends - values), 1)) <= np.abs(gap()), ends, values)
        for _ in range(_REFINEMENTS):
            moves = step * np.rint(gap() / np.where(weights, weights * step, 1)).astype(np.int64)
            moves = moves.clip(low - values, high - values) * (weights != 0)
            best = np.abs(gap() - moves * weights).argmin(1)
            values[jobs, best] += moves[jobs, best]
        return values
