"""No failed check stays green under pytest, unless the test or a known fault expects just that failure."""

from pathlib import Path
from textwrap import dedent, indent

import pytest

from toys import plant

HEADER = "import unittest\nimport pytest\nimport accelcheck\n"


@pytest.fixture
def case(project):
    """Runs one test, in which `double` has a planted fault and `triple` has none."""

    def run(body, fault="wrong", fixtures="accel", known="", options=(), before=""):
        plant(double_w2a2=fault)
        project.makepyfile(
            test_suite=f"{HEADER}{dedent(before)}\ndef test_it({fixtures}):\n{indent(dedent(body), '    ')}"
        )
        entries = [known] if isinstance(known, str) and known else known
        lines = [f'[[fault]]\nbackend = "toy"\ncase = "*"\nreason = "listed"\n{entry}\n' for entry in entries]
        Path("known_faults.toml").write_text("".join(lines))
        return project.runpytest(*options)

    return run


UNASSERTED = {
    "no assertion": "accel.compile('double').run()",
    "no brackets": "assert accel.compile('double').run().assert_matches_golden",
    "an earlier run": "accel.compile('double').run()\naccel.compile('triple').run().assert_passed()",
    "caught": """
        try:
            accel.compile('double').run().assert_passed()
        except accelcheck.CheckFailed:
            pass
        """,
    "only the rate": "accel.compile('double').run().assert_throughput()\naccel.compile('triple').run().assert_passed()",
}


@pytest.mark.parametrize("body", UNASSERTED.values(), ids=UNASSERTED)
def test_a_wrong_output_fails_asserted_or_not(case, body):
    run = case(body)
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(["E *outputs: 1 of 100 frames differ*", "*say so with assert_fails('outputs')."])
    run.stdout.no_fnmatch_line("*traceback entries are hidden*")
    case(body, fault=None).assert_outcomes(passed=1)


@pytest.mark.parametrize("name", ["liveness", "protocol", "layers", "command-stream", "a backend's own"])
def test_every_check_but_a_limit_fails_unasserted(case, name):
    run = case("accel.compile('double')", fault=name)
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines([f"E *{name}: planted in Second"])
    case(f"accel.compile('double').assert_fails({name!r})", fault=name).assert_outcomes(passed=1)


@pytest.mark.parametrize("name", ["throughput", "resources", "timing", "offload"])
def test_a_limit_is_the_tests_to_assert(case, name):
    run = case("accel.compile('double').run()", fault=name)
    run.assert_outcomes(passed=1)
    run.stdout.fnmatch_lines([f"*passed ({name} failed)*"])
    case("accel.compile('double').run().assert_passed()", fault=name).assert_outcomes(failed=1)
    case("accel.compile('double').assert_passed()", fault=name).assert_outcomes(failed=1)


@pytest.mark.parametrize("skip", ["pytest.skip('later')", "raise unittest.SkipTest", "pytest.importorskip('absent')"])
def test_a_skip_hides_no_wrong_output(case, skip):
    case(f"accel.compile('double').run()\n{skip}").assert_outcomes(failed=1)
    case(f"accel.compile('triple').run()\n{skip}").assert_outcomes(skipped=1)


def test_a_crash_that_was_caught_fails_unless_it_is_expected(case):
    body = "with pytest.raises(accelcheck.CompilerFailure):\n    accel.compile('double')\n"
    case(body, fault="crash").assert_outcomes(failed=1)
    case(body + "accel.assert_fails('compile', match='signal 11')", fault="crash").assert_outcomes(passed=1)


def test_runs_in_fixtures_count(case):
    fixture = "@pytest.fixture\ndef helper(accel):\n    {}\n    {}"
    run, other = "accel.compile('double').run()", "yield"
    case("pass", fixtures="helper", before=fixture.format(run, other)).assert_outcomes(failed=1)
    case("pass", fixtures="helper", before=fixture.format(other, run)).assert_outcomes(passed=1, errors=1)
    case("pass", fixtures="helper", before=fixture.format(run, "pytest.skip()")).assert_outcomes(errors=1)


@pytest.mark.parametrize("fixtures", ["accel, accel_rtl", "accel_rtl, accel", "accel, accel_rewrite"])
def test_a_second_fixture_hides_no_failure(case, fixtures):
    run = case("accel.compile('double').run()", fixtures=fixtures)
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(["test_it*desk-toy*failed (outputs)*"])


