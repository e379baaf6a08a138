"""From a job to a stream graph: cut the model, run FINN on it once, and check each stage."""

import hashlib
import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache as memoized
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from accelcheck import Artifact, BadInput, CompilerFailure, Job, Unsupported, cache
from accelcheck.ir import Frames
from accelcheck.models import OnnxModel
from accelcheck.streams import DEFAULT_CLOCK_NS, MAX_DEPTH
from accelcheck_finn import environment, layers
from accelcheck_finn.cut import cut
from accelcheck_finn.stages import CHILD, Place, Stages

FORMAT = 1
_PROBE_FRAMES = 8
_BUILD_LIMIT = 3600


def compile_job(job: Job) -> Artifact:
    if not isinstance(job.model, OnnxModel):
        raise Unsupported(f"finn takes QONNX models, and {job.model.name} is not one")
    settings, proto = _settings(job), cut(job.model).SerializeToString()
    key = [FORMAT, environment.version(), _own_sources(), hashlib.sha256(proto).hexdigest(), settings]
    entry = cache.entry("finn", key, partial(_build, job.model, proto, settings))
    design = json.loads((entry / "design.json").read_text())
    if "unsupported" in design:
        raise Unsupported(design["unsupported"])
    # The build must outlive the cache entry.
    folder = shutil.copytree(entry, job.folder / "finn")
    return Artifact(
        graph=layers.stream_graph(design, folder / "rtl", settings["clock_ns"]),
        explain=partial(_explain, job.model, folder / "stages", design["stages"]),
        files=(folder / "stages",),
        details={"stages": design["stages"]},
    )


@memoized
def _own_sources() -> list[str]:
    here = Path(__file__).parent
    return [cache.digest(path) for pattern in ("*.py", "templates/*") for path in sorted(here.glob(pattern))]


def _settings(job: Job) -> dict[str, Any]:
    if not job.target.part:
        raise BadInput(f"finn needs the FPGA's name: give the target {job.target.name} a `part`")
    clock_ns = job.target.clock_ns or DEFAULT_CLOCK_NS
    fps, depth = job.options.get("target_fps"), job.options.get("finn_fifo_depth", 0)
    if fps is not None and (isinstance(fps, str | bool) or not 0 < fps < math.inf):
        raise BadInput(f"target_fps must be a number above 0, not {fps!r}")
    if type(depth) is not int or not (depth == 0 or 2 <= depth <= MAX_DEPTH):
        raise BadInput(f"finn_fifo_depth must be a whole number from 2 to {MAX_DEPTH:,}, not {depth!r}")
    return {
        "part": job.target.part,
        "clock_ns": clock_ns,
        "cycles": fps and max(1, int(1e9 / clock_ns / fps)),
        "folding": {name: dict(entry) for name, entry in job.folding.items() if entry},
        "fifo_depth": depth,
    }


def _build(model: OnnxModel, proto: bytes, settings: dict[str, Any], folder: Path) -> None:
    try:
        design = _checked_design(model, proto, settings, folder)
    except Unsupported as error:
        # A suite meets the same refusals at every run, and FINN takes seconds to reach each.
        design = {"unsupported": str(error)}
        for made in list(folder.iterdir()):
            shutil.rmtree(made)
    (folder / "design.json").write_text(json.dumps(design))


def _checked_design(model: OnnxModel, proto: bytes, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    work = folder / "stages"
    work.mkdir()
    design: dict[str, Any] = environment.worker(CHILD).call(
        "build", limit=_BUILD_LIMIT, proto=proto, folder=work, **settings
    )
    library = Path(design.pop("library"))
    # Verilator reads the layers' ports while FINN's process executes the stages.
    with ThreadPoolExecutor(1) as pool:
        gathering = pool.submit(layers.gather, design["layers"], library, work, folder / "rtl")
        design["places"] = _checked_places(model, design["stages"], [each["op"] for each in design["layers"]], work)
        design["sources"] = gathering.result()
    for generated in filter(Path.is_dir, list(work.iterdir())):
        shutil.rmtree(generated)
    return design


def _checked_places(model: OnnxModel, names: list[str], operators: list[str], work: Path) -> list[Place]:
    frames, (*earlier, last) = model.stimulus(_PROBE_FRAMES, np.random.default_rng(0)), names
    stages, quick = Stages(model.graph, work, frames), Stages(model.graph, work, {n: x[:1] for n, x in frames.items()})
    # FINN executes slowly, and what an earlier stage breaks is still broken in the last.
    if broken := quick.first_broken(earlier) or stages.first_broken([last]):
        raise CompilerFailure(stages.first_broken(names) or broken)
    return stages.places(last, operators)


def _explain(model: OnnxModel, folder: Path, stages: list[str], frames: Frames) -> str:
    broken = Stages(model.graph, folder, frames).first_broken(stages)
    return broken or "The model is right on this frame after each of FINN's stages, so the fault is in its RTL."
