"""`accelcheck nightly`, without the HTML report."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import filelock
import pytest

from accelcheck.results.trends import Snapshot
from accelcheck.support.userfiles import read_toml
from accelcheck_allure import digest, nightly
from accelcheck_allure.plan import Plan
from projects import entries, read
from toys import plant


@pytest.fixture
def night(project, cli, monkeypatch):
    monkeypatch.setenv("ACCELCHECK_TOOLS", str(project.path / "no tools"))

    def run(plan="workers = 1"):
        Path("nightly.toml").write_text(plan)
        return cli("nightly")

    return run


def wait_for(path):
    deadline = time.monotonic() + 300
    while not (path.exists() and path.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return path.read_text()


def statuses():
    return sorted(each["status"] for each in entries(next(Path("nightly-runs").glob("2*/allure-results"))).values())


def test_nights_are_compared_and_pruned_without_allure(night):
    for foreign in ("2001-01-01_000000", "kept"):
        Path("nightly-runs", foreign).mkdir(parents=True)
    plan = 'workers = 1\nkeep_runs = 1\ntargets = "rack"\nsuites = ["test_suite.py"]'
    plant(double_w1a1="lab")
    assert night(plan)[0] == 3
    plant(double_w2a2="slow", triple_w1a1="crash", triple_w2a2="missing")
    status, text = night(plan)
    assert status == 1
    pytest.LineMatcher(text.splitlines()).fnmatch_lines(
        [
            "Newly failing (1)",
            "  *rack-toy-triple-w1a1]",
            "    Compiler crash. compile: toy was killed by signal 11",
            "    Again: pytest *",
            "Slower (1)",
            "    measured_cycles_per_frame rose from 100 to 150 *; Second moved most*",
            "Mended (1)",
            "Newly skipped (1)",
            "2 passed, 1 failed, 1 skipped, 0 not run",
            "No HTML report: *accelcheck install allure",
        ]
    )
    summary = read("nightly-runs/latest/summary.json")
    assert (summary["format"], summary["exit_status"], len(summary["cases"])) == (1, 1, 4)
    left = sorted(path.name for path in Path("nightly-runs").glob("[!.]*"))
    assert left == ["2001-01-01_000000", Path("nightly-runs/latest").readlink().name, "kept", "latest"]
    latest = Path("nightly-runs/latest")
    assert (latest / "plan.toml").read_text() == plan
    written = (latest / "summary.txt").read_text()
    assert "Newly failing (1)" in written
    assert written in text
    assert "1 failed, 2 passed, 1 skipped" in (latest / "pytest.log").read_text()
    cases = [*ElementTree.parse(latest / "junit.xml").iter("testcase")]
    failed = [case.get("name") for case in cases if case.find("failure") is not None]
    assert (len(cases), failed) == (4, ["test_model[rack-toy-triple-w1a1]"])
    assert [*summary["newly_failing"]] == [f"test_suite.py::{name}" for name in failed]
    assert entries(latest / "allure-results")[failed[0]]["labels"]["category"] == "Compiler crash"


def test_a_plan_with_hosts_runs_its_suites_and_slow_cases_over_ssh(night, project, lab):
    project.makepyfile(test_chosen="import pytest\n@pytest.mark.slow\ndef test_long(accel): accel.compile('double')")
    project.runpytest("--baseline=base.json", "--update-baseline", "-m", "slow")
    plant(double_w2a2="large")
    checkout = shutil.copytree(project.path, lab.folder / "checkout", ignore=shutil.ignore_patterns("base.json"))
    host = lab.worker("far", checkout)[1].removeprefix("--tx=")
    status, text = night(f'suites = ["test_chosen.py"]\nhosts = ["{host}"]\nbaseline = "base.json"')
    assert status == 1, text
    cases = read("nightly-runs/latest/summary.json")["cases"]
    assert {case: each["category"] for case, each in cases.items()} == {
        "test_chosen.py::test_long[desk-toy]": "Resources"
    }


def test_cases_that_the_budget_cut_off_are_listed_as_not_run(night, monkeypatch):
    real_wait = subprocess.Popen.wait

    def wait(child, timeout=None):
        # The budget starts with the endless case, however slowly this machine gets there.
        if timeout == pytest.approx(0.6):
            wait_for(Path("started"))
        return real_wait(child, timeout)

    monkeypatch.setattr(nightly.subprocess.Popen, "wait", wait)
    plant(triple_w1a1="endless")
    status, text = night("workers = 1\nbudget_minutes = 0.01")
    assert status == 3
    assert "Stopped early: the time budget ran out." in text
    assert [case[-12:-1] for case in read("nightly-runs/latest/summary.json")["not_run"]] == [
        "triple-w1a1",
        "triple-w2a2",
    ]
    assert statuses() == ["passed", "passed", "unknown", "unknown"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_night_keeps_its_results(night, how):
    Path("nightly.toml").write_text("workers = 1")
    plant(double_w2a2="wrong", triple_w1a1="endless")
    with subprocess.Popen([sys.executable, "-m", "accelcheck", "nightly"]) as child:
        worker = int(wait_for(Path("started")))
        deadline = time.monotonic() + 300
        while "failed" not in statuses() and time.monotonic() < deadline:
            time.sleep(0.05)
        child.send_signal(how)
        if how == signal.SIGKILL:
            os.killpg(os.getpgid(worker), how)
    assert statuses() == ["failed", "passed", "unknown", "unknown"]
    if how == signal.SIGTERM:
        assert child.returncode == read("nightly-runs/latest/summary.json")["exit_status"] == 130
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        ('target = ["desk"]', "nightly.toml:1: target: unknown key 'target'. Did you mean 'targets'?"),
        ("\nbudget_minutes = -1", "nightly.toml:2: budget_minutes"),
        ("workers = 0", "workers: give a number from 1"),
        ("keep_runs = 0", "keep_runs"),
        ('targets = ["dsk"]', "Did you mean 'desk'?"),
        ('workers = 1\nsuites = ["absent.py"]', "absent.py"),
    ],
)
def test_a_bad_plan_is_refused_and_leaves_no_night(night, plan, said):
    status, text = night(plan)
    assert (status, said in text) == (2, True), text
    assert not list(Path().glob("nightly-runs/2*"))


def test_two_nights_do_not_share_a_folder(night):
    Path("nightly-runs").mkdir()
    with filelock.FileLock("nightly-runs/.lock"):
        status, text = night()
    assert (status, "another night is still running" in text) == (3, True)


def test_the_example_plan_is_valid():
    assert read_toml(Path(__file__).parents[2] / "examples/nightly.toml", Plan).budget_minutes


def record(status, category=None, cycles=None):
    return digest.CaseOfNight(status, category, "", "pytest", cycles and Snapshot(metrics={"latency_cycles": cycles}))


@pytest.mark.parametrize(
    ("nights", "headings"),
    [
        ([record("failed", "Hang")], ["newly_failing"]),
        ([record("failed", "Hang"), record("not run"), record("failed", "Hang")], ["still_failing"]),
        ([record("failed", "Infrastructure"), record("failed", "Hang")], ["newly_failing"]),
        ([record("failed", "Hang"), record("skipped"), record("passed")], ["mended"]),
        ([record("passed", cycles=100), record("not run"), record("passed", cycles=102)], ["slower"]),
        ([record("passed", cycles=100), record("passed", cycles=101)], []),
        ([record("skipped"), record("skipped")], []),
        ([record("passed"), None], ["gone"]),
    ],
)
def test_a_case_is_held_to_the_last_night_on_which_it_ran(nights, headings):
    tonight, *earlier = ({"case": each} if each else {} for each in reversed(nights))
    assert [heading for heading, cases in digest.compare(tonight, earlier).items() if cases] == headings


def test_a_night_on_which_everything_skipped_is_no_pass():
    assert digest.exit_status({"case": record("skipped")}) == 3
