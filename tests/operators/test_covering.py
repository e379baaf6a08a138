import itertools
import random

import pytest

from accelcheck import BadInput
from accelcheck.pytest_front.covering import Constraint, chosen_rows
from projects import project  # noqa: F401


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ACCELCHECK_CACHE", str(tmp_path))


def combinations(table, strength):
    return {each for row in table for each in itertools.combinations(enumerate(row), strength)}


@pytest.mark.parametrize("strength", [1, 2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_rows_are_valid_and_cover_all_that_valid_rows_can(seed, strength):
    rng = random.Random(seed)
    sizes, constraints = {name: rng.randint(2, 4) for name in "abcdef"}, []
    for scope in (tuple(rng.sample(list(sizes), rng.randint(1, 3))) for _ in range(3)):
        allowed = {each for each in itertools.product(range(4), repeat=len(scope)) if rng.random() < 0.7}
        constraints.append(Constraint(scope, lambda *values, allowed=allowed: values in allowed))
    chosen, valid = chosen_rows(sizes, strength, constraints), chosen_rows(sizes, None, constraints)
    assert set(chosen) <= set(valid)
    assert combinations(chosen, strength) == combinations(valid, strength)


def test_pairwise_is_small():
    assert len(chosen_rows(dict.fromkeys("abcdefghij", 3), 2, [])) < 25


@pytest.mark.parametrize("strength", [None, 6])
def test_too_many_are_refused(strength):
    with pytest.raises(BadInput, match=r"limit|lower it"):
        chosen_rows({str(axis): 10 for axis in range(30)}, strength, [])


SWEEP = """
import accelcheck
from accelcheck.operators import conv2d

@accelcheck.matrix(conv2d, {})
def test_conv(model):
    assert model.operator.output_shape
"""
AXES = (
    "strength=2, size=[3, 8], kernel=[1, 3, 5], stride=[1, 2], groups=[1, 2], filters=[1, 4], bias=['none', 'add_3d']"
)


def collected(project, *options, run="runpytest"):  # noqa: F811
    return [line for line in getattr(project, run)("--co", "-q", *options).outlines if "::test_conv[" in line]


def test_the_option_raises_the_strength(project):  # noqa: F811
    project.makepyfile(test_suite=SWEEP.format(AXES))
    counts = [len(collected(project, f"--accel-strength={each}")) for each in (1, 2, 3, "exhaustive")]
    assert counts[0] == counts[1] < counts[2] < counts[3] == 5 * 2 * 3 * 2
    project.runpytest().assert_outcomes(passed=counts[1])
    project.runpytest("--accel-strength=all").stdout.fnmatch_lines(["*--strength takes a whole number*"])


def test_every_process_makes_the_same_rows(project, monkeypatch, tmp_path):  # noqa: F811
    project.makepyfile(test_suite=SWEEP.format(AXES))
    here = collected(project)
    monkeypatch.setenv("PYTHONHASHSEED", "12345")
    monkeypatch.setenv("ACCELCHECK_CACHE", str(tmp_path / "other"))
    assert collected(project, run="runpytest_subprocess") == here != []


@pytest.mark.parametrize(
    ("axes", "said"),
    [
        ("bias=['none', 'bias.add']", "Did you mean 'bias_add'"),
        ("kernal=[1, 3]", "Did you mean 'kernel'"),
        ("pads=[0, 'same']", "unknown pads"),
        ("kernel=[3, 9]", "no valid row has kernel=9"),
        ("kernel=[1, 3], where=lambda kernels: True", "unknown axis in `where`"),
        ("kernel=[1, 3], where=lambda: False", "no valid row"),
        ("kernel=[1, 3], strength=0", "strength is a whole number"),
    ],
)
def test_a_sweep_that_would_test_less_than_it_says_is_an_error_at_collection(project, axes, said):  # noqa: F811
    project.makepyfile(test_suite=SWEEP.format(axes))
    result = project.runpytest()
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert said in result.stdout.str()


def test_axis_values_are_the_builders_only_in_a_test_that_calls_one(project):  # noqa: F811
    suite = "import accelcheck\nfrom accelcheck.operators import conv2d\n"
    suite += "@accelcheck.matrix(bias=['bias.add'])\ndef test_conv(bias): assert {}"
    project.makepyfile(test_suite=suite.format("conv2d(bias=bias)"))
    assert project.runpytest().ret == pytest.ExitCode.INTERRUPTED
    project.makepyfile(test_suite=suite.format("bias"))
    project.runpytest().assert_outcomes(passed=1)


def test_where_on_models_and_bits(project):  # noqa: F811
    project.makepyfile(
        test_suite="""
        import accelcheck

        fits = lambda bits, lanes: bits == "w2a2" or lanes == 1

        @accelcheck.matrix(model=["double"], bits=["w1a1", "w2a2"], lanes=[1, 2], where=fits)
        def test_conv(model, lanes): assert lanes
        """
    )
    assert len(collected(project)) == 3
