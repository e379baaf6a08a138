"""Turns a design.toml and the RTL that it names into a stream graph of one unit."""

import fnmatch
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from accelcheck.errors import BadInput, choose, unknown
from accelcheck.models.base import Model
from accelcheck.rtl.controls import controls
from accelcheck.rtl.edges import edge_bundles, stream_of
from accelcheck.rtl.elaborate import Parameters, elaborate
from accelcheck.rtl.layout import files_of
from accelcheck.rtl.naming import Bundle
from accelcheck.rtl.netlist import ModulePort, Netlist, Node, child, number, source_name
from accelcheck.rtl.probes import look_inside
from accelcheck.rtl.schema import DesignKeys, about
from accelcheck.rtl.sources import gather
from accelcheck.rtl.tensors import with_tensors
from accelcheck.streams.graph import End, Link, Probe, StreamGraph, Unit
from accelcheck.streams.stitch import HW
from accelcheck.support.userfiles import read_toml


def load_design(path: Path, model: Model | None, parameters: Parameters, clock_ns: float | None) -> StreamGraph:
    """`parameters` override those in the file, and `clock_ns` stands in for a period that it leaves out."""
    path = path / "design.toml" if path.is_dir() else path
    keys = read_toml(path, DesignKeys)
    sources = gather(path, keys)
    overridden = {name.lower() for name in parameters.keys() - keys.parameters.keys()}
    given = {name: value for name, value in keys.parameters.items() if name.lower() not in overridden}
    netlist, parameters = elaborate(path, sources, keys.top, {**given, **parameters})
    top = netlist.tops[0]
    _refuse_unrunnable(netlist, top)
    _refuse_misread(path, netlist, top, parameters)
    name, ports, count = source_name(top), netlist.ports(top), partial(_count, netlist.parameters(top))

    ties = _ties(path, keys, ports)
    bundles = edge_bundles(path, keys, ports, set(ties))
    ties |= _sideband_ties(bundles)
    used = ties.keys() | {port.name for bundle in bundles for port in bundle.ports.values()}
    free = [port for port in ports if port.is_input and port.name not in used]
    clocks, resets = controls(path, keys, netlist, free)
    with about(path, "ties"):
        if undriven := [port.name for port in free if port.name not in (*clocks, *resets)]:
            noun = "inputs" if len(undriven) > 1 else "input"
            raise BadInput(
                f"nothing drives the {noun} {', '.join(undriven)}. Give a value under "
                "[ties], or name it as the `clock`, the `reset` or a port of a stream"
            )
    with about(path, "latency"):
        latency = None if keys.latency is None else count(keys.latency)
    with about(path, "cycles_per_frame"):
        if (cycles := None if keys.cycles_per_frame is None else count(keys.cycles_per_frame)) == 0:
            raise BadInput("a frame takes one cycle at least")

    inside = look_inside(netlist, top, name)
    links = []
    for bundle in bundles:
        end = End(name, bundle.pins(), inside.parts.get(bundle.ports["data"].name))
        stream = stream_of(path, bundle, keys.streams[bundle.name], count)
        links.append(Link(bundle.name, stream, *((None, end) if bundle.is_input else (end, None))))
    return replace(
        files_of(path, keys, sources, netlist),
        units=(Unit(name, name, parameters, tuple(clocks), resets, ties, cycles=cycles, latency=latency),),
        links=tuple(with_tensors(path, links, keys.streams, model) if model else _bare(path, links, keys)),
        probes=_chosen(path, keys, inside.probes),
        clock_ns=keys.clock_ns or clock_ns,
        patience=keys.patience,
    )


def _refuse_unrunnable(netlist: Netlist, top: Node) -> None:
    reserved = {each.stem for each in (HW / "tb").iterdir()} | {"ac_testbench", "accel_top"} - {source_name(top)}
    for module in netlist.modules:
        if source_name(module) in reserved:
            file, line = netlist.place(module)
            raise BadInput(f"{file}:{line}: the testbench has a module named {source_name(module)}; rename this one")
    if stop := next(netlist.refusals(), None):
        file, line = netlist.place(stop)
        said = file.read_text(errors="replace").split("\n")[line - 1 : line] if file.is_file() else []
        raise BadInput(f"{file}:{line}: the design stops at once with these parameters: {''.join(said).strip()}")


