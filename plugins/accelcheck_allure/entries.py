"""A case as an Allure result."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from inspect import cleandoc
from typing import Any

import pytest

from accelcheck import Result
from accelcheck.plugin import printable, table
from accelcheck_allure import pictures
from accelcheck_allure.outcome import Outcome

RESULT_ATTACHMENT = "result.json"
_GROUPS = ("parentSuite", "suite", "subSuite")
_STAGES = {
    "compile": "Compile",
    "fifo_sizing": "Size the FIFOs",
    "golden": "Run the golden model",
    "sim_build": "Build the simulator",
    "run": "Run",
    "compare": "Compare",
}


@dataclass
class Case:
    nodeid: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What `pytest_front.describe` gave."""
    reports: list[pytest.TestReport] = field(default_factory=list)
    result: Result | None = None
    gathered: Mapping[str, Any] = field(default_factory=dict)
    """allure-pytest's own record: the title, labels, steps and attachments that the test gave it."""
    file: str = field(default_factory=lambda: str(uuid.uuid4()))


def entry(case: Case, outcome: Outcome, engine: str | None, now: float) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The result, and the attachments that it adds by file name."""
    identity = case.nodeid if engine in (None, "native") else f"{case.nodeid} on {engine}"
    timed = [report for report in case.reports if report.start]
    start, stop = (timed[0].start, timed[-1].stop if case.gathered else now) if timed else (now, now)
    facts = _facts(case)
    labels, files, attachments = _labels(case, facts, outcome), {}, []
    for index, (name, kind, suffix, text) in enumerate(_attachments(case.result) if case.result else ()):
        files[source := f"{case.file}-{index}-attachment.{suffix}"] = text.encode(errors="backslashreplace")
        attachments.append({"name": printable(name), "source": source, "type": kind})
    steps = list(_steps(case.result, round(start * 1000))) if case.result else []
    return {
        "uuid": case.file,
        "name": case.nodeid.partition("::")[2] or case.nodeid,
        **case.gathered,
        "fullName": identity,
        "testCaseId": _digest(case.nodeid.partition("[")[0]),
        "historyId": _digest(identity),
        "status": outcome.status,
        "statusDetails": {"message": printable(outcome.message), "trace": printable(outcome.trace)},
        "start": round(start * 1000),
        "stop": round(stop * 1000),
        "descriptionHtml": _description(case),
        "labels": labels,
        "titlePath": [each["value"] for group in _GROUPS for each in labels if each["name"] == group],
        "parameters": _parameters(case, facts, identity),
        "steps": steps + case.gathered.get("steps", []),
        "attachments": attachments + case.gathered.get("attachments", []),
    }, files


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def _facts(case: Case) -> dict[str, str]:
    known = {name: case.facts.get(name) or getattr(case.result, name, None) for name in ("target", "backend", "model")}
    if named := re.fullmatch(r"(.+)-(w\da\d)", known["model"] or ""):
        known |= {"model": named[1], "bits": named[2]}
    return {name: printable(value) for name, value in known.items() if value}


def _labels(case: Case, facts: Mapping[str, str], outcome: Outcome) -> list[dict[str, str]]:
    path, _, test = case.nodeid.partition("[")[0].partition("::")
    ours = {"category": outcome.category, "again": case.facts.get("again")}
    if "backend" in facts:
        # A sweep makes a model for each case, and groups of one would hide them.
        swept = case.facts.get("sweep") or "=" in facts.get("model", "")
        model = test if swept else facts.get("model", test)
        groups = [name for name in (facts.get("target"), facts["backend"], model) if name]
        ours |= dict.fromkeys(_GROUPS) | dict(zip(_GROUPS, groups, strict=False)) | dict(facts)
    elif not case.gathered:
        folder, _, name = path.rpartition("/")
        ours |= {"parentSuite": folder.replace("/", "."), "suite": name.removesuffix(".py")}
    if case.result and outcome.status != "skipped":
        ours["evidence"] = case.result.evidence
    kept = [each for each in case.gathered.get("labels", ()) if each["name"] not in ours]
    kept = [each for each in kept if each.get("value") != "accelcheck_matrix"]
    return [{"name": name, "value": value} for name, value in ours.items() if value] + kept


def _parameters(case: Case, facts: Mapping[str, str], identity: str) -> list[dict[str, Any]]:
    shown = [{"name": name, "value": value} for name, value in facts.items()]
    shown += [each for each in case.gathered.get("parameters", ()) if each["name"] not in ("accel", *facts)]
    # Allure 3 makes its own history id from the parameters. One that is known before the case runs keeps it stable.
    return [*(each | {"excluded": True} for each in shown), {"name": "case", "value": identity, "mode": "hidden"}]


def _description(case: Case) -> str:
    parts = [case.gathered.get("descriptionHtml", "")]
    if text := case.gathered.get("description"):
        parts.append(f"<p>{escape(cleandoc(text))}</p>")
    if again := case.facts.get("again"):
        parts.append(f"<p>Again: <code>{escape(printable(again))}</code></p>")
    if case.result and case.result.waves and (cycle := case.result.details.get("failing_cycle")) is not None:
        parts.append(f"<p>In the waves, the failure is at cycle {cycle:,}.</p>")
    return "".join(parts)


def _steps(result: Result, start: int) -> Iterator[dict[str, Any]]:
    """The stages with their times, laid end to end, and then the checks."""
    stopped = {check.name for check in result.checks if check.status == "failed"} & {"compile"}
    for stage, seconds in result.seconds.items():
        name, stop = _STAGES.get(stage, stage.replace("_", " ").capitalize()), start + round(seconds * 1000)
        yield {"name": name, "status": "failed" if stage in stopped else "passed", "start": start, "stop": stop}
        start = stop
    for check in result.checks:
        yield {"name": printable(str(check)), "status": check.status, "start": start, "stop": start}


def _attachments(result: Result) -> Iterator[tuple[str, str, str, str]]:
    for title, svg in pictures.drawn(result):
        yield title, "image/svg+xml", "svg", svg
    tables = dict(result.details.get("tables", {}))
    if not tables and (nodes := result.details.get("nodes")):
        tables["Layers"] = _layer_rows(nodes)
    for title, rows in tables.items():
        if rows:
            yield title, "text/plain", "txt", table(rows[0], rows[1:])
    yield RESULT_ATTACHMENT, "application/json", "json", json.dumps(result.to_json(), indent=1)


def _layer_rows(nodes: list[dict[str, Any]]) -> list[list[Any]]:
    flat = [node | (node.get("resources") or {}) for node in nodes]
    columns = [name for name in dict.fromkeys(name for node in flat for name in node) if name != "resources"]
    cells = [[node.get(name) for name in columns] for node in flat]
    return [columns, *([round(cell, 3) if isinstance(cell, float) else cell for cell in row] for row in cells)]
