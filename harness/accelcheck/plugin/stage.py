"""Work beyond simulation that a plugin offers, such as synthesis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Stage:
    work: Callable[..., Any]
    """Takes a Build, and adds what it finds to `build.record`."""
    runs_frames: bool = False
    """Whether `work` takes `frames`, `inputs`, `expect`, `atol` and `rtol`, and returns a Run."""
    counted_as: str = ""
    """If set, pytest's summary says in how many cases it ran, in a sentence that starts with these words."""
    flags: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Options of `accelcheck verify`, with argparse's arguments. Each requires the stage, and is passed to `work`."""