def _refuse_misread(path: Path, netlist: Netlist, top: Node, parameters: Parameters) -> None:
    declared = netlist.parameters(top)
    for name, value in parameters.items():
        is_number = isinstance(value, str) and re.fullmatch(r"-?\d+|0[xXbB]\w+|\d*'[sS]?[bodhBODH]\w+", value.strip())
        with about(path, "parameters", name):
            if is_number and netlist.width(declared[name]["dtypep"]):
                raise BadInput(f"{value!r} would be passed as text; write a number without quotes, such as 4 or 0xff")


def _count(parameters: dict[str, Node], given: int | str) -> int:
    if isinstance(given, int):
        return given
    value = number(child(parameters[choose("parameter", given, parameters)], "valuep"))
    if value is None:
        raise BadInput(f"the parameter {given} is not a whole number")
    return value


def _matching(kind: str, pattern: str, names: Iterable[str]) -> list[str]:
    """`*` stands for any text. Brackets stand for themselves, as they do in the names of generate blocks."""
    names, plain = list(names), pattern.lower().replace("[", "[[]")
    found = [pattern] if pattern in names else [name for name in names if fnmatch.fnmatchcase(name.lower(), plain)]
    if not found:
        raise unknown(kind, pattern, names)
    return found


def _ties(path: Path, keys: DesignKeys, ports: list[ModulePort]) -> dict[str, int]:
    inputs, ties = {port.name: port for port in ports if port.is_input}, {}
    # A port's own entry wins over a pattern.
    for pattern, value in sorted(keys.ties.items(), key=lambda entry: "*" not in entry[0]):
        with about(path, "ties", pattern):
            for name in _matching("input", pattern, inputs):
                if (width := inputs[name].width) is None:
                    raise BadInput(f"{name} is not a packed vector; wrap the design in a module that drives it")
                if not -(1 << width - 1) <= value < 1 << width:
                    raise BadInput(f"{value} does not fit the {width} {'bits' if width > 1 else 'bit'} of {name}")
                ties[name] = value % (1 << width)
    return ties


def _sideband_ties(bundles: list[Bundle]) -> dict[str, int]:
    """AXI4-Stream's defaults for the signals that the testbench does not drive."""
    return {
        port.name: (1 << (port.width or 0)) - 1 if role == "strb" else 0
        for bundle in bundles
        for role, port in bundle.ports.items()
        if bundle.is_input and role in ("strb", "user", "id", "dest")
    }


def _bare(path: Path, links: list[Link], keys: DesignKeys) -> list[Link]:
    """With no model, arrays are sent as they are. To ignore a layout would send other data than was meant."""
    for name, table in keys.streams.items():
        with about(path, "streams", name, "axes" if table.axes else "layout"):
            if table.axes or table.layout == "nhwc":
                raise BadInput(
                    "this orders a model's tensor, and no model was given; arrays are sent in their own order"
                )
    return links


def _chosen(path: Path, keys: DesignKeys, probes: list[Probe]) -> tuple[Probe, ...]:
    def named(key: str) -> set[str]:
        with about(path, key):
            names = [probe.name for probe in probes]
            return {name for pattern in getattr(keys, key) for name in _matching("inner link", pattern, names)}

    unwatched, endless = named("unwatched"), named("endless")
    return tuple(
        replace(probe, must_drain=probe.must_drain and probe.name not in endless)
        for probe in probes
        if probe.name not in unwatched
    )


def port_table(design: StreamGraph) -> list[list[str]]:
    """What was read from the RTL, so that a wrong guess is seen."""
    unit = design.units[0]
    rows = [["port", "role"], *([name, "clock"] for name in unit.clocks)]
    rows += [[name, f"reset, active {'high' if high else 'low'}"] for name, high in unit.resets.items()]
    for link in design.links:
        stream, pins = link.stream, link.outer_pins
        words = [f"{'output' if link.source else 'input'} of {stream.lanes} x {stream.dtype.name}"]
        words += [role for role in ("valid", "ready", "last", "keep") if getattr(pins, role)]
        if stream.tensor:
            words.append(f"carries {stream.tensor!r}")
        rows.append([link.name, ", ".join(words)])
    return rows + [[name, f"tied to {value}"] for name, value in unit.ties.items()]
