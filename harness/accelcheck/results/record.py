"""What one build or one run has found. Only its owner writes to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accelcheck.results.check import LIMITS, Check

NO_BACKEND = "rtl"
"""Stands for the backend of hardware that none made."""
_GATHERED = ("versions", "tables", "dims")
"""Details to which several parts each add entries."""


@dataclass(frozen=True)
class Subject:
    """What was built, and by what."""

    target: str | None = None
    backend: str = NO_BACKEND
    model: str | None = None
    model_is_built_in: bool = False


@dataclass(eq=False)
class Record:
    subject: Subject
    checks: list[Check] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    """Logs and waves, by label."""
    used: set[str] = field(default_factory=set)
    """The `--require` words that were really exercised."""
    expected: list[Check] = field(default_factory=list)
    """The failures that the test asked for with `assert_fails`."""
    make_waves: Callable[[], Path | None] | None = None
    """Waves take a second build of the simulator, so they wait until someone will keep them."""

    @property
    def by_name(self) -> dict[str, Check]:
        """Of several checks of one name the latest, unless an earlier one failed and is no limit."""
        latest = {check.name: check for check in self.checks}
        return latest | {check.name: check for check in self.checks if check.failed and check.name not in LIMITS}

    @property
    def faults(self) -> list[Check]:
        """The failed checks that fail a test even if it does not assert them."""
        causes = {check.name for check in self.expected}
        failed = [check for check in self.checks if check.failed and check.name not in LIMITS]
        return [check for check in failed if check not in self.expected and check.follows not in causes]

    @property
    def verdicts(self) -> list[Check]:
        """The checks that ran. That a model compiled is no verdict on it."""
        ran = [check for check in self.checks if check.status != "skipped"]
        return [check for check in ran if check.failed or check.name != "compile"]

    def put(self, check: Check) -> None:
        """Add a check. It takes the place of an earlier one of its name, unless that failed."""
        if not any(each.failed for each in self.checks if each.name == check.name):
            self.revise(check)
        elif check not in self.checks:
            self.checks.append(check)

    def revise(self, check: Check) -> None:
        """Say more about a check, or judge it anew, whatever it said before."""
        names = [each.name for each in self.checks]
        if check.name in names:
            self.checks[names.index(check.name)] = check
        else:
            self.checks.append(check)

    def add_details(self, details: Mapping[str, Any]) -> None:
        for key, value in details.items():
            if key in _GATHERED:
                value = {**self.details.get(key, {}), **value}
            elif key == "dropped_options":
                value = list(dict.fromkeys([*self.details.get(key, ()), *value]))
            self.details[key] = value

    def write_waves(self) -> Path | None:
        make, self.make_waves = self.make_waves, None
        if make and (path := make()):
            self.files["waves"] = path
        return self.files.get("waves")
