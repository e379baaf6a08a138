"""The end of a command that checks a case: its files, its printed verdict and its exit status."""

from contextlib import contextmanager
from typing import TYPE_CHECKING

from accelcheck.errors import ToolError
from accelcheck.plugin import registry
from accelcheck.results.result import Result
from accelcheck.support.progress import log
from accelcheck.support.tables import printable, table

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from pathlib import Path

    from accelcheck.flow.bench import Bench
    from accelcheck.flow.build import Build
    from accelcheck.flow.out_folder import OutFolder
    from accelcheck.flow.run import Run

_COVERAGE = {
    "threshold_coverage": "of threshold steps",
    "accumulator_coverage": "of accumulator ranges",
    "fifo_coverage": "of FIFOs full and empty",
    "line_coverage": "of lines",
    "toggle_coverage": "of toggles",
}


def open_out_folder(path: Path | None, given: Mapping[str, Path]) -> OutFolder | None:
    """`given` holds the files that the run reads, each under the stem of the out file that has its role."""
    from accelcheck.flow.out_folder import OutFolder

    return OutFolder(path, given) if path else None


def conclude(bench: Bench, result: Result, out: OutFolder | None, build: Build | None, run: Run | None) -> int:
    """Write, print and report a result. Returns the exit status."""
    waves = "Give --out DIR to keep the waves" if bench.logbook.waves_are_due and not out else ""
    if out:
        with _unless_failed(result):
            result = out.write(result, build, run)
            waves = (out.promising_waves(result) if bench.logbook.waves_are_due else result).waves
    print(printable(_described(result, waves)), flush=True)
    # They take a build of their own, which the verdict need not wait for.
    if out and waves and bench.logbook.waves_are_due:
        with _unless_failed(result):
            if path := bench.logbook.write_waves():
                result = out.add_waves(result, path)
    registry.plugins().hook.accelcheck_report(result=result)
    return 0 if result.verdict == "passed" else 1


@contextmanager
def _unless_failed(result: Result) -> Iterator[None]:
    """A file that cannot be written stops the command, but must not hide a fault that was found."""
    try:
        yield
    except (ToolError, OSError) as error:
        if result.verdict != "failed":
            raise
        log.warning("%s", error)


def _described(result: Result, waves: str) -> str:
    parts = [
        f"{title}\n{table(rows[0], rows[1:])}\n" for title, rows in result.details.get("tables", {}).items() if rows
    ]
    if (host := result.details.get("host_nodes")) and not result.check("offload"):
        parts.append(f"On the host: {', '.join(host)}\n")
    if reached := [
        f"{result.metrics[name]:.0%} {words}" for name, words in _COVERAGE.items() if name in result.metrics
    ]:
        parts.append(f"Reached: {', '.join(reached)}\n")
    for check in result.checks:
        evidence = "" if check.status == "skipped" or check.name == "compile" else f" [{check.evidence}]"
        parts.append(f"{check.status:8}{check}{evidence}".replace("\n", "\n        "))
    if result.verdict == "failed":
        if waves:
            parts.append(f"{waves}.")
        parts.append(f"Again: {result.again}")
    verdict = "NOT VERIFIED, as no check could run" if result.verdict == "skipped" else result.verdict.upper()
    outputs = result.check("outputs")
    unchecked = "" if outputs and outputs.status != "skipped" else "; outputs were not checked"
    return "\n".join([*parts, f"{verdict}: {result.case}, evidence {result.evidence}{unchecked}"])
