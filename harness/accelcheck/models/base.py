"""What every kind of model offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput
from accelcheck.models.comparison import Comparison, first_difference, shape_mismatch, unequal_frames
from accelcheck.models.frames import Frames, Port, as_frames

if TYPE_CHECKING:
    from accelcheck.stimulus.coverage import Coverage

__all__ = ["Frames", "Model", "Port", "Tolerance", "compare_arrays"]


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
    comparison = Comparison(len(next(iter(expected.values()))))
    for frame in unequal_frames({name: observed[name] for name in expected}, expected).tolist():
        difference = None
        for name, array in expected.items():
            allowed = tolerance.around(array[frame]) if tolerance and array.dtype.kind == "f" else np.zeros(())
            difference = difference or first_difference(repr(name), observed[name][frame], array[frame], allowed)
        comparison.add(frame, "wrong" if difference else "close", difference)
    return comparison


class Model(ABC):
    name: str
    path: Path | None = None
    """The user's file, if it came from one."""

    @property
    @abstractmethod
    def inputs(self) -> Sequence[Port]: ...

    @property
    @abstractmethod
    def outputs(self) -> Sequence[Port]: ...

    @abstractmethod
    def evaluate(self, frames: Frames) -> Frames:
        """Golden outputs by name, for frames that fit `inputs`."""

    @abstractmethod
    def stimulus(self, count: int, rng: np.random.Generator) -> Frames:
        """Input frames that exercise the model."""

    def compare(
        self,
        frames: Frames,
        expected: Frames,
        observed: Frames,
        tolerance: Tolerance | None = None,
        taps: Callable[[Frames], Frames] | None = None,
    ) -> Comparison:
        """Judge a device's outputs, given `expected = evaluate(frames)`. `taps` is as in `Artifact`."""
        return compare_arrays(observed, expected, tolerance)

    def coverage(self, frames: Frames) -> "Coverage | None":
        """What these frames reach inside the model, where that can be told."""
        return None

    def with_input_type(self, dtype: DataType) -> "Model":
        raise BadInput(f"{self.name} states its own input type")

    def golden(self, frames: ArrayLike | Mapping[str, ArrayLike]) -> Any:
        """The outputs for an array of frames. Several inputs, and several outputs, go by name in a dict."""
        outputs = self.evaluate(as_frames(frames, self.inputs, "the inputs"))
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return self.name
