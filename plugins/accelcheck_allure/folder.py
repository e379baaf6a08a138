"""The controller's Allure folder."""

import json
import platform
import re
import time
import uuid
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pytest

from accelcheck import Result
from accelcheck.plugin import read_text, write_atomically
from accelcheck_allure import categories
from accelcheck_allure.entries import Case, entry
from accelcheck_allure.outcome import PHASES, Outcome, in_category, outcome_of


class Folder:
    """Every case is written as not run from the start, and replaced as it ends: a killed run cannot look green."""

    def __init__(self, path: Path, engine: str | None) -> None:
        self.path, self.engine = path, engine
        self.facts: Mapping[str, Mapping[str, Any]] = {}
        self.waiting: dict[str, Case] = {}
        self.running: dict[tuple[str, object], Case] = {}
        self.versions: dict[str, set[str]] = {}
        self.rates: list[dict[str, Any]] = []
        self.any_failed = False
        write_atomically(path / "categories.json", json.dumps(categories.merged(path / "categories.json"), indent=2))
        own = {name: version(name) for name in ("pytest", "numpy", "onnx")}
        self._add_versions({"accelcheck": version("pytest-accelcheck"), "python": platform.python_version(), **own})

    def expect(self, facts: Mapping[str, Mapping[str, Any]]) -> None:
        self.facts = facts
        for nodeid in facts:
            self.waiting[nodeid] = case = Case(nodeid, facts[nodeid])
            self._write(case)

    def add(self, report: pytest.TestReport) -> None:
        key = (report.nodeid, getattr(report, "node", None))
        if key not in self.running:
            # A case that runs a second time gets a second result, which Allure shows as a retry.
            again = Case(report.nodeid, self.facts.get(report.nodeid, {}))
            self.running[key] = self.waiting.pop(report.nodeid, again)
        case = self.running[key]
        case.reports.append(report)
        if sent := getattr(report, "accelcheck", None):
            case.result = Result.from_json(json.loads(sent))
        # Taken off the report, which pytest keeps to the end of the run.
        if parcel := vars(report).pop("accelcheck_allure", None):
            self._unpack(case, json.loads(parcel[0]), parcel[1])
        if report.when == "teardown" or report.when not in PHASES:
            self._write(self.running.pop(key))
        elif report.failed:
            self._write(case)

    def add_error(self, name: str, category: str, message: str) -> None:
        """A failure of the run that is no case's."""
        self._write(Case(name), in_category(category, message))

    def close(self) -> None:
        for case in self.running.values():
            self._write(case)
        if self.rates:
            self._json(f"{uuid.uuid4()}-perf.json", self.rates)

    def _unpack(self, case: Case, parcel: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
        case.gathered = parcel["test"]
        self._files(files)
        for container in parcel["containers"]:
            fixtures = [*container.get("befores", ()), *container.get("afters", ())]
            # A fixture that only set up and passed is noise beside the stages.
            if any(each.keys() & {"steps", "attachments", "statusDetails"} for each in fixtures):
                self._json(f"{uuid.uuid4()}-container.json", container)
        for each in parcel["globals"]:
            self._json(f"{uuid.uuid4()}-globals.json", each)

    def _write(self, case: Case, outcome: Outcome | None = None) -> None:
        outcome = outcome or outcome_of(case.reports, case.result, case.gathered)
        self.any_failed |= outcome.status in ("failed", "broken")
        data, files = entry(case, outcome, self.engine, time.time())
        self._files(files)
        self._json(f"{case.file}-result.json", data)
        if case.result and case.gathered:
            self._add_versions(case.result.details.get("versions", {}))
            metrics = case.result.metrics
            if cycles := metrics.get("measured_cycles_per_frame") or metrics.get("estimated_cycles_per_frame"):
                times = {name: data[name] for name in ("start", "stop")}
                self.rates.append({"id": case.file, "key": data["fullName"], "value": cycles, **times})

    def _files(self, files: Mapping[str, bytes]) -> None:
        for name, body in files.items():
            (self.path / Path(name).name).write_bytes(body)

    def _json(self, name: str, data: Any) -> None:
        write_atomically(self.path / name, json.dumps(data))

    def _add_versions(self, versions: Mapping[str, Any]) -> None:
        """Workers may differ, and then each version is listed. Other lines in the file stay."""
        new = {name: str(each) for name, each in versions.items() if str(each) not in self.versions.get(name, ())}
        if not new:
            return
        for name, each in new.items():
            self.versions.setdefault(name, set()).add(each)
        ours = {
            _escaped(name.replace(" ", "_")): _escaped(", ".join(sorted(each))) for name, each in self.versions.items()
        }
        path = self.path / "environment.properties"
        lines = read_text(path).splitlines() if path.exists() else []
        lines = [line for line in lines if line.partition("=")[0].strip() not in ours]
        write_atomically(path, "\n".join([*lines, *(f"{name}={value}" for name, value in ours.items())]) + "\n")


def _escaped(text: str) -> str:
    return re.sub(r"[^ A-Za-z0-9.,_+()/-]", lambda found: f"\\u{min(ord(found[0]), 0xFFFD):04x}", text)
