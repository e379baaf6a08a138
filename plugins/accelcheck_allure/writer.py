"""On the controller: follows the run, and opens the Allure folder once it is known to use accelcheck."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from accelcheck.pytest_front import run_problems, uses_accelcheck

if TYPE_CHECKING:
    from accelcheck_allure.folder import Folder


class Writer:
    def __init__(self, config: pytest.Config, path: Path) -> None:
        self.config, self.path = config, path
        self.folder: Folder | None = None
        self.collected: Sequence[str] = ()
        self.uncollected: dict[str, str] = {}
        self.early: list[pytest.TestReport] = []
        """Crashes from before any worker said what the cases are."""

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["accelcheck_relays"] = bool(self.folder) or uses_accelcheck(self.config)
        node.workerinput["accelcheck_remote"] = not node.gateway.spec.popen or bool(node.gateway.spec.chdir)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.collected = ids

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.collected = [item.nodeid for item in session.items]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.uncollected[report.nodeid] = report.longreprtext

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        announced = vars(report).pop("accelcheck_cases", None)
        if announced and not self.folder:
            self._open(json.loads(announced))
        if self.folder:
            self.folder.add(report)
        elif report.failed:
            self.early.append(report)

    def _open(self, facts: dict[str, Any]) -> Folder:
        from accelcheck_allure.categories import TEST_ERROR
        from accelcheck_allure.folder import Folder

        self.folder = Folder(self.path, (self.config.getoption("accel_engine") or "native").lower())
        self.folder.expect(facts)
        for nodeid, text in self.uncollected.items():
            self.folder.add_error(nodeid or "collection", TEST_ERROR, f"Its tests were not collected:\n{text}")
        for report in self.early:
            self.folder.add(report)
        return self.folder

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self.folder and not (uses_accelcheck(self.config) and (self.collected or self.uncollected)):
            return
        from accelcheck_allure.categories import INFRASTRUCTURE

        folder = self.folder or self._open({nodeid: {} for nodeid in self.collected})
        folder.close()
        for title, problem in run_problems(self.config).items():
            folder.add_error(title, INFRASTRUCTURE, problem)
        cut_short = session.exitstatus == pytest.ExitCode.INTERRUPTED and (folder.waiting or folder.running)
        if session.exitstatus != pytest.ExitCode.OK and not folder.any_failed and not cut_short:
            folder.add_error(
                "pytest", INFRASTRUCTURE, f"No case failed, but pytest's status is {session.exitstatus:d}."
            )
