"""The frames of one tensor that reach what random ones do not."""

import itertools
from collections.abc import Collection, Iterator

import numpy as np

from accelcheck.ir.node import Node
from accelcheck.ir.values import Array
from accelcheck.stimulus.chains import Chain, chains, thresholds, to_quantizer
from accelcheck.stimulus.ranges import Box, Ranges
from accelcheck.stimulus.sums import Sums, is_sum


def patterns(box: Box, shape: tuple[int, ...], rng: np.random.Generator) -> Iterator[Array]:
    """Frames that need no knowledge of the layers, the most telling first."""
    index, zero = np.arange(box.size), box.at(box.fractions(0))
    # No element is zero, so every weight counts.
    yield np.where((rng.random(box.size) < 0.5) & (box.low != 0) | (box.high == 0), box.low, box.high)
    # Neighbours differ, along every axis, which shows their order.
    yield box.at(index * (5**0.5 - 1) / 2 % 1)
    # An even frame shows what the padding holds.
    yield box.high
    yield box.low
    yield zero
    for place, end in ((0, box.high), (box.size - 1, box.low), (rng.integers(box.size), box.high)):
        yield np.where(index == place, end, zero)
    yield box.at(index / max(1, box.size - 1))
    yield box.at(sum(np.indices(shape, sparse=True), np.zeros(shape)).ravel() % 2)


def in_turn(*sources: Iterator[Array]) -> Iterator[Array]:
    return (frame for frames in itertools.zip_longest(*sources) for frame in frames if frame is not None)


def _beside_steps(chain: Chain, box: Box, most: int) -> Iterator[Array]:
    for passing in thresholds(chain, box, max(1, most // 2)):
        yield passing
        yield np.maximum(passing - box.step, box.low)
    yield box.high
    yield box.low


def directed(
    ranges: Ranges, name: str, within: Collection[Node], most: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Flattened frames in the box of the tensor `name`, aimed at the first of the nodes `within` that read it.

    They come in the order of their worth, to a caller that takes at most `most`.
    """
    graph, box = ranges.graph, ranges.box(name)
    plain = patterns(box, graph.tensors[name].frame_shape, rng)
    quantizer = to_quantizer(graph, name, within) if box.step else None
    steps = _beside_steps(quantizer, box, most) if quantizer else iter(())
    for chain, node in chains(quantizer or Chain(graph, name), within):
        if is_sum(graph, node):
            sums = Sums(ranges, node, rng)
            beside = chain.back(sums.beside_thresholds(within, most), sums.box, box)
            extremes = chain.back(sums.extremes(), sums.box, box)
            yield from itertools.islice(extremes, 2)
            yield from in_turn(plain, steps, beside, extremes)
            return
    yield from steps
    yield from plain
