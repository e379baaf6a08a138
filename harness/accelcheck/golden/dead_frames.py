"""A spread can be as wide as the outputs. Even then, rounding makes no frame flat, nor a copy of another."""

from dataclasses import replace

import numpy as np

from accelcheck.golden.sampled import Sampled
from accelcheck.golden.verdict import Arrays, Verdict
from accelcheck.ir.comparison import first_difference

# Fewer elements can be alike by chance.
_FEWEST_ELEMENTS = 8


class DeadFrames:
    def __init__(self, sampled: Sampled, observed: Arrays, expected: Arrays) -> None:
        self.sampled, self.observed, self.expected = sampled, observed, expected
        self._twins: dict[tuple[str, int], list[int]] = {}
        """The frames that have each result."""
        for name, frames in observed.items():
            for row, frame in enumerate(frames):
                self._twins.setdefault((name, hash(frame.tobytes())), []).append(row)

    def judged(self, verdict: Verdict) -> Verdict:
        """The verdict on a frame that is within the spread, unless the frame is such a one."""
        for name, frames in self.observed.items():
            got, right = frames[verdict.frame], self.expected[name][verdict.frame]
            if got.size >= _FEWEST_ELEMENTS and (words := self._sign_of_death(name, verdict.frame)):
                difference = first_difference(self.sampled.graph.label(name), got, right, np.zeros(()))
                if difference:
                    difference = replace(difference, mistake=words.__str__)
                    return replace(verdict, agreement="wrong", difference=difference, tensor=name)
        return verdict

    def _sign_of_death(self, name: str, row: int) -> str:
        got, expected = self.observed[name][row], self.expected[name]
        if np.all(got == got.flat[0]):
            return "" if self.sampled.is_ever_dead(row, name, is_flat=True) else "Every element has the same value."
        twins = self._twins[name, hash(got.tobytes())]
        twin = next((each for each in twins if not np.array_equal(expected[each], expected[row])), None)
        if twin is None or self.sampled.is_ever_dead(row, name, is_flat=False):
            return ""
        return f"The outputs are those of frame {twin}."
