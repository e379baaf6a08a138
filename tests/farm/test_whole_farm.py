"""Forty cases on two SSH workers and three boards, while everything that can break does."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter

from standins.lab import HERE, Labgrid, until

SUITE = """
import os, pathlib, pytest
from standins.designs import adders, plus_one

@pytest.mark.parametrize("number", range(40))
def test_case(accel, number):
    pathlib.Path("running").write_text(f"{os.getpid()} {number}")
    # Every tenth design is wrong.
    run = adders(accel, STEP=1 + (number % 10 == 9)).stage("board", frames=3, expect=plus_one)
    with open("results", "a") as results:
        print(number, file=results)
    run.assert_passed()
"""
RECORDER = """
import json, os
def pytest_runtest_logreport(report):
    if "PYTEST_XDIST_WORKER" not in os.environ and report.when not in ("setup", "teardown"):
        result = json.loads(getattr(report, "accelcheck", "{}"))
        with open("reports.jsonl", "a") as log:
            print(json.dumps({**result, "id": report.nodeid, "outcome": report.outcome}), file=log)
"""


def test_every_case_reports_once_and_no_board_is_shared(lab, tmp_path):
    lab.vivado()
    boards = lab.boards(3)
    labgrid = Labgrid(lab, boards)
    lab.configure(labgrid=labgrid, lease_seconds=6, attempts=5)
    (tmp_path / "pytest.ini").write_text(f"[pytest]\npythonpath = {HERE.parent}\n")
    (tmp_path / "conftest.py").write_text(RECORDER)
    (tmp_path / "test_suite.py").write_text(SUITE)
    checkouts = [shutil.copytree(tmp_path, lab.folder / f"checkout{index}") for index in range(2)]
    (doomed, first), (_, second) = (lab.worker(f"worker{index}", each) for index, each in enumerate(checkouts))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:labgrid",
        "-d",
        first,
        second,
        "--target=pynq",
        "--require=board",
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}

    def reports():
        log = tmp_path / "reports.jsonl"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    def pause_both_workers():
        """Leaves each in the middle of a run, on a board."""
        for board in boards:
            (board.folder / "resume").unlink(missing_ok=True)
            board.will("pause")
        until(lambda: sum((board.folder / "pause").exists() for board in boards) <= 1)

    def loads():
        return sum(board.events.count("loaded") for board in boards)

    def resume():
        for board in boards:
            (board.folder / "pause").unlink(missing_ok=True)
            board.will("resume")

    with (tmp_path / "output").open("w") as output:
        run = subprocess.Popen(
            command, cwd=tmp_path, env=environment | {"TMPDIR": str(lab.folder)}, stdout=output, stderr=output
        )
    try:
        until(lambda: len({each["details"]["host"] for each in reports()}) == 2 or run.poll() is not None)
        assert run.poll() is None, (tmp_path / "output").read_text()
        pause_both_workers()
        process, killed = map(int, (checkouts[0] / "running").read_text().split())
        reported = len(reports())
        doomed.sshd.stop()
        os.kill(process, signal.SIGKILL)
        resume()
        until(lambda: len(reports()) >= reported + 3)
        pause_both_workers()
        started = loads()
        labgrid.restart()
        until(lambda: loads() > started)
        boards[0].will("hang")
        boards[1].will("drop")
        resume()
        status = run.wait(300)
    finally:
        run.kill()
        run.wait()
    said = (tmp_path / "output").read_text()
    assert status == 1, said
    numbered = {int(each["id"].rpartition("-")[2][:-1]): each for each in reports()}
    assert len(reports()) == 40, said
    assert sorted(numbered) == list(range(40))
    assert {n for n, each in numbered.items() if each["outcome"] != "passed"} == {9, 19, 29, 39, killed}, said
    del numbered[killed]
    assert {each["evidence"] for each in numbered.values()} == {"on-board"}
    assert {each["details"]["host"] for each in numbered.values()} == {"worker0", "worker1"}
    assert not [board.name for board in boards if "shared" in board.events]
    assert "power off" in boards[0].events
    faults = "\n".join(fault for each in numbered.values() for fault in each["details"].get("board_faults", ()))
    for words in ("board0: it fell silent", "board1: the connection ended", "lost the place"):
        assert words in faults
    results = Counter(int(line) for each in checkouts for line in (each / "results").read_text().split())
    assert results == dict.fromkeys(numbered, 1)
    assert lab.SECRET not in said
