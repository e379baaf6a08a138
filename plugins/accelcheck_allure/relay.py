"""Where tests run: puts what allure-pytest gathers on the reports, so that the controller writes it all."""

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import allure_commons
import attrs
import pytest
from allure_commons.logger import AllureFileLogger, AllureMemoryLogger

from accelcheck.pytest_front import describe, uses_accelcheck

LARGEST_ATTACHMENT = 16 << 20
_LOG_ENDS = 1 << 19
_TEXT_SUFFIXES = (".log", ".txt", ".rpt", ".csv", ".json", ".toml")


class _Gathered(AllureMemoryLogger):  # type: ignore[misc]
    @allure_commons.hookimpl  # type: ignore[untyped-decorator]
    def report_attached_file(self, source: str, file_name: str) -> None:
        self.attachments[file_name] = Path(source).read_bytes()


class Relay:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.gathered: _Gathered | None = None
        self.announced = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if not uses_accelcheck(self.config):
            return (yield)
        plugins = allure_commons.plugin_manager
        loggers = [each for each in plugins.get_plugins() if isinstance(each, AllureFileLogger)]
        for logger in loggers:
            plugins.unregister(logger)
        self.gathered = _Gathered()
        plugins.register(self.gathered)
        try:
            return (yield)
        finally:
            plugins.unregister(self.gathered)
            self.gathered = None
            for logger in loggers:
                plugins.register(logger)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self.gathered is None:
            return report
        if not self.announced:
            # xdist tells the controller only the ids. With these it can place a case that never reports.
            vars(report)["accelcheck_cases"] = json.dumps({each.nodeid: describe(each) for each in item.session.items})
            self.announced = True
        if sent := getattr(report, "accelcheck", None):
            # Read now: a passing case's files are gone after its teardown.
            for label, path in json.loads(sent)["files"].items():
                _attach(label, Path(path))
        if report.when == "teardown":
            vars(report)["accelcheck_allure"] = self._parcel(self.gathered)
        return report

    def _parcel(self, gathered: _Gathered) -> tuple[str, dict[str, bytes]]:
        """Text and bytes only, because xdist loses a report that holds anything but builtins."""
        listener: Any = self.config.pluginmanager.get_plugin("allure_listener")
        test = attrs.asdict(listener.allure_logger.get_test(None), filter=lambda _, value: bool(value))
        data = {"test": test, "containers": gathered.test_containers, "globals": gathered.globals}
        text, files = json.dumps(data, default=str), gathered.attachments
        gathered.test_containers, gathered.globals, gathered.attachments = [], [], {}
        return text, {
            name: body.encode(errors="replace") if isinstance(body, str) else bytes(body)
            for name, body in files.items()
        }


def _attach(label: str, path: Path) -> None:
    attach = allure_commons.plugin_manager.hook.attach_data
    size = path.stat().st_size if path.is_file() else None
    if size is not None and path.suffix in _TEXT_SUFFIXES:
        with path.open("rb") as file:
            text = file.read(_LOG_ENDS)
            if size > 2 * _LOG_ENDS:
                text += f"\n[{size - 2 * _LOG_ENDS:,} bytes left out]\n".encode()
                file.seek(size - _LOG_ENDS)
            attach(body=text + file.read(), name=label, attachment_type="text/plain", extension="txt")
    elif size is not None and size <= LARGEST_ATTACHMENT:
        suffix = path.suffix[1:] if path.suffix[1:].isalnum() else "bin"
        attach(
            body=path.read_bytes(),
            name=f"{label}.{suffix}",
            attachment_type="application/octet-stream",
            extension=suffix,
        )
    else:
        reason = "is not a file" if size is None else f"has {size:,} bytes, too many to attach"
        attach(body=f"{path} {reason}.", name=label, attachment_type="text/plain", extension="txt")
