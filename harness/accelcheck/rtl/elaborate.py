"""Runs Verilator's front end over a user's design."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from accelcheck.errors import BadInput, CompilerFailure, choose
from accelcheck.rtl.netlist import Netlist, source_name
from accelcheck.rtl.schema import Placed, about
from accelcheck.rtl.sources import Sources
from accelcheck.sim import verilator
from accelcheck.streams.wiring import literal
from accelcheck.support import process, tools
from accelcheck.support.progress import log

Parameters = Mapping[str, int | float | str]


def search_path(sources: Sources) -> list[Path]:
    return list(dict.fromkeys([*sources.include_folders, *sources.libraries, sources.folder]))


def read_netlist(arguments: Sequence[str | Path], cwd: Path) -> Netlist:
    """`arguments` name the sources. Raises CompilerFailure if they do not compile."""
    with tempfile.TemporaryDirectory() as scratch:
        command: list[str | Path] = [tools.find(tools.VERILATOR).path, *verilator.LANGUAGE, "--json-only"]
        command += ["--prefix", "tree", "--Mdir", scratch, *arguments]
        finished = process.run(command, limit=verilator.BUILD_SECONDS, cwd=cwd)
        verilator.require_success(finished, Path(scratch))
        for line in finished.output.splitlines():
            if line.startswith("%Warning-MODDUP"):
                log.warning("%s; the first is used", line.partition(" ")[2])
        return Netlist(Path(scratch, "tree.tree.json"), Path(scratch, "tree.tree.meta.json"), cwd)


def _run(sources: Sources, top: str | None, parameters: Parameters) -> Netlist:
    # A design's own checks of its parameters are only warnings otherwise.
    arguments: list[str | Path] = ["--assert", "-Werror-USERERROR", "-Werror-USERFATAL"]
    arguments += ["--top-module", top] if top else []
    arguments += [f"-G{name}={literal(value)}" for name, value in parameters.items()]
    arguments += [*verilator.defined(sources.defines), *(f"-I{each}" for each in search_path(sources))]
    try:
        return read_netlist([*arguments, *sources.files], sources.folder)
    except CompilerFailure as error:
        hint = "\nWrap the design in a module with plain ports." if "port on top level" in str(error) else ""
        raise Placed(f"{error}{hint}") from None


def _spelt(path: Path, netlist: Netlist, top: str | None, parameters: Parameters) -> tuple[str, Parameters]:
    """The names of the top and its parameters, as the RTL spells them."""
    modules = {source_name(module): module for module in (netlist.modules if top else netlist.tops)}
    with about(path, "top"):
        if not top and len(modules) != 1:
            raise BadInput(f"name the top module, one of: {', '.join(sorted(modules)) or 'none was found'}")
        top = choose("module", top, modules) if top else next(iter(modules))
    known = [name for name, node in netlist.parameters(modules[top]).items() if node.get("isGParam")]
    spelt = {}
    for name, value in parameters.items():
        with about(path, "parameters", name):
            spelt[choose(f"parameter of {top}", name, known)] = value
    return top, spelt


def elaborate(path: Path, sources: Sources, top: str | None, parameters: Parameters) -> tuple[Netlist, Parameters]:
    """The design under its one top, and the parameters under their names in the RTL."""
    failure = None
    if top:
        try:
            return _run(sources, top, parameters), parameters
        except Placed as error:
            failure = error
    # A name may be misspelt, and a run without it tells which names there are.
    for tried in dict.fromkeys([top, None]):
        try:
            netlist = _run(sources, tried, {})
        except Placed:
            if not top:
                raise
            continue
        top, parameters = _spelt(path, netlist, top, parameters)
        return _run(sources, top, parameters), parameters
    assert failure is not None
    raise failure
