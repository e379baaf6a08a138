"""Errors that are each within their bounds, and together too large or too alike for rounding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from accelcheck.ir.values import Array

# Errors below so many float32 roundings of the outputs' size are left to the bounds on single elements.
NEGLIGIBLE = 1024 * float(np.finfo(np.float32).eps)
_FRAME_MARGIN = 3
_CHANCE = 1e-4


@dataclass(frozen=True)
class Errors:
    """Of one output in one frame, flattened."""

    expected: Array
    device: Array
    samples: Array
    """A row for each."""

    @property
    def tells(self) -> bool:
        """Where no sample moved, a step that the device took otherwise has nothing to be held against."""
        return bool(self.samples.any())

    @property
    def is_negligible(self) -> bool:
        return bool(np.linalg.norm(self.device) <= NEGLIGIBLE * np.linalg.norm(self.expected))

    @property
    def is_sparse(self) -> bool:
        """Whether many samples show no error. Errors are then rare events, with no typical size to be held to."""
        is_null = np.linalg.norm(self.samples, axis=1) <= NEGLIGIBLE / 8 * np.linalg.norm(self.expected)
        return bool(4 * is_null.sum() > len(is_null))

    @property
    def is_loose(self) -> bool:
        """Whether the device is 5% off, and a quarter of the elements could be off by half the outputs' size."""
        size = np.sqrt(np.mean(self.expected**2))
        is_far = 20 * np.sqrt(np.mean(self.device**2)) > size
        return bool(is_far and 8 * np.quantile(np.abs(self.samples).max(0, initial=0), 0.75) > size)

    @property
    def is_too_large(self) -> bool:
        """Its largest element is left out, which may be one step that no sample took."""
        if not self.tells or self.is_negligible:
            return False
        rest = np.linalg.norm(self.device) - np.abs(self.device).max()
        return bool(rest > _FRAME_MARGIN * np.linalg.norm(self.samples, axis=1).max())


def _excess(figures: Array) -> float:
    """The device's figure, which is the first, as a multiple of the most that the samples' figures allow."""
    device, samples = abs(figures[0]), np.abs(figures[1:])
    # A sum over many independent elements hardly varies between samples. One over few varies much.
    allowed = 1.25 * samples.max() + 3 * np.ptp(samples)
    return float(device / allowed) if allowed else 0.0


def drift(frames: Sequence[Errors]) -> str:
    """How the errors of these frames differ from rounding. Empty if they do not."""
    # A frame that was sent again has the same errors again, and is no further evidence.
    distinct = {each.expected.tobytes(): each for each in frames}.values()
    frames = [each for each in distinct if len(each.samples) and not each.is_negligible]
    return _by_size([each for each in frames if not each.is_sparse]) or _by_sign(frames)


def _by_sign(frames: Sequence[Errors]) -> str:
    """However rarely a step turns, it turns up as often as down."""
    if not frames:
        return ""
    count, signs = min(len(each.samples) for each in frames), []
    for frame in frames:
        errors = np.vstack([frame.device, frame.samples[:count]])
        signs.append(np.sign(errors).astype(np.int8) * (np.abs(errors) > NEGLIGIBLE * np.abs(frame.expected).mean()))
    totals, differing = np.sum(signs, 0), np.count_nonzero([each[0] for each in signs], 0)
    # A step that is the same in every frame turns one way only, but then it does so in the samples too.
    leads = np.where(np.abs(totals[0]) > _FRAME_MARGIN * np.abs(totals[1:]).max(0), np.abs(totals[0]), 0)
    element = int(np.argmax(leads / np.sqrt(np.maximum(differing, 1))))
    tosses = int(differing[element])
    heads = (tosses + int(leads[element])) // 2
    chance = sum(math.comb(tosses, each) for each in range(heads, tosses + 1)) / 2**tosses
    if 2 * len(differing) * chance > _CHANCE:
        return ""
    way = "high" if totals[0, element] > 0 else "low"
    return f"element {element} is too {way} in {heads} frames, and the other way in {tosses - heads}"


def _by_size(frames: Sequence[Errors]) -> str:
    if not frames:
        return ""
    count = min(len(each.samples) for each in frames)
    sizes, gains, slopes, offsets = [], [], [], np.zeros(())
    for frame in frames:
        errors = np.vstack([frame.device, frame.samples[:count]])
        # The device counts as one more sample, so that no frame outweighs the rest.
        weight = 1 / (np.linalg.norm(errors) or 1)
        norm = np.linalg.norm(frame.expected) or 1
        sizes.append(weight * np.linalg.norm(errors, axis=1))
        offsets = offsets + weight * errors
        gains.append(weight * (errors @ frame.expected) / norm)
        slopes.append(weight * norm)
    if _excess(gain := np.sum(gains, 0)) > 1:
        share = gain[0] / sum(slopes)
        return (
            f"the values are {float(f'{100 * abs(share):.2g}'):g}% too {'large' if share > 0 else 'small'} on average"
        )
    if _excess(size := np.sum(sizes, 0)) > 1:
        return f"the errors are {size[0] / size[1:].mean():.2g} times as large as those of rounding"
    if _excess(offset := np.linalg.norm(offsets, axis=1)) > 1:
        return f"the errors repeat from frame to frame, {offset[0] / offset[1:].mean():.2g} times as much as rounding's"
    return ""
