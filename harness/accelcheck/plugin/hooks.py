"""The hooks that plugins implement. A plugin is a module named in the `accelcheck` entry-point group, or a conftest."""

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from argparse import ArgumentParser, _SubParsersAction
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from pathlib import Path

    from accelcheck.models.base import Model
    from accelcheck.models.catalog import BuiltIn
    from accelcheck.plugin.backend import Backend
    from accelcheck.plugin.stage import Stage
    from accelcheck.plugin.targets import Target
    from accelcheck.results.result import Result
    from accelcheck.support.tools import Recipe

hookspec = pluggy.HookspecMarker("accelcheck")


@hookspec
def accelcheck_backends() -> Iterable[Backend]:
    """The compilers that this plugin drives. Import the compiler itself only in `Backend.compile`."""
    raise NotImplementedError


@hookspec
def accelcheck_targets() -> Iterable[Target | Path]:
    """Targets, or TOML files that list them."""
    raise NotImplementedError


@hookspec(firstresult=True)
def accelcheck_default_targets() -> Sequence[str] | None:
    """The targets of a pytest run that has no `--target`."""


@hookspec
def accelcheck_models() -> Iterable[BuiltIn]:
    """Models that users can ask for by name."""
    raise NotImplementedError


@hookspec(firstresult=True)
def accelcheck_load_model(path: Path) -> Model | None:
    """The model in a file of this plugin's format, else None. ONNX is tried last."""


@hookspec
def accelcheck_axes() -> Mapping[str, Sequence[Any]]:
    """The values that a matrix axis of a given name may take. Any other is an error at collection."""
    raise NotImplementedError


@hookspec
def accelcheck_tools() -> Iterable[Recipe]:
    """Programs that `accelcheck doctor` looks for, and that `accelcheck install` takes from conda-forge."""
    raise NotImplementedError


@hookspec
def accelcheck_installers() -> Mapping[str, Callable[[], str]]:
    """What else `accelcheck install NAME` can install. Each function returns a line that says what it did."""
    raise NotImplementedError


@hookspec
def accelcheck_stages() -> Mapping[str, Stage | Callable[..., Any]]:
    """Work beyond simulation, by its `--require` word. A function stands for a Stage with only its `work`."""
    raise NotImplementedError


@hookspec
def accelcheck_commands(commands: _SubParsersAction[ArgumentParser]) -> None:
    """Add commands to `accelcheck`. Each sets the default `run`: a function from the arguments to an exit status."""


@hookspec
def accelcheck_report(result: Result) -> None:
    """Called once for each finished case: on the controller under xdist, and by `accelcheck verify`."""
