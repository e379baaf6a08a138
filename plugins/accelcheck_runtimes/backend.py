"""The backend that all these compilers share. Each differs only in its driver, which runs in a child process."""

import math
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from accelcheck import Artifact, Backend, BadInput, Job, MissingTool
from accelcheck.plugin import choose
from accelcheck.worker import Worker, python_for

DEFAULT_TIME_LIMIT = 600.0
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


@dataclass(frozen=True)
class Compiler:
    packages: str
    options: tuple[str, ...]
    """The keyword arguments of its driver's `build`."""
    family: str = "cpu"


COMPILERS = {
    "onnxruntime": Compiler("onnxruntime", ("optimize", "provider")),
    "tvm": Compiler("apache-tvm onnx", ("partition",)),
    "iree": Compiler("iree-base-compiler iree-base-runtime onnx", ()),
    "openvino": Compiler("openvino", ("precision",)),
    "coreml": Compiler("coremltools onnx", (), family="apple"),
}


class Runtime(Backend):
    """One compiler in one Python environment: `python`, else ACCELCHECK_<COMPILER>_PYTHON, else ours.

    To compare two versions, offer a second from a conftest: `Runtime("tvm", name="tvm-old", python=...)`.
    """

    def __init__(self, compiler: str, *, name: str | None = None, python: str | Path | None = None) -> None:
        self.compiler = choose("compiler", compiler, COMPILERS)
        self.name, self.python = name or self.compiler, python
        self.driver = Path(__file__).with_name("drivers") / f"{self.compiler}.py"
        self.families = (COMPILERS[self.compiler].family,)
        self.options = (*COMPILERS[self.compiler].options, "time_limit")

    @property
    def worker(self) -> Worker:
        python = self.python or python_for(self.compiler)
        return _worker(self.name, self.driver, str(Path(python).expanduser()), COMPILERS[self.compiler].packages)

    def version(self) -> str:
        if self.families == ("apple",) and sys.platform != "darwin":
            raise MissingTool("Core ML runs only on macOS", self.name)
        return _version(self.worker)

    def compile(self, job: Job) -> Artifact:
        from accelcheck_runtimes.session import compile_job

        options = dict(job.options)
        limit = options.pop("time_limit", DEFAULT_TIME_LIMIT)
        if isinstance(limit, bool) or not isinstance(limit, int | float) or not 0 < limit < math.inf:
            raise BadInput(f"time_limit is a number of seconds above 0, not {limit!r}")
        return compile_job(self.worker, job, options, limit)

    def standalone_driver(self) -> str:
        """For `accelcheck reduce`, whose script must run without accelcheck."""
        return self.driver.read_text(encoding="utf-8")


@cache
def _worker(name: str, driver: Path, python: str, packages: str) -> Worker:
    env = _NO_TELEMETRY | {"ACCELCHECK_DRIVER": str(driver)}
    return Worker(name, Path(__file__).with_name("serve.py"), python, env=env, install=f"pip install {packages}")


@cache
def _version(worker: Worker) -> str:
    return str(worker.call("version"))
