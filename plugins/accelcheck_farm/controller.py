"""On the xdist controller: takes in files from remote workers, records durations, and accounts for every case."""

import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Generator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import pytest

from accelcheck.pytest_front import uses_accelcheck
from accelcheck_farm import checkout, hosts

DURATIONS = "accelcheck/durations"
_LONG_SECONDS = 1.0


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.ours = uses_accelcheck(config)
        self.specs: list[Any] = []
        self.collected: dict[str, None] = {}
        self.finished: set[str] = set()
        self.seconds: dict[str, float] = defaultdict(float)
        self.cases: set[str] = set()

    @cached_property
    def durations(self) -> dict[str, float]:
        """Of the long cases of earlier runs."""
        stored = self.config.cache.get(DURATIONS, {}) if hasattr(self.config, "cache") else {}
        return dict(stored["seconds"]) if isinstance(stored, dict) and stored.get("format") == 1 else {}

    @cached_property
    def manifest(self) -> dict[str, str]:
        return checkout.manifest(self.config)

    @cached_property
    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="accelcheck-farm-"))

    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self.specs = list(specs)
        if self.ours:
            given = self.config.invocation_params.args
            if self.config.getoption("numprocesses") and any(arg.partition("=")[0] == "--tx" for arg in given):
                raise pytest.UsageError("-n replaces the workers of --tx with local ones; use -d")
            hosts.require_reachable(self.specs)

    def pytest_configure_node(self, node: Any) -> None:
        spec = node.gateway.spec
        if not spec.popen or spec.chdir:
            node.workerinput |= {"accelcheck_host": hosts.name(spec), "accelcheck_files": self.manifest}
        if self.durations and self.config.getoption("dist") == "load":
            node.workerinput["accelcheck_durations"] = self.durations
            # In xdist's larger batches, one worker would get all the long cases.
            self.config.option.maxschedchunk = self.config.option.maxschedchunk or 1

    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self.collected |= dict.fromkeys(ids)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self.ours |= "accelcheck" in getattr(node, "workeroutput", {})
        if error and self.ours:
            hosts.move_if_unreachable(node.gateway, self.specs)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.ours |= hasattr(report, "accelcheck_run")
        self.seconds[report.nodeid] += report.duration
        if report.when not in ("setup", "call"):
            self.finished.add(report.nodeid)
        if hasattr(report, "accelcheck") and not report.skipped:
            self.cases.add(report.nodeid)
        if (contents := vars(report).pop("accelcheck_contents", None)) is not None:
            self._take_in(report, contents)

    def _take_in(self, report: pytest.TestReport, contents: dict[str, bytes]) -> None:
        result = json.loads(vars(report)["accelcheck"])
        host = result["details"]["host"] = vars(report)["node"].workerinput["accelcheck_host"]
        kept = report.failed or self.config.getoption("accel_waves")
        for label, remote in list(result["files"].items()):
            if label in contents:
                place = self.folder / ("kept" if kept else "passed")
                place.mkdir(exist_ok=True)
                local = Path(tempfile.mkdtemp(prefix="", dir=place), PurePosixPath(remote).name)
                local.write_bytes(contents[label])
                now = result["files"][label] = str(local)
            else:
                del result["files"][label]
                now = result["details"].setdefault("files_left", {})[label] = f"{host}:{remote}"
            report.sections = [(title, text.replace(remote, now)) for title, text in report.sections]
        vars(report)["accelcheck"] = json.dumps(result)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        outcome = yield
        if self.ours and not (session.shouldfail or session.shouldstop):
            for nodeid in [nodeid for nodeid in self.collected if nodeid not in self.finished]:
                path = nodeid.partition("::")[0]
                message = f"{nodeid} was collected, but no worker reported its end"
                # The same stage as in xdist's report of a crash.
                lost = pytest.TestReport(nodeid, (path, None, path), {}, "failed", message, "???")  # type: ignore[arg-type]
                self.config.hook.pytest_runtest_logreport(report=lost)
        return outcome

    def pytest_sessionfinish(self) -> None:
        if self.cases and hasattr(self.config, "cache"):
            known = self.durations | {nodeid: round(self.seconds[nodeid], 2) for nodeid in self.cases}
            long = {nodeid: seconds for nodeid, seconds in known.items() if seconds >= _LONG_SECONDS}
            self.config.cache.set(DURATIONS, {"format": 1, "seconds": long})

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        if "folder" in vars(self):
            shutil.rmtree(self.folder / "passed" if (self.folder / "kept").exists() else self.folder, True)
