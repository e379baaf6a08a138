"""Collects and runs the cases. Under xdist this works in each worker, and sends results on the reports."""

import json
import os
import re
import shlex
import shutil
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest

from accelcheck.errors import AccelcheckError, ToolError, choose
from accelcheck.flow.bench import Bench
from accelcheck.flow.logbook import Logbook
from accelcheck.models.axes import parse_dims
from accelcheck.plugin import registry
from accelcheck.pytest_front import options
from accelcheck.pytest_front.conftests import adopt
from accelcheck.pytest_front.matrix import Filter, argument_names, expand
from accelcheck.pytest_front.options import is_ours
from accelcheck.pytest_front.outcomes import STATE, CaseState
from accelcheck.pytest_front.selection import Pair, Selection
from accelcheck.results.check import CheckFailed
from accelcheck.support.tables import printable

_LEFT_OUT = pytest.mark.skip(reason="left out by accelcheck's selection")
_NOT_REPEATED = ("target", "backend", "waves", "update-baseline")


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except AccelcheckError as error:
        raise pytest.UsageError(str(error)) from None


class Cases:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def pytest_plugin_registered(self, plugin: object) -> None:
        adopt(self.config, plugin)

    @cached_property
    def selection(self) -> Selection:
        targets, backends = (options.listed(self.config, name) for name in ("target", "backend"))
        return Selection(targets, backends, re.findall(r"\w+", self.config.getoption("markexpr")))

    @cached_property
    def filter(self) -> Filter:
        return Filter.parse(
            options.listed(self.config, "model"), options.listed(self.config, "bits"), self.settings["dims"]
        )

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {
            "engine": choose("engine", self.config.getoption("accel_engine") or "native", registry.ENGINES),
            "require": registry.requirements(options.listed(self.config, "require")),
            "dims": parse_dims(options.listed(self.config, "dim")),
            "waves": self.config.getoption("accel_waves"),
            "line_coverage": self.config.getoption("accel_line_coverage"),
        }

    def pytest_sessionstart(self) -> None:
        """A misspelt option stops the run here, before any worker starts."""
        with as_usage_error():
            _ = self.selection, self.filter, self.settings

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        marks, pairs = list(metafunc.definition.iter_markers()), None
        try:
            if "accel" in metafunc.fixturenames:
                only = [
                    registry.find_backend(name).name for mark in marks if mark.name == "backends" for name in mark.args
                ]
                pairs = self.selection.for_test([mark.name for mark in marks], only)
                _parametrize(metafunc, ["accel"], [pytest.param(pair, id=pair.id) for pair in pairs], indirect=True)
            for mark in (mark for mark in marks if mark.name == "accelcheck_matrix"):
                if pairs == []:
                    _parametrize(metafunc, argument_names(mark, metafunc), [])
                else:
                    _parametrize(metafunc, *expand(mark, metafunc, self.filter))
        except AccelcheckError as error:
            raise pytest.Collector.CollectError(f"{metafunc.definition.nodeid}: {error}") from None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        ours = [item for item in items if is_ours(item)]
        left_out = {item for item in ours if _LEFT_OUT.mark in item.own_markers}
        if ours and len(left_out) == len(ours) and options.any_given(self.config):
            raise pytest.UsageError("no selected test fits the given targets, backends, models and bits")
        if ours and "target" in options.went_elsewhere(self.config):
            with as_usage_error():
                self.selection.refuse_if_lost(str(self.config.getoption("--target", "")))
        if not re.search(r"\bslow\b", self.config.getoption("markexpr")):
            named = [arg.partition("::")[2] for arg in self.config.args]
            slow = [item for item in ours if item.get_closest_marker("slow") and item not in left_out]
            unasked = [item for item in slow if not {item.name, item.name.partition("[")[0]}.intersection(named)]
            self.config.hook.pytest_deselected(items=unasked)
            left_out.update(unasked)
        items[:] = [item for item in items if item not in left_out]

    def bench(self, request: pytest.FixtureRequest) -> Bench:
        pair, item = getattr(request, "param", None), request.node
        # The test's name and not its path, so that the seed is the same from any folder.
        seed = zlib.crc32(f"{item.name}/{self.config.getoption('accel_seed') or 0}".encode())
        base = request.getfixturevalue("tmp_path_factory").getbasetemp()
        folder = base / f"accelcheck-{zlib.crc32(item.nodeid.encode()):08x}-{seed:08x}"
        state = item.stash.setdefault(STATE, CaseState([]))
        logbook = state.bench.logbook if state.benches else Logbook(on_skipped=lambda check: None)
        target, backend = (pair.target, pair.backend) if pair else (None, None)
        state.benches.append(Bench(target, backend, seed=seed, folder=folder, logbook=logbook, **self.settings))
        return state.benches[-1]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if call.excinfo and isinstance(call.excinfo.value, AccelcheckError) and not self.config.getoption("fulltrace"):
            _end_at(call.excinfo.tb, item.path)
        report = yield
        if call.excinfo and isinstance(call.excinfo.value, CheckFailed) and hasattr(report.longrepr, "reprtraceback"):
            # No line of the test raises for a check that it did not assert, and pytest would remark on that.
            report.longrepr.reprtraceback.extraline = None  # type: ignore[union-attr]
        if not is_ours(item) and STATE not in item.stash:
            return report
        state = item.stash.get(STATE, None)
        ends_case = report.when == "call" or (report.when == "setup" and not report.passed)
        if ends_case and not (state and state.in_test):
            vars(report)["accelcheck_on_target"] = pair_of(item) is not None
        if state and ends_case and not state.in_test:
            self._send_result(item, state, report)
        elif report.failed:
            report.sections.append(("accelcheck", printable(f"Again: {self.again(item)}")))
        if state and report.when == "teardown":
            # pytest holds every item to the end of the run, and must not hold its arrays and builds too.
            del item.stash[STATE]
            state.bench.logbook.is_closed = True
            used = [bench.folder for bench in state.benches if "folder" in vars(bench)]
            if used and not state.keeps_folder and not report.failed:
                shutil.rmtree(used[0], ignore_errors=True)
        return report

    def _send_result(self, item: pytest.Item, state: CaseState, report: pytest.TestReport) -> None:
        bench = state.bench
        state.keeps_folder = report.failed or bench.waves or bench.line_coverage
        state.judged_records = len(bench.logbook.records)
        if report.failed:
            bench.logbook.write_waves()
        axes = {name.lower() for record in bench.records for name in record.details.get("dims", ())}
        # A case that an error stopped may not have got as far as noting its axes.
        result = bench.result(item.nodeid, self.again(item, None if state.error else axes))
        if error := state.error:
            blame = "lab" if isinstance(error, ToolError) else "input"
            result = replace(result, error={"kind": type(error).__name__, "message": str(error), "blame": blame})
        sent = result.to_json()
        # A string, because xdist loses a report that holds anything but builtins.
        vars(report)["accelcheck"] = json.dumps(sent)
        # JUnit XML takes these from the teardown's report, or from this one if both failed.
        properties = [("evidence", result.evidence), *sent["metrics"].items()]
        if failed := result.failed_checks:
            properties.append(("failed_checks", ", ".join(failed)))
        item.user_properties += properties
        report.user_properties += properties
        if report.failed:
            report.sections.append(("accelcheck", printable(f"{result.waves}\nAgain: {result.again}".strip())))

    def describe(self, item: pytest.Item) -> dict[str, Any]:
        if not is_ours(item):
            return {"again": self.command(item, [])}
        pair = pair_of(item)
        model = item.callspec.params.get("model") if hasattr(item, "callspec") else None
        return {
            "target": pair and pair.target.name,
            "backend": pair and pair.backend.name,
            "model": getattr(model, "name", None),
            "sweep": any(item.get_closest_marker(name) for name in ("operators", "rewrites")),
            "again": self.again(item),
        }

    def again(self, item: pytest.Item, axes: set[str] | None = None) -> str:
        """The command that repeats this case alone, from the folder that this run started in.

        `axes` are the case's symbolic ones, if they are known. A size for any other would fail that run.
        """
        given = {name: value for name, value in options.given(self.config).items() if name not in _NOT_REPEATED}
        if "update-baseline" in options.given(self.config):
            del given["baseline"]
        if axes is not None:
            given["dim"] = [f"{name}={size}" for name, size in self.settings["dims"].items() if name.lower() in axes]
        if pair := pair_of(item):
            own = pair.backend.name == pair.target.backend
            given |= {"target": pair.target_option, "backend": None if own else pair.backend.name}
        # Another backend that the whole run required cannot run in this one case.
        others = registry.backends().keys() - {pair and pair.backend.name} if "require" in given else set()
        given["require"] = sorted(self.settings["require"] - others)
        texts = {name: ",".join(value) if isinstance(value, list) else value for name, value in given.items()}
        return self.command(item, [f"--accel-{name}={text}" for name, text in texts.items() if text])

    def command(self, item: pytest.Item, flags: list[str]) -> str:
        path = os.path.relpath(item.path, self.config.invocation_params.dir)
        return shlex.join(["pytest", f"{path}::{item.nodeid.partition('::')[2]}", *flags])


def _end_at(traceback: TracebackType | None, path: Path) -> None:
    """Our errors' messages say it all, so the frames below the test's own file are noise."""
    last = None
    while traceback:
        last = traceback if Path(traceback.tb_frame.f_code.co_filename) == path else last
        traceback = traceback.tb_next
    if last:
        last.tb_next = None


def pair_of(item: pytest.Item) -> Pair | None:
    pair = item.callspec.params.get("accel") if hasattr(item, "callspec") else None
    return pair if isinstance(pair, Pair) else None


def _parametrize(metafunc: pytest.Metafunc, names: list[str], rows: list[Any], indirect: bool = False) -> None:
    # With no row pytest would report a skipped test. This one is dropped after collection instead.
    metafunc.parametrize(names, rows or [pytest.param(*[None] * len(names), marks=_LEFT_OUT)], indirect=indirect)
