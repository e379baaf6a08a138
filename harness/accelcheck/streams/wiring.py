"""The names and expressions that connect a stream graph in Verilog. Users' text reaches it only as data."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from accelcheck.errors import BadInput
from accelcheck.streams.graph import Link, Pins, StreamGraph, Unit

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*", re.ASCII)


def identifier(name: str) -> str:
    """A name that already exists in the RTL, escaped if it needs to be."""
    if not re.fullmatch(r"[!-~]+", name):
        raise BadInput(f"{name!r} cannot be a Verilog name")
    return name if _PLAIN.fullmatch(name) else f"\\{name} "


def _suffix(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:40] or "unit"


def _comment(text: str) -> str:
    # Quoted, because tools obey a comment that starts with a word such as `verilator`.
    return '"' + re.sub(r"[^ -~]|[\\`\"]", "?", text)[:100] + '"'


def literal(value: int | float | str) -> str:
    if isinstance(value, str):
        return (
            '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in value.encode()) + '"'
        )
    if isinstance(value, float):
        return repr(value)
    if -(1 << 31) < value < 1 << 31:
        return str(int(value))
    return f"{value.bit_length()}'h{value:x}" if value > 0 else f"-{value.bit_length() + 1}'sh{-value:x}"


@dataclass(frozen=True)
class LinkSignal:
    role: str
    bits: int

    @property
    def range(self) -> str:
        return f"[{self.bits - 1}:0] " if self.role in ("data", "keep") else ""


@dataclass(frozen=True)
class LinkWires:
    """A link's wires are `{id}_sent_{role}` before its FIFO and `{id}_taken_{role}` after it."""

    link: Link
    index: int
    fifo: bool

    @property
    def id(self) -> str:
        return f"link{self.index}"

    @property
    def edge(self) -> str | None:
        if self.link.source is None:
            return "in"
        return "out" if self.link.sink is None else None

    @property
    def port(self) -> str:
        """What the names of an edge link's ports start with."""
        return self.link.name if _PLAIN.fullmatch(self.link.name) else self.id

    @property
    def bits(self) -> int:
        return self.link.stream.bits

    @property
    def depth(self) -> int:
        return self.link.depth

    @property
    def comment(self) -> str:
        stream = self.link.stream
        return f"{_comment(self.link.name)}: {stream.lanes} x {stream.dtype.name}"

    @cached_property
    def sideband(self) -> list[LinkSignal]:
        pins = self.link.outer_pins if self.edge else Pins("", None, None)
        signals = []
        if pins.keep:
            signals.append(LinkSignal("keep", pins.keep_bits))
        if pins.last:
            signals.append(LinkSignal("last", 1))
        return signals

    @property
    def signals(self) -> list[LinkSignal]:
        return [LinkSignal("data", self.bits), *self.sideband, LinkSignal("valid", 1), LinkSignal("ready", 1)]

    @property
    def payload_bits(self) -> int:
        return self.bits + sum(signal.bits for signal in self.sideband)

    def payload(self, prefix: str, data: str | None = None) -> str:
        """Data in the low bits, then keep, then last."""
        parts = [data or f"{prefix}data", *(prefix + signal.role for signal in self.sideband)]
        return "{" + ", ".join(reversed(parts)) + "}"


@dataclass
class Instance:
    id: str
    module: str
    comment: str
    latency: int | None
    parameters: dict[str, str]
    ports: dict[str, str] = field(default_factory=dict)
    padded: dict[str, int] = field(default_factory=dict)
    assigned: dict[str, str] = field(default_factory=dict)
    delayed: dict[str, str] = field(default_factory=dict)
    inputs: list[LinkWires] = field(default_factory=list)
    outputs: list[LinkWires] = field(default_factory=list)

    def connect(self, wires: LinkWires, pins: Pins, is_input: bool) -> None:
        (self.inputs if is_input else self.outputs).append(wires)
        prefix = f"{wires.id}_{'taken' if is_input else 'sent'}_"
        data, spare = f"{prefix}data", (pins.width or wires.bits) - wires.bits
        if spare and is_input:
            data = f"{{{spare}'d0, {data}}}"
        elif spare:
            self.padded[f"{prefix}padded"] = wires.bits + spare
            self.assigned[data], data = f"{prefix}padded[{wires.bits - 1}:0]", f"{prefix}padded"
        self.ports[identifier(pins.data)] = data
        for signal in wires.signals:
            if signal.role != "data" and (port := getattr(pins, signal.role)):
                self.ports[identifier(port)] = prefix + signal.role
        if is_input and not pins.ready:
            self.assigned[f"{prefix}ready"] = "1'b1"
        if not is_input and not pins.valid:
            self.delayed[f"{prefix}valid"] = f"{self.inputs[0].id}_taken_valid"


def _instance(index: int, unit: Unit) -> Instance:
    parameters = {identifier(name): literal(value) for name, value in unit.parameters.items()}
    name = f"u{index}_{_suffix(unit.name)}"
    instance = Instance(name, identifier(unit.module), _comment(unit.name), unit.latency, parameters)
    instance.ports |= {identifier(port): "clk" for port in unit.clocks}
    instance.ports |= {identifier(port): "rst" if high else "rst_n" for port, high in unit.resets.items()}
    instance.ports |= {identifier(port): literal(value) for port, value in unit.ties.items()}
    return instance


def wire_up(graph: StreamGraph, trial: bool = False) -> tuple[list[LinkWires], dict[str, Instance]]:
    """In a `trial`, every inner link has a FIFO whose depth is set at run time."""
    links = [
        LinkWires(link, index, bool(link.source and link.sink and (trial or link.depth)))
        for index, link in enumerate(graph.links)
    ]
    instances = {unit.name: _instance(index, unit) for index, unit in enumerate(graph.units)}
    for wires in links:
        if sink := wires.link.sink:
            instances[sink.unit].connect(wires, sink.pins, is_input=True)
    for wires in links:
        if source := wires.link.source:
            instances[source.unit].connect(wires, source.pins, is_input=False)
    return links, instances
