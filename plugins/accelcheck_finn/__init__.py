"""FINN: its own transformations and RTL layers, with no vendor tool."""

from collections.abc import Callable
from pathlib import Path

from accelcheck import Artifact, Backend, Job, hookimpl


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
