"""Compares what a device gave with the golden model, frame by frame."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from accelcheck.golden.borderline import Judge, Trial
from accelcheck.golden.values import Array
from accelcheck.models.base import Tolerance
from accelcheck.models.comparison import Comparison, Outcome, unequal_frames
from accelcheck.models.graph import Graph

Taps = Callable[[Array], Mapping[str, Array]]
"""Given frame numbers, the integers of the device's inner tensors for those frames."""

# Once the check has failed, further searching only refines a count.
_SEARCHES_AFTER_FAILURE = 3
_BATCH = 256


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
    for start in range(0, len(suspects), _BATCH):
        frames = suspects[start : start + _BATCH]
        tapped = taps(frames) if taps and not comparison.failed else {}
        judge = Judge(
            graph,
            {name: array[frames] for name, array in feeds.items()},
            {**tapped, **{name: array[frames] for name, array in observed.items()}},
            {*codes, *tapped},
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
