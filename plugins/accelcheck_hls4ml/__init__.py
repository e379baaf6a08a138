"""hls4ml: its QONNX front end and its C simulation."""

from accelcheck import Artifact, Backend, Job, MissingTool, hookimpl


class Hls4ml(Backend):
    name = "hls4ml"
    families = ("fpga",)
    options = ("precision", "granularity")
    fixed_point = True

    def version(self) -> str:
        import shutil
        from importlib import metadata

        try:
            found = metadata.version("hls4ml"), metadata.version("qonnx")
        except metadata.PackageNotFoundError as error:
            raise MissingTool(f"{error.name} is not installed. Run: pip install hls4ml qonnx", self.name) from None
        if not shutil.which("g++"):
            raise MissingTool("hls4ml's C simulation needs g++ on PATH", self.name)
        return "{} (qonnx {})".format(*found)

    def compile(self, job: Job) -> Artifact:
        from accelcheck_hls4ml.flow import compile_job

        return compile_job(job, self.version())


@hookimpl
def accelcheck_backends() -> list[Backend]:
    return [Hls4ml()]
