"""Expected failures, read from a TOML file. They are strict, so that a fault that was mended is noticed."""

import re
from collections.abc import Generator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, Field

from accelcheck.errors import CheckFailed, CompilerFailure
from accelcheck.pytest_front.cases import BENCH, as_usage_error, is_ours
from accelcheck.pytest_front.matrix import spelled
from accelcheck.userfiles import Schema, read_toml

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
    fails: re.Pattern[str] = re.compile("")
    """Found in the failure's message, so that another failure of the same case is not excused."""
    reason: Annotated[str, Field(min_length=1)]
    strict: bool = True
    """False for a fault that shows only on some processors or inputs."""

    def covers(self, item: pytest.Item, backend: str, version: str) -> bool:
        names = (item.name, item.name.partition("[")[0])
        if not _matches(backend.lower(), self.backend.lower()) or not any(_matches(each, self.case) for each in names):
            return False
        facts = _facts(item)
        conditions = self.when if isinstance(self.when, list) else [self.when]
        return any(_holds(each, facts) for each in conditions) and self._has_version(version)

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
    bench = item.stash.get(BENCH, None)
    if report.when != "call" or not bench or not bench.backend or item.config.getoption("runxfail"):
        return report
    name, path = bench.backend.name, _path(item)
    version = bench.details.get("versions", {}).get(name, "")
    faults = [each for each in item.config.stash.get(_FILES, {}).get(path, ()) if each.covers(item, name, version)]
    if call.excinfo and isinstance(call.excinfo.value, CheckFailed | CompilerFailure):
        if fault := next((each for each in faults if each.fails.search(str(call.excinfo.value))), None):
            report.outcome = "skipped"
            vars(report)["wasxfail"] = f"known fault of {name}: {fault.reason}"
    elif report.passed and (fault := next((each for each in faults if each.strict), None)):
        report.outcome = "failed"
        report.longrepr = (
            f"This passes on {name} {version}, but {path} expects a fault. End its `versions` there: {fault.reason}"
        )
    return report
