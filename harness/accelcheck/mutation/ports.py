"""Faults at a unit's ports, which fit any design. Each unit goes in a wrapper that reads its fault at run time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from accelcheck.datatypes import DataType
from accelcheck.mutation.mutant import Mutant, Site, Sites
from accelcheck.stimulus.ranges import Ranges
from accelcheck.streams.graph import Link, Pins, Stream, StreamGraph, Unit
from accelcheck.streams.layers import layers_of
from accelcheck.streams.stitch import HW, render
from accelcheck.streams.tensors import tensor_of
from accelcheck.streams.wiring import identifier, literal

FAULTS = ("narrow", "swap", "deaf", "flicker", "late ready", "late valid", "stall")
_HANDSHAKES = {
    True: {"late ready": "stays ready for a cycle too long on", "late valid": "sees valid for a cycle too long on"},
    False: {"deaf": "ignores ready on", "flicker": "withdraws valid after a stall on"},
}


@dataclass(frozen=True)
class _Port:
    number: int
    unit: str
    link: Link
    pins: Pins
    is_input: bool

    @property
    def stream(self) -> Stream:
        return self.link.stream

    @property
    def width(self) -> int:
        return self.pins.width or self.stream.bits

    def pin(self, role: str) -> str:
        return identifier(getattr(self.pins, role))

    def declarations(self) -> Iterator[str]:
        widths = {"data": self.width, "valid": 1, "ready": 1, "last": 1, "keep": self.pins.keep_bits}
        for role, width in widths.items():
            if getattr(self.pins, role):
                direction = "input" if self.is_input != (role == "ready") else "output"
                yield f"{direction} wire [{width - 1}:0] {self.pin(role)}"

    def mutant(self, fault: str, description: str, lane: int = 0, equivalent: str = "") -> Mutant:
        return Mutant(self.unit, description, port_fault=(self.number, fault, lane), equivalent=equivalent)


def _ports(design: StreamGraph) -> dict[str, list[_Port]]:
    """Of each unit that has a clock, and a whole handshake on every stream."""
    ends = [(link, end, end is link.sink) for link in design.links for end in (link.source, link.sink) if end]
    ports: dict[str, list[_Port]] = {unit.name: [] for unit in design.units if unit.clocks}
    for number, (link, end, is_input) in enumerate(ends, 1):
        ports.get(end.unit, []).append(_Port(number, end.unit, link, end.pins, is_input))
    return {name: own for name, own in ports.items() if all(port.pins.valid and port.pins.ready for port in own)}


def _wrapper(unit: Unit, ports: list[_Port], index: int) -> dict[str, object]:
    controls = [identifier(name) for name in (*unit.clocks, *unit.resets)]
    connections = {name: name for name in controls} | {identifier(name): "ac_clock" for name in unit.clocks}
    connections |= {identifier(name): literal(value) for name, value in unit.ties.items()}
    for port in ports:
        connections |= {port.pin(role): f"ac_{role}{port.number}" for role in ("data", "valid", "ready")}
        connections |= {port.pin(role): port.pin(role) for role in ("last", "keep") if getattr(port.pins, role)}
    return {
        "wrapper": f"ac_mutated{index}",
        "module": identifier(unit.module),
        "clock": controls[0],
        "parameters": {identifier(name): literal(value) for name, value in unit.parameters.items()},
        "declarations": [f"input wire {name}" for name in controls]
        + [x for port in ports for x in port.declarations()],
        "ports": ports,
        "connections": connections,
    }


def wrapped(design: StreamGraph, fault: tuple[int, str, int], folder: Path) -> StreamGraph:
    """The design with a fault at one port. Port 0 is none."""
    ports, (number, kind, lane) = _ports(design), fault
    wrappers = {
        unit.name: _wrapper(unit, ports[unit.name], i) for i, unit in enumerate(design.units) if unit.name in ports
    }
    # A clock for each unit slows the simulator, so stalls have a build of their own.
    (folder / "ac_mutated.sv").write_text(render("ac_mutated.sv", units=wrappers.values(), gated=kind == "stall"))
    (folder / "fault.mem").write_text(f"{number:x}\n{FAULTS.index(kind) + 1:x}\n{lane:x}\n")

    def inside(pins: Pins) -> Pins:
        paths: dict[str, Any] = {role: f"inner.{path}" for role, path in vars(pins).items() if isinstance(path, str)}
        return replace(pins, **paths)

    units = (
        replace(
            unit,
            module=str(wrappers[unit.name]["wrapper"]),
            parameters={},
            ties={},
            busy=unit.busy and f"inner.{unit.busy}",
        )
        if unit.name in ports
        else unit
        for unit in design.units
    )
    return replace(
        design,
        units=tuple(units),
        probes=tuple(replace(each, pins=inside(each.pins)) if each.unit in ports else each for each in design.probes),
        sources={
            **design.sources,
            "ac_fault.sv": HW / "mutation" / "ac_fault.sv",
            "ac_mutated.sv": folder / "ac_mutated.sv",
        },
        memories={**design.memories, "fault.mem": folder / "fault.mem"},
    )


def _handshake(port: _Port, rng: np.random.Generator) -> Mutant:
    fault = str(rng.choice(list(_HANDSHAKES[port.is_input])))
    return port.mutant(fault, f"{_HANDSHAKES[port.is_input][fault]} {port.link.name}")


def _swap(port: _Port, rng: np.random.Generator) -> Mutant:
    lane = int(rng.integers(1, port.stream.lanes))
    return port.mutant("swap", f"swaps lanes 0 and {lane} of {port.link.name}", lane)


def _stall(port: _Port, rng: np.random.Generator) -> Mutant:
    return port.mutant("stall", f"stalls for a cycle after each beat on {port.link.name}")


def _narrow(port: _Port, ranges: Ranges, rng: np.random.Generator) -> Mutant:
    """Sums wrap, so to lose the top bit of each result is to accumulate in one bit fewer."""
    box, kind = ranges.box(tensor_of(port.link)), DataType.integer(port.stream.dtype.bits - 1, port.stream.dtype.signed)
    low, high = int(box.low.min()), int(box.high.max())
    proof = f"its sums lie from {low} to {high}" if kind.min <= low and high <= kind.max else ""
    return port.mutant("narrow", f"accumulates in {kind.bits} bits, not {kind.bits + 1}", equivalent=proof)


def sites(design: StreamGraph, ranges: Ranges | None) -> Sites:
    by_unit = _ports(design)
    ports = [port for own in by_unit.values() for port in own]
    outputs = [[port for port in own if not port.is_input] for own in by_unit.values()]
    found: dict[str, list[Site]] = {
        "lanes": [partial(_swap, port) for port in ports if port.stream.lanes > 1],
        "handshake": [partial(_handshake, port) for port in ports],
        "stall": [partial(_stall, own[0]) for own in outputs if len(own) == 1],
    }
    if ranges:
        layers = layers_of(design, ranges.graph)
        sums = {
            link.name
            for each in layers
            if each.nodes and each.nodes[-1].op in ("MatMul", "Conv", "Add")
            for link in each.outputs
        }
        wide = [port for port in ports if port.link.name in sums and not port.is_input and port.stream.dtype.bits > 2]
        found["accumulator"] = [partial(_narrow, port, ranges) for port in wide]
    return found
