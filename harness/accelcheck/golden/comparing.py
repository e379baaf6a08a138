"""Compares what a device gave with the golden model: frame by frame, then the frames together, then layer by layer."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from accelcheck.golden.borderline import Terms
from accelcheck.golden.dead_frames import DeadFrames
from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.tapped import by_layers, usable
from accelcheck.golden.unordered import Orders
from accelcheck.golden.verdict import Arrays, Verdict, rows_of
from accelcheck.golden.yardstick import Yardstick
from accelcheck.ir.comparison import Comparison, Tolerance, atol_needed, distance, unequal_frames
from accelcheck.ir.frames import Integers, frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.values import Array

Taps = Callable[[Array], Mapping[str, Array]]
"""Given frame numbers, the device's inner tensors for those frames: as integers if the outputs are, else as values."""

_BATCH_ELEMENTS = 1 << 23
# A wrong frame takes every sample, and further ones only refine a count.
_SAMPLED_ELEMENTS_AFTER_FAILURE = 1 << 22
_MOST_FRAMES_FOR_DRIFT = 64
_DRIFT_ELEMENTS = 1 << 26
_FRAMES_FOR_LAYERS = 2
# No float32 rounding is this share of a frame's largest value, and any step of 8 bits is.
_STEP_SHARE = 0.002
# Two builds with one fault may still round otherwise, by this share of the fault's size. Under the spread, by more.
_SAME_FAULT, _SAME_SAMPLED_FAULT = 0.01, 0.5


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


def _frames(verdicts: Sequence[Verdict]) -> Array:
    return np.array([each.frame for each in verdicts], np.intp)


def _updated(verdicts: Sequence[Verdict], later: Sequence[Verdict]) -> list[Verdict]:
    return list({each.frame: each for each in (*verdicts, *later)}.values())


