"""Models that users can ask for by name, and their bit widths."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from accelcheck.errors import BadInput, unknown

if TYPE_CHECKING:
    from collections.abc import Callable

    from accelcheck.models.base import Model


@dataclass(frozen=True)
class Bits:
    weights: int
    activations: int

    def __str__(self) -> str:
        return f"w{self.weights}a{self.activations}"

    @classmethod
    def parse(cls, text: object) -> Bits:
        found = re.fullmatch(r"w([1-8])a([1-8])", str(text).lower())
        if not found:
            nearest = str(unknown("bits", text, (f"w{w}a{a}" for w in range(1, 9) for a in range(1, 9))))
            raise BadInput(nearest.partition("Known:")[0] + "Write wXaY: weight and activation bits, each from 1 to 8")
        return cls(int(found[1]), int(found[2]))


@dataclass(frozen=True)
class BuiltIn:
    name: str
    make: Callable[[Bits], Model]
    fixed_bits: Bits | None = None
    """For a model that exists at one width only."""


DEFAULT_BITS = Bits(2, 2)
