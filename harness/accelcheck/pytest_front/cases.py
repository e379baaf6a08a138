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

from accelcheck import registry
from accelcheck.bench import Bench
from accelcheck.errors import AccelcheckError, CompilerFailure, MissingTool, ToolError, Unsupported, choose
from accelcheck.pytest_front import conftests, options
from accelcheck.pytest_front.matrix import Filter, argument_names, expand
from accelcheck.pytest_front.plugin import FIXTURES
from accelcheck.pytest_front.selection import Pair, Selection
from accelcheck.result import Check
from accelcheck.tables import printable

BENCH = pytest.StashKey[Bench]()
_ERROR = pytest.StashKey[Exception]()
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
        self.in_test = False
        """A report that is made meanwhile is a subtest's, and not the end of the case."""

    def pytest_plugin_registered(self, plugin: object) -> None:
        conftests.adopt(self.config, plugin)

    @cached_property
    def selection(self) -> Selection:
        targets, backends = (options.listed(self.config, name) for name in ("target", "backend"))
        return Selection(targets, backends, re.findall(r"\w+", self.config.getoption("markexpr")))

    @cached_property
    def filter(self) -> Filter:
        return Filter.parse(options.listed(self.config, "model"), options.listed(self.config, "bits"))

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {
            "engine": choose("engine", self.config.getoption("accel_engine") or "native", registry.ENGINES),
            "require": registry.requirements(options.listed(self.config, "require")),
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
                only = [registry.backend(name).name for mark in marks if mark.name == "backends" for name in mark.args]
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
        bench = Bench(pair and pair.target, pair and pair.backend, seed=seed, folder=folder, **self.settings)
        bench.on_skipped = lambda check: None
        item.stash[BENCH] = bench
        return bench

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        with self._outcome_of_errors(item):
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        self.in_test = True
        try:
            with self._outcome_of_errors(item):
                yield
        finally:
            self.in_test = False
        bench = item.stash.get(BENCH, None)
        if bench and bench.asserted and all(check.status == "skipped" for check in bench.asserted):
            pytest.skip(str(bench.asserted[0]))

    @contextmanager
    def _outcome_of_errors(self, item: pytest.Item) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except AccelcheckError as error:
            bench = item.stash.get(BENCH, None)
            if self._may_skip(error, bench):
                if bench:
                    # A design that was found wrong stays so, though the test did not get as far as its assertion.
                    bench.assert_passed(_unasserted_faults(bench))
                    bench.record(Check.skipped("outputs" if bench.checks else "compile", str(error)))
                pytest.skip(str(error))
            if not isinstance(error, CompilerFailure):
                item.stash[_ERROR] = error
            raise

    def _may_skip(self, error: AccelcheckError, bench: Bench | None) -> bool:
        if isinstance(error, MissingTool):
            return not self.settings["require"] & {error.needed_for, bench and bench.backend and bench.backend.name}
        # A matrix holds models that some backends cannot take. A user's own file was meant to be checked.
        return isinstance(error, Unsupported) and bool(bench and bench.model and bench.model.path is None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if call.excinfo and isinstance(call.excinfo.value, AccelcheckError) and not self.config.getoption("fulltrace"):
            _end_at(call.excinfo.tb, item.path)
        report = yield
        bench = None if self.in_test else item.stash.get(BENCH, None)
        if bench and (report.when == "call" or (report.when == "setup" and not report.passed)):
            result = bench.result(item.nodeid, self.again(item), error := item.stash.get(_ERROR, None))
            if result.error:
                result = replace(
                    result, error={**result.error, "blame": "lab" if isinstance(error, ToolError) else "input"}
                )
            sent = result.to_json()
            # A string, because xdist loses a report that holds anything but builtins.
            vars(report)["accelcheck"] = json.dumps(sent)
            # JUnit XML takes these from the teardown's report, or from this one if both failed.
            properties = [("evidence", result.evidence), *sent["metrics"].items()]
            item.user_properties += properties
            report.user_properties += properties
            if report.failed:
                report.sections.append(("accelcheck", printable(f"{result.waves}\nAgain: {result.again}".strip())))
            vars(item)["accelcheck_keep"] = report.failed or bench.waves or bench.line_coverage
        elif report.failed and is_ours(item):
            report.sections.append(("accelcheck", printable(f"Again: {self.again(item)}")))
        if bench and report.when == "teardown":
            # pytest holds every item to the end of the run, and must not hold its arrays and builds too.
            del item.stash[BENCH]
            if not vars(item).get("accelcheck_keep") and "folder" in vars(bench):
                shutil.rmtree(bench.folder, ignore_errors=True)
        return report

    def again(self, item: pytest.Item) -> str:
        """The command that repeats this case alone, from the folder that this run started in."""
        given = {name: value for name, value in options.given(self.config).items() if name not in _NOT_REPEATED}
        if "update-baseline" in options.given(self.config):
            del given["baseline"]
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


def _unasserted_faults(bench: Bench) -> list[Check]:
    failed = (check for check in bench.checks if check.status == "failed" and check not in bench.asserted)
    return [check for check in failed if check.name in ("outputs", "protocol", "liveness", "command-stream")]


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


def is_ours(item: pytest.Item) -> bool:
    fixtures = getattr(item, "fixturenames", ())
    return any(name in fixtures for name in FIXTURES) or bool(item.get_closest_marker("accelcheck_matrix"))


def _parametrize(metafunc: pytest.Metafunc, names: list[str], rows: list[Any], indirect: bool = False) -> None:
    # With no row pytest would report a skipped test. This one is dropped after collection instead.
    metafunc.parametrize(names, rows or [pytest.param(*[None] * len(names), marks=_LEFT_OUT)], indirect=indirect)
