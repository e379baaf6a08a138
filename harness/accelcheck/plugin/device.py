"""Anything that frames can be run on, and what it reports. A device gives no verdict on its outputs; the flow does."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from pathlib import Path

    from accelcheck.ir.comparison import Comparison, Difference
    from accelcheck.ir.frames import Frames, Integers
    from accelcheck.results.check import Check, Evidence
    from accelcheck.stimulus.coverage import Coverage


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a device adds to the record of a run."""

    checks: Sequence[Check] = ()
    """Its own, such as `protocol`."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, Path] = field(default_factory=dict)
    """Logs, by label."""
    make_waves: Callable[[], Path | None] | None = None
    """Writes waves. It is called only if they will be kept."""


@dataclass(frozen=True)
class Observation(Findings):
    """What came of running frames."""

    outputs: Frames | None
    """By the model's output names, and in its units. None where nothing came out, which fails."""
    evidence: Evidence = "executed"
    stopped_by: str = ""
    """The failed check that ended the run early. `outputs` then holds the leading frames."""
    taps: Callable[[Frames], Frames] | None = None
    """Gives the model's inner tensors for some input frames, so that the first wrong layer is named."""
    integers: Integers | None = None
    """Of a device that does only the model's integer part. These are judged in place of `outputs`."""
    cycles_per_frame: float | None = None
    """The steady rate, which `throughput` holds to the build's estimate."""
    why_slow: str = ""
    """Added to a failed `throughput`."""
    rate_limited_by: str = ""
    """Something outside the design that may have held it up. A low rate then skips `throughput`."""

    def __post_init__(self) -> None:
        if self.cycles_per_frame is not None and not 0 < self.cycles_per_frame < math.inf:
            raise ValueError(f"cycles_per_frame is a number above 0, or None, not {self.cycles_per_frame}")


@dataclass(frozen=True)
class Judgement:
    """What the flow made of an observation's outputs."""

    check: Check
    comparison: Comparison | None
    coverage: Coverage | None
    """What the frames reached in the model. None unless the expected outputs are the golden model's."""


class Device(ABC):
    """A software runtime, a simulated design, a model of a chip or a board."""

    @abstractmethod
    def run(self, frames: Frames) -> Observation:
        """Run input frames, which are the device's own copy. Raises CompilerFailure if the compiled program breaks."""

    def first_wrong_layer(self, frame: int) -> tuple[int, Difference] | None:
        """After `run`, where a frame first went wrong, if the device can tell better than its taps do."""
        return None

    def examine(self, judgement: Judgement) -> Findings:
        """After `run`, further work that depends on whether the outputs were right. It cannot undo a failure."""
        return Findings()
