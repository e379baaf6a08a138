"""farm.toml: the boards that this host may use, and how long to wait for them."""

import os
from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import AfterValidator, Field, PositiveInt, ValidationInfo

from accelcheck.plugin import Schema, read_toml

Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]
Port = Annotated[int, Field(ge=1, le=65535)]


def _plain(name: str, info: ValidationInfo) -> str:
    # ssh would take a leading dash for an option, and gives both names to a shell in a ProxyCommand.
    if not name or name.startswith("-") or not all(char.isalnum() or char in "._:%-" for char in name):
        hint = "; the user has a key of its own" if "@" in name else ""
        raise ValueError(f"{name!r} is not a plain {info.field_name} name{hint}")
    return name


Name = Annotated[str, AfterValidator(_plain)]


class Address(Schema):
    host: Name
    user: Name | None = None
    port: Port | None = None


class DeskBoard(Address):
    target: str


class Login(Schema):
    ssh_config: Path | None = None
    """In place of ~/.ssh/config."""
    sudo: bool = True
    sudo_password_env: str | None = None
    """The environment variable that holds sudo's password. The password itself belongs in no file."""
    python: str | None = None
    """Default: the `python3` of a login shell, which on a PYNQ image also sets up XRT."""


class Labgrid(Schema):
    coordinator: str
    tag: str = "board"
    """The tag of a place that names its target."""


class Vivado(Schema):
    runs: PositiveInt = 1
    """At once, among all jobs that share `state_folder`."""
    seconds: Seconds = 6 * 3600


class Limits(Schema):
    wait_seconds: Seconds = 3600
    """For a free board."""
    lease_seconds: Seconds = 60
    """A job or a board that is silent for this long is taken for dead."""
    load_seconds: Seconds = 180
    """To log in, upload and load an overlay."""
    boot_seconds: Seconds = 180
    """For a board to be well again after a power cycle."""
    aside_seconds: Seconds = 900
    """Until a board that was set aside is tried again."""
    measure_seconds: Seconds = 0.02
    """The length of the transfer that is timed."""
    attempts: PositiveInt = 3


class Farm(Schema):
    boards: dict[str, DeskBoard] = Field(default_factory=dict)
    labgrid: Labgrid | None = None
    login: Login = Field(default_factory=Login)
    vivado: Vivado = Field(default_factory=Vivado)
    limits: Limits = Field(default_factory=Limits)
    state_folder: Path = Field(default_factory=lambda: platformdirs.user_state_path("accelcheck"))
    """Holds the locks. Not the cache, which two jobs on one host need not share."""


def farm_file() -> Path:
    return Path(os.environ.get("ACCELCHECK_FARM") or platformdirs.user_config_path("accelcheck") / "farm.toml")


def read_farm() -> Farm:
    path = farm_file().absolute()
    if not path.exists() and not os.environ.get("ACCELCHECK_FARM"):
        return Farm()
    farm = read_toml(path, Farm)
    config = farm.login.ssh_config
    login = farm.login.model_copy(update={"ssh_config": config and path.parent / config.expanduser()})
    return farm.model_copy(update={"login": login, "state_folder": path.parent / farm.state_folder.expanduser()})
