"""Floats of a few bits, as rows of steps. A step is the signed place of a value among all that the format holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from accelcheck.ir.values import Array, float_info


@dataclass(frozen=True)
class Minifloat:
    """Each number may be an array, for a format that differs by channel."""

    mantissa_bits: Array
    least_exponent: Array
    """That of the smallest normal value."""
    largest: Array
    """Need not be a value of the format: FloatQuant clips to any."""
    overflow: float | None = None
    """What a value past `largest` becomes, with its sign: infinity or NaN. None saturates."""

    @classmethod
    def of(cls, dtype: np.dtype[Any], saturate: bool) -> Self:
        info = float_info(dtype)
        # Infinity turns into whatever the type has for an overflow.
        beyond = float(np.array(np.inf, np.float32).astype(dtype))
        overflow = None if saturate or np.isfinite(beyond) else beyond
        return cls(np.array(info.nmant), np.array(info.minexp), np.array(float(info.max)), overflow)

    def _place(self, x: Array, rounding: Callable[[Array], Array]) -> Array:
        x = np.asarray(x, np.float64)
        exponent = np.frexp(np.maximum(np.abs(x), np.ldexp(1.0, self.least_exponent)))[1] - 1
        below = np.ldexp((exponent - self.least_exponent).astype(np.float64), self.mantissa_bits)
        return np.copysign(below, x) + rounding(np.ldexp(x, self.mantissa_bits - exponent))

    def _last_step(self) -> Array:
        if self.overflow is None:
            return self._place(self.largest, np.ceil)
        return self._place(self.largest, np.floor) + 1

    def step(self, x: Array, rounding: Callable[[Array], Array] = np.rint) -> Array:
        last, far = self._last_step(), 4 * self.largest
        return np.clip(self._place(np.clip(np.asarray(x, np.float64), -far, far), rounding), -last, last)

    def value(self, steps: Array) -> Array:
        places = np.abs(steps)
        doublings = np.maximum(np.floor(np.ldexp(places, -self.mantissa_bits)) - 1, 0)
        digits = places - np.ldexp(doublings, self.mantissa_bits)
        sizes = digits * np.exp2(doublings + self.least_exponent - self.mantissa_bits)
        beyond = self.largest if self.overflow is None else self.overflow
        return np.asarray(np.copysign(np.where(sizes > self.largest, beyond, sizes), steps))

    def step_of_value(self, values: Array) -> Array:
        values = np.asarray(values, np.float64)
        is_last = np.abs(values) >= self.largest * (1 - 2**-20) if self.overflow is None else ~np.isfinite(values)
        return np.where(is_last, np.copysign(self._last_step(), values), self.step(values))


@dataclass(frozen=True)
class PowersOfTwo:
    """float8e8m0, which has no sign, zero or mantissa. A step is the exponent."""

    round_mode: str
    saturate: bool

    def step(self, x: Array) -> Array:
        x = np.clip(np.asarray(x, np.float64), 2.0**-129, 2.0**129)
        fraction, exponent = np.frexp(x)
        goes_up = {"up": fraction > 0.5, "nearest": fraction >= 0.75, "down": False}
        if self.round_mode not in goes_up:
            raise ValueError(f"unknown round_mode {self.round_mode!r}")
        last = 127 if self.saturate else 128
        return np.where(np.isnan(x), np.nan, np.clip(exponent - 1 + goes_up[self.round_mode], -last, last))

    def value(self, steps: Array) -> Array:
        return np.where(np.abs(steps) > 127, np.nan, np.exp2(steps))

    def step_of_value(self, values: Array) -> Array:
        return np.log2(np.asarray(values, np.float64))
