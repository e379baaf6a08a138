"""Compares what a device gave with the golden model, frame by frame."""

import math
from collections.abc import Callable, Collection, Mapping

import numpy as np

from accelcheck.golden.borderline import Judge, Trial
from accelcheck.golden.values import Array
from accelcheck.models.base import Tolerance
from accelcheck.models.comparison import Comparison, Outcome, unequal_frames
from accelcheck.models.graph import Graph

Taps = Callable[[Array], Mapping[str, Array]]
"""Given frame numbers, the device's inner tensors for those frames: as integers if the outputs are, else as values."""

# Once the check has failed, further searching only refines a count.
_SEARCHES_AFTER_FAILURE = 3
_BATCH_ELEMENTS = 1 << 23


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
    comparison = Comparison(len(next(iter(feeds.values()))))
    searches_left = _SEARCHES_AFTER_FAILURE
    batch = max(1, _BATCH_ELEMENTS // sum(math.prod(tensor.frame_shape) for tensor in graph.tensors.values()))
    for start in range(0, len(suspects), batch):
        frames = suspects[start : start + batch]
        tapped = taps(frames) if taps and not comparison.failed else {}
        judge = Judge(
            graph,
            {name: array[frames] for name, array in feeds.items()},
            {**tapped, **{name: array[frames] for name, array in observed.items()}},
            {*codes, *tapped} if codes else (),
            tolerance,
        )
        trials = [Trial(row) for row in range(len(frames))]
        judge.run(trials)
        for frame, trial in zip(frames.tolist(), trials, strict=True):
            outcome: Outcome
            if trial.difference is None:
                exact_kind = all(np.issubdtype(array.dtype, np.integer) for array in observed.values())
                outcome = "borderline" if trial.moved or exact_kind else "close"
            elif comparison.failed and not searches_left:
                outcome = "wrong"
            else:
                searches_left -= comparison.failed
                explained = judge.search(trial)
                outcome = "undecided" if explained is None else "borderline" if explained else "wrong"
            comparison.add(frame, outcome, trial.difference)
    return comparison
