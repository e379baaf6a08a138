"""Compares what a device gave with the golden model: frame by frame, then the frames together, then layer by layer."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np

from accelcheck.golden.borderline import Terms
from accelcheck.golden.dead_frames import DeadFrames
from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.opinions import Opinions, Taps
from accelcheck.golden.unordered import Orders
from accelcheck.golden.verdict import Arrays, Verdict, frames_of, rows_of
from accelcheck.golden.yardstick import Yardstick
from accelcheck.ir.comparison import Comparison, Tolerance, atol_needed, distance, unequal_frames
from accelcheck.ir.frames import Integers, frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.values import Array

_BATCH_ELEMENTS = 1 << 23
# A wrong frame takes every sample, and further ones only refine a count.
_SAMPLED_ELEMENTS_AFTER_FAILURE = 1 << 22
_MOST_FRAMES_FOR_DRIFT, _FRAMES_IN_PART, _KEPT_FRAMES = 64, 16, 3
_DRIFT_ELEMENTS = 1 << 26
_FRAMES_FOR_LAYERS = 2
# No float32 rounding is this share of a frame's largest value, and any step of 8 bits is.
_STEP_SHARE = 0.002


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
    if not (observed := {name: array for name, array in observed.items() if array.size}):
        return Comparison(frame_count(feeds))
    expected = {name: expected[name] for name in observed}
    if (orders := Orders(graph, graph.between(feeds, list(observed)))).of:
        observed, taps = orders.as_golden(expected, observed), taps and orders.leaving_out(taps)
    return _Comparing(Yardstick(Terms(graph, codes, tolerance), feeds, expected), observed, taps).comparison()


def compare_integers(graph: Graph, integers: Integers) -> Comparison:
    """Compare a part of the model with what golden makes of the integers that went into it."""
    codes = {*integers.fed, *integers.observed}
    golden = evaluate(graph, integers.fed, list(integers.observed), codes)
    return compare(graph, integers.fed, golden, integers.observed, codes=codes, taps=integers.taps)


def _updated(verdicts: Sequence[Verdict], later: Sequence[Verdict]) -> list[Verdict]:
    return list({each.frame: each for each in (*verdicts, *later)}.values())


class _Comparing:
    def __init__(self, yardstick: Yardstick, observed: Arrays, taps: Taps | None) -> None:
        self.yardstick, self.observed, self.opinions = yardstick, observed, Opinions(yardstick, observed, taps)
        self.result = Comparison(frame_count(yardstick.feeds))
        self.window: list[int] = []
        """Frames that passed by the spread, and are still to be judged together."""
        self.first: list[int] = []
        """The first few that passed by the spread, or else that are wrong together."""
        self.turned: list[int] = []
        """The first few in which steps were turned."""
        self.left_after_failure = _SAMPLED_ELEMENTS_AFTER_FAILURE

    def comparison(self) -> Comparison:
        yardstick, result = self.yardstick, self.result
        suspects = unequal_frames(self.observed, yardstick.expected)
        batch = max(2, _BATCH_ELEMENTS // yardstick.elements)
        for start in range(0, len(suspects), batch):
            self._add(self._judged(suspects[start : start + batch]))
        self._judge_together()
        wide = self.first if (yardstick.is_narrow or result.drift) and not yardstick.terms.tolerance else self.turned
        if wide and not result.counts["wrong"] and yardstick.has_layers and not yardstick.terms.codes:
            self.opinions.judge_layers(np.array(wide), result)
        result.rules = yardstick.rules
        return result

    def _add(self, verdicts: Sequence[Verdict]) -> None:
        yardstick, result = self.yardstick, self.result
        most = min(_MOST_FRAMES_FOR_DRIFT, max(8, _DRIFT_ELEMENTS // yardstick.elements))
        for each in verdicts:
            if each.agreement != "borderline":
                result.errors[each.frame] = atol_needed(self.observed, yardstick.expected, each.frame)
            if each.is_open:
                result.stopped_early = True
                continue
            # Golden's outputs are in the model's own type, where a borderline value may have fallen otherwise.
            is_turned = each.agreement == "close" and yardstick.has_steps and not each.is_sampled and not each.unjudged
            is_turned = is_turned and not yardstick.terms.tolerance and self._is_far(each.frame)
            result.add(each.frame, "borderline" if is_turned else each.agreement, each.difference)
            result.loose_frames += each.is_loose
            result.moves += each.moves
            result.unjudged += each.unjudged
            if each.is_sampled and not each.difference:
                self.window.append(each.frame)
                self.first = [*self.first, each.frame][:_FRAMES_FOR_LAYERS]
            if each.agreement == "spread":
                self.turned = [*self.turned, each.frame][:_FRAMES_FOR_LAYERS]
            if len(self.window) >= most:
                self._judge_together()

    def _judge_together(self) -> None:
        window, self.window = self.window, []
        if window and not self.result.failed:
            self._find_drift(window)
        # The first frames are asked about again, when dead devices are tried.
        for row in window:
            if row > _KEPT_FRAMES:
                del self.yardstick.sampled.spread.frames[row]

    def _find_drift(self, window: list[int]) -> None:
        """The whole window shows a small fault, and its parts one that comes late."""
        parts = itertools.batched(window, _FRAMES_IN_PART, strict=False) if len(window) > _FRAMES_IN_PART else ()
        for rows in map(np.array, [window, *parts]):
            if drift := self.yardstick.drift(rows, rows_of(self.observed, rows)):
                frames = f"frames {rows[0]} to {rows[-1]}"
                self.result.drift = f"each frame is within its bounds, but {frames} together are wrong. {drift}"
                self.first = rows[:_FRAMES_FOR_LAYERS].tolist()
                return

    def _is_far(self, frame: int) -> bool:
        pairs = ((self.observed[name][frame], array[frame]) for name, array in self.yardstick.expected.items())
        return any(distance(got, right).max() > _STEP_SHARE * np.abs(right.astype(float)).max() for got, right in pairs)

    def _judged(self, rows: Array) -> list[Verdict]:
        yardstick, has_failed = self.yardstick, self.result.failed
        # Hardware's taps are the wires themselves. Software's come from another build, and may round otherwise.
        has_wires = bool(yardstick.terms.codes and self.opinions.taps) and not has_failed
        verdicts = yardstick.by_bounds(rows, rows_of(self.observed, rows), searches=not has_wires)
        if has_wires:
            rows = frames_of([each for each in verdicts if each.agreement == "wrong"])
            verdicts = _updated(
                verdicts, yardstick.by_bounds(rows, rows_of(self.observed, rows), True, self.opinions.tapped(rows))
            )
        verdicts = _updated(verdicts, self._by_spread([each for each in verdicts if each.is_open]))
        if yardstick.terms.codes or has_failed:
            return verdicts
        return _updated(verdicts, self.opinions.on_wrong_frames([each for each in verdicts if each.difference]))

    def _by_spread(self, verdicts: Sequence[Verdict]) -> list[Verdict]:
        if self.result.failed:
            verdicts = verdicts[: max(0, self.left_after_failure // self.yardstick.elements)]
            self.left_after_failure -= len(verdicts) * self.yardstick.elements
        found = self.yardstick.settle(verdicts, rows_of(self.observed, frames_of(verdicts)))
        return [self._dead_frames.judged(each) if each.agreement == "spread" else each for each in found]

    @cached_property
    def _dead_frames(self) -> DeadFrames:
        return DeadFrames(self.yardstick.sampled, self.observed, self.yardstick.expected)
