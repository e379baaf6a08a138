"""One night: run the plan into a dated folder, say what changed, build the report and prune old nights."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import filelock
import pytest

from accelcheck import BadInput, ToolError
from accelcheck.plugin import AccelcheckError, Group, heartbeat, log, printable, read_toml, write_atomically
from accelcheck_allure import digest, generator
from accelcheck_allure.plan import Plan

_MARKER = ".accelcheck-night"
_DATED = re.compile(r"\d{4}-\d\d-\d\d_\d{6}(_\d+)?")
_GRACE_SECONDS = 60


def run_night(plan_file: Path) -> int:
    plan = read_toml(plan_file, Plan)
    root = plan_file.parent / Path(plan.folder).expanduser()
    root.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(root / ".lock", timeout=0).acquire()
    except filelock.Timeout:
        raise ToolError(f"another night is still running in {root}") from None
    with lock:
        earlier = _nights(root)
        night = _new_night(root)
        shutil.copyfile(plan_file, night / "plan.toml")
        log.info("running %s into %s", plan_file, night)
        budget = plan.budget_minutes and plan.budget_minutes * 60
        ending = _run_pytest(plan.command(night.absolute()), plan_file.parent, night / "pytest.log", budget)
        if not any(night.glob("allure-results/*-result.json")):
            said = _tail(night / "pytest.log")
            shutil.rmtree(night)
            if ending in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.NO_TESTS_COLLECTED):
                raise BadInput(f"{plan_file}: pytest ran nothing:\n{said}")
            raise ToolError(f"no case was run, as {_in_words(ending)}:\n{said}")
        status = _conclude(plan, night, earlier, ending)
        if ending != "interrupted":
            for old in earlier[plan.keep_runs - 1 :]:
                shutil.rmtree(old)
        return status


def _in_words(ending: int | str) -> str:
    words: dict[int | str, str] = {"budget": "the time budget ran out", "interrupted": "the run was interrupted"}
    return words.get(ending, f"pytest ended with status {ending}")


def _nights(root: Path) -> list[Path]:
    """Newest first. Only folders that a night made, under the name that it gave them."""
    found = [each for each in root.iterdir() if _DATED.fullmatch(each.name) and (each / _MARKER).is_file()]
    return sorted((each for each in found if not each.is_symlink()), reverse=True)


def _new_night(root: Path) -> Path:
    stamp = datetime.now(UTC).strftime("%Y-%m-%d_%H%M%S")
    taken = len(list(root.glob(f"{stamp}*")))
    night = root / (f"{stamp}_{taken + 1}" if taken else stamp)
    night.mkdir()
    (night / _MARKER).touch()
    return night


def _run_pytest(
    command: Sequence[str], cwd: Path, log_file: Path, budget: float | None
) -> int | Literal["budget", "interrupted"]:
    """pytest's exit status, or why it was stopped."""

    def progress() -> str:
        shares = re.findall(r"\[ *(\d+%)\]", _tail(log_file))
        return f"{shares[-1] if shares else '0%'} of the cases are done"

    with log_file.open("wb") as output, heartbeat(progress, every=60), contextlib.closing(Group()) as group:
        # A job that a shell put in the background ignores SIGINT, and its children would too.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        child = group.start(command, output, cwd=cwd)
        try:
            return child.wait(budget)
        except subprocess.TimeoutExpired:
            return "budget"
        except KeyboardInterrupt:
            return "interrupted"
        finally:
            # An interrupt first, so that pytest stops its simulators, frees its boards and closes its files.
            with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                group.send(signal.SIGINT)
                child.wait(_GRACE_SECONDS)
            signal.signal(signal.SIGINT, earlier)


def _tail(path: Path) -> str:
    return printable("\n".join(path.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-15:]))


def _readable(nights: Sequence[Path]) -> Iterator[dict[str, digest.CaseOfNight]]:
    for night in nights:
        try:
            yield digest.read_night(night / "allure-results")
        except BadInput as error:
            log.warning("%s is left out of the comparison: %s", night.name, error)


def _conclude(plan: Plan, night: Path, earlier: Sequence[Path], ending: int | str) -> int:
    results = night / "allure-results"
    tonight = digest.read_night(results)
    found = digest.compare(tonight, _readable(earlier))
    # A pytest that failed in a way that no case shows is no pass either.
    status = 130 if ending == "interrupted" else digest.exit_status(tonight) or (0 if ending == 0 else 3)
    text = digest.as_text(tonight, found)
    if ending not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        text += f"\nStopped early: {_in_words(ending)}."
    summary = digest.as_json(tonight, found) | {"exit_status": status}
    write_atomically(night / "summary.json", json.dumps(summary, indent=2) + "\n")
    write_atomically(night / "summary.txt", text + "\n")
    _show_in_report(results, text)
    latest = night.with_name("latest")
    if latest.is_symlink() or not latest.exists():
        latest.unlink(missing_ok=True)
        latest.symlink_to(night.name)
    print(f"{text}\nResults: {night}", flush=True)
    try:
        look = generator.Look(f"{plan.name} {night.name[:10]}", plan.single_file, digest.headline(found))
        page = generator.build([results], night / "report", night.with_name("history.jsonl"), look)
        print(f"Report: {page}")
    except AccelcheckError as error:
        print(f"No HTML report: {error}")
    return status


def _show_in_report(results: Path, text: str) -> None:
    write_atomically(results / "changes-attachment.txt", text)
    attachment = {"name": "What changed since the last night", "source": "changes-attachment.txt", "type": "text/plain"}
    write_atomically(results / "changes-globals.json", json.dumps({"attachments": [attachment], "errors": []}))
