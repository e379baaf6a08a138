"""The `litert` backend."""

from accelcheck import Artifact, Backend, Job, hookimpl


class LiteRt(Backend):
    """LiteRT with its default delegate, XNNPACK."""

    name = "litert"
    families = ("cpu",)

    def version(self) -> str:
        from accelcheck_tflite.runtime import version

        return version()

    def compile(self, job: Job) -> Artifact:
        from accelcheck_litert.xnnpack import compile_for_cpu

        return compile_for_cpu(job)


@hookimpl
def accelcheck_backends() -> list[Backend]:
    return [LiteRt()]
