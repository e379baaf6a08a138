"""Gathers the results on the controller, and prints the table. It imports nothing more until a result arrives."""

from __future__ import annotations

import json
import textwrap
from collections import Counter
from typing import TYPE_CHECKING

import pytest

from accelcheck.pytest_front import options

if TYPE_CHECKING:
    from accelcheck.result import Result

_MOST_ROWS = 200


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.results: list[tuple[str, Result]] = []
        self.failed: set[str] = set()
        """The tests that failed in any phase, or whose worker died."""
        self.unmet: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.add(report.nodeid)
        if sent := getattr(report, "accelcheck", None):
            from accelcheck import registry
            from accelcheck.pytest_front import conftests
            from accelcheck.result import Result

            if not self.results:
                for plugin in self.config.pluginmanager.get_plugins():
                    conftests.adopt(self.config, plugin)
            result, expected = Result.from_json(json.loads(sent)), hasattr(report, "wasxfail")
            self.results.append((f"x{'passed' if report.passed else 'failed'}" if expected else report.outcome, result))
            registry.plugins().hook.accelcheck_report(result=result)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """What was required must have run, even if no selected test asks for it."""
        if session.exitstatus == pytest.ExitCode.OK and not self.config.getoption("collectonly"):
            used = {word.lower() for _, result in self.results for word in result.used}
            self.unmet = [word for word in options.listed(self.config, "require") if word.lower() not in used]
            if self.unmet:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.results:
            terminalreporter.section("accelcheck")
            for line in self._lines():
                terminalreporter.line(line)
            for name in options.went_elsewhere(self.config):
                warning = (
                    f"WARNING: --{name} belongs to another plugin or a conftest here. accelcheck reads --accel-{name}."
                )
                terminalreporter.line(warning, yellow=True, bold=True)
            for name in self._idle_targets():
                warning = f"WARNING: no case ran on {name}. Does the target have the `marker` of these tests?"
                terminalreporter.line(warning, yellow=True, bold=True)
        for word in self.unmet:
            terminalreporter.line(f"FAILED: {word} is required, but no case used it", red=True, bold=True)

    def _idle_targets(self) -> list[str]:
        from accelcheck import registry

        used = {result.target for _, result in self.results}
        asked = [] if self.failed else options.listed(self.config, "target")
        return [name for name in asked if registry.target(name).name not in used]

    def _lines(self) -> list[str]:
        from accelcheck.tables import printable, table

        results = [("failed" if each.case in self.failed else outcome, each) for outcome, each in self.results]
        results.sort(key=lambda each: each[1].case)
        shown = results
        if len(results) > _MOST_ROWS and self.config.get_verbosity() < 1:
            shown = [each for each in results if each[0] == "failed"]
        header = ("case", "test", "evidence", "outputs", "cycles a frame", "estimate", "rate")
        lines = [table(header, (_row(*each) for each in shown)), ""] if shown else []
        if len(shown) < len(results):
            lines.append(f"{len(results) - len(shown)} cases that did not fail are not listed; -v lists them.")
        # The baseline has its own lines.
        checks = [check for _, result in results for check in result.checks if check.name != "baseline"]
        skipped = Counter(textwrap.shorten(str(check), 300) for check in checks if check.status == "skipped")
        lines += [printable(f"Skipped {count}x {reason}") for reason, count in skipped.most_common(20)]
        evidence = Counter(result.evidence for outcome, result in results if outcome != "skipped")
        counts = ", ".join(f"{count} {kind}" for kind, count in evidence.most_common()) or "none ran"
        lines.append(f"Evidence of {len(results)} cases: {counts}.")
        if unlisted := self.failed - {result.case for _, result in results}:
            lines.insert(-1, f"Failed with no result to list: {len(unlisted)} more.")
        if any("simulation" in result.used for _, result in results):
            for word, name in (("vivado", "Vivado"), ("board", "A board")):
                lines[-1] += f" {name} ran in {sum(word in each.used for _, each in results)} of {len(results)} cases."
        return lines


def _row(outcome: str, result: Result) -> tuple[str | None, ...]:
    outputs = result.check("outputs")
    measured, estimated = (result.metrics.get(f"{kind}_cycles_per_frame") for kind in ("measured", "estimated"))
    if failed := sorted({check.name for check in result.checks if check.status == "failed"}):
        outcome += f" ({', '.join(failed)}{'' if outcome == 'failed' else ' failed'})"
    return (
        result.case.partition("::")[2],
        outcome,
        None if outcome == "skipped" else result.evidence,
        outputs.message.partition(". ")[0][:60] if outputs and outputs.status != "skipped" else "not checked",
        f"{measured:,.1f}" if measured else None,
        f"{estimated:,.0f}" if estimated else None,
        f"{estimated / measured:.3f}" if measured and estimated else None,
    )
