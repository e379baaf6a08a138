"""One compile with Vela, and the checks on what it wrote."""

from collections.abc import Sequence
from pathlib import Path

from accelcheck.backend import Artifact, Job
from accelcheck.checks.offload import Placement, offload_check, offload_details
from accelcheck.errors import BadInput, CompilerFailure
from accelcheck.result import Check
from accelcheck_vela import performance
from accelcheck_vela.compiler import run_vela
from accelcheck_vela.offload import place
from accelcheck_vela.programs import programs
from accelcheck_vela.report import read_layers, read_totals
from accelcheck_vela.settings import settings_of
from accelcheck_vela.stream.commands import Undecodable
from accelcheck_vela.stream.operations import Wait
from accelcheck_vela.stream.program import Program
from accelcheck_vela.stream.verifier import verify
from accelcheck_vela.tflite.graph import Damaged, parse
from accelcheck_vela.tflite.operators import as_tflite

_MOST_FINDINGS = 5


def compile_for_npu(job: Job) -> Artifact:
    model, settings = as_tflite(job.model), settings_of(job.target, job.options)
    outputs = run_vela(model.content, model.path.stem if model.path else "model", settings, job.folder)
    try:
        compiled = parse(outputs.model.read_bytes())
        totals, layers = read_totals(outputs.summary), read_layers(outputs.layers)
        streams = programs(compiled, model.graphs, _text(outputs.debug_database))
    except (Damaged, BadInput, CompilerFailure) as error:
        outputs.model.unlink()
        raise CompilerFailure(f"what Vela wrote cannot be used: {error}") from None
    placed = place(model.graphs, compiled, _text(outputs.log))
    placements, on_npu = list(placed.values()), [each for each in placed if placed[each].offloaded]
    on_cpu = len(placed) - len(on_npu)
    listing = job.folder / "command_stream.txt"
    checks = (
        _offload_check(placements, everything=settings.offload == "all"),
        performance.estimate_check(totals, layers, on_npu, on_cpu, settings),
        stream_check(streams, settings.accelerator, listing),
    )
    return Artifact(
        model=model,
        files=tuple(
            each for each in (outputs.model, outputs.summary, outputs.layers, outputs.log, listing) if each.exists()
        ),
        checks=checks,
        metrics=performance.metrics(totals) | {"npu_operators": len(on_npu), "cpu_operators": on_cpu},
        details=performance.details(totals, layers) | offload_details(placements),
    )


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _offload_check(placements: Sequence[Placement], everything: bool) -> Check:
    check = offload_check(placements, "the NPU")
    if everything and not all(each.offloaded for each in placements):
        return Check.of("offload", False, "estimated", f"all were asked for, but {check.message}")
    return check


def stream_check(streams: Sequence[Sequence[Program]], accelerator: str | None, listing: Path) -> Check:
    """Verifies each stream, and writes their operations and every finding to `listing`."""
    if not streams:
        return Check.skipped("command-stream", "nothing runs on the NPU, so there is no command stream")
    try:
        results = [result for graph in streams for result in verify(graph, accelerator)]
    except Undecodable as error:
        return Check.skipped("command-stream", str(error))
    pages = (f"Stream {number}, {each.listing()}" for number, each in enumerate(results))
    listing.write_text("\n".join(pages), encoding="utf-8")
    findings = [
        (f"stream {number}, " if len(results) > 1 else "") + result.describe(finding)
        for number, result in enumerate(results)
        for finding in result.findings
    ]
    if findings:
        more = [f"And {len(findings) - _MOST_FINDINGS} more, in {listing.name}."] * (len(findings) > _MOST_FINDINGS)
        return Check.of("command-stream", False, "estimated", "\n".join(findings[:_MOST_FINDINGS] + more))
    count = sum(not isinstance(operation, Wait) for each in results for operation in each.operations)
    text = f"{count:,} operations: bounds, alignment, block dependencies, waits and data flow are sound"
    return Check.of("command-stream", True, "estimated", text)
