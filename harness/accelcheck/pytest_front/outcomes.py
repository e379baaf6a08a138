"""Decides how a case ends. A check that failed fails it, whether the test asserted that check or not."""

import unittest
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from accelcheck.errors import AccelcheckError, CompilerFailure, MissingTool, Unsupported
from accelcheck.flow.bench import Bench
from accelcheck.pytest_front import options
from accelcheck.results.check import Check, CheckFailed
from accelcheck.results.record import Subject


@dataclass
class CaseState:
    benches: list[Bench]
    """One for each of our fixtures that the test uses. They share a logbook."""
    error: AccelcheckError | None = None
    """What stopped the case, where that was no failed check."""
    in_test: bool = False
    """A report that is made meanwhile is a subtest's, and not the end of the case."""
    judged_records: int = 0
    keeps_folder: bool = False

    @property
    def bench(self) -> Bench:
        """The one that the result is named for: one with a target, else one that was used."""
        return min(self.benches, key=lambda bench: (bench.target is None, not bench.records))

    @property
    def subject(self) -> Subject:
        """Of the latest build on any of the benches."""
        records = self.bench.logbook.records
        return records[-1].subject if records else self.bench.subject


STATE = pytest.StashKey[CaseState]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    with _judging_errors(item):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    __tracebackhide__ = True
    with _judging_errors(item), _in_test(item):
        yield
    if state := item.stash.get(STATE, None):
        logbook = state.bench.logbook
        _fail_for(logbook.faults)
        if logbook.asserted and all(check.status == "skipped" for check in logbook.asserted):
            pytest.skip(str(logbook.asserted[0]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None]:
    """A fixture may run frames as it ends."""
    __tracebackhide__ = True
    yield
    if state := item.stash.get(STATE, None):
        later = state.bench.logbook.records[state.judged_records :]
        _fail_for([check for record in later for check in record.faults])


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """unittest reports a skip by a way of its own, past the hooks above."""
    report = yield
    state = item.stash.get(STATE, None)
    if state and not state.in_test and report.skipped and not hasattr(report, "wasxfail") and _faults(item):
        report.outcome, report.longrepr = "failed", "\n".join(map(str, _faults(item)))
    return report


@contextmanager
def _in_test(item: pytest.Item) -> Iterator[None]:
    __tracebackhide__ = True
    state = item.stash.get(STATE, CaseState([]))
    state.in_test = True
    try:
        yield
    finally:
        state.in_test = False


@contextmanager
def _judging_errors(item: pytest.Item) -> Iterator[None]:
    """A design that was found wrong stays so, though the test skips or stops before its assertion."""
    __tracebackhide__ = True
    try:
        yield
    except pytest.skip.Exception, unittest.SkipTest:
        _fail_for(_faults(item))
        raise
    except Exception as error:
        state = item.stash.get(STATE, None)
        if isinstance(error, AccelcheckError) and _may_skip(error, item):
            _fail_for(_faults(item))
            if state:
                state.bench.record(Check.skipped("outputs" if state.bench.logbook.checks else "compile", str(error)))
            pytest.skip(str(error))
        expects_other = any("raises" in mark.kwargs for mark in item.iter_markers("xfail"))
        if expects_other and not isinstance(error, CheckFailed | CompilerFailure):
            _fail_for(_faults(item))
        if state and isinstance(error, AccelcheckError) and not isinstance(error, CompilerFailure):
            state.error = error
        for check in _faults(item):
            if check.message not in str(error):
                error.add_note(str(check))
        raise


def _faults(item: pytest.Item) -> list[Check]:
    state = item.stash.get(STATE, None)
    return state.bench.logbook.faults if state else []


def _fail_for(faults: Sequence[Check]) -> None:
    __tracebackhide__ = True
    if not faults:
        return
    lines = [str(check) for check in faults]
    if names := dict.fromkeys(repr(check.name) for check in faults if not check.follows and check.name != "baseline"):
        lines.append(f"A failed check fails its test. If this is meant, say so with assert_fails({', '.join(names)}).")
    raise CheckFailed("\n".join(lines), faults) from None


def _may_skip(error: AccelcheckError, item: pytest.Item) -> bool:
    state = item.stash.get(STATE, None)
    if isinstance(error, MissingTool):
        required = {word.lower() for word in options.listed(item.config, "require")}
        needed_for = {error.needed_for, state.subject.backend if state else ""}
        return required.isdisjoint(word.lower() for word in needed_for)
    # A matrix holds models that some backends cannot take. A user's own file was meant to be checked.
    return isinstance(error, Unsupported) and state is not None and state.subject.model_is_built_in
