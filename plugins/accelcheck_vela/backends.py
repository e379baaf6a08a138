"""The two backends. Listing them imports nothing heavy."""

from accelcheck.backend import Artifact, Backend, Job


class Vela(Backend):
    name = "vela"
    families = ("ethos-u",)
    options = (
        "vela_ini",
        "system_config",
        "memory_mode",
        "core",
        "optimise",
        "arena_cache_size",
        "vela_options",
        "offload",
        "time_limit",
    )

    def version(self) -> str:
        from accelcheck_vela.compiler import installed

        return installed().version

    def compile(self, job: Job) -> Artifact:
        from accelcheck_vela.flow import compile_for_npu

        return compile_for_npu(job)


class LiteRt(Backend):
    """LiteRT with its default delegate, XNNPACK."""

    name = "litert"
    families = ("cpu",)

    def version(self) -> str:
        from accelcheck_vela.tflite.runtime import version

        return version()

    def compile(self, job: Job) -> Artifact:
        from accelcheck_vela.tflite.xnnpack import compile_for_cpu

        return compile_for_cpu(job)
