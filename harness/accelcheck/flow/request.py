"""What a run is asked to do."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accelcheck.errors import BadInput
from accelcheck.ir.comparison import Tolerance
from accelcheck.ir.frames import Frames, Port, as_frames, frame_count

MAX_RUN_ELEMENTS = 1 << 31
DEFAULT_FRAMES = 100
_DEFAULT_ELEMENTS = 1 << 22


@dataclass(frozen=True)
class Request:
    """The arguments of `Build.run` that say which frames go in, and what must come out."""

    frames: int | None = None
    inputs: Any = None
    expect: Any = None
    atol: float | None = None
    rtol: float | None = None
    fixed_point: bool = False
    """Whether the device takes its inputs as integers or in fixed point, as hardware does."""

    def __post_init__(self) -> None:
        if self.frames is not None and not (isinstance(self.frames, int | np.integer) and self.frames > 0):
            raise BadInput(f"frames must be a whole number above 0, not {self.frames!r:.40}; arrays go in `inputs`")
        if self.inputs is None and self.expect is not None and not callable(self.expect):
            raise BadInput("expected outputs need the inputs that they belong to (--inputs)")

    @property
    def tolerance(self) -> Tolerance | None:
        if self.atol is None and self.rtol is None:
            return None
        return Tolerance(self.atol or 0.0, self.rtol or 0.0)

    def input_frames(
        self, ports: Sequence[Port], generate: Callable[[int], Frames], default: int = DEFAULT_FRAMES
    ) -> Frames:
        if self.inputs is None:
            elements = sum(math.prod(port.frame_shape) for port in ports)
            count = self.frames or max(2, min(default, _DEFAULT_ELEMENTS // elements))
            if count * elements > MAX_RUN_ELEMENTS:
                raise BadInput(f"{count:,} frames hold more than {MAX_RUN_ELEMENTS:,} elements; run fewer at a time")
            return generate(count)
        if self.fixed_point:
            ports = [replace(port, takes_non_finite=False) for port in ports]
        frames = as_frames(self.inputs, ports, "the inputs")
        if self.frames not in (None, count := frame_count(frames)):
            raise BadInput(f"{self.frames} frames were asked for, but the inputs hold {count}")
        return frames

    def given_outputs(self, inputs: Frames) -> Any:
        """The expected outputs as the user gave them, or as their function computes them."""
        if callable(self.expect):
            return self.expect(*(array.copy() for array in inputs.values()))
        return self.expect
