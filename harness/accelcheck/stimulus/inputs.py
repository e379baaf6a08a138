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
from accelcheck.ir.values import Array, is_float
from accelcheck.stimulus.chains import Chain, first_reaching, to_quantizer
from accelcheck.stimulus.directed import directed, in_turn, patterns
from accelcheck.stimulus.domains import Domain, arguments, input_domains
from accelcheck.stimulus.magnitudes import reach_further, sets_amount_of_work
from accelcheck.stimulus.masks import (
    additive_mask_frames,
    is_additive_mask,
    is_mask,
    leaving_something,
    mask_frames,
    masks_logits,
)
from accelcheck.stimulus.positions import Span, compared_span
from accelcheck.stimulus.ranges import Box, Ends, Ranges, port_span
from accelcheck.stimulus.repair import repair
from accelcheck.stimulus.sought import plant_negative_indices, plant_sought
from accelcheck.stimulus.trials import Trials

MOST_DIRECTED = 1024
# Runtimes may read anything smaller as zero.
_TINY = np.float32(1e-20)
# The share of its span that a float keeps from the end of a domain, and from a pole.
_MARGIN = 1 / 128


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


def _overflows(chain: Chain, ends: tuple[float, float]) -> bool:
    """As a float8 quantizer does that is told not to saturate."""
    with np.errstate(all="ignore"):
        return not np.isfinite(chain(np.outer(ends, np.ones(len(chain.places))))).all()


def _fitted(usual: Ends, domain: Domain, port: Port) -> Ends:
    """The part of a domain that frames cover: all of it for indices, else what lies nearest to the usual span."""
    width, (least, most) = usual[1] - usual[0], port_span(port)
    lowest, highest = np.maximum(domain.low, least), np.minimum(domain.high, most)
    # Half of the usual width is enough, which for a logarithm is from 0 to 1.
    low = np.maximum(lowest, np.minimum(usual[0], highest - width / 2))
    high = np.minimum(highest, np.maximum(usual[1], lowest + width / 2))
    if domain.counts:
        is_bounded = np.isfinite(domain.low) & np.isfinite(domain.high)
        low, high = np.where(is_bounded, lowest, low), np.where(is_bounded, highest, high)
    if not is_float(port.dtype):
        return np.ceil(low), np.maximum(np.ceil(low), np.floor(high))
    # Many functions are infinite at the very end of their domain.
    margin = np.maximum(high - low, 0) * _MARGIN
    low = np.where(low == domain.low, low + np.minimum(margin, 0.25), low)
    return low, np.maximum(low, np.where(high == domain.high, high - np.minimum(margin, 0.25), high))


