"""The files that release 0.1.0 wrote or read open whole, and today's still have all of their keys."""

import json
import shlex
from pathlib import Path

import pytest

from accelcheck import Bench, MissingTool, Result
from accelcheck_allure import generator

TFC = ("tfc-w2a2", "--target", "pynq", "--target-fps", 10000, "--frames", 10, "--stall", 0)
RTL = ("net.onnx", "--rtl", "../examples/own-rtl/design.toml")


@pytest.fixture
def written(release, monkeypatch):
    monkeypatch.chdir("written")


@pytest.fixture
def project(release, monkeypatch):
    monkeypatch.chdir("project")


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def shape(value, path=""):
    """The path of every key in some JSON, with the kind of its value."""
    if isinstance(value, dict):
        return {each for key, inner in value.items() for each in shape(inner, f"{path}/{key}")}
    if isinstance(value, list):
        return {each for inner in value for each in shape(inner, f"{path}[]")}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


def statuses(result):
    return {(each["name"], each["status"], each["evidence"]) for each in result["checks"]}


@pytest.mark.parametrize("verdict", ["passed", "failed"])
def test_a_result_opens_whole(written, verdict):
    stored = read(f"{verdict}/result.json")
    result = Result.from_json(stored)
    assert (result.verdict, result.evidence, result.check("outputs").status) == (verdict, "simulated", verdict)
    again = result.to_json()
    for old, new in zip(stored.pop("checks"), again["checks"], strict=True):
        assert old.items() <= new.items()
    assert {key: again[key] for key in stored} == stored


@pytest.mark.parametrize(("verdict", "status"), [("passed", 0), ("failed", 1)])
def test_a_results_command_gives_the_same_keys_today(written, cli, verdict, status):
    stored = Path(verdict).rename("stored")
    old = read(stored / "result.json")
    ended, printed = cli(*shlex.split(old["again"])[1:])
    assert ended == status, printed
    new = read(f"{verdict}/result.json")
    same = ("format", "verdict", "evidence", "case", "target", "backend", "model", "seed", "error", "used")
    assert {key: new[key] for key in same} == {key: old[key] for key in same}
    assert statuses(old) <= statuses(new)
    # The titles of tables are for people, and the stages that are timed are no part of the format.
    del old["details"]["tables"]
    old["seconds"] = {"compile": old["seconds"]["compile"]}
    assert shape(old) - shape(new) == set()
    for report in stored.glob("report/*.json"):
        assert shape(read(report)) - shape(read(f"{verdict}/report/{report.name}")) == set()


def test_mutants_have_the_same_keys_today(written, cli):
    status, printed = cli("mutate", *RTL, "--kind", "weight", "--count", 2, "--jobs", 1, "--out", "today")
    assert status == 0, printed
    old, new = read("mutants.json"), read("today/mutants.json")
    assert shape(old) - shape(new) == set()
    assert new["format"] == old["format"]
    assert old["counts"]["weight"].items() <= new["counts"]["weight"].items()
    assert [(each["kind"], each["status"]) for each in new["mutants"]] == [("weight", "caught")] * 2


def test_a_config_gives_the_same_folding_and_depths(written):
    stored = read("passed/final_hw_config.json")
    build = Bench("pynq").compile("tfc-w2a2", config="passed/final_hw_config.json")
    assert {name: {key: build.config[name][key] for key in entry} for name, entry in stored.items()} == stored
    assert build.fifo_depths == {name: entry["depth"] for name, entry in stored.items() if "depth" in entry}
    assert (build.config["MatMul_0"]["SIMD"], build.fifo_depths["MatMul_1_in_fifo"]) == (7, 32)


def test_a_design_with_every_key(project, cli):
    status, printed = cli("verify", "../written/net.onnx", "--rtl", "design.toml", "--frames", 10, "--out", "out")
    assert status == 0, printed
    assert "10 of 10 frames exact" in printed
    assert "protocol: 2 streams" in printed
    assert read("out/report/estimate_network_performance.json")["estimated_throughput_fps"] == pytest.approx(50e6)


def assert_nothing_lost(old, new):
    assert (new["format"], new["margins"], new["cases"].keys()) == (old["format"], old["margins"], old["cases"].keys())
    assert shape(old) - shape(new) == set()


def halve_the_cycles(path):
    baseline = read(path)
    for case in baseline["cases"].values():
        case["metrics"]["measured_cycles_per_frame"] /= 2
    Path(path).write_text(json.dumps(baseline))


