"""What changed since the nights before. It reads Allure's results, and needs no Node.js."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelcheck import Result
from accelcheck.plugin import Snapshot, changes, printable, read_json
from accelcheck_allure import categories
from accelcheck_allure.entries import RESULT_ATTACHMENT
from accelcheck_allure.generator import read_results

FORMAT = 1
_MOST_CASES = 30
_STATUSES = {"passed": "passed", "failed": "failed", "broken": "failed", "skipped": "skipped"}
_TITLES = {
    "newly_failing": "Newly failing",
    "slower": "Slower",
    "mended": "Mended",
    "still_failing": "Still failing",
    "newly_skipped": "Newly skipped",
    "not_run": "Not run",
    "gone": "No longer in the run",
}


@dataclass(frozen=True)
class CaseOfNight:
    """One case on one night."""

    status: str
    category: str | None
    message: str
    again: str | None
    snapshot: Snapshot | None


def read_night(results: Path) -> dict[str, CaseOfNight]:
    """By case. Of a case that ran twice, the later run."""
    entries = sorted(read_results(results), key=lambda entry: entry.get("start", 0))
    return {entry.get("fullName", entry["name"]): _record(entry, results) for entry in entries}


def _record(entry: Mapping[str, Any], results: Path) -> CaseOfNight:
    labels = {each["name"]: each.get("value") for each in entry.get("labels", ())}
    sources = [each["source"] for each in entry.get("attachments", ()) if each.get("name") == RESULT_ATTACHMENT]
    snapshot = (
        Snapshot.of(Result.from_json(read_json(results / sources[0]))) if sources and "backend" in labels else None
    )
    status, message = _STATUSES.get(entry["status"], "not run"), entry.get("statusDetails", {}).get("message", "")
    return CaseOfNight(status, labels.get("category"), message, labels.get("again"), snapshot)


def compare(
    tonight: Mapping[str, CaseOfNight], earlier: Iterable[Mapping[str, CaseOfNight]]
) -> dict[str, dict[str, str]]:
    """The cases under each heading, with a line on each. `earlier` gives the newest night first.

    A case is held to the last night on which it ran, so a night that cut it off hides nothing.
    """
    found: dict[str, dict[str, str]] = {heading: {} for heading in _TITLES}
    ran: dict[str, CaseOfNight] = {}
    judged: dict[str, CaseOfNight] = {}
    measured: dict[str, Snapshot] = {}
    for age, night in enumerate(earlier):
        for case, record in night.items():
            if age == 0 and case not in tonight and record.again:
                found["gone"][case] = f"last {record.status}"
            if record.status != "not run":
                ran.setdefault(case, record)
            if record.status in ("passed", "failed"):
                judged.setdefault(case, record)
            if record.snapshot and record.snapshot.metrics:
                measured.setdefault(case, record.snapshot)
    for case, record in sorted(tonight.items()):
        if heading := _heading(record, ran.get(case), judged.get(case)):
            found[heading][case] = f"was: {judged[case].message}" if heading == "mended" else record.message
        if record.snapshot and case in measured:
            slower = [each for each in changes(measured[case], record.snapshot) if each.worse and each.of_speed]
            if slower:
                found["slower"][case] = str(slower[0])
    return found


def _heading(now: CaseOfNight, ran: CaseOfNight | None, judged: CaseOfNight | None) -> str | None:
    failed_before = judged is not None and judged.status == "failed"
    if now.status == "failed":
        return "still_failing" if failed_before and judged and judged.category == now.category else "newly_failing"
    if now.status == "passed":
        return "mended" if failed_before else None
    if now.status == "skipped":
        return "newly_skipped" if ran and ran.status != "skipped" else None
    return "not_run"


def exit_status(tonight: Mapping[str, CaseOfNight]) -> int:
    """1 for a fault of a design or a test. 3 where only the lab failed, or the night was cut short or ran nothing."""
    blamed = {record.category for record in tonight.values() if record.status in ("failed", "not run")}
    if blamed - {categories.INFRASTRUCTURE, categories.NOT_RUN}:
        return 1
    return 3 if blamed or not any(record.status == "passed" for record in tonight.values()) else 0


def counts(tonight: Mapping[str, CaseOfNight]) -> dict[str, int]:
    counted = Counter(record.status for record in tonight.values())
    return {status: counted[status] for status in ("passed", "failed", "skipped", "not run")}


def headline(found: Mapping[str, Mapping[str, str]]) -> dict[str, int]:
    # Not run is a category, and is counted with those.
    return {_TITLES[heading]: len(cases) for heading, cases in found.items() if cases and heading != "not_run"}


def as_json(tonight: Mapping[str, CaseOfNight], found: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    cases = {
        case: {name: getattr(record, name) for name in ("status", "category", "message", "again")}
        | {"metrics": record.snapshot.metrics if record.snapshot else {}}
        for case, record in sorted(tonight.items())
    }
    return {"format": FORMAT, "counts": counts(tonight), **found, "cases": cases}


def as_text(tonight: Mapping[str, CaseOfNight], found: Mapping[str, Mapping[str, str]]) -> str:
    lines = []
    for heading, cases in found.items():
        if not cases:
            continue
        lines.append(f"{_TITLES[heading]} ({len(cases)})")
        for case, text in list(cases.items())[:_MOST_CASES]:
            lines.append(f"  {case}")
            if heading not in ("not_run", "gone"):
                lines += [f"    {line[:300]}" for line in text.splitlines()[: 3 if heading == "newly_failing" else 1]]
            if heading == "newly_failing":
                lines += [f"    Again: {tonight[case].again}", ""] if tonight[case].again else [""]
        if len(cases) > _MOST_CASES:
            lines.append(f"  and {len(cases) - _MOST_CASES} more, in summary.json")
        if lines[-1]:
            lines.append("")
    return printable("\n".join([*lines, ", ".join(f"{count} {status}" for status, count in counts(tonight).items())]))