class _Comparing:
    def __init__(self, yardstick: Yardstick, observed: Arrays, taps: Taps | None) -> None:
        self.yardstick, self.observed, self.taps = yardstick, observed, taps
        self.result = Comparison(frame_count(yardstick.feeds))
        self.sampled: list[int] = []
        """The first frames that passed by the spread."""
        self.turned: list[int] = []
        """Those of them in which steps were turned."""
        self.left_after_failure = _SAMPLED_ELEMENTS_AFTER_FAILURE

    def comparison(self) -> Comparison:
        yardstick, result = self.yardstick, self.result
        suspects = unequal_frames(self.observed, yardstick.expected)
        batch = max(2, _BATCH_ELEMENTS // yardstick.elements)
        for start in range(0, len(suspects), batch):
            self._add(self._judged(suspects[start : start + batch]))
        if self.sampled and not result.failed:
            rows = np.array(self.sampled)
            if drift := yardstick.drift(rows, rows_of(self.observed, rows)):
                result.drift = f"each frame is within its bounds, but together they are wrong. {drift}"
            all_are_wide = (yardstick.is_narrow or result.drift) and not yardstick.terms.tolerance
            wide = rows if all_are_wide else np.array(self.turned)
            if len(wide) and yardstick.has_layers and not yardstick.terms.codes:
                self._judge_layers(wide[:_FRAMES_FOR_LAYERS])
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
            if each.is_sampled and not each.difference and len(self.sampled) < most:
                self.sampled.append(each.frame)
                self.turned += [each.frame] if each.agreement == "spread" else []
            elif each.is_sampled:
                del yardstick.sampled.spread.frames[each.frame]

    def _is_far(self, frame: int) -> bool:
        pairs = ((self.observed[name][frame], array[frame]) for name, array in self.yardstick.expected.items())
        return any(distance(got, right).max() > _STEP_SHARE * np.abs(right.astype(float)).max() for got, right in pairs)

    def _tapped(self, rows: Array) -> dict[str, Array]:
        return usable(self.yardstick.graph, self.taps(rows), len(rows)) if self.taps and len(rows) else {}

    def _judged(self, rows: Array) -> list[Verdict]:
        yardstick, has_failed = self.yardstick, self.result.failed
        # Hardware's taps are the wires themselves. Software's come from another build, and may round otherwise.
        has_wires = bool(yardstick.terms.codes and self.taps) and not has_failed
        verdicts = yardstick.by_bounds(rows, rows_of(self.observed, rows), searches=not has_wires)
        if has_wires:
            rows = _frames([each for each in verdicts if each.agreement == "wrong"])
            verdicts = _updated(
                verdicts, yardstick.by_bounds(rows, rows_of(self.observed, rows), True, self._tapped(rows))
            )
        verdicts = _updated(verdicts, self._by_spread([each for each in verdicts if each.is_open]))
        if yardstick.terms.codes or has_failed:
            return verdicts
        return _updated(verdicts, self._second_opinion([each for each in verdicts if each.difference]))

    def _by_spread(self, verdicts: Sequence[Verdict]) -> list[Verdict]:
        if self.result.failed:
            verdicts = verdicts[: max(0, self.left_after_failure // self.yardstick.elements)]
            self.left_after_failure -= len(verdicts) * self.yardstick.elements
        rows = _frames(verdicts)
        found = self.yardstick.by_spread(rows, rows_of(self.observed, rows))
        return [self._dead_frames.judged(each) if each.agreement == "spread" else each for each in found]

    @cached_property
    def _dead_frames(self) -> DeadFrames:
        return DeadFrames(self.yardstick.sampled, self.observed, self.yardstick.expected)

    def _second_opinion(self, wrong: Sequence[Verdict]) -> list[Verdict]:
        """A build with taps may show the roundings that explain a frame, or the layer that is to blame."""
        if not self.yardstick.is_shallow:
            return list(self._opinions_by_layers(wrong))
        if not (tapped := self._tapped(rows := _frames(wrong))):
            return []
        inner = self.yardstick.by_bounds(rows, rows_of(self.observed, rows), False, tapped)
        return [
            self._blamed(verdict, found, rows_of(tapped, [index]))
            if found.difference
            else replace(found, agreement="borderline")
            for index, (verdict, found) in enumerate(zip(wrong, inner, strict=True))
        ]

    def _opinions_by_layers(self, wrong: Sequence[Verdict]) -> Iterator[Verdict]:
        """Up to the first frame that stays wrong."""
        yardstick = self.yardstick
        for verdict in wrong:
            if not (tapped := self._tapped(rows := _frames([verdict]))):
                return
            if found := by_layers(yardstick, rows, tapped):
                yield self._blamed(verdict, found[0], tapped)
                return
            is_same = tapped.keys() > self.observed.keys() and not len(
                unequal_frames(rows_of(self.observed, rows), tapped)
            )
            # A narrow layer's own bound is too wide to vouch for anything.
            if not is_same or not yardstick.has_steps or yardstick.is_narrow:
                return
            yield Verdict(verdict.frame, "borderline")

    def _blamed(self, verdict: Verdict, found: Verdict, tapped: Arrays) -> Verdict:
        """A fault that the build with taps does not have, as in a fusion that they prevent, has no layer."""
        assert verdict.difference is not None
        assert found.difference is not None
        if verdict.tensor in tapped and not self._is_same_fault(verdict, tapped[verdict.tensor][0]):
            return verdict
        return replace(verdict, difference=replace(found.difference, largest=verdict.difference.largest))

    def _is_same_fault(self, verdict: Verdict, tapped: Array) -> bool:
        """Whether the build with taps gave a frame much nearer to the real build's than to the right one."""
        real, right = (each[verdict.tensor][verdict.frame] for each in (self.observed, self.yardstick.expected))
        fault = np.nan_to_num(distance(real, right).max(), nan=0, posinf=0)
        share = _SAME_SAMPLED_FAULT if verdict.is_sampled else _SAME_FAULT
        return bool(distance(tapped.reshape(real.shape), real).max() <= share * fault)

    def _judge_layers(self, rows: Array) -> None:
        """Within a wide spread, one layer can be several percent off. On its own inputs it cannot."""
        yardstick, result, tapped = self.yardstick, self.result, self._tapped(rows)
        if not tapped.keys() > self.observed.keys():
            return
        verdicts = by_layers(yardstick, rows, tapped)
        wrong = next((each for each in verdicts if each.difference), None)
        if wrong is None or wrong.difference is None:
            result.layers_are_right = True
            result.moves += sum((each.moves for each in verdicts), Counter())
        elif self._is_nearer(rows, tapped):
            start = result.drift or "the outputs are within the spread of rounding, but one layer is not."
            result.drift = f"{start} {wrong.difference.in_frame(wrong.frame)}"
            result.errors.clear()
        else:
            result.tapped_fault = wrong.difference.layer

    def _is_nearer(self, rows: Array, tapped: Arrays) -> bool:
        """Whether the real build's outputs are at least as near to those of the build with taps as to golden's."""
        real = rows_of(self.observed, rows)
        to_tapped, to_golden = (
            sum(np.square(np.nan_to_num(distance(real[name], other[name]), posinf=0)).sum() for name in real)
            for other in (tapped, rows_of(self.yardstick.expected, rows))
        )
        return bool(to_tapped <= to_golden)
