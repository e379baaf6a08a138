import pytest

import toys
from projects import project  # noqa: F401

ENTRY = {"backend": '"toy"', "case": '"test_model[*double-w2a2]"', "reason": '"it cannot count"'}


@pytest.fixture
def listed(project):  # noqa: F811
    """Runs the toy suite with one known fault, and with a fault planted in one case."""
    conftest = project.path / "conftest.py"
    conftest.write_text(conftest.read_text().replace("1.2 beta", "1.2.0rc1"))

    def run(planted="wrong", options=(), file="known_faults.toml", **keys):
        toys.plant(double_w2a2=planted)
        lines = [f"{key} = {value}" for key, value in (ENTRY | keys).items() if value]
        (project.path / file).write_text("\n".join(["[[fault]]", *lines]))
        return project.runpytest("-rx", *options)

    return run


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"planted": "crash", "fails": '"signal 11"'},
        {"versions": '">=1.2, <2"', "backend": '"T*"'},
        {"case": '"test_model"', "when": '{ model = "double-w2a2" }'},
        {"case": '"*"', "when": '[{ model = ["none", "double-w2a2"] }, { lanes = 2 }]'},
        {"unless_cpu_has": '["no_such_feature"]'},
        {"file": "mine.toml", "options": ["--accel-known-faults", "mine.toml"]},
    ],
)
def test_a_known_fault_is_expected(listed, keys):
    result = listed(**keys)
    result.assert_outcomes(passed=3, xfailed=1)
    result.stdout.fnmatch_lines(["XFAIL*known fault of toy: it cannot count"])


@pytest.mark.parametrize(
    "keys",
    [
        {"backend": '"rival"'},
        {"versions": '"<1.2"'},
        {"case": '"test_other"'},
        {"when": "{ lanes = 2 }"},
        {"fails": '"has shape"'},
        {"unless_cpu_has": '["sse2", "asimd"]'},
        {"planted": "lab"},
        {"planted": "bug"},
        {"options": ["--runxfail"]},
    ],
)
def test_any_other_failure_fails(listed, keys):
    listed(**keys).assert_outcomes(passed=3, failed=1)


def test_a_mended_fault_is_noticed(listed):
    result = listed(planted=None)
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["This passes on toy 1.2.0rc1, but*expects a fault*"])
    listed(planted=None, strict="false").assert_outcomes(passed=4)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"reason": None}, "reason"),
        ({"verions": '"1"'}, "Did you mean 'versions'"),
        ({"versions": '"1.2 or so"'}, "versions"),
        ({"fails": '"("'}, "regular expression"),
        ({"options": ["--accel-known-faults=none.toml"]}, "unable to read"),
    ],
)
def test_a_bad_file_stops_the_run(listed, keys, said):
    result = listed(**keys)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert said in result.stderr.str()


def test_verify_excuses_nothing(listed, project):  # noqa: F811
    from accelcheck.cli import main
    from accelcheck.plugin import registry

    listed(case='"*"')
    registry.plugins().register(toys)
    try:
        assert main(["verify", "double", "--target", "desk"]) == 1
    finally:
        registry.plugins().unregister(toys)
