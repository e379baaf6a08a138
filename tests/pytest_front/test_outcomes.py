"""What a run says of its cases."""

import os
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from toys import plant


def failures(run):
    return sorted({line for line in run.outlines if line.startswith("E  ")})


def again(run):
    return [shlex.split(line)[2:] for line in run.outlines if line.startswith("Again: pytest ")]


def test_the_summary_is_a_table_with_evidence_and_reasons(project):
    plant(double_w1a1="slow", double_w2a2="wrong", triple_w1a1="missing", triple_w2a2="estimate only")
    run = project.runpytest()
    run.assert_outcomes(passed=1, failed=1, skipped=2)
    run.stdout.re_match_lines(
        [
            r"case +test +evidence +outputs +cycles a frame +estimate +rate",
            r".*double-w1a1\] +passed +executed +8 of 8 frames exact +150.0 +100 +0.667",
            r".*double-w2a2\] +failed \(outputs\) +executed +1 of 8 frames differ ",
            r".*triple-w1a1\] +skipped +- +not checked",
            r"Skipped 1x compile: toy is not installed. Run: get toy",
            r"Evidence of 4 cases: 2 executed.",
        ]
    )


def test_a_failure_repeats_alone_under_xdist_and_from_its_printed_command(project):
    plant(triple_w2a2="wrong")
    whole = project.runpytest("--target=desk,rack", "--backend=toy,rival", "--seed=7", "--model=triple,double")
    assert len(failures(whole)) == len(again(whole)) == 4
    for command in again(whole):
        alone = project.runpytest(*command)
        alone.assert_outcomes(failed=1)
        assert set(failures(alone)) < set(failures(whole))
    spread = project.runpytest_subprocess("-n2", "--target=desk,rack", "--backend=toy,rival", "--seed=7")
    assert failures(spread) == failures(whole)
    assert not set(failures(project.runpytest("--seed=8"))) & set(failures(whole))


def test_the_printed_command_keeps_a_target_file_and_a_requirement(project):
    Path("my lab.toml").write_text('[targets.bench]\nfamily = "toy"\nbackend = "toy"')
    plant(double_w1a1="missing")
    commands = again(project.runpytest("--target=my lab.toml,desk", "--require=toy"))
    assert len(commands) == 2
    for command in commands:
        project.runpytest(*command).assert_outcomes(failed=1)


@pytest.mark.parametrize("word", ["toy", "simulation"])
def test_a_missing_tool_skips_unless_it_is_required(project, word):
    plant(double_w1a1="missing")
    project.runpytest("--model=double-w1a1").assert_outcomes(skipped=1)
    project.runpytest("--model=double-w1a1", "--require", word).assert_outcomes(failed=1)


def test_a_flow_that_stops_before_rtl_fails_where_simulation_is_required(project):
    run = project.runpytest("--require=simulation")
    run.assert_outcomes(failed=4)
    run.stdout.fnmatch_lines(["*simulation is required, but toy gives no RTL"])


def test_a_requirement_that_no_case_used_fails_the_run(project):
    run = project.runpytest("--require=rival")
    assert run.ret == pytest.ExitCode.TESTS_FAILED
    run.stdout.fnmatch_lines(["FAILED: rival is required, but no case used it"])
    assert project.runpytest("--require=toy").ret == pytest.ExitCode.OK


def test_our_errors_show_only_the_tests_own_frames(project):
    plant(double_w1a1="crash", double_w2a2="lab", triple_w1a1="unsupported")
    run = project.runpytest()
    run.assert_outcomes(failed=2, skipped=1, passed=1)
    run.stdout.fnmatch_lines(["E *toy was killed by signal 11", "E *the licence server is down"])
    run.stdout.no_fnmatch_line("*= backend.compile(job)*")
    project.runpytest("--full-trace", "--model=double-w1a1").stdout.fnmatch_lines(["*= backend.compile(job)*"])


