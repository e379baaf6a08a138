"""Whether a comparison could have failed. It asks the rules themselves about outputs that are known to be wrong."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from accelcheck.ir.frames import Frames, frame_count
from accelcheck.ir.values import Array, is_float

LEAST_FOR_CONSTANT = 8
"""Fewer different frames may well have one right answer between them."""
_ERRORS = [step * 10.0**power for power in range(-16, 0) for step in (1, 2, 5)]
# Every question starts at one frame, so that its bounds are worked out once. Generated, this one is random.
_FIRST_ASKED = 2

Device = Callable[[Array], Frames]
"""From frame numbers to outputs."""


@dataclass(frozen=True)
class Rules:
    """What a comparison holds outputs to."""

    expected: Frames
    accepts: Callable[[Array, Frames], bool]
    """Whether these outputs would pass for the frames with these numbers."""
    steps: Mapping[str, Array] = field(default_factory=dict)
    """For quantized outputs that need not be exact: the size of a step."""

    @property
    def order(self) -> Array:
        count = frame_count(self.expected)
        return np.roll(np.arange(count), -min(_FIRST_ASKED, count - 1))

    def passes(self, device: Device) -> bool:
        order, start = self.order, 0
        while start < len(order):
            rows = order[start : 4 * start + 1]
            if not self.accepts(rows, device(rows)):
                return False
            start += len(rows)
        return True


def varies(frames: Array) -> bool:
    return bool(np.any((frames != frames[:1]) & ((frames == frames) | (frames[:1] == frames[:1]))))


def has_distinct(inputs: Frames, least: int) -> bool:
    distinct = set()
    for frame in zip(*inputs.values(), strict=True):
        distinct.add(b"".join(np.asarray(each).tobytes() for each in frame))
        if len(distinct) >= least:
            return True
    return False


def _middle(frames: Array) -> Array:
    """The constant that is nearest to all frames."""
    if not is_float(frames.dtype):
        return frames[0]
    low, high = (end.reduce(frames).astype(np.float64) for end in (np.fmin, np.fmax))
    with np.errstate(invalid="ignore"):
        return np.asarray(low / 2 + high / 2).astype(frames.dtype)


def _smallest(frames: Array) -> Array:
    """A relative tolerance is tightest at this one."""
    return np.take_along_axis(frames, np.abs(frames.astype(np.float64)).argmin(0)[None], 0)[0]


def dead_devices(expected: Frames, names: Collection[str]) -> Iterator[tuple[str, Device]]:
    """What each returns for the outputs `names`, and the device. Its other outputs are right."""

    def device(outputs: Callable[[str, Array], Array]) -> Device:
        return lambda rows: {name: outputs(name, rows) if name in names else expected[name][rows] for name in expected}

    def constant(choose: Callable[[Array], Array]) -> Device:
        frame = {name: np.asarray(choose(expected[name])) for name in names}
        return device(lambda name, rows: np.broadcast_to(frame[name], (len(rows), *frame[name].shape)))

    yield "zeros", constant(lambda frames: np.zeros_like(frames[0]))
    if any(varies(expected[name]) for name in names):
        if any(is_float(expected[name].dtype) for name in names):
            yield "one constant", constant(_middle)
            yield "one constant", constant(_smallest)
        yield "the previous frame's outputs", device(lambda name, rows: expected[name][np.maximum(rows - 1, 0)])


def passing_dead_device(rules: Rules, names: Collection[str]) -> str:
    """What a device could return for the outputs `names`, whatever its inputs, and still pass. Empty if nothing."""
    return next((words for words, device in dead_devices(rules.expected, names) if rules.passes(device)), "")


def smallest_error_caught(rules: Rules) -> float | None:
    """The share by which all float outputs must be too large for one frame to fail. None if no share is enough."""
    floats = {name: array for name, array in rules.expected.items() if is_float(array.dtype)}
    telling = (
        row for row in rules.order if any(np.nan_to_num(each[row].astype(float)).any() for each in floats.values())
    )
    if not floats or (row := next(telling, None)) is None:
        return None

    def passes(error: float) -> bool:
        outputs = {name: array[[row]] for name, array in rules.expected.items()}
        for name, array in floats.items():
            values, step = outputs[name].astype(np.float64) * (1 + error), rules.steps.get(name)
            with np.errstate(over="ignore"):
                outputs[name] = (values if step is None else np.rint(values / step) * step).astype(array.dtype)
        return rules.accepts(np.array([row]), outputs)

    low, high = 0, len(_ERRORS)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if passes(_ERRORS[middle]) else (low, middle)
    return float(f"{_ERRORS[low]:.0e}") if low < len(_ERRORS) else None
