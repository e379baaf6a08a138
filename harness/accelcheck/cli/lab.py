"""The commands that look after this machine: install, doctor and targets."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from accelcheck import cache
from accelcheck.errors import ToolError, choose
from accelcheck.plugin import registry
from accelcheck.support import tools
from accelcheck.support.tables import table


def add_commands(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    install = commands.add_parser("install", help="install a tool into accelcheck's own tool folder")
    install.add_argument("names", nargs="+", metavar="NAME", help=f"such as {', '.join(registry.tool_recipes())}")
    install.set_defaults(run=_install)
    doctor = commands.add_parser("doctor", help="show which tools and backends are ready, and how to get the rest")
    doctor.add_argument("--json", action="store_true", help="print JSON")
    doctor.set_defaults(run=_doctor)
    commands.add_parser("targets", help="list the targets").set_defaults(run=_targets)


def _install(options: argparse.Namespace) -> int:
    known: dict[str, Callable[[], str]] = {
        name: partial(tools.install, recipe) for name, recipe in registry.tool_recipes().items()
    }
    known |= registry.installers()
    for name in [choose("tool", name, known) for name in options.names]:
        print(known[name]())
    return 0


def _doctor(options: argparse.Namespace) -> int:
    found: dict[str, dict[str, dict[str, Any]]] = {"tools": {}, "backends": {}}
    for name, recipe in registry.tool_recipes().items():
        try:
            tool = tools.find(recipe)
            found["tools"][name] = {"path": str(tool.path), "version": tool.version}
        except ToolError as error:
            found["tools"][name] = {"path": None, "version": None, "problem": str(error)}
    for name, backend in sorted(registry.backends().items()):
        try:
            found["backends"][name] = {"version": backend.version()}
        except ToolError as error:
            found["backends"][name] = {"version": None, "problem": str(error)}
    if options.json:
        print(json.dumps({**found, "cache": str(cache.root()), "tool_folder": str(tools.root())}, indent=2))
        return 0
    for kind, entries in found.items():
        rows = [(name, each["version"], each.get("problem") or each.get("path", "")) for name, each in entries.items()]
        print(table((kind, "version", ""), rows), end="\n\n")
    print(f"cache: {cache.root()}")
    return 0


def _targets(options: argparse.Namespace) -> int:
    backends = registry.backends()
    rows = []
    for target in registry.all_targets().values():
        others = sorted(name for name, each in backends.items() if each.fits(target) and name != target.backend)
        names = ", ".join([target.name, *target.aliases])
        rows.append((names, ", ".join([target.backend, *others]), target.description))
    print(table(("target", "backends (default first)", "description"), rows))
    return 0