@pytest.mark.parametrize("case", [TFC, (*RTL, "--option", "LANES=2", "--frames", 10)], ids=["compiled", "rtl"])
def test_a_baseline_from_verify(written, cli, case):
    old, command = read("verify-baseline.json"), ("verify", *case, "--baseline", "verify-baseline.json")
    status, printed = cli(*command)
    assert (status, "passed  baseline" in printed) == (0, True), printed
    assert cli(*command, "--update-baseline")[0] == 0
    assert_nothing_lost(old, read("verify-baseline.json"))
    Path("verify-baseline.json").write_text(json.dumps(old))
    halve_the_cycles("verify-baseline.json")
    status, printed = cli(*command)
    assert (status, "measured_cycles_per_frame rose" in printed) == (1, True), printed


def test_a_baseline_from_pytest(project, outcomes):
    old, command = read("baseline.json"), ("test_figures.py", "--target", "pynq", "--baseline=baseline.json")
    cases = [key.partition("::")[2] for key in old["cases"]]
    assert outcomes(*command) == dict.fromkeys(cases, "passed")
    halve_the_cycles("baseline.json")
    assert outcomes(*command, status=1) == dict.fromkeys(cases, "failed")
    outcomes(*command, "--update-baseline")
    assert_nothing_lost(old, read("baseline.json"))


def test_known_faults_that_name_no_check(project, outcomes):
    assert outcomes("test_faults.py", "--target", "desk") == {
        "test_dense[desk-desk-none]": "passed",
        "test_dense[desk-desk-wrong]": "xfail",
        "test_dense[desk-desk-shape]": "xfail",
        "test_dense[desk-desk-crash]": "xfail",
        "test_pool[desk-desk-size=4-kernel=2x3-stride=2]": "passed",
        "test_pool[desk-desk-size=5-kernel=2x3-stride=2]": "xfail",
    }


def test_a_known_fault_that_describes_no_failure(project, outcomes):
    found = outcomes("test_faults.py::test_dense", "--target", "desk", "--known-faults=no_fails.toml", status=1)
    assert found == {
        "test_dense[desk-desk-none]": "failed",
        "test_dense[desk-desk-wrong]": "xfail",
        "test_dense[desk-desk-shape]": "xfail",
        "test_dense[desk-desk-crash]": "xfail",
    }


def test_tonight_is_compared_with_its_nights(project, cli, monkeypatch):
    runs = Path("nightly-runs")
    first, second = sorted(runs.glob("2*"))
    monkeypatch.setenv("NIGHT", "3")
    status, printed = cli("nightly")
    assert status == 1, printed
    summary, stored = read(runs / "latest/summary.json"), read(second / "summary.json")
    headings = ("newly_failing", "slower", "mended", "still_failing", "newly_skipped", "not_run", "gone")
    assert {
        each: sorted(case.strip("]").replace("[", "-").split("-")[-1] for case in summary[each]) for each in headings
    } == {
        "newly_failing": ["breaks", "worsens"],
        "slower": ["slows"],
        "mended": ["mended", "returns"],
        "still_failing": ["stays"],
        "newly_skipped": ["refused"],
        "not_run": [],
        "gone": ["removed"],
    }
    assert "from 4 to 8" in summary["slower"]["test_night.py::test_rtl[slows]"]
    assert "2 of 2 frames differ" in summary["mended"]["test_night.py::test_dense[desk-desk-mended]"]
    assert all(title in printed for title in ("Newly failing (2)", "Slower (1)", "Mended (2)"))
    assert stored.keys() <= summary.keys()
    steady = "test_night.py::test_rtl[steady]"
    assert shape(stored["cases"][steady]) - shape(summary["cases"][steady]) == set()
    assert (first.exists(), second.exists()) == (False, True)


@pytest.fixture
def allure():
    try:
        generator.program()
    except MissingTool as error:
        pytest.skip(str(error))


def history():
    return [json.loads(line) for line in Path("nightly-runs/history.jsonl").read_text(encoding="utf-8").splitlines()]


def test_its_history_goes_on(project, allure, cli, monkeypatch):
    before = history()
    monkeypatch.setenv("NIGHT", "2")
    assert "Report: " in cli("nightly")[1]
    *kept, tonight = history()
    assert kept == before
    assert tonight["testResults"].keys() == before[-1]["testResults"].keys()
    assert Path("nightly-runs/latest/report/index.html").is_file()


def test_its_last_night_builds_a_report(project, allure, cli):
    before = history()
    results = Path("nightly-runs/latest/allure-results").resolve()
    status, printed = cli("report", results, "--single-file", "--history", "nightly-runs/history.jsonl")
    assert status == 0, printed
    first, rebuilt = history()
    assert first == before[0]
    assert {key: each["status"] for key, each in rebuilt["testResults"].items()} == {
        key: each["status"] for key, each in before[1]["testResults"].items()
    }
    assert Path("allure-report/index.html").is_file()
