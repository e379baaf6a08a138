"""The records of one case, what its test has said of their checks, and the result that they add up to."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NoReturn

from accelcheck.errors import BadInput, choose
from accelcheck.results.check import Check, CheckFailed
from accelcheck.results.record import Record, Subject
from accelcheck.results.result import Result
from accelcheck.support.progress import Stopwatch

_DIAGNOSIS = ("wrong_layer", "failing_cycle", "mismatches", "output_elements")
"""Details that explain one failure, and so must all come from one record."""
_CLOSED = (
    "this bench or build belongs to a test that has ended, and its files are gone. "
    "Compile in each test; what is slow is cached"
)


def _refuse_skipped(check: Check) -> None:
    raise CheckFailed(f"{check.name} was not checked: {check.message}")


def _holds(check: Check, pattern: str | None) -> bool:
    """With the check's name before its message, or without."""
    return any(re.search(pattern or "", text) for text in (check.message, str(check)))


def _refuse_other_ending(checks: Sequence[Check], match: str | None) -> NoReturn:
    __tracebackhide__ = True
    if failed := [check for check in checks if check.failed]:
        raise CheckFailed(f"{failed[0].name} failed, but not with {match!r}: {failed[0].message}")
    last = checks[-1]
    ending = "passed" if last.status == "passed" else "was not checked"
    raise CheckFailed(f"{last.name} was expected to fail, but {ending}: {last.message}")


class Logbook:
    def __init__(self, on_skipped: Callable[[Check], None] = _refuse_skipped) -> None:
        """`on_skipped` is called when a check that could not run is asserted. A script must not pass then."""
        self.records: list[Record] = []
        self.stopwatch = Stopwatch()
        self.asserted: list[Check] = []
        self.is_closed = False
        """Set when its test has ended. Nothing would read a later record."""
        self._on_skipped = on_skipped

    def require_open(self) -> None:
        if self.is_closed:
            raise BadInput(_CLOSED)

    def open(self, subject: Subject) -> Record:
        self.require_open()
        self.records.append(Record(subject))
        return self.records[-1]

    @property
    def checks(self) -> list[Check]:
        return [check for record in self.records for check in record.checks]

    @property
    def faults(self) -> list[Check]:
        """The failed checks that fail a test even if it does not assert them."""
        causes = {check.name for record in self.records for check in record.expected}
        return [check for record in self.records for check in record.faults if check.follows not in causes]

    def assert_passed(self, checks: Iterable[Check]) -> None:
        """Raise CheckFailed, with every failure among `checks`."""
        __tracebackhide__ = True
        checks = list(checks)
        self.asserted += checks
        if failed := [check for check in checks if check.failed]:
            raise CheckFailed("\n".join(map(str, failed)), failed)
        for check in checks:
            if check.status == "skipped":
                self._on_skipped(check)

    def assert_fails(self, records: Sequence[Record], names: Sequence[str], match: str | None) -> None:
        """Each named check must have failed in one of `records`, and is then no longer a fault of the test."""
        __tracebackhide__ = True
        if not names:
            raise BadInput('assert_fails needs the name of a check, such as "outputs"')
        for given in names:
            name = choose("check", given, {check.name for record in records for check in record.checks})
            named = [(record, check) for record in records for check in record.checks if check.name == name]
            meant = [(record, check) for record, check in named if check.failed and _holds(check, match)]
            for record, check in meant:
                record.expected.append(check)
                self.asserted.append(check)
            if not meant:
                _refuse_other_ending([check for _, check in named], match)

    @property
    def _diagnosed(self) -> Record | None:
        """The record whose failure the result explains: the first that the test did not expect."""
        explained = [record for record in self.records if any(key in record.details for key in _DIAGNOSIS)]
        return min(explained, key=lambda record: not record.faults, default=None)

    @property
    def waves_are_due(self) -> bool:
        return bool(self._diagnosed and self._diagnosed.make_waves)

    def write_waves(self) -> Path | None:
        """Of the failure that the result explains."""
        return self._diagnosed.write_waves() if self._diagnosed else None

    def merged(self, subject: Subject) -> Record:
        """All records as one. Of a metric, a detail or a file that several have, the last stands."""
        whole = Record(subject, self.checks)
        for record in self.records:
            whole.metrics |= record.metrics
            whole.add_details({key: value for key, value in record.details.items() if key not in _DIAGNOSIS})
            whole.files |= record.files
            whole.used |= record.used
        if diagnosed := self._diagnosed:
            whole.add_details({key: value for key, value in diagnosed.details.items() if key in _DIAGNOSIS})
            whole.files |= diagnosed.files
        return whole

    def result(self, subject: Subject, seed: int, case: str, again: str) -> Result:
        whole = self.merged(subject)
        return Result(
            case=case or subject.model or "design",
            target=subject.target,
            backend=subject.backend,
            model=subject.model,
            seed=seed,
            checks=tuple(whole.checks),
            metrics=whole.metrics,
            seconds={stage: round(seconds, 4) for stage, seconds in self.stopwatch.seconds.items()},
            details=whole.details,
            again=again,
            files={label: str(path) for label, path in whole.files.items()},
            used=tuple(sorted(whole.used)),
        )
