"""What every kind of model offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput
from accelcheck.ir.comparison import Comparison, Tolerance, compare_arrays
from accelcheck.ir.frames import Frames, Port, as_frames
from accelcheck.stimulus.coverage import Coverage

__all__ = ["Model", "Port"]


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

    def coverage(self, frames: Frames) -> Coverage | None:
        """What these frames reach inside the model, where that can be told."""
        return None

    def private_copy(self) -> "Model":
        """The model for a backend, which may change it without changing what golden computes."""
        return self

    def with_input_type(self, dtype: DataType) -> "Model":
        raise BadInput(f"{self.name} states its own input type")

    def golden(self, frames: ArrayLike | Mapping[str, ArrayLike]) -> Any:
        """The outputs for an array of frames. Several inputs, and several outputs, go by name in a dict."""
        outputs = self.evaluate(as_frames(frames, self.inputs, "the inputs"))
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return self.name
