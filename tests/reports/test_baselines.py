"""`--baseline`, in pytest and in `accelcheck verify`."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from accelcheck import Check, Result
from accelcheck.flow import baseline
from accelcheck.results.trends import Snapshot, changes
from projects import read
from toys import plant

JUDGE = ("--baseline", "base.json")
UPDATE = (*JUDGE, "--update-baseline")


def cycles():
    cases = read("base.json")["cases"]
    return {key[-12:-1]: case["metrics"]["measured_cycles_per_frame"] for key, case in cases.items()}


def test_a_regression_fails_and_shows_old_new_and_the_layer(project):
    project.runpytest(*UPDATE)
    stored = Path("base.json").read_bytes()
    plant(double_w1a1="slow", double_w2a2="large", triple_w1a1="fast", triple_w2a2="nearly")
    run = project.runpytest(*JUDGE, "--target=desk,rack")
    run.assert_outcomes(failed=2, passed=6)
    run.stdout.fnmatch_lines(
        [
            "E * baseline: measured_cycles_per_frame rose from 100 to 150 (+50.0%, margin 1%); Second moved most*",
            "Again: *--accel-baseline=base.json*",
            "E * baseline: estimated_lut rose from 500 to 900 *; Second moved most, from 300 to 700 lut",
            "Baseline: 4 of 8 cases have an entry.",
            "Better than the baseline*",
            "  *triple-w1a1]: measured_cycles_per_frame fell from 100 to 80 *",
            "No entry in the baseline*",
            "  *rack-toy-double-w1a1]",
        ]
    )
    assert Path("base.json").read_bytes() == stored


def test_an_update_under_xdist_records_no_failure_and_drops_no_case(project):
    project.runpytest(*UPDATE)
    plant(double_w1a1="slow", double_w2a2="resources", triple_w1a1="killed", triple_w2a2="fast")
    Path("base.json").write_text(Path("base.json").read_text().replace(": 100", ": 99"))
    run = project.runpytest_subprocess("-n2", *UPDATE, "-k", "not triple-w2a2")
    run.assert_outcomes(passed=1, failed=2)
    assert cycles() == {"double-w1a1": 150, "double-w2a2": 99, "triple-w1a1": 99, "triple-w2a2": 99}
    assert not list(project.path.glob(".base*"))


def test_workers_judge_with_the_controllers_file(project):
    project.runpytest(*UPDATE)
    plant(double_w1a1="slow")
    project.runpytest_subprocess("-n1", *JUDGE).assert_outcomes(passed=3, failed=1)


@pytest.mark.parametrize(
    "body",
    [
        "run.assert_matches_golden(); assert False",
        "request.addfinalizer(lambda: 1 / 0)",
        "pytest.xfail('known')",
        "accel.record(accelcheck.Check('throughput', 'failed', 'executed', 'never asserted'))",
    ],
)
def test_no_kind_of_failure_is_recorded(project, body):
    head = "import accelcheck, pytest\ndef test_it(accel, request):\n    run = accel.compile('double').run()\n    "
    project.makepyfile(test_suite=head + body)
    project.runpytest(*UPDATE)
    assert read("base.json")["cases"] == {}


def test_the_file_is_sorted_stable_and_keeps_its_margins(project):
    project.runpytest(*UPDATE, "--model=triple")
    margins = {"default": 0.02, "measured_cycles_per_frame": 0.5}
    Path("base.json").write_text(json.dumps(read("base.json") | {"margins": margins}), encoding="utf-8-sig")
    project.runpytest(*UPDATE, "--model=double")
    first = Path("base.json").read_text()
    assert list(cycles()) == sorted(cycles())
    assert '\n        "First": {"estimated_cycles": 60, "lut": 200, "measured_cycles": 60},\n' in first
    project.runpytest(*UPDATE).stdout.fnmatch_lines(["Baseline *: 0 added, 0 changed, 4 left as they were."])
    assert Path("base.json").read_text() == first
    plant(double_w1a1="slow", double_w2a2="large")
    project.runpytest(*JUDGE).assert_outcomes(passed=3, failed=1)


def test_keys_start_at_the_baselines_folder_and_are_found_after_a_move(project):
    Path("test_suite.py").rename(project.mkdir("suites") / "test_suite.py")
    project.runpytest("--baseline=suites/base.json", "--update-baseline")
    assert min(read("suites/base.json")["cases"]) == "test_suite.py::test_model[desk-toy-double-w1a1]"
    project.runpytest("--baseline=suites/base.json").stdout.fnmatch_lines(["Baseline: 4 of 4 *"])
    Path("suites/base.json").rename("base.json")
    plant(double_w1a1="slow")
    project.runpytest(*JUDGE).assert_outcomes(passed=3, failed=1)


@pytest.mark.parametrize("arguments", [JUDGE, ("--update-baseline",)])
def test_a_missing_file_is_a_usage_error(project, verify, arguments):
    assert project.runpytest(*arguments).ret == pytest.ExitCode.USAGE_ERROR
    assert verify(*arguments)[0] == 2


def test_verify_judges_and_updates(verify):
    assert verify(*UPDATE)[0] == 0
    assert verify(*JUDGE)[0] == 0
    plant(double_w2a2="slow")
    status, text = verify(*JUDGE, "--out", "out")
    assert (status, "Second moved most, from 100 to 150" in text) == (1, True)
    assert read("out/result.json")["checks"][-1].items() >= {"name": "baseline", "status": "failed"}.items()
    status, text = verify(*JUDGE, "--option", "lanes=2")
    assert (status, "skipped baseline: no entry for double-w2a2 desk toy lanes=2" in text) == (0, True)
    plant(double_w2a2="wrong")
    assert verify(*UPDATE, "--option", "lanes=2")[0] == 1
    assert list(read("base.json")["cases"]) == ["double-w2a2 desk toy"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not valid JSON"),
        ('{"format": 1,\n<<<<<<< HEAD', "base.json:2: not valid JSON"),
        ("[]", "not a baseline"),
        ('{"Defaults": {}}', "not a baseline"),
        ('{"format": 2}', "its format is 2"),
        ('{"format": 1, "margin": {}}', "Did you mean 'margins'?"),
        ('{"format": 1, "margins": {"default": 5}}', "margins: default: Input should be less than 1"),
        ('{"format": 1, "cases": {"a": {"metrics": {"lut": NaN}}}}', "cases: a: metrics: lut"),
        ('{"format": 1, "margins": {"luts": 0}, "cases": {"a": {"metrics": {"lut": 1}}}}', "Did you mean 'lut'?"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(verify, text, said):
    Path("base.json").write_text(text)
    status, message = verify(*UPDATE)
    assert (status, said in message) == (2, True), message
    assert Path("base.json").read_text() == text


def passed(**metrics):
    return Result("case", "desk", "toy", None, 0, (Check("outputs", "passed", "executed", ""),), metrics)


def test_updates_at_the_same_time_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: baseline.update(tmp_path / "base.json", {str(key): passed(lut=key)}), range(40)))
    assert len(read(tmp_path / "base.json")["cases"]) == 40


def test_a_metric_that_was_not_measured_fails_and_is_kept(tmp_path):
    path = tmp_path / "base.json"
    baseline.update(path, {"case": passed(lut=5, sram_bytes=7, frames=100, total_cycles=900)})
    check, _ = baseline.Baseline.read(path).judge("case", passed(sram_bytes=7))
    assert (check.status, "lut is no longer measured" in check.message) == ("failed", True)
    assert baseline.Baseline.read(path).judge("case", passed())[0].status == "failed"
    assert "Kept but not measured, which fails a run like this one: lut" in baseline.update(
        path, {"case": passed(sram_bytes=8)}
    )
    assert read(path)["cases"]["case"]["metrics"] == {"lut": 5, "sram_bytes": 8}


def test_a_rise_from_zero_is_a_regression():
    assert [each.worse for each in changes(Snapshot(metrics={"dsp": 0}), Snapshot(metrics={"dsp": 1}))] == [True]


def test_a_fifo_that_shrank_is_named_where_no_layer_is_slower():
    old, new = (
        Snapshot(metrics={"measured_cycles_per_frame": rate}, layers={"A": {"measured_cycles": 9}, "F": {"bits": bits}})
        for rate, bits in ((10, 64), (20, 8))
    )
    assert changes(old, new)[0].where == "F moved most, from 64 to 8 bits"
