"""accelcheck among other projects, plugins and conftests."""

import sys
from pathlib import Path

import pytest

OWN_TARGET = """
def pytest_addoption(parser):
    parser.addoption("--target")
"""
SEES_ITS_TARGET = """
def test_theirs(request):
    assert request.config.getoption("--target") == "esp32"
"""


def test_an_unrelated_run_imports_nothing_heavy_and_keeps_its_own_reports(pytester):
    pytester.makepyfile(
        """
        import sys
        import pytest

        @pytest.mark.slow
        def test_light():
            assert not {"numpy", "onnx", "pydantic", "accelcheck.plugin"} & set(sys.modules)
        """
    )
    run = pytester.runpytest_subprocess("-q", "-p", "no:labgrid", "-p", "no:hypothesispytest", "--alluredir=results")
    run.assert_outcomes(passed=1)
    run.stdout.no_fnmatch_line("*accelcheck*")
    assert len(list(Path("results").glob("*-result.json"))) == 1
    assert not Path("results/categories.json").exists()


@pytest.fixture
def owned_target(project):
    conftest = project.path / "conftest.py"
    conftest.write_text(conftest.read_text() + OWN_TARGET)
    return project


def test_a_conftest_keeps_its_short_name_and_the_long_one_works(owned_target):
    owned_target.makepyfile(test_theirs=SEES_ITS_TARGET)
    run = owned_target.runpytest("--target", "esp32", "--accel-target", "rack", "--bits", "w1a1")
    run.assert_outcomes(passed=3)
    run.stdout.fnmatch_lines(["*rack-toy-double-w1a1*"])
    run.stdout.no_fnmatch_line("WARNING*")


def test_a_short_name_that_went_elsewhere_is_pointed_out(owned_target):
    run = owned_target.runpytest("--target", "esp32")
    run.assert_outcomes(passed=4)
    run.stdout.fnmatch_lines(["WARNING: --target belongs to another*--accel-target."])


def test_one_of_our_targets_is_never_lost_to_another_plugin(owned_target):
    run = owned_target.runpytest("--target", "rack")
    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines(["*use --accel-target rack"])


def test_beside_the_real_pytest_embedded(project, monkeypatch):
    # Kept apart from the environment, where it would take --target from every run.
    folder = Path(sys.prefix, "pytest-embedded")
    if not folder.is_dir():
        pytest.skip(f"pytest-embedded is not installed in {folder}")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    project.makeini("[pytest]\naddopts = -p no:labgrid")  # the two clash over the fixture `target`
    project.makepyfile(test_theirs=SEES_ITS_TARGET)
    run = project.runpytest_subprocess("--target", "esp32", "--accel-target=rack", "--model", "double-w1a1")
    run.assert_outcomes(passed=2)
    run.stdout.fnmatch_lines(["plugins: *embedded*", "*rack-toy-double-w1a1*"])


def test_beside_labgrid(project):
    pytest.importorskip("labgrid")
    project.makeini("[pytest]")
    run = project.runpytest_subprocess("--target", "rack", "--model", "double-w1a1")
    run.assert_outcomes(passed=1)
    run.stdout.fnmatch_lines(["plugins: *labgrid*", "*rack-toy-double-w1a1*"])


def test_a_folder_named_like_the_target_is_not_a_test_path(project):
    project.mkdir("rack").joinpath("conftest.py").write_text("raise SystemExit('taken for a test path')")
    run = project.runpytest("--target", "rack", "test_suite.py")
    run.assert_outcomes(passed=4)
    (project.path / "rack/conftest.py").unlink()
    project.runpytest("--target", "rack").assert_outcomes(passed=4)
