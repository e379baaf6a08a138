"""The options and fixtures that switch the plugin on. Every pytest run loads this, so it imports nothing heavy."""

from typing import Any

import pytest

_FIXTURES = frozenset({"accel", "accel_rtl", "accel_rewrite"})
"""A test that uses one of these is a case of ours."""
_TAKEN = pytest.StashKey[list[str]]()
_MANY: dict[str, Any] = {"action": "append", "metavar": "NAME"}
OPTIONS: dict[str, dict[str, Any]] = {
    "target": {**_MANY, "help": "run on these targets; `accelcheck targets` lists them"},
    "backend": {**_MANY, "help": "use these backends, in place of each target's own"},
    "model": {**_MANY, "help": "keep only these models of each matrix; a path adds a model"},
    "bits": {**_MANY, "help": "keep only these bit widths, such as w2a2"},
    "dim": {**_MANY, "metavar": "NAME=SIZE", "help": "the size of a symbolic axis, in each model that has it"},
    "engine": {"metavar": "NAME", "help": "simulate with native (the default), cocotb or cocotb-icarus"},
    "seed": {"type": int, "metavar": "N", "help": "vary the seed that each case derives from its id"},
    "require": {**_MANY, "help": "fail, not skip, without simulation, a backend, or a stage that a plugin offers"},
    "strength": {"metavar": "N", "help": "raise covering arrays to N-wise, or to `exhaustive`"},
    "known-faults": {"metavar": "FILE", "help": "a TOML file of expected failures"},
    "waves": {"action": "store_true", "help": "write waves of every run, not only of failures"},
    "line-coverage": {"action": "store_true", "help": "measure Verilator's line and toggle coverage of the RTL"},
    "baseline": {
        "metavar": "FILE",
        "help": "fail a case whose cycles, FIFOs, resources or memory rose above this file's",
    },
    "update-baseline": {"action": "store_true", "help": "record the cases that pass in the baseline file"},
}


def _add(parser: pytest.Parser, flag: str, name: str) -> None:
    group = parser.getgroup("accelcheck", "accelcheck (each --accel-NAME is also --NAME, unless that is taken)")
    group.addoption(flag, dest=f"accel_{name.replace('-', '_')}", **OPTIONS[name])


def add_long_names(parser: pytest.Parser) -> None:
    for name in OPTIONS:
        _add(parser, f"--accel-{name}", name)


def _unclaimed(parser: pytest.Parser, args: list[str]) -> list[str]:
    if not {arg.partition("=")[0] for arg in args} & {f"--{name}" for name in OPTIONS}:
        return []
    # argparse takes an unknown `--name=a b` for a path.
    args = [arg.replace(" ", "_") if arg.partition("=")[0][2:] in OPTIONS else arg for arg in args]
    flags = {arg.partition("=")[0] for arg in parser.parse_known_and_unknown_args(args)[1]}
    return [name for name in OPTIONS if f"--{name}" in flags]


def hide_values(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """Until an option is known, pytest takes its value for a test path, and looks for conftests there."""
    flags = {f"--{name}" for name in _unclaimed(parser, args) if "metavar" in OPTIONS[name]}
    paths = config.known_args_namespace.file_or_dir
    for flag, value in zip(args, args[1:], strict=False):  # noqa: RUF007
        if flag in flags and value in paths:
            paths.remove(value)


def claim_short_names(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """Only those that this run uses, and that no other plugin or conftest owns."""
    free = _unclaimed(parser, args)
    for name in free:
        _add(parser, f"--{name}", name)
    used = {arg.partition("=")[0] for arg in args}
    config.stash[_TAKEN] = [name for name in OPTIONS if f"--{name}" in used and name not in free]


def went_elsewhere(config: pytest.Config) -> list[str]:
    """The short names in this run that another plugin took, where the long name was not given too."""
    return [name for name in config.stash.get(_TAKEN, []) if name not in given(config)]


def listed(config: pytest.Config, name: str) -> list[str]:
    """The values of an option that may be repeated or separated by commas."""
    given = config.getoption(f"accel_{name}") or []
    return list(dict.fromkeys(value.strip() for each in given for value in each.split(",") if value.strip()))


def any_given(config: pytest.Config) -> bool:
    return bool(given(config))


def given(config: pytest.Config) -> dict[str, Any]:
    """The value of each option that this run was given."""
    values = {name: config.getoption(f"accel_{name.replace('-', '_')}") for name in OPTIONS}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def is_ours(item: pytest.Item) -> bool:
    fixtures = getattr(item, "fixturenames", ())
    return any(name in fixtures for name in _FIXTURES) or bool(item.get_closest_marker("accelcheck_matrix"))
