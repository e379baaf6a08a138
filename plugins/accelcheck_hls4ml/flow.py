"""From a job to a C simulation that is built once, and run with or without traces."""

import hashlib
import json
import math
import platform
import re
import shutil
from dataclasses import dataclass
from functools import cache as memoized
from functools import partial
from pathlib import Path
from typing import Any

from accelcheck import Artifact, BadInput, CompilerFailure, Job, Unsupported, cache
from accelcheck.ir import Frames
from accelcheck.models import OnnxModel, with_domains
from accelcheck.plugin import choose, process
from accelcheck.worker import Worker
from accelcheck_hls4ml import traces

FORMAT = 1
DEFAULT_PRECISION = "fixed<16,6>"
"""hls4ml's own."""
_CHILD = Path(__file__).with_name("child.py")
_PRECISION = re.compile(
    r"(?:ap_)?(u?fixed<[1-9]\d{0,2},-?\d{1,3})(,(?:AP_)?(?:RND|TRN)\w*(?:,(?:AP_)?(?:SAT|WRAP)\w*)?)?>"
)
_BUILD_LIMIT = 3600


@memoized
def _worker() -> Worker:
    return Worker("hls4ml", _CHILD, env={"ORT_DISABLE_TELEMETRY": "1"}, install="pip install hls4ml qonnx")


@memoized
def _compiler() -> list[str]:
    return [process.run_tool(["g++", "--version"], limit=60), platform.machine(), cache.digest(_CHILD)]


def compile_job(job: Job, version: str) -> Artifact:
    model = job.model
    if not isinstance(model, OnnxModel):
        raise Unsupported(f"hls4ml takes ONNX models, and {model.name} is not one")
    if not model.graph.rowwise:
        raise Unsupported(f"hls4ml takes models whose first axis is the batch, but {model.graph.why_not_rowwise}")
    settings, proto = _settings(job), with_domains(model.proto).SerializeToString()

    def build(folder: Path) -> None:
        design = _worker().call("build", limit=_BUILD_LIMIT, proto=proto, folder=folder / "hls4ml", **settings)
        (folder / "design.json").write_text(json.dumps(design))

    entry = cache.entry("hls4ml", [FORMAT, version, _compiler(), hashlib.sha256(proto).hexdigest(), settings], build)
    project = shutil.copytree(entry / "hls4ml", job.folder / "hls4ml")
    simulation = _Simulation(model, project / "simulation.so", json.loads((entry / "design.json").read_text()))
    types = [("layer", "result type"), *((each["name"], each["type"]) for each in simulation.design["layers"])]
    return Artifact(
        execute=simulation.execute,
        taps=simulation.taps,
        explain=simulation.explain,
        files=(project,),
        # The whole model is compiled, so nothing is left to the host.
        details={"tables": {"hls4ml's layers": types}, "host_nodes": []},
    )


def _settings(job: Job) -> dict[str, Any]:
    if not isinstance(table := job.target.setting("hls4ml", {}), dict):
        raise BadInput(f"the settings for {job.target.name}: hls4ml is a table, not {table!r}")
    kind = f"hls4ml setting of {job.target.name}"
    given = {choose(kind, key, ("precision", "granularity")): value for key, value in table.items()} | dict(job.options)
    precision = str(given.get("precision", DEFAULT_PRECISION)).replace(" ", "")
    if not _PRECISION.fullmatch(precision):
        raise BadInput(f"precision is a type such as {DEFAULT_PRECISION} or fixed<24,8,RND,SAT>, not {precision!r}")
    granularity = choose("granularity", given.get("granularity", "name"), ("name", "model"))
    return {"precision": precision, "granularity": granularity, "part": job.target.part}


@dataclass(frozen=True)
class _Simulation:
    model: OnnxModel
    library: Path
    design: dict[str, Any]

    def _run(self, frames: Frames, trace: bool) -> Any:
        inputs = [frames[port.name] for port in self.model.inputs]
        # The C code would read past the end of an array of another size.
        if [array[0].size for array in inputs] != [each["size"] for each in self.design["inputs"]]:
            raise CompilerFailure(f"hls4ml's design takes other inputs than the model: {self.design['inputs']}")
        call = partial(_worker().call, "simulate", limit=600 + len(inputs[0]))
        return call(library=self.library, design=self.design, inputs=inputs, trace=trace)

    def execute(self, frames: Frames) -> Frames:
        outputs = {}
        for port, array in zip(self.model.outputs, self._run(frames, trace=False)["outputs"], strict=False):
            fits = array[0].size == math.prod(port.frame_shape)
            outputs[port.name] = (array.reshape(-1, *port.frame_shape) if fits else array).astype(port.dtype)
        return outputs

    def _matches(self, frames: Frames) -> dict[str, traces.Match | None]:
        return traces.match(self.model.graph, frames, self._run(frames, trace=True)["layers"])

    def taps(self, frames: Frames) -> Frames:
        """Only quantizers: a loss anywhere else is harmless if the next quantizer still takes the right step."""
        return {each.tensor: each.values for each in self._matches(frames).values() if each and each.is_quantizer}

    def explain(self, frames: Frames) -> str:
        types = {each["name"]: each["type"] for each in self.design["layers"]}
        return traces.first_loss(self.model.graph, self._matches(frames), types, self.design["inputs"][0]["type"])