class _Input:
    def __init__(self, graph: Graph, port: Port, domain: Domain | None, rng: np.random.Generator) -> None:
        given = port
        if port.values is None and not is_float(port.dtype):
            low, high = integer_span(port.dtype) or (0, 1)
            # Few models have room for wider integers, so those are left to frames that are tried first.
            port = replace(port, values=DataType.holding(low, high) if high < 1 << 16 else DataType.integer(8, low < 0))
        self.graph, self.port, self.rng, self.nodes = graph, port, rng, set(graph.nodes)
        chain = None if port.values else to_quantizer(graph, port.name, self.nodes)
        head = _Head(chain, port_span(port)[1], rng) if chain and not _overflows(chain, port_span(port)) else None
        self.head = head if head and head.saturates else None
        least, most = port_span(port) if port.values else (-1, 1)
        self.span: Ends = self.head.reach(1) if self.head else (np.array(least), np.array(most))
        self.is_typed = given.values is not None
        self.domain = None if self.is_typed or self.head or port.dtype.kind == "b" else domain
        if self.domain:
            self.span = _fitted(self.span, self.domain, given)

    @property
    def can_reach_further(self) -> bool:
        """Indices, and integers of up to 16 bits, cover their whole range anyway."""
        if (self.domain and self.domain.counts) or sets_amount_of_work(self.graph, self.port.name):
            return False
        return is_float(self.port.dtype) or self.port.dtype.itemsize > 2

    def random(self, count: int) -> Array:
        if self.domain and not is_float(self.port.dtype):
            frames = Box.around(self.span, np.ones(())).random(count, self.rng)
            return frames.reshape(count, *self.port.frame_shape).astype(self.port.dtype)
        if self.port.values:
            return random_values(self.port, count, self.rng)
        frames = self.rng.random((count, math.prod(self.port.frame_shape)), np.float32)
        frames *= self.span[1] - self.span[0]
        frames += self.span[0]
        return frames.reshape(count, *self.port.frame_shape).astype(self.port.dtype, copy=False)

    def spread_over(self, span: Span, frames: Array) -> None:
        """In place. An input that has other uses too keeps half of its frames for them."""
        domain, size = self.domain or Domain(), frames[0].size
        ends = tuple(np.broadcast_to(np.clip(end, domain.low, domain.high), size) for end in span)
        is_whole = not is_float(frames.dtype)
        box = Box.around((ends[0], ends[1]), np.ones(()) if is_whole else None)
        # The whole length first: the frames of a short run must reach the far end.
        drawn = mixed_in(box.random(len(frames), self.rng), iter([box.high, box.low]))
        rows = np.arange(len(frames)) % 4 < (4 if is_whole and not domain.counts else 2)
        frames[rows] = self.off_poles(drawn.reshape(frames.shape).astype(frames.dtype))[rows]

    def off_poles(self, frames: Array) -> Array:
        """Values on or beside a pole, such as a divisor's zero, move to a side of it that the span has."""
        if self.domain is None or np.isnan(self.domain.pole).all():
            return frames
        values, pole, (low, high) = frames.reshape(len(frames), -1), self.domain.pole, self.span
        gap = (high - low) * _MARGIN if is_float(frames.dtype) else 1
        goes_up = ((values >= pole) & (pole + gap <= high)) | (pole - gap < low)
        moved = np.where(np.abs(values - pole) < gap, pole + np.where(goes_up, gap, -gap), values)
        return moved.astype(frames.dtype).reshape(frames.shape)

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
    return {port.name: _Input(graph, port, None, rng).random(count) for port in ports}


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


def mixed_frames(
    graph: Graph, ports: Sequence[Port], count: int, rng: np.random.Generator, large: bool = True
) -> Frames:
    """Random and directed frames in turn, which fit the model. `large` allows extreme ones at `large_places`."""
    filled = _mixed_frames(graph, [port for port in ports if 0 not in port.frame_shape], count, rng, large)
    empty = {port.name: np.empty((count, *port.frame_shape), port.dtype) for port in ports if port.name not in filled}
    return {port.name: {**filled, **empty}[port.name] for port in ports}


def _mixed_frames(graph: Graph, ports: Sequence[Port], count: int, rng: np.random.Generator, large: bool) -> Frames:
    domains = input_domains(graph)
    inputs = {port.name: _Input(graph, port, domains.get(port.name), rng) for port in ports}
    ranges = Ranges(graph, [each.port for each in inputs.values()], {name: each.span for name, each in inputs.items()})
    most = min(count // 2, MOST_DIRECTED)
    frames = {
        name: each.off_poles(mixed_in(each.random(count), each.directed(ranges, most))) for name, each in inputs.items()
    }
    # Hardware's first quantizer takes any value, and its layers overflow nowhere.
    has_limits = any(next(arguments(graph, node), None) for node in graph.nodes)
    spans, compared = {}, {}
    for name, each in inputs.items():
        if each.is_typed or (each.head and not has_limits):
            continue
        is_number = is_float(each.port.dtype) or each.port.dtype.kind in "iu"
        if not each.head and is_number and (span := compared_span(graph, name)):
            compared[name] = span
            each.spread_over(span, frames[name])
        elif not each.head and is_mask(graph, name):
            frames[name] = mask_frames(graph, name, frames, rng)
            continue
        elif not each.head and is_additive_mask(graph, name):
            frames[name][1::2] = additive_mask_frames(frames[name], rng)[: count // 2]
        if is_number:
            spans[name] = each.span
    for name, span in compared.items():
        inputs[name].spread_over(leaving_something(graph, name, span, frames), frames[name])
    # Any other value of these could mask a whole row.
    positions = {name for name in compared if masks_logits(graph, name)}
    trials = Trials(graph)
    repair(trials, frames, spans, rng)
    if large and not any(each.is_typed or each.head for each in inputs.values()):
        free = {name: inputs[name].domain or Domain() for name in spans if name not in positions}
        reach_further(trials, frames, {name: free[name] for name in free if inputs[name].can_reach_further}, rng)
        plant_negative_indices(trials, frames, free, rng)
    plant_sought(trials, frames, [name for name in spans if name not in positions], rng)
    return frames