def test_only_a_failed_case_keeps_its_folder(project):
    plant(double_w1a1="wrong")
    project.runpytest("--basetemp=scratch")
    assert [path.read_text() for path in Path("scratch").rglob("toy.bin")] == ["double-w1a1"]


def test_a_reporter_hook_gets_each_result_on_the_controller_and_junit_gets_the_metrics(project):
    conftest = project.path / "conftest.py"
    hook = "\ndef accelcheck_report(result):\n    print(f'REPORTED {result.verdict} {result.metrics}')\n"
    conftest.write_text(conftest.read_text() + hook)
    plant(double_w1a1="slow", double_w2a2="wrong")
    run = project.runpytest_subprocess("-n1", "--junitxml=junit.xml")
    assert run.stdout.str().count("REPORTED passed") == 3
    assert run.stdout.str().count("REPORTED failed") == 1
    cases = [
        [(each.get("name"), each.get("value")) for each in case.iter("property")]
        for case in ElementTree.parse("junit.xml").iter("testcase")
    ]
    assert [dict(case)["measured_cycles_per_frame"] for case in cases] == ["150.0", "100.0", "100.0", "100.0"]
    assert all(case.count(("evidence", "executed")) == 1 for case in cases)


def test_details_that_json_cannot_hold_do_not_lose_the_result(project):
    project.makepyfile(
        test_suite="""
        import pathlib
        import numpy as np

        def test_odd(accel):
            record = accel.open_record(accel.subject)
            record.details |= {"path": pathlib.Path("x"), "array": np.ones(2), "set": {np.int8(1)}}
            record.metrics["estimated_cycles_per_frame"] = float("nan")
        """
    )
    run = project.runpytest()
    run.assert_outcomes(passed=1)
    run.stdout.re_match_lines([r"test_odd\[desk-toy\] +passed +estimated +not checked +- +- +-"])


def test_the_seed_is_the_same_from_another_folder(project):
    plant(double_w1a1="wrong")
    here = failures(project.runpytest())
    os.chdir(project.mkdir("elsewhere"))
    plant(double_w1a1="wrong")
    there = project.runpytest("../test_suite.py")
    assert failures(there) == here != []
    project.runpytest(*again(there)[0]).assert_outcomes(failed=1)


def test_a_case_with_subtests_is_one_result(project):
    plant(double_w2a2="wrong")
    project.makepyfile(
        test_suite="""
        def test_parts(accel, subtests):
            for name in ("double", "triple"):
                with subtests.test(name):
                    accel.compile(name).run().assert_matches_golden()
        """
    )
    project.runpytest().stdout.fnmatch_lines(["test_parts*  failed (outputs) *", "Evidence of 1 cases: 1 executed."])


@pytest.mark.parametrize(("fault", "outcome"), [("wrong", "failed"), ("liveness", "failed"), ("slow", "skipped")])
def test_a_tool_that_is_missing_later_hides_no_wrong_design(project, fault, outcome):
    plant(double_w2a2=fault)
    project.makepyfile(
        test_suite="""
        import accelcheck

        def test_then_synthesize(accel):
            run = accel.compile("double").run(frames=8)
            raise accelcheck.MissingTool("yosys is not installed", "synthesis")
            run.assert_passed()
        """
    )
    project.runpytest().assert_outcomes(**{outcome: 1})


def test_a_target_that_was_asked_for_and_got_no_case_is_pointed_out(project):
    Path("lab.toml").write_text('[targets.bench]\nfamily = "toy"\nbackend = "toy"\nmarker = "vivado"')
    project.makepyfile(test_suite="import pytest\n@pytest.mark.vivado\ndef test_it(accel): accel.compile('double')")
    project.runpytest("--target=lab.toml,desk").stdout.fnmatch_lines(["WARNING: no case ran on desk.*"])
    project.runpytest("--target=lab.toml").stdout.no_fnmatch_line("WARNING*")
