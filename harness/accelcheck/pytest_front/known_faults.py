"""Expected failures, read from a TOML file. They are strict, so that a fault that was mended is noticed."""

import re
import sys
from collections.abc import Generator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, Field

from accelcheck.errors import CompilerFailure
from accelcheck.flow.logbook import Logbook
from accelcheck.pytest_front.cases import as_usage_error
from accelcheck.pytest_front.matrix import spelled
from accelcheck.pytest_front.options import is_ours
from accelcheck.pytest_front.outcomes import STATE
from accelcheck.results.check import Check, CheckFailed
from accelcheck.results.record import NO_BACKEND
from accelcheck.support.userfiles import Schema, read_toml

_FILES = pytest.StashKey[dict[Path, tuple["Fault", ...]]]()
_Scalar = bool | int | float | str
_Condition = dict[str, _Scalar | list[_Scalar]]


def _specifier(text: str) -> str:
    SpecifierSet(text)
    return text


class Fault(Schema):
    backend: str
    """A name, in which `*` stands for any text."""
    versions: Annotated[str, AfterValidator(_specifier)] = ""
    """As pip writes a range. Empty for all."""
    case: str
    """The test's name, with or without its id, in which `*` stands for any text."""
    when: _Condition | list[_Condition] = Field(default_factory=dict)
    """The values that some parameters must have. Of a list of tables, any one."""
    unless_cpu_has: tuple[str, ...] = ()
    """Features as /proc/cpuinfo names them. It does not apply on a processor that has any of them."""
    check: str = ""
    """The one check that it excuses. Without it, the first failed check that `fails` describes."""
    fails: re.Pattern[str] = re.compile("")
    """Found in that check's message, so that another failure of the same check is not excused."""
    reason: Annotated[str, Field(min_length=1)]
    strict: bool = True
    """False for a fault that shows only on some processors or inputs."""

    def covers(self, item: pytest.Item, backend: str, version: str) -> bool:
        names = (item.name, item.name.partition("[")[0])
        if not _matches(backend.lower(), self.backend.lower()) or not any(_matches(each, self.case) for each in names):
            return False
        if self.unless_cpu_has and _cpu_features().intersection(self.unless_cpu_has):
            return False
        facts = _facts(item)
        conditions = self.when if isinstance(self.when, list) else [self.when]
        return any(_holds(each, facts) for each in conditions) and self._has_version(version)

    def describes(self, check: Check, finding: str) -> bool:
        is_meant = self.check.lower() in ("", check.name.lower())
        return is_meant and any(self.fails.search(text) for text in (finding, f"{check.name}: {finding}"))

    def _has_version(self, version: str) -> bool:
        # A backend may say more after its number, such as the version of a front end.
        number = version.partition(" ")[0]
        try:
            return not self.versions or SpecifierSet(self.versions).contains(Version(number).base_version)
        except InvalidVersion:
            return False


class _FaultFile(Schema):
    format: Literal[1] = 1
    fault: tuple[Fault, ...] = ()


@cache
def _cpu_features() -> frozenset[str]:
    return frozenset(Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else ())


def _matches(name: str, pattern: str) -> bool:
    # A case's id is in square brackets, which must not be read as a set of characters.
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _facts(item: pytest.Item) -> dict[str, Any]:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return {**getattr(parameters.get("model"), "facts", {}), **parameters}


def _holds(condition: _Condition, facts: Mapping[str, Any]) -> bool:
    return all(
        name in facts and str(spelled(facts[name])).lower() in [str(each).lower() for each in allowed]
        for name, given in condition.items()
        for allowed in [given if isinstance(given, list) else [given]]
    )


def _path(item: pytest.Item) -> Path:
    given = item.config.getoption("accel_known_faults")
    return item.config.invocation_params.dir / given if given else item.path.with_name("known_faults.toml")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    asked = config.getoption("accel_known_faults")
    paths = {_path(item) for item in items if is_ours(item)}
    with as_usage_error():
        config.stash[_FILES] = {path: read_toml(path, _FaultFile).fault for path in paths if asked or path.exists()}


# Innermost, so that every other plugin sees the final outcome.
@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    state = item.stash.get(STATE, None)
    if report.when != "call" or state is None or item.config.getoption("runxfail"):
        return report
    logbook, path = state.bench.logbook, _path(item)
    if not (entries := item.config.stash.get(_FILES, {}).get(path, ())):
        return report
    versions = state.bench.result().details.get("versions", {})
    backends = {state.subject.backend, *(record.subject.backend for record in logbook.records)} - {NO_BACKEND}
    covering = {
        name: [each for each in entries if each.covers(item, name, versions.get(name, ""))] for name in sorted(backends)
    }
    if call.excinfo and isinstance(call.excinfo.value, CheckFailed | CompilerFailure):
        if reasons := _excuses(_failures(logbook, call.excinfo.value, state.subject.backend), covering):
            report.outcome = "skipped"
            vars(report)["wasxfail"] = "; ".join(reasons)
    elif report.passed and not state.in_test:
        missed = [(name, each) for name, faults in covering.items() for each in faults if each.strict]
        if missed:
            name, fault = missed[0]
            passes = f"This passes on {name} {versions.get(name, '')}"
            report.outcome = "failed"
            report.longrepr = f"{passes}, but {path} expects a fault. End its `versions` there: {fault.reason}"
    return report


def _failures(logbook: Logbook, error: CheckFailed | CompilerFailure, latest: str) -> list[tuple[str, Check]]:
    """All that fails the case, asserted or not, each with the backend that it is a failure of."""
    checks = logbook.faults
    if isinstance(error, CheckFailed):
        if not error.checks:
            return []  # The test itself is wrong, as when it expects a failure that did not come.
        checks += error.checks
    elif not any(check.message == str(error) for check in checks):
        checks.append(Check("compile", "failed", "estimated", str(error)))
    owners = {id(check): record.subject.backend for record in logbook.records for check in record.checks}
    names = {check.name for check in checks}
    return [(owners.get(id(check), latest), check) for check in checks if check.follows not in names]


def _excuses(failures: Sequence[tuple[str, Check]], covering: Mapping[str, Sequence[Fault]]) -> list[str]:
    """The reasons why every one of the failures is expected. Empty if any is not."""
    excused: dict[int, str] = {}  # By entry, the one check that it has been used for.
    reasons = []
    for backend, check in failures:
        for finding in check.findings or [check.message]:
            free = [each for each in covering.get(backend, ()) if excused.get(id(each), check.name) == check.name]
            fault = next((each for each in free if each.describes(check, finding)), None)
            if fault is None:
                return []
            excused[id(fault)] = check.name
            reasons.append(f"known fault of {backend}: {fault.reason}")
    return list(dict.fromkeys(reasons))
