"""Integer and fixed-point element types, named as in QONNX."""

import re
from dataclasses import dataclass
from typing import Self

from accelcheck.errors import BadInput

MAX_BITS = 64


@dataclass(frozen=True)
class DataType:
    """A value is an integer code in `min`..`max`, times `scale`."""

    name: str
    bits: int
    min: int
    max: int
    scale: float = 1.0

    @property
    def signed(self) -> bool:
        return self.min < 0

    @property
    def bipolar(self) -> bool:
        """-1 and +1, stored as the bits 0 and 1."""
        return self.name == "BIPOLAR"

    @classmethod
    def integer(cls, bits: int, signed: bool) -> Self:
        if signed:
            return cls(f"INT{bits}", bits, -(1 << bits - 1), (1 << bits - 1) - 1)
        return cls(f"UINT{bits}", bits, 0, (1 << bits) - 1)

    @classmethod
    def holding(cls, low: int, high: int) -> Self:
        """The narrowest integer type that holds `low`..`high`."""
        if low >= 0:
            return cls.integer(max(1, high.bit_length()), signed=False)
        return cls.integer(max((~low).bit_length(), max(high, 0).bit_length()) + 1, signed=True)

    @classmethod
    def parse(cls, text: str) -> Self:
        name = text.upper().replace(" ", "")
        if name in _NAMED:
            return cls(name, *_NAMED[name])
        if (found := re.fullmatch(r"(U?)INT(\d{1,2})", name)) and 1 <= int(found[2]) <= MAX_BITS:
            return cls.integer(int(found[2]), signed=not found[1])
        if (found := re.fullmatch(r"FIXED<(\d{1,2}),(-?\d{1,2})>", name)) and 1 <= int(found[1]) <= MAX_BITS:
            codes = cls.integer(int(found[1]), signed=True)
            return cls(name, codes.bits, codes.min, codes.max, 2.0 ** (int(found[2]) - codes.bits))
        raise BadInput(
            f"unknown data type {text!r}. Use INTn or UINTn (n from 1 to {MAX_BITS}), FIXED<n,i>, "
            "BIPOLAR, BINARY or TERNARY"
        )


_NAMED = {"BIPOLAR": (1, -1, 1), "BINARY": (1, 0, 1), "TERNARY": (2, -1, 1)}
BIPOLAR = DataType.parse("BIPOLAR")
