"""Which cases a command line collects."""

import pytest


def collected(project, *arguments):
    run = project.runpytest("--collect-only", "-q", *arguments)
    return [line.partition("::")[2] for line in run.outlines if "::" in line]


def test_options_repeat_take_commas_and_any_letter_case(project):
    found = collected(project, "--target=DESK,rack", "--backend=rival", "--backend", "toy", "--model=Double-w1a1")
    pairs = ("desk-rival", "desk-toy", "rack-rival", "rack-toy")
    assert found == [f"test_model[{pair}-double-w1a1]" for pair in pairs]


@pytest.mark.parametrize(
    ("option", "value", "nearest"),
    [
        ("--target", "rak", "rack"),
        ("--backend", "rivel", "rival"),
        ("--model", "tripel", "triple"),
        ("--bits", "w2a", "w2a?"),
        ("--engine", "cocotv", "cocotb"),
        ("--require", "simulaton", "simulation"),
    ],
)
def test_an_unknown_name_is_a_usage_error_with_the_nearest(project, option, value, nearest):
    run = project.runpytest(option, value)
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines([f"ERROR: unknown * '{value}'. Did you mean '{nearest}'?*"])


@pytest.mark.parametrize(
    ("axis", "value", "nearest"), [("model", "duble", "double"), ("fifo_sizing", "minimum", "minimal")]
)
def test_an_unknown_axis_value_stops_collection(project, axis, value, nearest):
    project.makepyfile(
        test_suite=f"import accelcheck\n@accelcheck.matrix({axis}=[{value!r}])\ndef test_it(accel, {axis}): pass"
    )
    run = project.runpytest()
    assert run.ret == pytest.ExitCode.INTERRUPTED
    run.stdout.fnmatch_lines([f"*test_it: unknown {axis} '{value}'. Did you mean '{nearest}'?*"])


@pytest.mark.parametrize(
    "arguments", [("--bits", "w8a8"), ("--target", "pynq", "--backend", "toy"), ("--model", "absent.onnx")]
)
def test_a_selection_that_leaves_nothing_is_a_usage_error(project, arguments):
    assert project.runpytest(*arguments).ret == pytest.ExitCode.USAGE_ERROR


def test_that_is_so_under_xdist_too(project):
    run = project.runpytest_subprocess("-n1", "--bits", "w8a8")
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines(["*no selected test fits*"])


def test_a_flow_runs_on_its_own_targets_and_its_marker_brings_one(project):
    project.makepyfile(test_suite="import pytest\n@pytest.mark.vivado\ndef test_flow(accel): pass")
    assert collected(project) == []
    assert collected(project, "--target", "desk,pynq-z2") == ["test_flow[pynq-z2-dataflow]"]
    assert collected(project, "-m", "vivado") == ["test_flow[pynq-z1-dataflow]"]


def test_slow_cases_run_only_when_asked_for(project):
    project.makepyfile(
        test_suite="""
        import pytest

        @pytest.mark.slow
        def test_long(accel): pass

        @pytest.mark.slow
        def test_rtl(accel_rtl): pass

        @pytest.mark.slow
        def test_not_ours(): pass
        """
    )
    assert collected(project) == ["test_not_ours"]
    assert collected(project, "-m", "slow") == ["test_long[desk-toy]", "test_rtl", "test_not_ours"]
    assert collected(project, "test_suite.py::test_long") == ["test_long[desk-toy]"]


def test_a_test_can_name_its_backends(project):
    project.makepyfile(test_suite="import pytest\n@pytest.mark.backends('rival')\ndef test_it(accel): pass")
    assert collected(project) == []
    assert collected(project, "--backend=toy,rival") == ["test_it[desk-rival]"]
