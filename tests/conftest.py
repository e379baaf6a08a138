import os
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
NO_CORPUS = "ACCELCHECK_CORPUS is not set"


@pytest.fixture(scope="session")
def corpus():
    """Real files from outside the project."""
    if not os.environ.get("ACCELCHECK_CORPUS"):
        pytest.skip(NO_CORPUS)
    return Path(os.environ["ACCELCHECK_CORPUS"]).absolute()


@pytest.fixture
def cli(capfd):
    """Runs `accelcheck` in this process, and returns its exit status and all that it printed."""
    from accelcheck.cli import main

    def run(*arguments):
        status = main([str(each) for each in arguments])
        return status, "".join(capfd.readouterr())

    return run


def pytest_configure():
    from accelcheck import cache
    from accelcheck.support import tools

    # pytester moves HOME, and the runs that it starts must still find the tools and the builds.
    os.environ["ACCELCHECK_TOOLS"] = str(tools.root())
    os.environ["ACCELCHECK_CACHE"] = str(cache.root())
    if corpus := os.environ.get("ACCELCHECK_CORPUS"):
        os.environ["ACCELCHECK_CORPUS"] = str(Path(corpus).absolute())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _unskipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _unskipped((yield))


def _unskipped(report):
    """CI installs every tool, so there a skip means that one is missing. The corpus is no tool, and may be absent."""
    is_skip = report.skipped and not hasattr(report, "wasxfail") and NO_CORPUS not in report.longrepr[2]
    if os.environ.get("ACCELCHECK_NO_SKIPS") and is_skip:
        report.outcome, report.longrepr = "failed", f"a skip is a failure here: {report.longrepr[2]}"
    return report
