"""What kind of failure a case had. Each entry's message starts with its category, which is how Allure sorts it."""

from pathlib import Path
from typing import Any

from accelcheck import BadInput, Check, Result
from accelcheck.plugin import read_json

WRONG_OUTPUT = "Wrong output"
THROUGHPUT = "Throughput"
RESOURCES = "Resources"
COMPILER_CRASH = "Compiler crash"
INFRASTRUCTURE = "Infrastructure"
BAD_INPUT = "Bad input"
OTHER = "Other failure"
TEST_ERROR = "Test error"
KNOWN_FAULT = "Known fault"
NOT_RUN = "Not run"

_STATUSES = {
    WRONG_OUTPUT: "failed",
    THROUGHPUT: "failed",
    "Hang": "failed",
    "Protocol": "failed",
    RESOURCES: "failed",
    "Offload": "failed",
    COMPILER_CRASH: "failed",
    OTHER: "failed",
    INFRASTRUCTURE: "broken",
    BAD_INPUT: "broken",
    TEST_ERROR: "broken",
    NOT_RUN: "unknown",
    KNOWN_FAULT: "skipped",
}
# Causes before their effects: a design that hangs also gives too few outputs.
_BY_CHECK = {
    "compile": COMPILER_CRASH,
    "liveness": "Hang",
    "protocol": "Protocol",
    "command-stream": "Protocol",
    "outputs": WRONG_OUTPUT,
    "throughput": THROUGHPUT,
    "offload": "Offload",
    "resources": RESOURCES,
    "timing": RESOURCES,
}


def status_of(category: str) -> str:
    return _STATUSES[category]


def merged(path: Path) -> list[dict[str, Any]]:
    """The user's own rules in a categories.json, if any, and then ours."""
    listed = read_json(path) if path.exists() else []
    if not isinstance(listed, list) or not all(isinstance(rule, dict) and "name" in rule for rule in listed):
        raise BadInput(f"{path}: not a list of Allure categories, each with a name")
    # This pattern suits Allure 2, which matches a whole message, and Allure 3.
    ours = [
        {"name": name, "matchedStatuses": [status], "messageRegex": rf"^{name}\. [\s\S]*"}
        for name, status in _STATUSES.items()
    ]
    return [rule for rule in listed if rule["name"] not in _STATUSES] + ours


def of_checks(failed: list[Check], result: Result) -> str:
    names = {check.name for check in failed}
    for name, category in _BY_CHECK.items():
        if name in names:
            return category
    if "baseline" in names:
        return THROUGHPUT if result.details["baseline"]["slower"] else RESOURCES
    return OTHER
