"""Recognises the common ways in which a frame goes wrong."""

import numpy as np

from accelcheck.ir.values import Array

_LONGEST_SHIFT = 64
# With fewer wrong elements, chance would often look like an order.
_FEWEST_MISPLACED = 4


def likely_mistake(got: Array, expected: Array, are_steps: bool) -> str:
    """A sentence, or nothing. `are_steps` says that the values count a quantizer's steps, or are sums of such."""
    got, expected = np.atleast_1d(got).astype(np.float64), np.atleast_1d(expected).astype(np.float64)
    if not (np.isfinite(got).all() and np.isfinite(expected).all()):
        return ""
    near = 0.0 if are_steps else 1e-4 * float(np.abs(expected).max())

    def same(a: Array, b: Array) -> bool:
        return bool(np.all(np.abs(a - b) <= near))

    wrong = np.abs(got - expected) > near
    if not wrong.any():
        return ""
    if wrong.sum() >= _FEWEST_MISPLACED:
        for mine, right in (
            (got.ravel(), expected.ravel()),
            (np.moveaxis(got, 0, -1).ravel(), np.moveaxis(expected, 0, -1).ravel()),
        ):
            for shift in range(1, min(_LONGEST_SHIFT, got.size // 4) + 1):
                for word, late, early in (("late", mine, right), ("early", right, mine)):
                    if same(late[shift:], early[:-shift]) and np.ptp(early[:-shift]) > near:
                        return f"The stream looks shifted: it runs {shift} element{'s' * (shift > 1)} {word}."
        channels = [sorted(each.reshape(len(each), -1).tolist()) for each in (got, expected)]
        if same(*map(np.array, channels)):
            return "The right values are there, but the channels look swapped."
        if same(np.sort(got, None), np.sort(expected, None)):
            return "The right values are there, in another order."
    errors, bipolar = np.abs(got - expected)[wrong], np.all(np.abs(expected) == 1)
    if same(got[wrong], -expected[wrong]) and (np.ptp(errors) > near or wrong.all()):
        return "The sign looks flipped."
    if are_steps and np.all(errors == 1 + bipolar):
        return "It is one step off, as at a threshold or in rounding."
    period = int(np.gcd.reduce(errors.astype(np.int64))) if are_steps else 0
    # Only a value that does not fit the narrower type can wrap in it.
    overflows = np.all(np.abs(expected[wrong]) >= period // 2) and np.all(np.abs(got) < period)
    if period >= 4 and period.bit_count() == 1 and overflows:
        return f"It looks wrapped around, as if held in {period.bit_length() - 1} bits."
    return ""
