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
from accelcheck.ir.vacuity import Rules, dead_devices, varies
from accelcheck.ir.values import is_float
from accelcheck.support.tables import counted

Agreement = Literal["close", "borderline", "spread", "wrong"]
_PASSING: dict[Agreement, str] = {
    "close": "within tolerance",
    "borderline": "borderline",
    "spread": "within the spread that borderline values cause",
}
# By chance, so many fall one way in one run of 30,000.
_FEWEST_ONE_WAY = 16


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


def same(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool_]:
    return (got == expected) | ((got != got) & (expected != expected))


def unequal_frames(observed: Mapping[str, NDArray[Any]], expected: Mapping[str, NDArray[Any]]) -> NDArray[np.intp]:
    differs = [~same(got, expected[name]).reshape(len(got), -1).all(1) for name, got in observed.items()]
    return np.flatnonzero(np.any(differs, axis=0))


def distance(got: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        return np.where(same(got, expected), 0.0, np.abs(got.astype(np.float64) - expected.astype(np.float64)))


def beyond(got: NDArray[Any], expected: NDArray[Any], allowed: NDArray[Any]) -> NDArray[np.bool_]:
    error = distance(got, expected)
    return ~(same(got, expected) | ((error <= allowed) & (allowed > 0) & np.isfinite(error)))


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
    largest = float(distance(got, expected).max()) if is_float(got.dtype) and is_float(expected.dtype) else np.nan

    def mistake() -> str:
        return likely_mistake(got, expected, wrong, are_steps or not is_float(expected.dtype), step)

    return Difference(tensor, at, got[at].item(), expected[at].item(), bound, largest, mistake=mistake)


@dataclass
class Comparison:
    frames: int
    counts: Counter[Agreement] = field(default_factory=Counter)
    """Frames that are not exact, by outcome."""
    first_failure: tuple[int, Difference] | None = None
    """The number of the first wrong frame, and where it is wrong."""
    errors: dict[int, float] = field(default_factory=dict)
    """By frame, the atol that it would need."""
    shape_error: str = ""
    drift: str = ""
    """What is wrong with frames that each pass alone."""
    stopped_early: bool = False
    """Once it had failed, not all frames were judged."""
    layers_are_right: bool = False
    """Whether each layer was judged on its own inputs too, and passed."""
    tapped_fault: str = ""
    """The layer that is wrong in a build with taps, where the real build is not like that one."""
    loose_frames: int = 0
    """How many were far from golden, and passed within a spread that is over half their own size."""
    unjudged: int = 0
    """How many elements have no one right value."""
    moves: Counter[str] = field(default_factory=Counter)
    """How many borderline values the device rounded otherwise than golden, by direction."""
    rules: Rules | None = field(default=None, repr=False, compare=False)

    def add(self, frame: int, outcome: Agreement, difference: Difference | None) -> None:
        self.counts[outcome] += 1
        if difference and outcome == "wrong":
            self.errors[frame] = np.maximum(self.errors.get(frame, 0), difference.largest)
            if self.first_failure is None or frame < self.first_failure[0]:
                self.first_failure = frame, difference

    @property
    def failed(self) -> bool:
        return bool(self.shape_error or self.drift or self.counts["wrong"])

    def __str__(self) -> str:
        if self.shape_error:
            return self.shape_error
        if self.first_failure:
            frame, difference = self.first_failure
            differing = f"{'At least ' if self.stopped_early else ''}{self.counts['wrong']} of {self.frames} frames"
            return f"{differing} differ. {difference.in_frame(frame)}{self._suggestion()}"
        if self.drift:
            return f"{self.drift}{self._suggestion()}"
        others = [f", {self.counts[kind]} {words}" for kind, words in _PASSING.items() if self.counts[kind]]
        text = f"{self.frames - self.counts.total()} of {self.frames} frames exact{''.join(others)}"
        if self.loose_frames:
            text += f"; in {counted(self.loose_frames, 'frame')} rounding allows errors of over half the outputs' size"
        if self.layers_are_right:
            text += "; each layer is right on its own inputs"
        if self.tapped_fault:
            text += f"; layers were not judged, as a build with taps has a fault of its own in {self.tapped_fault}"
        if self.unjudged:
            text += f"; {counted(self.unjudged, 'element')} not judged, having no defined value"
        return text + self._one_way()

    def _one_way(self) -> str:
        total = self.moves["up"] + self.moves["down"]
        ways = [way for way, count in self.moves.items() if count == total >= _FEWEST_ONE_WAY]
        return f"; all {total:,} borderline values that left golden's side went {' or '.join(ways)}" if ways else ""

    def _suggestion(self) -> str:
        largest = float(np.max([*self.errors.values()], initial=0))
        if not 0 < largest < np.inf:
            return ""
        atol = float(f"{largest * 1.01:.3g}")
        if self.rules and _hides_dead_device(self.rules.expected, Tolerance(atol)):
            return f" The largest error is {atol:.3g}, and a tolerance that large would pass a dead device too."
        return f" atol={atol:.3g} would have passed."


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
        return self.atol + self.rtol * np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0)


def _allowed(expected: NDArray[Any], tolerance: Tolerance | None) -> NDArray[Any]:
    return tolerance.around(expected) if tolerance and is_float(expected.dtype) else np.zeros(())


def plain_rules(expected: Frames, tolerance: Tolerance | None) -> Rules:
    def accepts(rows: NDArray[np.intp], outputs: Frames) -> bool:
        right = {name: array[rows] for name, array in expected.items()}
        return not any(beyond(outputs[name], each, _allowed(each, tolerance)).any() for name, each in right.items())

    return Rules(expected, accepts)


def _hides_dead_device(expected: Frames, tolerance: Tolerance) -> bool:
    """Whether any one output could be dead and pass, in all frames or in most of those that tell."""
    rows = np.arange(frame_count(expected))
    names = [name for name, array in expected.items() if varies(array)] or list(expected)
    for name in names:
        right = expected[name]
        for _, device in dead_devices({name: right}, [name]):
            got = device(rows)[name]
            telling = len(unequal_frames({name: got}, {name: right}))
            caught = beyond(got, right, _allowed(right, tolerance)).reshape(len(rows), -1).any(1).sum()
            if 2 * caught < telling or not right.astype(np.float64).any():
                return True
    return False


def compare_arrays(observed: Frames, expected: Frames, tolerance: Tolerance | None = None) -> Comparison:
    """Compare where no graph can bound the error: exactly, unless a tolerance is given for floats."""
    if mismatch := shape_mismatch(observed, expected):
        return mismatch
    comparison = Comparison(frame_count(expected), rules=plain_rules(expected, tolerance))
    for frame in unequal_frames({name: observed[name] for name in expected}, expected).tolist():
        pairs = {name: (observed[name][frame], array[frame]) for name, array in expected.items()}
        found = (first_difference(repr(name), *pair, _allowed(pair[1], tolerance)) for name, pair in pairs.items())
        difference = next(filter(None, found), None)
        comparison.add(frame, "wrong" if difference else "close", difference)
        comparison.errors[frame] = atol_needed(observed, expected, frame)
    return comparison


def atol_needed(observed: Frames, expected: Frames, frame: int) -> float:
    """NaN where integers differ, since no tolerance would help."""
    errors = [(distance(observed[name][frame], array[frame]), array.dtype) for name, array in expected.items()]
    return float(np.max([error.max() if is_float(dtype) or not error.any() else np.nan for error, dtype in errors]))
