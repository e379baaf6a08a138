"""Judges each layer on the inputs that it had in the device, as a build with taps shows them."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.golden.roundings import PRODUCTS
from accelcheck.golden.verdict import Arrays, Verdict, frames_of, rows_of
from accelcheck.golden.yardstick import Yardstick
from accelcheck.ir.comparison import first_difference, unequal_frames
from accelcheck.ir.graph import Graph, layer_name
from accelcheck.ir.values import Array


def usable(graph: Graph, tapped: Mapping[str, Array], count: int) -> dict[str, Array]:
    """A tap of the wrong size cannot be compared element by element, and one of a constant tells nothing."""
    tapped = {name: array for name, array in tapped.items() if name in graph.tensors}
    shapes = {name: (count, *graph.tensors[name].frame_shape) for name in tapped}
    return {
        name: array.reshape(shapes[name])
        for name, array in tapped.items()
        if array.size == math.prod(shapes[name]) and len(array) == count
    }


def by_layers(whole: Yardstick, rows: Array, tapped: Arrays) -> list[Verdict]:
    """Verdicts on these frames of the build with taps; for a deep graph, only the first that is wrong."""
    if whole.is_shallow:
        return whole.by_bounds(rows, {}, searches=True, tapped=tapped)
    known = rows_of(whole.feeds, rows)
    for name in (name for name in whole.graph.tensors if name in tapped and name not in known):
        # A fused kernel need not read the taps inside it, so a fault must show from further back too.
        verdict = _wrong_layer(whole, known, name, tapped[name])
        if verdict and _wrong_layer(whole, _outside_fusions(whole, known), name, tapped[name]):
            return [replace(verdict, frame=int(rows[verdict.frame]))]
        known[name] = tapped[name]
    return []


def _outside_fusions(whole: Yardstick, known: Arrays) -> Arrays:
    """The inputs, and what products and quantizers gave: no device computes those twice."""
    graph = whole.graph

    def is_shared(name: str) -> bool:
        makers = graph.between(known.keys() - {name}, [name])
        return any(node.op in PRODUCTS or node.op in STEP_OPS for node in makers)

    return {name: array for name, array in known.items() if name in whole.feeds or is_shared(name)}


def _wrong_layer(whole: Yardstick, known: Arrays, name: str, got: Array) -> Verdict | None:
    graph = whole.graph
    nodes = graph.between(known, [name])
    feeds = {each: known[each] for node in nodes for each in node.inputs if each in known}
    if not feeds or not got.size:
        return None
    expected = evaluate(graph, feeds, [name])
    layer = Yardstick(replace(whole.terms, rounded=feeds.keys() - whole.feeds.keys()), feeds, expected)
    rows = unequal_frames({name: got}, expected)
    verdicts = layer.by_bounds(rows, {name: got[rows]}, searches=True)
    left = frames_of(undecided := [each for each in verdicts if each.is_open])
    verdicts = [each for each in verdicts if not each.is_open] + layer.settle(undecided, {name: got[left]})
    for verdict in verdicts:
        if verdict.difference:
            return replace(verdict, difference=replace(verdict.difference, layer=layer_name(nodes)))
    left = frames_of([each for each in verdicts if each.is_sampled])
    if not (drift := layer.drift(left, {name: got[left]})):
        return None
    frame = int(left[0])
    errors = np.nan_to_num(np.abs(got[frame].astype(np.float64) - expected[name][frame]))
    difference = first_difference(graph.label(name), got[frame], expected[name][frame], errors.max() * (1 - 1e-6))
    assert difference is not None
    return Verdict(frame, "wrong", replace(difference, allowed=0, layer=layer_name(nodes), mistake=lambda: drift), name)
