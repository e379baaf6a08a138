"""Collects units, links and memory files into a stream graph."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck.ir import DataType
from accelcheck.streams import HW, End, Link, Pins, Stream, StreamGraph, Unit, pack
from accelcheck_dataflow import resources
from accelcheck_dataflow.folding import Folding

Times = NDArray[np.int64]
Label = tuple[str, tuple[int, ...]]
"""A model tensor, and the order in which its axes are sent."""


@dataclass(frozen=True, eq=False)
class Wire:
    """A stream that has no consumer yet. An input of the design has no source, and takes its consumer's lanes."""

    dtype: DataType
    low: int
    high: int
    elements: int
    lanes: int | None = None
    times: Times | None = None
    """The cycle at which each beat of the first frame is there, if nothing holds it up."""
    source: End | None = None
    label: Label | None = None
    port: str = ""

    @property
    def arrivals(self) -> Times:
        return np.arange(self.elements // (self.lanes or 1)) if self.times is None else self.times


def paced(ready: Times, gap: int = 1) -> Times:
    """When each job starts, if they go in order and each takes `gap` cycles."""
    ramp = gap * np.arange(len(ready))
    return np.maximum.accumulate(ready - ramp) + ramp


def _pins(prefix: str) -> Pins:
    return Pins(f"{prefix}_data", f"{prefix}_valid", f"{prefix}_ready")


def _numbered(stem: str, count: int) -> list[str]:
    return [stem] if count == 1 else [f"{stem}{index}" for index in range(count)]


class Netlist:
    def __init__(self, folder: Path, folding: Folding) -> None:
        self.folder, self.folding = folder, folding
        self.units: list[Unit] = []
        self.links: list[Link] = []
        self.memories: dict[str, Path] = {}
        self.names = {"Defaults"}
        self.latency = 0

    def name(self, wanted: str) -> str:
        """A unit name that is not taken yet."""
        name, copy = wanted, 1
        while name in self.names:
            name, copy = f"{wanted}_{copy}", copy + 1
        self.names.add(name)
        return name

    def memory(self, suffix: str, words: NDArray[Any], bits: int) -> str:
        """Write a file for the next unit, and return its name. Each row of `words` is packed into one word."""
        lanes = words.shape[1]
        packed = pack(words, Stream(DataType.integer(bits, signed=False), lanes, lanes))
        digits = np.frombuffer(packed[:, ::-1].astype(">u8").tobytes().hex().encode(), np.uint8).reshape(len(words), -1)
        lines = np.pad(digits[:, -math.ceil(lanes * bits / 4) :], [(0, 0), (0, 1)], constant_values=ord("\n"))
        name = self.memory_prefix + suffix
        self.memories[name] = self.folder / name
        self.memories[name].write_bytes(lines.tobytes())
        return name

    @property
    def memory_prefix(self) -> str:
        return f"u{len(self.units)}_"

    def add(self, unit: Unit, inputs: Sequence[Wire], outputs: Sequence[Wire]) -> list[Wire]:
        # A window's ports wait for each other a little when neither is paced. The other units' cycles are exact.
        slack, cost = 0.05 if unit.module == "ac_window" else 0.0, resources.estimate(unit.module, unit.parameters)
        self.units.append(replace(unit, busy="busy", slack=slack, resources=cost))
        for prefix, wire in zip(_numbered("in", len(inputs)), inputs, strict=True):
            self._link(wire.port or f"{unit.name}_{prefix}", wire, End(unit.name, _pins(prefix)))
        prefixes = _numbered("out", len(outputs))
        return [
            replace(wire, source=End(unit.name, _pins(prefix)), port="")
            for prefix, wire in zip(prefixes, outputs, strict=True)
        ]

    def finish(self, wire: Wire, port: str) -> None:
        self._link(port, wire, None)
        self.latency = max(self.latency, int(wire.arrivals[-1]) + 1)

    def _link(self, name: str, wire: Wire, sink: End | None) -> None:
        assert wire.lanes is not None
        stream = Stream(wire.dtype, wire.lanes, wire.elements, *(wire.label or ()))
        self.links.append(Link(name, stream, wire.source, sink))

    def graph(self, clock_ns: float) -> StreamGraph:
        sources = _with_submodules({unit.module for unit in self.units})
        units, links = tuple(self.units), tuple(self.links)
        return StreamGraph(units, links, sources, memories=self.memories, clock_ns=clock_ns, latency=self.latency)


def _with_submodules(modules: set[str]) -> Mapping[str, Path]:
    paths = {f"{module}.sv": HW / "lib" / f"{module}.sv" for module in sorted(modules)}
    named = {name for path in paths.values() for name in re.findall(r"\bac_\w+", path.read_text())}
    return paths if named <= modules else _with_submodules(modules | named)
