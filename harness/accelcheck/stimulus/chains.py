"""Runs of nodes that treat each element by itself, and the search for the values at which such a run takes a step."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, real
from accelcheck.stimulus.ranges import RELABELS, Box, is_pointwise

# Evaluating this many elements costs little more than evaluating one.
_CHEAP_ELEMENTS = 1 << 14


@dataclass(frozen=True, eq=False)
class Chain:
    """Frames go in and come out flattened, in the element order of `start`."""

    graph: Graph
    start: str
    nodes: tuple[Node, ...] = ()

    @property
    def end(self) -> str:
        return self.nodes[-1].outputs[0] if self.nodes else self.start

    @cached_property
    def places(self) -> Array:
        """For each element of `start`, its place in `end`."""
        sources = np.arange(math.prod(self.graph.call_shape(self.start)))
        for node in self.nodes:
            if node.op in RELABELS:
                sources = real(operators.apply(node, [sources.reshape(self.graph.call_shape(node.inputs[0]))])[0])
        return np.argsort(sources.ravel())

    def __call__(self, values: Array) -> Array:
        """What the real values of `start` become: the integers of `end`, where it has any."""
        frames = values.reshape(-1, *self.graph.tensors[self.start].frame_shape)
        ends = evaluate(self.graph, {self.start: frames}, [self.end], [self.end], fed_codes=())[self.end]
        return ends.reshape(len(frames), -1)[:, self.places].reshape(values.shape).astype(np.float64)

    def back(self, frames: Iterator[Array], end: Box, start: Box) -> Iterator[Array]:
        """The values in the box `start` that come nearest to making each of `frames` in the box `end`."""
        if not self.nodes:
            yield from frames
            return
        first, last = self(np.stack([start.low, start.high]) * start.unit)
        for frame in frames:
            fractions = end.fractions(frame)[self.places]
            yield start.at(np.where(first > last, 1 - fractions, fractions))

    def then(self, node: Node) -> Chain:
        return Chain(self.graph, self.start, (*self.nodes, node))

    def keeps_size(self, node: Node) -> bool:
        """A constant that broadcasts can make a tensor larger."""
        tensors = self.graph.tensors
        return math.prod(tensors[node.outputs[0]].shape) == math.prod(tensors[self.start].shape)


def chains(start: Chain, within: Collection[Node]) -> Iterator[tuple[Chain, Node]]:
    """Each way in which a chain goes on, with the first node after it that is not pointwise."""
    graph, waiting = start.graph, [start]
    while waiting:
        chain = waiting.pop()
        for node in graph.consumers(chain.end):
            if node not in within:
                continue
            if is_pointwise(graph, node) and chain.keeps_size(node):
                waiting.append(chain.then(node))
            elif graph.varying(node) == [node.inputs[0]]:
                yield chain, node


def to_quantizer(graph: Graph, start: str, within: Collection[Node]) -> Chain | None:
    """The chain from `start` through its first quantizer, if no layer comes before that."""
    for chain, node in chains(Chain(graph, start), within):
        if node.op in STEP_OPS and chain.keeps_size(node):
            chain = chain.then(node)
            while (after := graph.consumers(chain.end)) and after[0].op in ("Clip", "DequantizeLinear"):
                if after[0] not in within or not is_pointwise(graph, after[0]):
                    break
                chain = chain.then(after[0])
            return chain
    return None


def first_reaching(level: Callable[[Array], Array], low: Array, high: Array, distances: Array) -> Array:
    """The least whole number up to `high` at which the monotone `level` is `distances` away from `level(low)`."""
    origin = level(low[None])
    below, above = (np.broadcast_to(end, distances.shape) for end in (low, high))
    parts = int(np.clip(_CHEAP_ELEMENTS // distances.size, 2, 64))
    while (above - below).max() > 1:
        points = below + (above - below) * np.arange(parts + 1).reshape(-1, 1, 1) // parts
        short = (np.abs(level(points[1:-1]) - origin) < distances).sum(0, keepdims=True)
        below, above = (np.take_along_axis(points, short + side, 0)[0] for side in (0, 1))
    return above


def channel_of_elements(graph: Graph, name: str) -> Array:
    """For each element of a flattened frame, the channel whose constants it meets."""
    shape, node = graph.call_shape(name), graph.producers.get(name)
    while node and node.op not in RELABELS and (is_pointwise(graph, node) or node.op in STEP_OPS):
        node = graph.producers.get(graph.varying(node)[0])
    axis = len(shape) - 1 if len(shape) < 2 or (node and node.op == "MatMul") else 1
    return np.arange(math.prod(shape)) // math.prod(shape[axis + 1 :]) % (shape[axis] if shape else 1)


def thresholds(chain: Chain, box: Box, most: int) -> Array:
    """Up to `most` frames of values in `box` that each just pass a step of the chain: each step of each channel."""

    def level(steps: Array) -> Array:
        return chain((box.low + box.step * steps) * box.unit)

    low, high = np.zeros(box.size, np.int64), (box.high - box.low) // box.step
    first, last = level(np.stack([low, high]))
    span = np.maximum(1, np.abs(last - first)).astype(np.int64)
    channels = channel_of_elements(chain.graph, chain.start)
    each = box.size // (int(channels.max()) + 1)
    # An element's rank among those of its channel, which share the steps between them.
    rank = np.argsort(np.argsort(channels, kind="stable")) % each
    turns = np.arange(min(most, -(-int(span.max()) // each)))[:, None] * each + rank
    # Where not all fit, the chosen ones are spread over the span.
    spread = np.maximum(1, span // (len(turns) * each))
    return box.low + box.step * first_reaching(level, low, high, 1 + turns * spread % span)
