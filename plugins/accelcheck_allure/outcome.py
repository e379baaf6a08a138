"""How a case ended, from its pytest reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

from accelcheck import Result
from accelcheck_allure import categories

PHASES = ("setup", "call", "teardown")


@dataclass(frozen=True)
class Outcome:
    status: str
    category: str | None = None
    message: str = ""
    trace: str = ""


def in_category(category: str, message: str, trace: str = "") -> Outcome:
    return Outcome(categories.status_of(category), category, f"{category}. {message}", trace)


def outcome_of(reports: Sequence[pytest.TestReport], result: Result | None, gathered: Mapping[str, Any]) -> Outcome:
    """`gathered` is allure-pytest's own record of the test, if one arrived."""
    if failed := next((report for report in reports if report.failed), None):
        return _failure(failed, result, gathered)
    if skipped := next((report for report in reports if report.skipped), None):
        if hasattr(skipped, "wasxfail"):
            return in_category(categories.KNOWN_FAULT, skipped.wasxfail or "expected to fail", skipped.longreprtext)
        reason = skipped.longrepr[2] if isinstance(skipped.longrepr, tuple) else skipped.longreprtext
        return Outcome("skipped", None, reason.removeprefix("Skipped: "))
    if any(report.when == "call" and report.passed for report in reports):
        return Outcome("passed")
    return in_category(categories.NOT_RUN, f"The run ended {'during' if reports else 'before'} this case.")


def _failure(report: pytest.TestReport, result: Result | None, gathered: Mapping[str, Any]) -> Outcome:
    trace = str(report.longrepr)
    if report.when not in PHASES:
        return in_category(categories.INFRASTRUCTURE, trace)
    raised = getattr(getattr(report.longrepr, "reprcrash", None), "message", trace)
    if result and result.error and hasattr(report, "accelcheck"):
        lab = result.error.get("blame") == "lab"
        return in_category(categories.INFRASTRUCTURE if lab else categories.BAD_INPUT, result.error["message"], trace)
    # A limit that was never asserted, or a failure that was expected, is not why the test failed.
    failed = [check for check in result.checks if check.status == "failed"] if result else []
    asserted = [check for check in failed if check.message.partition("\n")[0] in raised]
    if result and asserted:
        return in_category(categories.of_checks(asserted, result), "\n".join(map(str, asserted)), trace)
    return in_category(categories.TEST_ERROR if gathered.get("status") == "broken" else categories.OTHER, raised, trace)
