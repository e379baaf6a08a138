"""Finds the plugins, and looks up by name what they offer."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from accelcheck.errors import BadInput, choose
from accelcheck.plugin import hooks
from accelcheck.plugin.stage import Stage
from accelcheck.plugin.targets import Target, read_targets, user_target_files
from accelcheck.support import tools

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence

    from accelcheck.plugin.backend import Backend

ENGINES = ("native", "cocotb", "cocotb-icarus")
SIZING_METHODS = ("minimal", "characterize", "largefifo_rtlsim")


@cache
def plugins() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("accelcheck")
    manager.add_hookspecs(hooks)
    manager.load_setuptools_entrypoints("accelcheck")
    return manager


def _oldest_first(answers: list[Any]) -> list[Any]:
    # pluggy calls the newest plugin first; reversed, a conftest's entry replaces an installed one.
    return [each for answer in reversed(answers) for each in answer]


def backends() -> dict[str, Backend]:
    return {each.name: each for each in _oldest_first(plugins().hook.accelcheck_backends())}


def find_backend(name: str) -> Backend:
    known = backends()
    return known[choose("backend", name, known)]


def all_targets() -> dict[str, Target]:
    found: dict[str, Target] = {}
    for entry in _oldest_first(plugins().hook.accelcheck_targets()) + user_target_files():
        found |= {each.name: each for each in ([entry] if isinstance(entry, Target) else read_targets(Path(entry)))}
    return found


def find_target(name: str) -> Target:
    """The target with this name or alias, or the only one in this TOML file."""
    if name.lower().endswith(".toml"):
        listed = read_targets(Path(name))
        if len(listed) != 1:
            raise BadInput(f"{name} holds {len(listed)} targets; add it to ACCELCHECK_TARGETS and name one")
        return listed[0]
    known = all_targets()
    known = {alias: each for each in known.values() for alias in each.aliases} | known
    return known[choose("target", name, known)]


def _merged(answers: list[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: value for answer in reversed(answers) for name, value in answer.items()}


def axes() -> dict[str, Sequence[Any]]:
    return {"engine": ENGINES, "fifo_sizing": SIZING_METHODS} | _merged(plugins().hook.accelcheck_axes())


def stages() -> dict[str, Stage]:
    offered = _merged(plugins().hook.accelcheck_stages())
    return {name: each if isinstance(each, Stage) else Stage(each) for name, each in offered.items()}


def tool_recipes() -> dict[str, tools.Recipe]:
    offered = _oldest_first(plugins().hook.accelcheck_tools())
    return {each.name: each for each in (tools.VERILATOR, tools.ICARUS, *offered)}


def installers() -> dict[str, Callable[[], str]]:
    return _merged(plugins().hook.accelcheck_installers())


def requirements(words: Iterable[str]) -> frozenset[str]:
    """`--require` words, checked and spelled as they are known."""
    return frozenset(choose("requirement", word, ["simulation", *stages(), *backends()]) for word in words)
