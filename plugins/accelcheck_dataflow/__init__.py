"""`dataflow`: the built-in compiler from quantized networks to streaming RTL. It needs no vendor tool."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from accelcheck import Artifact, Backend, Job, hookimpl

if TYPE_CHECKING:
    from accelcheck.plugin import Sites
    from accelcheck.stimulus import Ranges
    from accelcheck.streams import StreamGraph


class Dataflow(Backend):
    name = "dataflow"
    families = ("fpga",)
    options = ("target_fps",)

    def version(self) -> str:
        return version("pytest-accelcheck")

    def compile(self, job: Job) -> Artifact:
        from accelcheck_dataflow.compiler import compile_job

        return compile_job(job)

    def mutants(self, design: StreamGraph, ranges: Ranges) -> Sites:
        from accelcheck_dataflow.mutants import sites

        return sites(design, ranges)


@hookimpl
def accelcheck_backends() -> list[Backend]:
    return [Dataflow()]
