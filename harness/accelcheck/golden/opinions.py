"""What a device's inner tensors add to the verdict on its outputs. A software device's come from a second build."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from accelcheck.golden.tapped import by_layers, usable
from accelcheck.golden.verdict import Arrays, Verdict, frames_of, rows_of
from accelcheck.golden.yardstick import Yardstick
from accelcheck.ir.comparison import Comparison, distance, unequal_frames
from accelcheck.ir.values import Array

Taps = Callable[[Array], Mapping[str, Array]]
"""Given frame numbers, the device's inner tensors for those frames: as integers if the outputs are, else as values."""

# Two builds with one fault may still round otherwise, by this share of the fault's size. Under the spread, by more.
_SAME_FAULT, _SAME_SAMPLED_FAULT = 0.01, 0.5


@dataclass(frozen=True)
class Opinions:
    yardstick: Yardstick
    observed: Arrays
    taps: Taps | None

    def tapped(self, rows: Array) -> dict[str, Array]:
        return usable(self.yardstick.graph, self.taps(rows), len(rows)) if self.taps and len(rows) else {}

    def on_wrong_frames(self, wrong: Sequence[Verdict]) -> list[Verdict]:
        """A build with taps may show the roundings that explain a frame, or the layer that is to blame."""
        if not self.yardstick.is_shallow:
            return list(self._by_layers(wrong))
        if not (tapped := self.tapped(rows := frames_of(wrong))):
            return []
        inner = self.yardstick.by_bounds(rows, rows_of(self.observed, rows), False, tapped)
        return [
            self._blamed(verdict, found, rows_of(tapped, [index]))
            if found.difference
            else replace(found, agreement="borderline")
            for index, (verdict, found) in enumerate(zip(wrong, inner, strict=True))
        ]

    def _by_layers(self, wrong: Sequence[Verdict]) -> Iterator[Verdict]:
        """Up to the first frame that stays wrong."""
        yardstick = self.yardstick
        for verdict in wrong:
            if not (tapped := self.tapped(rows := frames_of([verdict]))):
                return
            if found := by_layers(yardstick, rows, tapped):
                yield self._blamed(verdict, found[0], tapped)
                return
            real = rows_of(self.observed, rows)
            is_same = tapped.keys() > real.keys() and not len(unequal_frames(real, tapped))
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

    def judge_layers(self, rows: Array, result: Comparison) -> None:
        """Within a wide spread, one layer can be several percent off. On its own inputs it cannot."""
        tapped = self.tapped(rows)
        if not tapped.keys() > self.observed.keys():
            return
        verdicts, is_alike = by_layers(self.yardstick, rows, tapped), self._is_nearer(rows, tapped)
        wrong = next((each for each in verdicts if each.difference and not each.is_open), None)
        if wrong and wrong.difference and is_alike:
            start = result.drift or "the outputs are within the spread of rounding, but one layer is not."
            result.drift = f"{start} {wrong.difference.in_frame(wrong.frame)}"
            result.errors.clear()
        elif wrong and wrong.difference:
            result.tapped_fault = wrong.difference.layer
        elif not any(each.is_open for each in verdicts):
            result.layers_are_right = True
            result.moves += sum((each.moves for each in verdicts), Counter())
            # Only a build that rounds as the real one does can vouch for outputs that are far from golden's.
            if is_alike:
                result.loose_frames = 0

    def _is_nearer(self, rows: Array, tapped: Arrays) -> bool:
        """Whether the real build's outputs are at least as near to those of the build with taps as to golden's."""
        real = rows_of(self.observed, rows)
        to_tapped, to_golden = (
            sum(np.square(np.nan_to_num(distance(real[name], other[name]), posinf=0)).sum() for name in real)
            for other in (tapped, rows_of(self.yardstick.expected, rows))
        )
        return bool(to_tapped <= to_golden)
