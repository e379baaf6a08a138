"""A model's default inputs: random frames over the whole range of its first quantizer, and directed ones in turn."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from accelcheck.datatypes import DataType
from accelcheck.golden.quantizers import integer_span
from accelcheck.ir.frames import Frames, Port, random_values
from accelcheck.ir.graph import Graph
from accelcheck.ir.values import Array
from accelcheck.stimulus.chains import Chain, first_reaching, to_quantizer
from accelcheck.stimulus.directed import directed, in_turn, patterns
from accelcheck.stimulus.ranges import Box, Ends, Ranges, port_span

MOST_DIRECTED = 1024
# Runtimes may read anything smaller as zero.
_TINY = np.float32(1e-20)


def _floats(keys: Array) -> Array:
    """Whole numbers as the float32 values that are as many places from zero."""
    sizes = np.abs(keys).astype(np.int32).view(np.float32)
    return np.sign(keys) * np.maximum(sizes, _TINY).astype(np.float64)


class _Head:
    """A float input that meets a quantizer before any layer."""

    def __init__(self, chain: Chain, farthest: float, rng: np.random.Generator) -> None:
        self.chain, self.rng = chain, rng
        high = np.full(len(chain.places), np.float32(farthest).view(np.int32), np.int64)
        span = np.maximum(1, np.abs(np.subtract(*chain(_floats(np.stack([-high, high]))))))
        some = 1 + (np.arange(len(high)) + rng.integers(1 << 16)) % span
        keys = first_reaching(
            lambda keys: chain(_floats(keys)), -high, high, np.stack([np.ones_like(span), span, some])
        )
        self.first, self.last, self.passing = _floats(keys)
        self.short = _floats(keys[2] - 1)
        only_step = np.where(np.abs(self.first) > 1e-4, np.abs(self.first), 1.0)
        self.step = np.where(self.last > self.first, (self.last - self.first) / np.maximum(1, span - 1), only_step)
        self.saturates = bool((self.last - self.first).max() < farthest / 2)

    def reach(self, steps: float) -> Ends:
        """From this far below the quantizer's first step to as far above its last."""
        return self.first - steps * self.step, self.last + steps * self.step

    def beside_steps(self) -> Iterator[Array]:
        """On and beside rounding ties. Unless an output shows how each one went, a frame can afford only a few."""
        index, is_shown = np.arange(len(self.step)), self.chain.end in self.chain.graph.outputs
        for parity in (0, 1):
            is_short = index % 2 == parity
            frame = np.where(is_short, self.short - self.step / 64, self.passing + self.step / 64)
            exact = index if is_shown else self.rng.choice(index, 2)
            frame[exact] = np.where(is_short, self.short, self.passing)[exact]
            yield frame


class _Input:
    def __init__(self, graph: Graph, port: Port, rng: np.random.Generator) -> None:
        if port.values is None and port.dtype.kind != "f":
            low, high = integer_span(port.dtype) or (0, 1)
            # Wider integers are indices or counts more often than data, so keep them small.
            port = replace(port, values=DataType.holding(low, high) if high < 1 << 16 else DataType.integer(8, low < 0))
        self.graph, self.port, self.rng, self.nodes = graph, port, rng, set(graph.nodes)
        chain = None if port.values else to_quantizer(graph, port.name, self.nodes)
        head = _Head(chain, port_span(port)[1], rng) if chain else None
        self.head = head if head and head.saturates else None
        least, most = port_span(port) if port.values else (-1, 1)
        self.span: Ends = self.head.reach(1) if self.head else (np.array(least), np.array(most))

    def random(self, count: int) -> Array:
        if self.port.values:
            return random_values(self.port, count, self.rng)
        frames = self.rng.random((count, math.prod(self.port.frame_shape)), np.float32)
        frames *= self.span[1] - self.span[0]
        frames += self.span[0]
        return frames.reshape(count, *self.port.frame_shape).astype(self.port.dtype, copy=False)

    def directed(self, ranges: Ranges, most: int) -> Iterator[Array]:
        """Flattened, as real values."""
        if self.head is None:
            unit = ranges.box(self.port.name).unit
            return (frame * unit for frame in directed(ranges, self.port.name, self.nodes, most, self.rng))
        chain, middles = self.head.chain, Box.around(self.head.reach(0.5), None)
        codes = ranges.box(chain.end)
        aimed = directed(ranges, chain.end, self.nodes, most, self.rng)
        floats = chain.back(aimed, codes, middles)
        return itertools.chain(itertools.islice(floats, 3), in_turn(self.head.beside_steps(), floats))


def random_frames(graph: Graph, ports: Sequence[Port], count: int, rng: np.random.Generator) -> Frames:
    return {port.name: _Input(graph, port, rng).random(count) for port in ports}


def mixed_in(frames: Array, aimed: Iterator[Array]) -> Array:
    """`frames` with every second one replaced, for as long as the directed ones last."""
    for index, frame in zip(range(1, len(frames), 2), itertools.islice(aimed, MOST_DIRECTED), strict=False):
        frames[index] = frame.reshape(frames.shape[1:])
    return frames


def mixed_values(port: Port, count: int, rng: np.random.Generator) -> Array:
    """For a port that has `values` and no model behind it: random frames, and in turn extremes and patterns."""
    frames, kind = random_values(port, count, rng), port.values
    # A box's arithmetic is exact only as far as float64's.
    if kind is None or kind.bits > 52:
        return frames
    low, high = (np.full(port.frame_shape, end) for end in port_span(port))
    box = Box.around((low, high), np.array(kind.scale), 1 + kind.bipolar)
    return mixed_in(frames, (frame * box.unit for frame in patterns(box, port.frame_shape, rng)))


def mixed_frames(graph: Graph, ports: Sequence[Port], count: int, rng: np.random.Generator) -> Frames:
    inputs = {port.name: _Input(graph, port, rng) for port in ports}
    ranges = Ranges(graph, [each.port for each in inputs.values()], {name: each.span for name, each in inputs.items()})
    most = min(count // 2, MOST_DIRECTED)
    return {name: mixed_in(each.random(count), each.directed(ranges, most)) for name, each in inputs.items()}
