"""`--baseline`. Each worker judges its own cases, and only the controller touches the file."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from accelcheck.errors import BadInput
from accelcheck.flow import baseline
from accelcheck.pytest_front.outcomes import STATE
from accelcheck.pytest_front.summary import Summary
from accelcheck.results.result import Result
from accelcheck.support.tables import printable

_MOST_LINES = 20


class Baselines:
    def __init__(self, config: pytest.Config, summary: Summary | None) -> None:
        """A worker has no `summary`."""
        self.config, self.summary = config, summary
        self.updating = config.getoption("accel_update_baseline")
        if not config.getoption("accel_baseline"):
            raise BadInput("--update-baseline needs --baseline FILE")
        self.path = config.invocation_params.dir / Path(config.getoption("accel_baseline")).expanduser()
        if summary is None:
            # A worker on another host need not have the file.
            text, self.root, self.folder = vars(config)["workerinput"]["accelcheck_baseline"]
            self.stored = baseline.Baseline.model_validate_json(text)
        else:
            self.stored = baseline.Baseline.read(self.path, self.updating)
            self.root, self.folder = str(config.rootpath.resolve()), str(self.path.parent.resolve())
        self.updated = ""

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["accelcheck_baseline"] = (self.stored.model_dump_json(), self.root, self.folder)

    def _key(self, nodeid: str) -> str:
        path, _, test = nodeid.partition("::")
        return f"{os.path.relpath(Path(self.root, path), self.folder)}::{test}"

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        try:
            yield
        except AssertionError:
            # The layer that moved often explains a failed throughput check.
            self._judge(item)
            raise
        self._judge(item)

    def _judge(self, item: pytest.Item) -> None:
        """A failed `baseline` then fails the case, as any fault does."""
        state = item.stash.get(STATE, None)
        if state is None or self.updating:
            return
        check, details = self.stored.judge(self._key(item.nodeid), state.bench.result())
        if check:
            baseline.record_judgement(state.bench, check, details)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.summary and self.updating and not self.config.getoption("collectonly"):
            passed = {self._key(each.case): each for outcome, each in self.summary.results if outcome == "passed"}
            for nodeid in self.summary.failed:
                passed.pop(self._key(nodeid), None)
            try:
                self.updated = f"Baseline {self.path}: {baseline.update(self.path, passed)}."
            except (BadInput, OSError) as error:
                self.updated = f"FAILED to update the baseline: {error}"
                session.exitstatus = pytest.ExitCode.USAGE_ERROR

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.updated:
            terminalreporter.line(self.updated, bold=True)
        if self.summary and not self.updating:
            for line in _remarks([result for _, result in self.summary.results], self.config.get_verbosity() > 0):
                terminalreporter.line(printable(line))


def _remarks(results: list[Result], in_full: bool) -> list[str]:
    judged = [each.details["baseline"] for each in results if "baseline" in each.details]
    groups = {
        "Worse than the baseline": [f"{each['key']}: {text}" for each in judged for text in each.get("worse", ())],
        "Better than the baseline (--update-baseline accepts it)": [
            f"{each['key']}: {text}" for each in judged for text in each.get("better", ())
        ],
        "In the baseline, but not measured": [
            f"{each['key']}: {', '.join(each['unmeasured'])}" for each in judged if each.get("unmeasured")
        ],
        "No entry in the baseline (--update-baseline adds it)": [each["key"] for each in judged if not each["entry"]],
    }
    lines = [f"Baseline: {sum(each['entry'] for each in judged)} of {len(judged)} cases have an entry."]
    for title, found in ((title, found) for title, found in groups.items() if found):
        shown = sorted(found)[: None if in_full else _MOST_LINES]
        lines += [f"{title}:", *(f"  {each}" for each in shown)]
        lines += [f"  and {len(found) - len(shown)} more; -v lists them"] * (len(shown) < len(found))
    return lines
