"""The outcome of comparing frames, and the words for it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from accelcheck.errors import BadInput
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.ir.mistakes import likely_mistake

Agreement = Literal["close", "borderline", "undecided", "wrong"]
MOST_UNDECIDED = 0.01


@dataclass(frozen=True)
class Difference:
    tensor: str
    position: tuple[int, ...]
    got: float
    expected: float
    allowed: float
    largest: float
    """The largest error in this frame of a float output, and NaN where no tolerance would help."""
    layer: str = ""
    """Set where taps show that this layer made a wrong value from right ones."""
    mistake: Callable[[], str] = field(default=str, compare=False, repr=False)
    """Says which common mistake the frame looks like. Few differences are ever shown, so it waits until then."""

    @property
    def values(self) -> str:
        bound = f" ± {self.allowed:.3g}" if self.allowed else ""
        got, expected = (f"{x:.9g}" if x != x // 1 or abs(x) > 1e19 else f"{int(x)}" for x in (self.got, self.expected))
        return f"got {got}, expected {expected}{bound}"

    def __str__(self) -> str:
        return f"{self.tensor} at {list(self.position)}: {self.values}"

    def in_frame(self, frame: int) -> str:
        if not self.layer:
            return f"First: frame {frame}, {self}. {self.mistake()}".rstrip()
        place = f"channel {self.position[0]}" if len(self.position) == 1 else f"element {list(self.position)}"
        text = f"First wrong layer: {self.layer}, frame {frame}, {place}: {self.values}. Its inputs were right."
        return f"{text} {self.mistake()}".rstrip()


def _same(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool_]:
    return (got == expected) | ((got != got) & (expected != expected))


def unequal_frames(observed: Mapping[str, NDArray[Any]], expected: Mapping[str, NDArray[Any]]) -> NDArray[np.intp]:
    differs = [~_same(got, expected[name]).reshape(len(got), -1).all(1) for name, got in observed.items()]
    return np.flatnonzero(np.any(differs, axis=0))


def distance(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.where(_same(got, expected), 0.0, np.abs(got.astype(np.float64) - expected.astype(np.float64)))


def beyond(got: NDArray[Any], expected: NDArray[Any], allowed: NDArray[Any]) -> NDArray[np.bool_]:
    error = distance(got, expected)
    return ~(_same(got, expected) | ((error <= allowed) & (allowed > 0) & np.isfinite(error)))


def first_difference(
    tensor: str,
    got: NDArray[Any],
    expected: NDArray[Any],
    allowed: NDArray[Any],
    step: NDArray[Any] | None = None,
    are_steps: bool = False,
) -> Difference | None:
    """The first element of one frame that is further from `expected` than `allowed`.

    Quantized values are multiples of `step`, or `are_steps` themselves.
    """
    wrong = beyond(got, expected, allowed)
    if not wrong.any():
        return None
    at = tuple(int(i) for i in np.argwhere(np.atleast_1d(wrong))[0])[: wrong.ndim]
    bound = float(np.broadcast_to(allowed, wrong.shape)[at])
    largest = float(distance(got, expected).max()) if got.dtype.kind == expected.dtype.kind == "f" else np.nan

    def mistake() -> str:
        return likely_mistake(got, expected, wrong, are_steps or expected.dtype.kind != "f", step)

    return Difference(tensor, at, got[at].item(), expected[at].item(), bound, largest, mistake=mistake)


@dataclass
class Comparison:
    frames: int
    counts: Counter[Agreement] = field(default_factory=Counter)
    """Frames that are not exact, by outcome."""
    first: dict[Agreement, tuple[int, Difference]] = field(default_factory=dict)
    largest_error: float = 0.0
    shape_error: str = ""

    def add(self, frame: int, outcome: Agreement, difference: Difference | None) -> None:
        self.counts[outcome] += 1
        if difference and outcome in ("wrong", "undecided"):
            self.first.setdefault(outcome, (frame, difference))
            self.largest_error = float(np.maximum(self.largest_error, difference.largest))

    @property
    def failed(self) -> bool:
        return bool(self.shape_error or self.counts["wrong"] or self.counts["undecided"] > MOST_UNDECIDED * self.frames)

    @property
    def first_failure(self) -> tuple[int, Difference] | None:
        return (self.first.get("wrong") or self.first.get("undecided")) if self.failed else None

    def __str__(self) -> str:
        if self.shape_error:
            return self.shape_error
        if not self.first_failure:
            words: dict[Agreement, str] = {
                "close": "within tolerance",
                "borderline": "borderline",
                "undecided": "undecided",
            }
            others = [f", {self.counts[kind]} {word}" for kind, word in words.items() if self.counts[kind]]
            return f"{self.frames - self.counts.total()} of {self.frames} frames exact{''.join(others)}"
        frame, difference = self.first_failure
        differing, undecided = self.counts["wrong"] + self.counts["undecided"], self.counts["undecided"]
        text = f"{differing} of {self.frames} frames differ. {difference.in_frame(frame)}"
        if undecided:
            text += f" For {undecided}, the search over borderline values reached its limit (undecided)."
        if np.isfinite(self.largest_error):
            text += f" atol={self.largest_error * 1.01:.3g} would have passed."
        return text


def shape_mismatch(observed: Mapping[str, NDArray[Any]], expected: Mapping[str, NDArray[Any]]) -> Comparison | None:
    """Checked before any value, because broadcasting would hide a wrong shape."""
    for name, array in expected.items():
        if name not in observed:
            return Comparison(len(array), shape_error=f"the output {name!r} is missing")
        if observed[name].shape != array.shape:
            return Comparison(len(array), shape_error=f"{name!r} has shape {observed[name].shape}, not {array.shape}")
    return None


@dataclass(frozen=True)
class Tolerance:
    """Replaces the derived bound on float results. Integer results stay exact."""

    atol: float = 0.0
    rtol: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.atol < np.inf and 0 <= self.rtol < np.inf):
            raise BadInput(f"atol and rtol must be finite and not negative, not {self.atol} and {self.rtol}")

    def around(self, expected: NDArray[Any]) -> NDArray[Any]:
        return self.atol + self.rtol * np.abs(expected)


def compare_arrays(observed: Frames, expected: Frames, tolerance: Tolerance | None = None) -> Comparison:
    """Compare where no graph can bound the error: exactly, unless a tolerance is given for floats."""
    if mismatch := shape_mismatch(observed, expected):
        return mismatch
    comparison = Comparison(frame_count(expected))
    for frame in unequal_frames({name: observed[name] for name in expected}, expected).tolist():
        difference = None
        for name, array in expected.items():
            allowed = tolerance.around(array[frame]) if tolerance and array.dtype.kind == "f" else np.zeros(())
            difference = difference or first_difference(repr(name), observed[name][frame], array[frame], allowed)
        comparison.add(frame, "wrong" if difference else "close", difference)
    return comparison
