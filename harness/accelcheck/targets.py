"""Targets: the devices that compilers compile for, described in TOML files."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from accelcheck.userfiles import Schema, read_toml


class Target(Schema):
    name: str = ""
    description: str = ""
    aliases: tuple[str, ...] = ()
    family: str
    """The kind of device. Backends name the families that they compile for."""
    backend: str
    """The backend used when none is named."""
    marker: str | None = None
    """Tests with this pytest marker run only on targets that name it."""
    default: bool = False
    """Whether pytest uses this target when no `--target` is given."""
    part: str | None = None
    clock_ns: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    capacity: dict[str, NonNegativeInt] = Field(default_factory=dict)
    settings: dict[str, Any] = Field(default_factory=dict)
    """Anything else that the family's backends need."""
    folder: Path | None = None
    """Of its file, to which paths in `settings` are relative."""


class _TargetFile(Schema):
    targets: dict[str, Target]


def read_targets(path: Path) -> tuple[Target, ...]:
    return _read(path, path.stat().st_mtime_ns if path.exists() else 0)


@cache
def _read(path: Path, modified: int) -> tuple[Target, ...]:
    tables = read_toml(path, _TargetFile).targets
    return tuple(
        target.model_copy(update={"name": name, "folder": path.absolute().parent}) for name, target in tables.items()
    )


def user_target_files() -> list[Path]:
    return [Path(each) for each in os.environ.get("ACCELCHECK_TARGETS", "").split(os.pathsep) if each]
