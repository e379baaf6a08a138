"""The `vela` backend. Listing it imports nothing heavy."""

from accelcheck import Artifact, Backend, Job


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
