"""A compiled model that is a function from frames to frames."""

from collections.abc import Callable
from dataclasses import dataclass

from accelcheck.errors import CompilerFailure
from accelcheck.ir.frames import Frames
from accelcheck.plugin.device import Device, Observation
from accelcheck.results.check import Evidence


@dataclass(frozen=True)
class Software(Device):
    execute: Callable[[Frames], Frames] | None
    """None for a build that is only estimated."""
    evidence: Evidence = "executed"
    taps: Callable[[Frames], Frames] | None = None

    def run(self, frames: Frames) -> Observation:
        if self.execute is None:
            return Observation(None, "estimated")
        outputs = self.execute(frames)
        if not hasattr(outputs, "keys"):
            raise CompilerFailure(f"the compiled model gave a {type(outputs).__name__}, not arrays by output name")
        return Observation(outputs, self.evidence, taps=self.taps)
