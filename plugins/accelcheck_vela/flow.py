"""One compile with Vela, and the checks on what it wrote."""

from collections.abc import Sequence

from accelcheck import Artifact, BadInput, Build, Check, CompilerFailure, Job
from accelcheck.plugin import Placement, offload_details
from accelcheck_tflite.graph import Damaged, parse
from accelcheck_vela import performance
from accelcheck_vela.compiler import Outputs, read_output, run_vela
from accelcheck_vela.offload import place
from accelcheck_vela.programs import programs
from accelcheck_vela.report import read_layers, read_totals
from accelcheck_vela.settings import settings_of
from accelcheck_vela.stream.check import check_streams
from accelcheck_vela.stream.program import Program
from accelcheck_vela.tflite.operators import as_tflite


def compile_for_npu(job: Job) -> Artifact:
    model, settings = as_tflite(job.model), settings_of(job.target, job.options)
    outputs = run_vela(model.content, model.path.stem if model.path else "model", settings, job.folder)
    try:
        compiled = parse(outputs.model.read_bytes())
        totals, layers = read_totals(outputs.summary), read_layers(outputs.layers)
        streams = programs(compiled, model.graphs, read_output(outputs.debug_database))
    except (Damaged, BadInput, CompilerFailure) as error:
        outputs.model.unlink()
        raise CompilerFailure(f"what Vela wrote cannot be used: {error}") from None
    placed = place(model.graphs, compiled, read_output(outputs.log))
    placements, on_npu = list(placed.values()), {each for each in placed if placed[each].offloaded}
    on_cpu = len(placed) - len(on_npu)
    verdict, listing = check_streams(streams, settings.accelerator)
    files = [outputs.model, outputs.summary, outputs.layers, outputs.debug_database, outputs.log]
    if listing:
        files.append(job.folder / "command_stream.txt")
        files[-1].write_text(listing, encoding="utf-8")
    checks = (
        _offload_check(placements, everything=settings.offload == "all"),
        performance.estimate_check(totals, layers, model.graphs, on_npu, settings),
        verdict,
    )
    return Artifact(
        model=model,
        files=tuple(files),
        checks=checks,
        metrics=performance.metrics(totals) | {"npu_operators": len(on_npu), "cpu_operators": on_cpu},
        details=performance.details(totals, layers) | offload_details(placements),
    )


def programs_of(build: Build) -> list[Program]:
    """The command streams of a build's main graph, for `verify`."""
    assert build.model is not None
    outputs = Outputs.find(build.folder)
    compiled = parse(outputs.model.read_bytes())
    return next(iter(programs(compiled, as_tflite(build.model).graphs, read_output(outputs.debug_database))), [])


def _offload_check(placements: Sequence[Placement], everything: bool) -> Check:
    on_cpu = [each for each in placements if not each.offloaded]
    passed = not (everything and on_cpu) and len(on_cpu) < len(placements)
    text = f"{len(placements) - len(on_cpu)} of {len(placements)} operators run on the NPU"
    text += ", and all were asked for" if everything and on_cpu else ""
    return Check.of("offload", passed, "estimated", "\n".join([text, *(f"On the CPU: {each}" for each in on_cpu)]))
