"""Targets: the devices that compilers compile for, described in TOML files."""

import difflib
import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeInt, ValidationInfo, field_validator

from accelcheck.errors import BadInput, choose
from accelcheck.support.userfiles import Schema, WrongKey, read_toml

FPGA_RESOURCES = ("lut", "ff", "bram18", "uram", "dsp")


class Target(Schema):
    name: str = ""
    description: str = ""
    aliases: tuple[str, ...] = ()
    family: Annotated[str, AfterValidator(str.lower)]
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

    @field_validator("capacity")
    @classmethod
    def _known_resources(cls, capacity: dict[str, int], info: ValidationInfo) -> dict[str, int]:
        """Under a name that nothing counts, a design of any size would fit."""
        if info.data.get("family") != "fpga":
            return capacity
        spelled = {}
        for name, count in capacity.items():
            try:
                spelled[choose("resource", name, FPGA_RESOURCES)] = count
            except BadInput as error:
                raise WrongKey(name, str(error)) from None
        return spelled

    def setting(self, name: str, default: Any = None) -> Any:
        """One of `settings`. Any plugin may have keys there, so only a near miss of this name is an error."""
        if name not in self.settings:
            for key in self.settings:
                if difflib.get_close_matches(key.lower(), [name], cutoff=0.85):
                    raise BadInput(f"the settings for {self.name}: unknown key {key!r}. Did you mean {name!r}?")
        return self.settings.get(name, default)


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
