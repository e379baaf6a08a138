"""Recognises the common ways in which a frame goes wrong."""

import numpy as np

from accelcheck.ir.values import Array

_LONGEST_SHIFT = 64
# With fewer wrong elements, chance would often look like an order.
_FEWEST_MISPLACED = 4
_FEWEST_IN_CHANNEL = 4
_MOST_OFFSETS_SHOWN = 8
# In steps. Half of one is the last rounding; the rest is for the quantizers before it, which are often missing too.
_UNROUNDED = 2
# In steps, and more than a float's own rounding.
_OFF_STEP = 0.1
_ONE_STEP = "It is one step off, as at a threshold or in rounding."


def likely_mistake(got: Array, expected: Array, wrong: Array, are_steps: bool, step: Array | None = None) -> str:
    """Up to two sentences on a frame, in which `wrong` marks the elements that are out of bounds.

    Quantized values are multiples of `step`, or `are_steps` themselves: counts of steps, or sums of such.
    """
    shape = np.atleast_1d(got).shape
    got, expected = (
        (each.astype(np.float64) / (1 if step is None else step)).reshape(shape) for each in (got, expected)
    )
    if not (np.isfinite(got).all() and np.isfinite(expected).all()):
        return ""
    if step is not None:
        nearest = np.rint(got)
        between = wrong.reshape(shape) & ((nearest == np.rint(expected)) | (np.abs(got - nearest) > _OFF_STEP))
        if between.any() and _unquantized(got, expected):
            return "The values lie between the quantizer's steps, as if it were missing."
        got, expected, are_steps = nearest, np.rint(expected), True
    text, count = _recognised(got, expected, are_steps, "" if step is None else " steps"), int(wrong.sum())
    # Where the mistake has no name, or a vague one, its extent is the best clue.
    if (not text and count < wrong.size) or (text == _ONE_STEP and count > 1):
        text += f" In that frame, {count} of {wrong.size} elements {'is' if count == 1 else 'are'} wrong."
    return text.lstrip()


def _unquantized(got: Array, expected: Array) -> bool:
    """Whether each value is within rounding of the right one, or is one of a few that were not clipped."""
    top, bottom = expected.max(), expected.min()
    # A floor at zero is a Relu's, and not the quantizer's.
    unclipped = (((expected == top) & (got > top)) | ((expected == bottom) & (got < bottom))) & (expected != 0)
    far = np.abs(got - expected) >= _UNROUNDED
    return bool(np.all(unclipped[far]) and 2 * far.sum() <= far.size)


def _recognised(got: Array, expected: Array, are_steps: bool, unit: str) -> str:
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
    errors, bipolar = np.abs(got - expected)[wrong], np.all(np.abs([got, expected]) == 1)
    if same(got[wrong], -expected[wrong]) and (np.ptp(errors) > near or wrong.all()):
        return "The sign looks flipped."
    unrectified = wrong & (got < 0) & (expected == 0)
    if expected.min() == 0 and unrectified.any():
        relu = "Negative values come out where 0 is expected, as if a Relu were missing."
        others = np.abs(got - expected)[wrong & ~unrectified]
        if not others.size:
            return relu
        if are_steps and np.all(others == 1) and np.ptp(got - expected) > 1:
            return f"{relu} The other wrong values are one step off."
    if are_steps and np.all(errors == 1 + bipolar):
        return _ONE_STEP
    period = int(np.gcd.reduce(errors.astype(np.int64))) if are_steps and errors.max() < 2**63 else 0
    # Only a value that does not fit the narrower type can wrap in it.
    overflows = np.all(np.abs(expected[wrong]) >= period // 2) and np.all(np.abs(got) < period)
    if period >= 4 and period.bit_count() == 1 and overflows:
        return f"It looks wrapped around, as if held in {period.bit_length() - 1} bits."
    if np.ptp(got) == 0 and np.ptp(expected) > near:
        return "Every element has the same value."
    return _offsets(got, expected, near, unit)


def _offsets(got: Array, expected: Array, near: float, unit: str) -> str:
    errors = got - expected
    # Where the right values are all alike, a stuck output would look like an offset.
    if errors.size >= _FEWEST_IN_CHANNEL and np.ptp(errors) <= near < np.ptp(expected):
        return f"Every value is off by {errors.mean():.3g}{unit}."
    errors, expected = (each.reshape(len(each), -1) for each in (errors, expected))
    offsets = np.where(np.abs(errors).max(1) > near, errors.mean(1), 0)
    varies = np.ptp(expected[offsets != 0], axis=1) > near
    if errors.shape[1] < _FEWEST_IN_CHANNEL or np.ptp(errors, axis=1).max() > near or not varies.any():
        return ""
    shown = ", ".join(f"{each:.3g}" for each in offsets[:_MOST_OFFSETS_SHOWN])
    more = f" in the first {_MOST_OFFSETS_SHOWN}" if len(offsets) > _MOST_OFFSETS_SHOWN else ""
    return f"Each channel is off by a constant, as a wrong bias would make it: by {shown}{unit}{more}."
