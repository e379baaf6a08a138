"""In each xdist worker: refuses to run stale tests, puts long cases first, and sends files home."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytest

from accelcheck.pytest_front import uses_accelcheck
from accelcheck_farm import checkout

LARGEST_FILE = 64 << 20


def longest_first(ids: list[str], durations: Mapping[str, float], workers: int) -> list[int]:
    """An order of `ids`. Cases with no duration keep theirs."""
    order = sorted(range(len(ids)), key=lambda index: -durations.get(ids[index], 0.0))
    if len(ids) < 2 * workers or not durations.keys() & ids:
        return order
    # xdist deals the first two cases to one worker, the next two to the next, and so on.
    return [order[rank] for each in range(workers) for rank in (each, 2 * workers - 1 - each)] + order[2 * workers :]


def _keep_pipes_from_forks(config: pytest.Config) -> None:
    """A forked child that outlived a killed worker would hold its connection open, and xdist would wait for ever."""
    interactor: Any = next(each for each in config.pluginmanager.get_plugins() if hasattr(each, "sendevent"))
    pipes = interactor.channel.gateway._io
    numbers = [getattr(pipes, name).fileno() for name in ("infile", "outfile", "sock") if hasattr(pipes, name)]

    def let_go() -> None:
        with Path(os.devnull).open("r+b") as nothing:
            for number in numbers:
                os.dup2(nothing.fileno(), number, inheritable=False)

    os.register_at_fork(after_in_child=let_go)


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.given: dict[str, Any] = vars(config)["workerinput"]
        self.host: str | None = self.given.get("accelcheck_host")
        """None for a worker that shares the controller's folders."""

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        ids, durations = [item.nodeid for item in items], self.given.get("accelcheck_durations", {})
        items[:] = [items[index] for index in longest_first(ids, durations, self.given["workercount"])]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        if not uses_accelcheck(self.config):
            return
        vars(self.config)["workeroutput"]["accelcheck"] = True
        _keep_pipes_from_forks(self.config)
        if self.host and (
            stale := checkout.differences(self.given["accelcheck_files"], checkout.manifest(self.config))
        ):
            more = f", and {len(stale) - 10} more" if len(stale) > 10 else ""
            raise pytest.UsageError(
                f"the worker {self.host} is refused, as its checkout in {self.config.rootpath} is not the "
                f"controller's: {', '.join(stale[:10])}{more}"
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if "accelcheck" in vars(self.config)["workeroutput"]:
            vars(report)["accelcheck_run"] = True
        if self.host and (sent := getattr(report, "accelcheck", None)):
            paths = {label: Path(path) for label, path in json.loads(sent)["files"].items()}
            vars(report)["accelcheck_contents"] = {
                label: path.read_bytes()
                for label, path in paths.items()
                if path.is_file() and path.stat().st_size <= LARGEST_FILE
            }

    @pytest.hookimpl(trylast=True, specname="pytest_runtest_logreport")
    def pytest_runtest_logreport_sent(self, report: pytest.TestReport) -> None:
        """pytest keeps every report until the run ends."""
        vars(report).pop("accelcheck_contents", None)
