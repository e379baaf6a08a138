"""Gathers the results on the controller, and prints the table. It imports nothing more until a result arrives."""

import json
import textwrap
from collections import Counter
from typing import TYPE_CHECKING

import pytest

from accelcheck.pytest_front import options

if TYPE_CHECKING:
    from accelcheck.results.result import Result

_MOST_ROWS = 200


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.results: list[tuple[str, Result]] = []
        self.failed: set[str] = set()
        """The tests that failed in any phase, or whose worker died."""
        self.ran: dict[bool, list[bool]] = {}
        """Whether each case ran and was not skipped: under True those on a target, and under False the others."""
        self.problems: dict[str, str] = {}
        """Why the run fails though no case did, by the option that says so."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.add(report.nodeid)
        if hasattr(report, "accelcheck_on_target"):
            self.ran.setdefault(report.accelcheck_on_target, []).append(
                not report.skipped or hasattr(report, "wasxfail")
            )
        if sent := getattr(report, "accelcheck", None):
            from accelcheck.plugin import registry
            from accelcheck.pytest_front.conftests import adopt
            from accelcheck.results.result import Result

            if not self.results:
                for plugin in self.config.pluginmanager.get_plugins():
                    adopt(self.config, plugin)
            result, expected = Result.from_json(json.loads(sent)), hasattr(report, "wasxfail")
            self.results.append((f"x{'passed' if report.passed else 'failed'}" if expected else report.outcome, result))
            registry.plugins().hook.accelcheck_report(result=result)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """What was required or named must have run, even if no selected test asks for it."""
        only_lists = self.config.getoption("collectonly") or self.config.getoption("setuponly", False)
        if session.exitstatus != pytest.ExitCode.OK or only_lists:
            return
        used = {word.lower() for _, result in self.results for word in result.used}
        for word in options.listed(self.config, "require"):
            if word.lower() not in used:
                self.problems[f"--require {word}"] = f"{word} is required, but no case used it"
        sized = {name.lower() for _, result in self.results for name in result.details.get("dims", ())}
        for name in (each.rpartition("=")[0].strip() for each in options.listed(self.config, "dim")):
            if name.lower() not in sized:
                known = f" Known: {', '.join(sorted(sized))}" if sized else ""
                self.problems[f"--dim {name}"] = f"--dim names {name!r}, but no case's model has that axis.{known}"
        named = ", ".join(options.listed(self.config, "target") + options.listed(self.config, "backend"))
        # A user's own RTL or a rewrite says nothing about a target.
        ran = self.ran.get(True) or self.ran.get(False)
        if named and ran and not any(ran):
            self.problems[named] = f"every case was skipped, so nothing was checked on {named}"
        if self.problems:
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
        for problem in self.problems.values():
            terminalreporter.line(f"FAILED: {problem}", red=True, bold=True)

    def _idle_targets(self) -> list[str]:
        from accelcheck.plugin import registry

        used = {result.target for _, result in self.results}
        asked = [] if self.failed else options.listed(self.config, "target")
        return [name for name in asked if registry.find_target(name).name not in used]

    def _lines(self) -> list[str]:
        from accelcheck.support.tables import printable, table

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
        dropped = Counter(
            f"{name}, which {result.backend} does not know"
            for _, result in results
            for name in result.details.get("dropped_options", ())
        )
        lines += [printable(f"Dropped {count}x the option {what}") for what, count in dropped.most_common()]
        if unlisted := self.failed - {result.case for _, result in results}:
            lines.append(f"Failed with no result to list: {len(unlisted)} more.")
        return [*lines, _evidence(results)]


def _evidence(results: list[tuple[str, Result]]) -> str:
    from accelcheck.plugin import registry

    evidence = Counter(result.evidence for outcome, result in results if outcome != "skipped")
    counts = ", ".join(f"{count} {kind}" for kind, count in evidence.most_common()) or "none ran"
    sentences = [f"Evidence of {len(results)} cases: {counts}."]
    if any("simulation" in result.used for _, result in results):
        for word, stage in registry.stages().items():
            if stage.counted_as:
                count = sum(word in result.used for _, result in results)
                sentences.append(f"{stage.counted_as} ran in {count} of {len(results)} cases.")
    return " ".join(sentences)


def _row(outcome: str, result: Result) -> tuple[str | None, ...]:
    outputs = result.check("outputs")
    measured, estimated = (result.metrics.get(f"{kind}_cycles_per_frame") for kind in ("measured", "estimated"))
    if failed := result.failed_checks:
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
