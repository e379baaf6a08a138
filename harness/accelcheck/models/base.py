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
from accelcheck.models.axes import Dims, spelled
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

    def private_copy(self) -> Model:
        """The model for a backend, which may change it without changing what golden computes."""
        return self

    def with_input_type(self, dtype: DataType) -> Model:
        raise BadInput(f"{self.name} states its own input type")

    @property
    def symbolic_axes(self) -> Sequence[str]:
        """The names of the axes whose sizes the model's file leaves open."""
        return ()

    @property
    def dims(self) -> Dims:
        """The size in use for each symbolic axis."""
        return {}

    @property
    def default_dims(self) -> Dims:
        """Those of `dims` that nobody chose, apart from a batch whose rows are the frames."""
        return {}

    def with_dims(self, dims: Dims) -> Model:
        """With these sizes for symbolic axes. Frames of other sizes are then an error."""
        if dims:
            raise BadInput(f"{self.name} has no symbolic axis, so it cannot take {spelled(dims)}")
        return self

    def with_shared_dims(self, dims: Dims) -> Model:
        """As `with_dims`, for sizes that many models share. Each takes those that it has left open."""
        return self

    def sized_for(self, inputs: Any) -> Model:
        """With the sizes that these frames have. It is the same object if they are the sizes in use."""
        return self

    def golden(self, frames: ArrayLike | Mapping[str, ArrayLike]) -> Any:
        """The outputs for an array of frames. Several inputs, and several outputs, go by name in a dict."""
        model = self.sized_for(frames)
        outputs = model.evaluate(as_frames(frames, model.inputs, "the inputs"))
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs

    def __repr__(self) -> str:
        return self.name
