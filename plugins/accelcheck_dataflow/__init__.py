"""`dataflow`: the built-in compiler from quantized networks to streaming RTL. It needs no vendor tool."""

from importlib.metadata import version

from accelcheck import Artifact, Backend, Job, hookimpl


class Dataflow(Backend):
    name = "dataflow"
    families = ("fpga",)
    options = ("target_fps",)

    def version(self) -> str:
        return version("pytest-accelcheck")

    def compile(self, job: Job) -> Artifact:
        from accelcheck_dataflow.compiler import compile_job

        return compile_job(job)


@hookimpl
def accelcheck_backends() -> list[Backend]:
    return [Dataflow()]
