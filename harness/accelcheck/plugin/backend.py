"""What a compiler plugin implements, and what it is given and gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from pathlib import Path

    from accelcheck.ir.frames import Frames
    from accelcheck.models.base import Model
    from accelcheck.mutation.mutant import Sites
    from accelcheck.plugin.device import Device
    from accelcheck.plugin.targets import Target
    from accelcheck.results.check import Check, Evidence
    from accelcheck.stimulus.ranges import Ranges
    from accelcheck.streams.graph import StreamGraph


@dataclass(frozen=True)
class Job:
    model: Model
    """The backend's own copy."""
    target: Target
    folder: Path
    """An empty folder that lives as long as the build."""
    options: Mapping[str, Any]
    """The keyword arguments of `compile` that are in `Backend.options`."""
    folding: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For hardware: the settings of each node, and `Defaults`, from the user's `config`, without FIFO depths."""


@dataclass(frozen=True)
class Artifact:
    """A compiled model. It runs on its `device`, for which `graph` and `execute` are the short forms.

    With none of the three it is only estimated.
    """

    graph: StreamGraph | None = None
    execute: Callable[[Frames], Frames] | None = None
    """Takes frames by input name and returns frames by output name."""
    evidence: Evidence = "executed"
    """What a run of `execute` counts as."""
    taps: Callable[[Frames], Frames] | None = None
    """Like `execute`, but returns inner tensors of the model by name, to pin a mismatch to a layer."""
    explain: Callable[[Frames], str] | None = None
    """Given the inputs of one wrong frame, what the backend can add about the cause."""
    model: Model | None = None
    """Where the backend converted the model: the form that it compiled, whose inputs and golden outputs runs use."""
    files: tuple[Path, ...] = ()
    """Copied to `--out`."""
    checks: tuple[Check, ...] = ()
    """Checks that the backend made itself."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    device: Device | None = None
    """For what `execute` cannot tell, such as cycles, or checks made while running."""

    def __post_init__(self) -> None:
        if self.device and (self.graph or self.execute):
            raise ValueError("an Artifact has a `device`, or else a `graph` or `execute`")


class Backend(ABC):
    name: str
    families: tuple[str, ...]
    """The target families that it compiles for."""
    options: tuple[str, ...] = ()
    """The keyword arguments of `compile` that it understands."""
    fixed_point: bool = False
    """Whether it computes floats in a fixed range by design, so that generated frames must keep to ordinary sizes."""

    def version(self) -> str:
        """The compiler's version. Raises MissingTool, with the command that mends it, when it is not installed."""
        return "unknown"

    @abstractmethod
    def compile(self, job: Job) -> Artifact:
        """Raises Unsupported for a model that it cannot take, and CompilerFailure when the compiler breaks."""

    def mutants(self, design: StreamGraph, ranges: Ranges) -> Sites:
        """For `accelcheck mutate`: the places for faults that only this backend knows, beside those at the ports."""
        return {}

    def fits(self, target: Target) -> bool:
        return target.family in self.families