def test_another_error_of_the_test_does_not_hide_the_check(case):
    case("accel.compile('double').run()\n1 / 0").stdout.fnmatch_lines(["E *ZeroDivision*", "E *outputs: 1 of 100*"])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("accel.compile('triple').run().assert_fails('outputs')", "outputs was expected to fail, but passed"),
        ("accel.compile('double').run().assert_fails('outputs', match='has shape')", "but not with 'has shape'"),
        ("accel.compile('double').run().assert_fails('output')", "Did you mean 'outputs'"),
        ("accel.compile('double').run().assert_fails()", "needs the name of a check"),
        ("build = accel.compile('double')\nbuild.run()\nbuild.run().assert_fails('outputs')", "1 of 100 frames differ"),
        ("accel.compile('double').run().assert_fails('outputs')\naccel.compile('double').run()", "1 of 100 frames"),
    ],
)
def test_assert_fails_covers_only_the_failure_that_it_names(case, body, said):
    run = case(body)
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines([f"*{said}*"])


def test_an_expected_failure_passes_and_shows(case):
    run = case("accel.compile('double').run().assert_fails('outputs', match='frame 1')")
    run.assert_outcomes(passed=1)
    run.stdout.fnmatch_lines(["*passed (outputs failed)*"])
    both = "accel.compile('double').run().assert_fails({})"
    case(both.format("'outputs'"), fault="wrong protocol").assert_outcomes(failed=1)
    case(both.format("'outputs', 'protocol'"), fault="wrong protocol").assert_outcomes(passed=1)


def test_a_failure_that_could_not_be_looked_for_is_not_met(case):
    run = case("run = accel.compile('triple').run()\nrun.assert_passed()\nrun.assert_fails('throughput')")
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(["*throughput was expected to fail, but was not checked*"])


def test_one_fixture_cannot_expect_the_failure_of_another(case):
    wrong = "accel.compile('double').run()\n"
    case(wrong + "accel_rtl.assert_fails('outputs')", fixtures="accel, accel_rtl").assert_outcomes(failed=1)
    case(wrong + "accel.assert_fails('outputs')", fixtures="accel, accel_rtl").assert_outcomes(passed=1)


def test_a_build_cannot_outlive_its_test_unwatched(case):
    earlier = "kept = []\ndef test_earlier(accel): kept.append(accel.compile('double'))"
    run = case("kept[0].run()", before=earlier)
    run.assert_outcomes(passed=1, failed=1)
    run.stdout.fnmatch_lines(["E *belongs to a test that has ended*"])


@pytest.mark.parametrize(("model", "outcome"), [("double", "failed"), ("triple", "skipped")])
def test_a_skip_of_unittest_hides_no_wrong_output(case, model, outcome):
    in_class = f"""
        class TestOld(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def bench(self, accel_rtl):
                self.accel = accel_rtl

            def test_skips(self):
                desk = accelcheck.Bench("desk")
                self.accel.compile_with(desk.target, desk.backend, "{model}").run()
                self.skipTest("later")
        """
    case("pass", before=in_class).assert_outcomes(passed=1, **{outcome: 1})


@pytest.mark.parametrize(("model", "outcome"), [("double", "failed"), ("triple", "xfailed")])
def test_an_xfail_for_another_error_hides_no_wrong_output(case, model, outcome):
    body = f"accel.compile('{model}').run()\nraise KeyError"
    case(body, before="@pytest.mark.xfail(raises=KeyError)").assert_outcomes(**{outcome: 1})


def test_junit_names_a_failure_that_was_expected(case):
    case("accel.compile('double').run().assert_fails('outputs')", options=["--junitxml=junit.xml"])
    assert '<property name="failed_checks" value="outputs" />' in Path("junit.xml").read_text()


ASSERTED = "accel.compile('double').run().assert_passed()"
OUTPUTS, PROTOCOL = 'check = "outputs"\nfails = "frame 1"', 'check = "protocol"\nfails = "planted"'


