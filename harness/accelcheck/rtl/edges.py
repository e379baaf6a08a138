"""The streams at a design's edge: design.toml's tables, matched with the top's ports."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from accelcheck.errors import BadInput, choose
from accelcheck.rtl.naming import Bundle, bundles
from accelcheck.rtl.netlist import ModulePort
from accelcheck.rtl.schema import DesignKeys, StreamKeys, about
from accelcheck.streams.graph import Pins, Stream

_ROLES = ("data", "valid", "ready", "last", "keep")
Counter = Callable[[int | str], int]
"""Gives the value of a number or a parameter."""


def _bundle(path: Path, name: str, keys: StreamKeys, ports: dict[str, ModulePort]) -> Bundle:
    """A table is named for a stream, or for its data port. Its keys name the ports that cannot be told by name."""
    found = bundles(ports.values())
    by_data = {each.ports["data"].name: each for each in found}
    known = {each.name: each for each in found}
    with about(path, "streams", name, "data"):
        if keys.data:
            data = choose("port", keys.data, ports)
    with about(path, "streams", name):
        if not keys.data:
            taken = {port.name for each in found for port in each.ports.values()}
            plain = [each for each in ports if each in by_data or each not in taken]
            named = name.lower() in map(str.lower, plain) and name.lower() not in map(str.lower, known)
            spelt = choose("stream", name.rstrip("_"), plain if named or not known else known)
            data = spelt if named or not known else known[spelt].ports["data"].name
        if ports[data].width is None or ports[data].direction == "INOUT":
            raise BadInput(f"{data} cannot carry a stream: data is a packed input or output")
        bundle = by_data.get(data) or Bundle(name, ports[data].is_input, {"data": ports[data]})
        if keys.direction and (keys.direction == "in") != bundle.is_input:
            raise BadInput(f"`direction` is {keys.direction!r}, but {data} is an {ports[data].direction.lower()}")
    for role in _ROLES[1:]:
        with about(path, "streams", name, role):
            if (given := getattr(keys, role)) == "":
                bundle.ports.pop(role, None)
            elif given:
                bundle.ports[role] = port = ports[choose("port", given, ports)]
                is_input = bundle.is_input != (role == "ready")
                if port.is_input != is_input or (port.width != 1 and role != "keep"):
                    kind = ("an " if role == "keep" else "a one-bit ") + ("input" if is_input else "output")
                    raise BadInput(f"this stream's {role} must be {kind}, and {port.name} is not")
    return replace(bundle, name=name)


def edge_bundles(path: Path, keys: DesignKeys, ports: list[ModulePort], tied: set[str]) -> list[Bundle]:
    free = {port.name: port for port in ports if port.name not in tied}
    chosen = [_bundle(path, name, table, free) for name, table in keys.streams.items()]
    owners: dict[str, str] = {}
    for bundle in chosen:
        for port in bundle.ports.values():
            with about(path, "streams", bundle.name):
                if owners.setdefault(port.name, bundle.name) != bundle.name:
                    raise BadInput(f"the port {port.name} is already part of the stream {owners[port.name]}")
    with about(path, "streams"):
        for bundle in bundles(ports):
            names = {port.name for port in bundle.ports.values()}
            if bundle.has_handshake and names.isdisjoint(owners.keys() | tied):
                raise BadInput(
                    f"the design has a stream {bundle.name}; add a table [streams.{bundle.name}] with its `dtype`, "
                    "or tie off its inputs under [ties]"
                )
        if {bundle.is_input for bundle in chosen} != {True, False}:
            raise BadInput(
                f"give a table for an input stream and one for an output stream. Ports: {', '.join(free) or 'none'}"
            )
    _check_pace(path, keys, chosen)
    return chosen


def _check_pace(path: Path, keys: DesignKeys, chosen: list[Bundle]) -> None:
    """A port with no valid moves in step with the others, which none may then hold up."""
    bare = [bundle for bundle in chosen if "valid" not in bundle.ports]
    timed = [bundle for bundle in bare if not bundle.is_input]
    with about(path, "latency"):
        if keys.latency is not None and not timed:
            raise BadInput("this is for outputs with no valid, and every output here has one")
    for bundle in bare:
        with about(path, "streams", bundle.name):
            if any("ready" in each.ports for each in chosen):
                raise BadInput("no valid was found for it, and the design has a ready; name the port with `valid`")
            if not bundle.is_input and keys.latency is None:
                raise BadInput("it has no valid: name that port with `valid`, or give the design's `latency` in cycles")
            if not timed and all("valid" not in each.ports for each in chosen if each.is_input):
                raise BadInput("no valid was found for it, and the outputs have one; name the port with `valid`")


def _lanes(keys: StreamKeys, pins: Pins, count: Counter) -> int:
    width, kind = pins.width or 0, keys.dtype
    fitting = [
        lanes
        for lanes in range(1, width // kind.bits + 1)
        if width - lanes * kind.bits < (max(8, kind.bits) if width % 8 == 0 else 1)
    ]
    if keys.lanes is None:
        if len(fitting) != 1 or keys.padded:
            raise BadInput(f"set `lanes`: how many {kind.name} elements the {width} bits of {pins.data} hold")
        return fitting[0]
    lanes = count(keys.lanes)
    if lanes not in fitting and not (keys.padded and 0 < lanes * kind.bits <= width):
        hint = "; if the rest is padding, set padded = true" if 0 < lanes * kind.bits < width else ""
        raise BadInput(f"{lanes} lanes of {kind.name} are {lanes * kind.bits} bits, and {pins.data} has {width}{hint}")
    return lanes


def stream_of(path: Path, bundle: Bundle, keys: StreamKeys, count: Counter) -> Stream:
    pins = bundle.pins()
    with about(path, "streams", bundle.name, "lanes"):
        lanes = _lanes(keys, pins, count)
    with about(path, "streams", bundle.name, "keep"):
        if pins.keep and pins.keep_bits not in (lanes, -(-(pins.width or 0) // 8)):
            raise BadInput(
                f"{pins.keep} has {pins.keep_bits} bits, which is neither one a byte nor one a lane; "
                'set keep = "" to leave it out'
            )
    with about(path, "streams", bundle.name, "elements"):
        return Stream(keys.dtype, lanes, count(keys.elements or 0), runs_ahead=keys.runs_ahead)
