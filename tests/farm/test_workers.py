"""Runs under xdist, with local workers and with workers behind a real sshd."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from accelcheck_farm.worker import longest_first

LOST = """
import numpy as np
def test_first({fixture}): pass
def test_last({fixture}record_property):
    record_property("rate", np.float32(0.5))
    assert False
"""
RECORDER = """
import json, pathlib
def accelcheck_report(result):
    files = {label: pathlib.Path(path).read_text() for label, path in result.files.items()}
    with open("results.jsonl", "a") as log:
        print(json.dumps({"case": result.case, "paths": result.files, "files": files, **result.details}), file=log)
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:labgrid")
    pytester.makeini("[pytest]")
    return pytester.runpytest_subprocess


def remote(lab, pytester, name):
    checkout = shutil.copytree(pytester.path, lab.folder / f"{name}-checkout")
    return checkout, *lab.worker(name, checkout)


def test_a_lost_report_fails_the_run(pytester, run):
    pytester.makepyfile(LOST.format(fixture="accel_rtl, "))
    result = run("-n1", "--junitxml=junit.xml")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*::test_last was collected, but no worker reported its end"])
    result.assert_outcomes(passed=1, failed=1)
    cases = ElementTree.parse("junit.xml").iter("testcase")
    assert [case.get("name") for case in cases if case.find("error") is not None][-1:] == ["test_last"]


def test_another_projects_run_is_left_alone(pytester, run):
    pytester.makepyfile(LOST.format(fixture=""))
    assert "no worker reported" not in run("-n1").stdout.str()
    assert not list(pytester.path.glob(".pytest_cache/v/accelcheck"))


def test_a_crashed_worker_costs_one_case_even_if_a_child_outlives_it(pytester, run):
    pytester.makepyfile("""
        import os, pathlib, time
        def test_before(accel_rtl): pass
        def test_crash(accel_rtl):
            if os.fork() == 0:
                while not pathlib.Path("ended").exists():
                    time.sleep(0.05)
            os.kill(os.getpid(), 9)
        def test_after(accel_rtl): pass
    """)
    try:
        run("-n1", timeout=120).assert_outcomes(passed=2, failed=1)
    finally:
        (pytester.path / "ended").touch()


def test_cases_left_by_maxfail_are_not_called_lost(pytester, run):
    pytester.makepyfile("import pytest\n@pytest.mark.parametrize('n', range(20))\ndef test_it(accel_rtl, n): assert 0")
    result = run("-n1", "-x")
    assert result.ret != 0
    assert "no worker reported" not in result.stdout.str()


@pytest.mark.parametrize(("options", "words"), [((), "--tx needs -d"), (("-n1",), "-n replaces the workers of --tx")])
def test_workers_that_would_be_ignored_are_an_error(pytester, run, options, words):
    pytester.makepyfile("def test_it(accel_rtl): pass")
    result = run("--tx=popen", "--accel-seed=1", *options)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert words in result.stderr.str()


def test_long_cases_start_first_from_the_second_run(pytester, run):
    pytester.makepyfile("""
        import pytest, time
        @pytest.mark.parametrize("seconds", [0, 0.0, 1.05])
        def test_it(accel_rtl, seconds): time.sleep(seconds)
    """)
    orders = [[line for line in run("-n1", "-v").outlines if "PASSED" in line] for _ in range(2)]
    assert "[1.05]" in orders[0][-1]
    assert "[1.05]" in orders[1][0]


def test_each_worker_starts_on_one_of_the_longest():
    ids = list("abcdefg")
    order = longest_first(ids, {"g": 9, "e": 8, "f": 7, "gone": 99}, workers=2)
    assert "".join(ids[index] for index in order) == "gaefbcd"
    assert longest_first(ids, {}, workers=2) == list(range(7))


@pytest.mark.parametrize(
    ("name", "words"), [("test_net.py", "test_net.py differs"), ("extra.py", "extra.py is only there")]
)
def test_a_stale_worker_is_refused_by_name(lab, pytester, run, name, words):
    pytester.makepyfile(test_net="def test_it(accel_rtl): assert False")
    checkout, _, option = remote(lab, pytester, "attic")
    (checkout / name).write_text("def test_it(accel_rtl): pass")
    result = run("-d", option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*the worker attic is refused*{words}*"])


def test_a_worker_that_cannot_be_reached_is_named(lab, pytester, run):
    _, host, option = remote(lab, pytester, "attic")
    host.sshd.stop()
    result = run("-d", option, "--accel-seed=1")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*unable to reach the worker attic*refused*"])


def test_files_of_a_remote_worker_reach_the_controller(lab, pytester, run, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(lab.folder))
    pytester.makeconftest(RECORDER)
    pytester.makepyfile("""
        import pytest
        @pytest.mark.parametrize("passes", [True, False])
        def test_it(accel_rtl, passes):
            files = accel_rtl.open_record(accel_rtl.subject).files
            files |= {"waves": accel_rtl.folder / "waves.fst", "huge": accel_rtl.folder / "huge"}
            files["waves"].write_text(f"waves {passes}")
            with files["huge"].open("w") as huge:
                huge.truncate(65 << 20)
            assert passes
    """)
    _, host, option = remote(lab, pytester, "attic")
    result = run("-d", option)
    result.assert_outcomes(passed=1, failed=1)
    passed, failed = map(json.loads, (pytester.path / "results.jsonl").read_text().splitlines())
    assert (passed["files"], failed["files"]) == ({"waves": "waves True"}, {"waves": "waves False"})
    assert failed["host"] == "attic"
    assert failed["files_left"]["huge"].startswith(f"attic:{host.folder}")
    assert Path(failed["files_left"]["huge"].removeprefix("attic:")).stat().st_size == 65 << 20
    waves = Path(failed["paths"]["waves"])
    assert waves.read_text() == "waves False"
    assert not waves.is_relative_to(host.folder)
    assert not Path(passed["paths"]["waves"]).exists()
    result.stdout.fnmatch_lines([f"Waves: {waves}*"])
