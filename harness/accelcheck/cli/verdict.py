"""The end of a command that checks a case: its files, its printed verdict and its exit status."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accelcheck import registry
from accelcheck.result import Result
from accelcheck.tables import printable, table

if TYPE_CHECKING:
    from accelcheck.build import Build
    from accelcheck.outfiles import OutFolder
    from accelcheck.run import Run

_COVERAGE = {
    "threshold_coverage": "of threshold steps",
    "accumulator_coverage": "of accumulator ranges",
    "fifo_coverage": "of FIFOs full and empty",
    "line_coverage": "of lines",
    "toggle_coverage": "of toggles",
}


def conclude(result: Result, out: OutFolder | None, build: Build | None, run: Run | None) -> int:
    """Write, report and print a result. Returns the exit status."""
    if out:
        result = out.write(result, build, run)
    registry.plugins().hook.accelcheck_report(result=result)
    print(printable(_described(result, kept=bool(out))))
    return 0 if result.verdict == "passed" else 1


def _described(result: Result, kept: bool) -> str:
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
        if result.waves:
            parts.append(f"{result.waves}." if kept else "Give --out DIR to keep the waves.")
        parts.append(f"Again: {result.again}")
    verdict = "NOT VERIFIED, as no check could run" if result.verdict == "skipped" else result.verdict.upper()
    outputs = result.check("outputs")
    unchecked = "" if outputs and outputs.status != "skipped" else "; outputs were not checked"
    return "\n".join([*parts, f"{verdict}: {result.case}, evidence {result.evidence}{unchecked}"])
