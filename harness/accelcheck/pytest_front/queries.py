"""Answers about a pytest run, for reporters and schedulers. Nothing heavy is imported until accelcheck is in use."""

from typing import Any

import pytest

from accelcheck.pytest_front import options

CASES, SUMMARY = "accelcheck-cases", "accelcheck-summary"
"""The names under which two parts of the plugin register."""


def uses_accelcheck(config: pytest.Config) -> bool:
    """Certain only after collection, which an xdist controller never does."""
    return config.pluginmanager.has_plugin(CASES) or options.any_given(config)


def describe(item: pytest.Item) -> dict[str, Any]:
    """What is known of a test before it runs, in a run that uses accelcheck: at least `again`, its command."""
    cases: Any = item.config.pluginmanager.get_plugin(CASES)
    return cases.describe(item)


def run_problems(config: pytest.Config) -> dict[str, str]:
    """On the controller, once the run has finished: why it fails though no case did, by the option that says so."""
    summary: Any = config.pluginmanager.get_plugin(SUMMARY)
    return summary.problems
