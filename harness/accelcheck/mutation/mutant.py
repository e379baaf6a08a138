"""One planted fault."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

KINDS = ("weight", "threshold", "accumulator", "signedness", "rounding", "pad", "lanes", "handshake", "stall")


@dataclass(frozen=True)
class Mutant:
    unit: str
    """Where the fault is. Empty if that is not known."""
    description: str
    memories: Callable[[], Mapping[str, str]] = dict
    """Gives the new text of some memory files. These need no rebuild."""
    parameters: Mapping[str, int] = field(default_factory=dict)
    """New values for the unit's."""
    port_fault: tuple[int, str, int] | None = None
    """A port's number, one of `ports.FAULTS`, and a lane. One build serves all of these."""
    equivalent: str = ""
    """The proof, if range analysis has one, that no input can show this fault."""


Site = Callable[["np.random.Generator"], Mutant]
"""Draws a mutant of one kind in one place."""
Sites = Mapping[str, Sequence[Site]]
"""By kind."""
