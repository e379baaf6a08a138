"""Looks for one consistent choice of borderline values under which golden gives what a device gave."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from accelcheck.ir.comparison import Difference
from accelcheck.ir.values import Array

MOST_CHOICES = 64
"""With more borderline values in a frame, a search stands no chance."""
_ROUND = 32
# Within a 64th of its bound from the step.
_LIKELY_COST, _FEW_CHOICES = 0.5, 6


@dataclass(frozen=True, order=True)
class Choice:
    """One borderline value, put on the other side of its step."""

    node: int
    element: int
    step: float
    cost: float = field(compare=False)
    """Low where the value is close to the step, beside its bound. Real errors are far below their bounds."""


@dataclass
class Candidate:
    """One frame, evaluated under some choices."""

    frame: int
    choices: tuple[Choice, ...] = ()
    difference: Difference | None = None
    tensor: str = ""
    """Where the difference is."""
    misses: int = 0
    """How many observed elements are out of bounds."""
    moves: Counter[str] = field(default_factory=Counter)
    """How many borderline values left golden's side, by direction."""
    open: list[Choice] = field(default_factory=list)
    complete: bool = True
    """False where `open` leaves some right results out."""

    @property
    def has_few_choices(self) -> bool:
        return self.complete and sum(choice.cost < _LIKELY_COST for choice in self.open) <= _FEW_CHOICES


def choose(index: int, candidate: Candidate, rows: Array, is_alike: bool) -> Array:
    """Apply a candidate's choices at one quantizer, and note those still open. Taken in order, each set arises once.

    If equal values round alike, a crowd of them, such as an image's background, is one choice.
    """
    steps, low, high, cost, positions = rows
    elements = np.flatnonzero(low < high)
    leaders = _leaders(elements, positions[elements]) if is_alike else elements
    last = (candidate.choices[-1].node, candidate.choices[-1].element) if candidate.choices else (-1, -1)
    if index >= last[0]:
        left = elements[(leaders == elements) & (elements > (last[1] if index == last[0] else -1))]
        candidate.complete &= len(left) <= MOST_CHOICES and not np.any(high[left] - low[left] > 2)
        for element in left[np.argsort(cost[left], kind="stable")[: MOST_CHOICES + 1]].tolist():
            here = steps[element]
            others = {low[element], high[element]} if high[element] - low[element] <= 2 else {here - 1, here + 1}
            candidate.open += [
                Choice(index, element, float(step), float(cost[element]))
                for step in sorted(others - {here})
                if low[element] <= step <= high[element]
            ]
    for choice in candidate.choices:
        if choice.node == index:
            led = elements[leaders == choice.element]
            steps[led[(low[led] <= choice.step) & (choice.step <= high[led])]] = choice.step
    return steps


def _leaders(elements: Array, positions: Array) -> Array:
    """For each element, the first of its crowd, or itself."""
    _, firsts, crowds, sizes = np.unique(positions, return_index=True, return_inverse=True, return_counts=True)
    return np.where(sizes[crowds] > MOST_CHOICES, elements[firsts[crowds]], elements)


def search(first: Candidate, evaluate: Callable[[Sequence[Candidate]], None], limit: int) -> Candidate | bool:
    """A candidate that explains the frame. Else, whether one may exist that `limit` evaluations did not reach."""
    order, spent, complete = count(), 0, True
    waiting: list[tuple[float, int, tuple[Choice, ...]]] = []
    candidates = [first]
    helpful: list[Choice] = []
    while candidates:
        for candidate in candidates:
            if candidate.difference is None:
                return candidate
        # Flips that each mend other elements are tried together at once; the ordered search would take too long.
        if found := [each.choices[0] for each in candidates if len(each.choices) == 1 and each.misses < first.misses]:
            helpful += found
            evaluate([together := Candidate(first.frame, tuple(sorted(helpful)))])
            if together.difference is None:
                return together
        for candidate in candidates:
            complete &= candidate.complete
            base = sum(choice.cost for choice in candidate.choices)
            for choice in candidate.open:
                heapq.heappush(waiting, (base + choice.cost, next(order), (*candidate.choices, choice)))
        if waiting and spent >= limit:
            return True
        taken = min(len(waiting), _ROUND, limit)
        candidates = [Candidate(first.frame, heapq.heappop(waiting)[2]) for _ in range(taken)]
        spent += taken
        evaluate(candidates)
    return not complete