@pytest.mark.parametrize("body", [ASSERTED, "accel.compile('double').run()"])
@pytest.mark.parametrize(
    ("fault", "known", "outcome"),
    [
        ("wrong", OUTPUTS, "xfailed"),
        ("wrong protocol", [OUTPUTS, PROTOCOL], "xfailed"),
        ("wrong protocol", OUTPUTS, "failed"),
        ("wrong protocol", PROTOCOL, "failed"),
        ("wrong offload", 'fails = "planted"', "failed"),
        ("wrong protocol", 'fails = "planted|frame 1"', "failed"),
        ("wrong protocol", "strict = true", "failed"),
        ("wrong", 'check = "protocol"\nfails = "frame 1"', "failed"),
        ("protocol", 'fails = "^protocol: planted"', "xfailed"),
        ("two findings", 'check = "protocol"\nfails = "first"', "failed"),
        ("two findings", ['check = "protocol"\nfails = "first"', 'check = "protocol"\nfails = "second"'], "xfailed"),
    ],
)
def test_a_known_fault_excuses_one_check_and_only_what_it_describes(case, body, fault, known, outcome):
    case(body, fault=fault, known=known).assert_outcomes(**{outcome: 1})


def test_a_known_fault_excuses_no_new_failure_in_another_run(case):
    body = "build = accel.compile('double')\nbuild.run(inputs=[[1] * 4], expect=[[0] * 4])\nbuild.run().assert_passed()"
    case(body, known=OUTPUTS).assert_outcomes(failed=1)


def test_a_known_fault_excuses_no_expectation_that_was_not_met(case):
    case("accel.compile('triple').run().assert_fails('outputs')", known="strict = false").assert_outcomes(failed=1)


@pytest.mark.parametrize("option", ["--target=desk", "--backend=toy"])
@pytest.mark.parametrize("fault", ["missing", "unsupported", "estimate only"])
def test_a_run_that_named_a_target_and_skipped_every_case_fails(case, option, fault):
    plain = "def test_plain(): pass\ndef test_own_rtl(accel_rtl): pass"
    run = case(ASSERTED, fault=fault, options=[option], before=plain)
    run.assert_outcomes(passed=2, skipped=1)
    assert run.ret == pytest.ExitCode.TESTS_FAILED
    run.stdout.fnmatch_lines([f"FAILED: every case was skipped, so nothing was checked on {option.partition('=')[2]}"])
    assert case(ASSERTED, fault=fault).ret == pytest.ExitCode.OK


def test_that_holds_for_skip_marks_and_under_xdist_but_not_once_a_case_ran(project):
    project.makepyfile(test_suite="import pytest\n@pytest.mark.skip\ndef test_it(accel): pass")
    assert project.runpytest_subprocess("--target=desk", "-n1").ret == pytest.ExitCode.TESTS_FAILED
    assert project.runpytest("--target=desk", "--setup-only").ret == pytest.ExitCode.OK
    project.makepyfile(test_more="def test_it(accel): accel.compile('double').run()")
    assert project.runpytest_subprocess("--target=desk", "-n1").ret == pytest.ExitCode.OK


def test_a_known_fault_counts_as_a_case_that_ran(case):
    assert case(ASSERTED, known=OUTPUTS, options=["--target=desk"]).ret == pytest.ExitCode.OK


def test_a_baseline_metric_that_is_gone_fails_the_case(case):
    case(ASSERTED, fault=None, options=["--baseline=base.json", "--update-baseline"])
    case(ASSERTED, fault=None, options=["--baseline=base.json"]).assert_outcomes(passed=1)
    run = case(ASSERTED, fault="unmeasured", options=["--baseline=base.json"])
    run.assert_outcomes(failed=1)
    run.stdout.fnmatch_lines(["E *baseline: measured_cycles_per_frame is no longer measured"])


def test_a_dropped_option_is_in_the_summary(case):
    run = case("accel.compile('triple', target_fps=5, fifo_sizing='minimal', lanes=2).run()")
    run.assert_outcomes(passed=1)
    dropped = [f"Dropped 1x the option {name}, which toy does not know" for name in ("target_fps", "fifo_sizing")]
    run.stdout.fnmatch_lines(dropped)
    run.stdout.no_fnmatch_line("*option lanes*")


def test_a_users_file_that_is_refused_after_a_built_in_model_is_no_skip(case):
    hook = "def accelcheck_load_model(path): raise accelcheck.Unsupported('no such operator')"
    conftest = Path("conftest.py")
    conftest.write_text(f"{conftest.read_text()}\n{hook}")
    case("accel.compile('triple')\naccel.compile('mine.onnx')").assert_outcomes(failed=1)
