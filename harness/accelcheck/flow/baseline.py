"""The baseline file: the metrics of each case, as the user last accepted them."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from accelcheck.errors import BadInput, unknown
from accelcheck.flow.settings import BenchSettings
from accelcheck.results.check import Check, Evidence, Status
from accelcheck.results.result import Result
from accelcheck.results.trends import DEFAULT_MARGIN, Snapshot, changes
from accelcheck.support.userfiles import Schema, in_words, read_json
from accelcheck.support.writing import write_atomically

FORMAT = 1


class Baseline(Schema):
    format: int = FORMAT
    margins: dict[str, Annotated[float, pydantic.Field(ge=0, lt=1)]] = {"default": DEFAULT_MARGIN}  # noqa: RUF012
    """The share by which a metric may rise, by its name or as `default`."""
    cases: dict[str, Snapshot] = pydantic.Field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, updating: bool = False) -> Self:
        if not path.exists():
            if updating and path.parent.is_dir():
                return cls()
            mend = "its folder does not exist" if updating else "no such file; --update-baseline makes one"
            raise BadInput(f"unable to read {path}: {mend}")
        data = read_json(path)
        if not isinstance(data, dict) or "format" not in data:
            raise BadInput(f'{path}: not a baseline, which starts with {{"format": {FORMAT}')
        if data["format"] != FORMAT:
            raise BadInput(f"{path}: its format is {data['format']!r}, and this accelcheck reads format {FORMAT}")
        try:
            baseline = cls.model_validate(data)
        except pydantic.ValidationError as error:
            raise BadInput(f"{path}: {in_words(error)}") from None
        known = {"default", *(name for case in baseline.cases.values() for name in case.metrics)}
        if baseline.cases and (strange := sorted(baseline.margins.keys() - known)):
            raise BadInput(f"{path}: margins: {unknown('metric', strange[0], known)}")
        return baseline

    def margin(self, metric: str) -> float:
        return self.margins.get(metric, self.margins.get("default", DEFAULT_MARGIN))

    def entry(self, key: str) -> Snapshot | None:
        """Where a test or this file has moved, the one entry that differs only in its folders."""
        alike = [] if key in self.cases else self._keys_without_folders.get(_without_folders(key), [])
        return self.cases.get(alike[0] if len(alike) == 1 else key)

    @cached_property
    def _keys_without_folders(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for key in self.cases:
            found.setdefault(_without_folders(key), []).append(key)
        return found

    def judge(self, key: str, result: Result) -> tuple[Check | None, dict[str, Any]]:
        """The `baseline` check, if the case has such metrics or an entry, and what goes in `details["baseline"]`."""
        new, old = Snapshot.of(result), self.entry(key)
        if old is None:
            missing = Check.skipped("baseline", f"no entry for {key}; --update-baseline adds it")
            return (missing, {"key": key, "entry": False}) if new.metrics else (None, {})
        moved = changes(old, new, self.margin)
        worse, better = ([str(each) for each in moved if each.worse is side] for side in (True, False))
        unmeasured = sorted(old.metrics.keys() - new.metrics.keys())
        details = {"key": key, "entry": True, "worse": worse, "better": better, "unmeasured": unmeasured}
        details["slower"] = any(each.worse and each.of_speed for each in moved)
        compared = len(old.metrics) - len(unmeasured)
        if not old.metrics:
            return Check.skipped("baseline", "its entry is empty"), details
        findings = worse + [f"{name} is no longer measured" for name in unmeasured]
        lines = findings or [f"{compared} metrics are no worse than their baseline"]
        lines = lines + [f"improved: {each}" for each in better]
        if unmeasured:
            lines.append("Run what measures it, or remove it from the case's entry in the baseline.")
        # A design that stopped has no rate to measure.
        stopped = [check.name for check in result.checks if check.failed and check.name in ("compile", "liveness")]
        cause = stopped[0] if stopped and not worse else ""
        evidence: Evidence = "simulated" if "latency_cycles" in new.metrics else "estimated"
        status: Status = "failed" if findings else "passed"
        return Check("baseline", status, evidence, "\n".join(lines), cause, findings), details


def record_judgement(bench: BenchSettings, check: Check, details: Mapping[str, Any]) -> None:
    record = bench.open_record(bench.subject)
    record.put(check)
    record.details["baseline"] = details


def _without_folders(key: str) -> str:
    path, separator, rest = key.partition("::" if "::" in key else " ")
    return path.rpartition("/")[2] + separator + rest


def update(path: Path, results: Mapping[str, Result]) -> str:
    """Record the results that did not fail, by key, and leave all else as it is. Returns what was done, in words."""
    passed = {key: Snapshot.of(result) for key, result in results.items() if result.verdict != "failed"}
    path = path.resolve()
    with _locked(path.parent):
        baseline = Baseline.read(path, updating=True)
        cases = dict(baseline.cases)
        unmeasured: set[str] = set()
        for key, new in passed.items():
            if key in cases:
                unmeasured |= cases[key].metrics.keys() - new.metrics.keys()
                cases[key] = _merged(cases[key], new)
            elif new.metrics:
                cases[key] = new
        write_atomically(path, _text(baseline.model_copy(update={"cases": cases}).model_dump()) + "\n")
    added = len(cases) - len(baseline.cases)
    changed = sum(cases[key] != old for key, old in baseline.cases.items())
    done = f"{added} added, {changed} changed, {len(cases) - added - changed} left as they were"
    if unmeasured:
        done += f". Kept but not measured, which fails a run like this one: {', '.join(sorted(unmeasured))}"
    return done


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """A lock on the folder itself leaves no lock file in the user's repository."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _merged(old: Snapshot, new: Snapshot) -> Snapshot:
    """A run that stopped short of simulation or synthesis keeps the metrics that those gave."""
    return Snapshot(metrics=old.metrics | new.metrics, layers=new.layers or old.layers)


def _text(value: Any, depth: int = 0) -> str:
    """Sorted JSON with a line for each metric and for each layer."""
    if not isinstance(value, dict):
        return json.dumps(int(value) if value == int(value) else value)
    names = sorted(value, reverse=depth == 2) if depth else list(value)
    items = [f"{json.dumps(name, ensure_ascii=False)}: {_text(value[name], depth + 1)}" for name in names]
    if depth == 4 or not items:
        return "{" + ", ".join(items) + "}"
    indent = "\n" + "  " * depth
    return "{" + ",".join(f"{indent}  {item}" for item in items) + indent + "}"
