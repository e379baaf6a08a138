"""All that can be checked of an existing build, on a bench."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelcheck import Artifact, BadInput, Bench, Build, Check, Run, Unsupported, load
from accelcheck.models import OnnxModel
from accelcheck_finn.existing.reports import read_reports
from accelcheck_finn.existing.sources import LIST
from accelcheck_finn.existing.stitched import stitched_graph

STREAMLINED = "intermediate_models/step_streamline.onnx"


def check_build(bench: Bench, folder: str | Path, model: str | Path | None = None, **request: Any) -> Run | None:
    """Records the checks of a build's reports, and simulates its stitched Verilog where it can.

    `model` defaults to the build's own streamlined model. `request` is as for `Build.run`.
    """
    build = open_build(bench, Path(folder), model, request)
    return build.run(**request) if build else None


def open_build(bench: Bench, folder: Path, model: str | Path | None, request: Mapping[str, Any]) -> Build | None:
    """Records the checks of the reports. Returns the stitched design, or None where it cannot be simulated."""
    reports = read_reports(folder)
    record = bench.open_record(bench.subject)
    record.metrics |= reports.metrics
    record.checks += reports.checks
    try:
        return _stitched(bench, folder, model, int(reports.metrics["estimated_cycles_per_frame"]))
    except Unsupported as error:
        asked = "simulation" in bench.require or model or any(each is not None for each in request.values())
        record.put(Check("outputs", "failed" if asked else "skipped", "estimated", f"not simulated: {error}"))
        return None


def _stitched(bench: Bench, folder: Path, given: str | Path | None, cycles: int) -> Build:
    if not (folder / LIST).is_file():
        raise Unsupported(f"the build has no {LIST}")
    if given is None and not (folder / STREAMLINED).is_file():
        raise Unsupported(f"the build has no {STREAMLINED} to check it against; give a MODEL")
    model = load(given or folder / STREAMLINED)
    if not isinstance(model, OnnxModel):
        raise BadInput(f"FINN builds ONNX models, and {model.name} is not one")
    work = bench.new_folder("build")
    (work / "stitched").mkdir()
    graph = stitched_graph(folder, model.graph, cycles, work / "stitched")
    return Build(bench, model, Artifact(graph=graph, metrics={"estimated_cycles_per_frame": cycles}), work)
