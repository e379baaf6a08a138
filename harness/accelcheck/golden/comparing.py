"""Compares what a device gave with the golden model, frame by frame."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import numpy as np

from accelcheck.golden.borderline import BoundedEvaluator, Candidate
from accelcheck.golden.evaluation import evaluate
from accelcheck.ir.comparison import Agreement, Comparison, Tolerance, distance, unequal_frames
from accelcheck.ir.frames import Integers, frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.values import Array

Taps = Callable[[Array], Mapping[str, Array]]
"""Given frame numbers, the device's inner tensors for those frames: as integers if the outputs are, else as values."""

# Once the check has failed, further searching only refines a count: later frames are counted like the earlier ones.
_SEARCHES_AFTER_FAILURE = 3
# Two builds with one fault may still round otherwise, by this share of the fault's size.
_SAME_FAULT = 0.01
_BATCH_ELEMENTS = 1 << 23
_AGREEMENTS: dict[bool | None, Agreement] = {True: "borderline", False: "wrong", None: "undecided"}


def compare(
    graph: Graph,
    feeds: Mapping[str, Array],
    expected: Mapping[str, Array],
    observed: Mapping[str, Array],
    *,
    codes: Collection[str] = (),
    tolerance: Tolerance | None = None,
    taps: Taps | None = None,
) -> Comparison:
    """`expected` is golden's answer to `feeds`, shaped like `observed`. Tensors in `codes` are integers."""
    suspects = unequal_frames(observed, expected)
    comparison = Comparison(frame_count(feeds))
    searches_left = _SEARCHES_AFTER_FAILURE
    batch = max(1, _BATCH_ELEMENTS // sum(math.prod(tensor.frame_shape) for tensor in graph.tensors.values()))
    all_integers = all(array.dtype.kind != "f" for array in observed.values())

    def evaluated(frames: Array, tapped: Mapping[str, Array]) -> tuple[BoundedEvaluator, list[Candidate]]:
        evaluator = BoundedEvaluator(
            graph,
            {name: array[frames] for name, array in feeds.items()},
            {**tapped, **{name: array[frames] for name, array in observed.items()}},
            {*codes, *tapped} if codes else (),
            tolerance,
        )
        evaluator.run(candidates := [Candidate(row) for row in range(len(frames))])
        return evaluator, candidates

    for start in range(0, len(suspects), batch):
        frames = suspects[start : start + batch]
        evaluator, candidates = evaluated(frames, {})
        for candidate in candidates:
            if candidate.difference is None:
                agreement: Agreement = "borderline" if candidate.moved or all_integers else "close"
                comparison.add(int(frames[candidate.frame]), agreement, None)
        candidates = [candidate for candidate in candidates if candidate.difference]
        differing = frames[[candidate.frame for candidate in candidates]]
        tapped = (
            _usable(graph, taps(differing), len(differing)) if taps and candidates and not comparison.failed else {}
        )
        inner_evaluator, inner_candidates = evaluated(differing, tapped) if tapped else (evaluator, candidates)
        for frame, candidate, inner in zip(differing.tolist(), candidates, inner_candidates, strict=True):
            explained: bool | None = inner.difference is None
            if not explained and (searches_left or not comparison.failed):
                searches_left -= comparison.failed
                # Hardware's taps are the wires themselves. Software's come from another build, and may round otherwise.
                explained = inner_evaluator.search(inner) if codes else evaluator.search(candidate)
            elif not explained and candidate.open and not comparison.counts["wrong"]:
                explained = None
            difference = candidate.difference
            if tapped and difference and inner.difference and not explained:
                name = candidate.tensor
                # A fault that a build with taps does not have, as in a fusion that they prevent, has no layer.
                if name not in tapped or _same_fault(
                    tapped[name][inner.frame], observed[name][frame], expected[name][frame]
                ):
                    layer = inner_evaluator.layer(inner.tensor)
                    difference = replace(inner.difference, largest=difference.largest, layer=layer)
            comparison.add(frame, _AGREEMENTS[explained], difference)
    return comparison


def compare_integers(graph: Graph, integers: Integers) -> Comparison:
    """Compare a part of the model with what golden makes of the integers that went into it."""
    codes = {*integers.fed, *integers.observed}
    golden = evaluate(graph, integers.fed, list(integers.observed), codes)
    return compare(graph, integers.fed, golden, integers.observed, codes=codes, taps=integers.taps)


def _same_fault(tapped: Array, real: Array, expected: Array) -> bool:
    """Whether the build with taps gave a frame much nearer to the real build's than to the right one."""
    fault = distance(real, expected).max()
    return bool(distance(tapped.reshape(real.shape), real).max() <= _SAME_FAULT * np.nan_to_num(fault, nan=0, posinf=0))


def _usable(graph: Graph, tapped: Mapping[str, Array], count: int) -> dict[str, Array]:
    """A tap of the wrong size cannot be compared element by element."""
    sizes = {name: count * math.prod(graph.tensors[name].frame_shape) for name in tapped}
    return {name: array for name, array in tapped.items() if array.size == sizes[name] and len(array) == count}
