"""The entry point. It stays inert until a test uses `accel` or `matrix`, or one of our options is given."""

from collections.abc import Generator
from importlib import import_module
from typing import TYPE_CHECKING

import pytest

from accelcheck.pytest_front import options
from accelcheck.pytest_front.queries import CASES, SUMMARY

if TYPE_CHECKING:
    from accelcheck.flow.bench import Bench
    from accelcheck.pytest_front.cases import Cases
    from accelcheck.pytest_front.cocotb_runner import CocotbRunner
    from accelcheck.rewrites import Rewriter

MARKERS = {
    "operators": "sweeps over one operator's parameters",
    "rewrites": "checks of graph rewrites",
    "backends": "backends(*names): collect this test only for these backends",
    "slow": "an accelcheck case that runs only when -m names `slow`",
    "accelcheck_matrix": "set by accelcheck.matrix",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_long_names(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    options.hide_values(early_config, parser, args)
    yield
    options.claim_short_names(early_config, parser, args)


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if not hasattr(config, "workerinput"):
        from accelcheck.pytest_front.summary import Summary

        config.pluginmanager.register(Summary(config), SUMMARY)
    if options.any_given(config):
        _cases(config)
    if options.given(config).keys() & {"baseline", "update-baseline"}:
        from accelcheck.pytest_front.baselines import Baselines
        from accelcheck.pytest_front.cases import as_usage_error

        with as_usage_error():
            baselines = Baselines(config, config.pluginmanager.get_plugin(SUMMARY))
        config.pluginmanager.register(baselines, "accelcheck-baselines")


def _cases(config: pytest.Config) -> Cases:
    from accelcheck.pytest_front.cases import Cases

    cases = config.pluginmanager.get_plugin(CASES)
    if cases is None:
        config.pluginmanager.register(cases := Cases(config), CASES)
        # Not as attributes of the package, which go stale when pytester unloads modules between runs.
        for name in ("outcomes", "known_faults"):
            config.pluginmanager.register(import_module(f"accelcheck.pytest_front.{name}"))
    assert isinstance(cases, Cases)
    return cases


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if options.is_ours(metafunc.definition):
        _cases(metafunc.config).parametrize(metafunc)


@pytest.fixture
def accel(request: pytest.FixtureRequest) -> Bench:
    """A bench for each selected target and backend: `accel.compile(model).run().assert_matches_golden()`."""
    return _cases(request.config).bench(request)


@pytest.fixture
def accel_rtl(request: pytest.FixtureRequest) -> Bench:
    """A bench with no target, for your own RTL: `accel_rtl.rtl("design.toml").run(...)`."""
    return _cases(request.config).bench(request)


@pytest.fixture
def accel_cocotb(request: pytest.FixtureRequest, subtests: pytest.Subtests) -> CocotbRunner:
    """Runs your own cocotb tests on a build, each as a subtest: `accel_cocotb(build, "my_tests.py")`."""
    from accelcheck.pytest_front.cocotb_runner import CocotbRunner

    return CocotbRunner(request.path.parent, subtests)


@pytest.fixture
def accel_rewrite(request: pytest.FixtureRequest) -> Rewriter:
    """Checks a graph rewrite: `accel_rewrite(model, rewrite).assert_kept(changed=True)`."""
    from accelcheck.rewrites import Rewriter

    return Rewriter(_cases(request.config).bench(request))
