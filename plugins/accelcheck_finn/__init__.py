"""FINN: its own transformations and RTL layers, with no vendor tool."""

from pathlib import Path
from typing import TYPE_CHECKING

from accelcheck import Artifact, Backend, Job, hookimpl

if TYPE_CHECKING:
    from argparse import ArgumentParser, _SubParsersAction
    from collections.abc import Callable


class Finn(Backend):
    name = "finn"
    families = ("fpga",)
    options = ("target_fps", "finn_fifo_depth")

    def version(self) -> str:
        from accelcheck_finn import environment

        return environment.version()

    def compile(self, job: Job) -> Artifact:
        from accelcheck_finn.flow import compile_job

        return compile_job(job)


def _install() -> str:
    from accelcheck_finn import environment

    return environment.install()


@hookimpl
def accelcheck_backends() -> list[Backend]:
    return [Finn()]


@hookimpl
def accelcheck_targets() -> list[Path]:
    return [Path(__file__).with_name("versal.toml")]


@hookimpl
def accelcheck_installers() -> dict[str, Callable[[], str]]:
    return {"finn": _install}


@hookimpl
def accelcheck_commands(commands: _SubParsersAction[ArgumentParser]) -> None:
    from accelcheck_finn.existing.command import add_command

    add_command(commands)
