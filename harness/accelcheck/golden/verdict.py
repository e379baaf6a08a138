"""What is found of one frame."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from accelcheck.ir.comparison import Agreement, Difference
from accelcheck.ir.values import Array

Arrays = Mapping[str, Array]


@dataclass(frozen=True)
class Verdict:
    frame: int
    agreement: Agreement
    difference: Difference | None = None
    tensor: str = ""
    """Where the difference is."""
    is_open: bool = False
    """Bounds neither explain the frame nor rule it out."""
    has_few_choices: bool = False
    """A longer search could try all the likely ways in which its borderline values fall."""
    is_sampled: bool = False
    is_loose: bool = False
    """The spread is a large share of the outputs themselves."""
    moves: Counter[str] = field(default_factory=Counter)
    unjudged: int = 0


def rows_of(frames: Arrays, rows: Array | Sequence[int]) -> dict[str, Array]:
    return {name: array[rows] for name, array in frames.items()}


def frames_of(verdicts: Sequence[Verdict]) -> Array:
    return np.array([each.frame for each in verdicts], np.intp)
