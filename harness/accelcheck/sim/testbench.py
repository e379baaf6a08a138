"""The testbench for one stream graph: its Verilog, and the settings that it reads at run time."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from accelcheck.streams.graph import Probe, StreamGraph
from accelcheck.streams.sideband import bits_per_keep
from accelcheck.streams.stitch import HW, TOP_FILE, hdl_files, render, top_name
from accelcheck.streams.wiring import Instance, LinkWires, wire_up

Settings = Mapping[tuple[str | int, str], int]
"""Values by owner and name. The owner is "all", a link's id or a watch's index. What is left out is 0."""


@dataclass(frozen=True)
class Watch:
    """One monitor. A link with a FIFO has two: one before it and one `after_fifo`."""

    index: int
    name: str
    bits: int
    data: str
    valid: str
    ready: str
    level: str | None = None
    link: LinkWires | None = None
    after_fifo: bool = False
    probe: Probe | None = None

    @property
    def at_edge(self) -> bool:
        return bool(self.link and self.link.edge)

    @property
    def parts(self) -> list[str | None]:
        """The instances inside a unit that send and receive the stream, where they are known."""
        if self.probe:
            return [None if part == self.probe.unit else part for part in (self.probe.source, self.probe.sink)]
        ends = (self.link.link.source, self.link.link.sink) if self.link else (None, None)
        return [end.part if end else None for end in ends]


@dataclass(frozen=True)
class _Activity:
    busy: str
    blocked: str
    takes: str = "1'b0"
    gives: str = "1'b0"


class Testbench:
    """A `trial` has FIFOs whose depths are set at run time. It watches no data, so all arithmetic is dropped."""

    __test__ = False

    def __init__(self, graph: StreamGraph, trial: bool = False) -> None:
        self.graph, self.trial = graph, trial
        self.links, self.instances = wire_up(graph, trial)
        self.watches: list[Watch] = []
        for wires in self.links:
            self.watches.append(self._link_watch(wires, "sent"))
            if wires.fifo:
                self.watches.append(self._link_watch(wires, "taken"))
        if not trial:
            for probe in graph.probes:
                self.watches.append(self._probe_watch(probe))
        self._slots: dict[tuple[str | int, str], int] = {}
        shared = {"links": self.links, "trial": trial, "setting": self._setting, "top": top_name(graph)}
        self.texts = {TOP_FILE: render(TOP_FILE, units=self.instances.values(), **shared)} if trial else {}
        activities = {unit.name: self._activity(self.instances[unit.name], unit.busy) for unit in graph.units}
        activities = {} if trial else self._part_activities() | activities
        self.nodes = list(activities)
        """The units, and the instances inside them, whose cycles are counted."""
        self.texts["ac_testbench.sv"] = render(
            "ac_testbench.sv",
            watches=self.watches,
            activities=activities.values(),
            setting_count=self._slots.__len__,
            **shared,
        )

    def _setting(self, owner: str | int, name: str) -> str:
        return f"ac_testbench.settings.value[{self._slots.setdefault((owner, name), len(self._slots))}]"

    def _link_watch(self, wires: LinkWires, side: str) -> Watch:
        prefix = f"dut.{wires.id}_{side}_"
        data = f"{prefix}data"
        if wires.edge == "out" and (count := wires.link.outer_pins.keep_bits):
            # What tkeep leaves out may be anything.
            each = bits_per_keep(wires.link)
            mask = ", ".join(f"{{{each}{{{prefix}keep[{bit}]}}}}" for bit in reversed(range(count)))
            data = f"{data} & {wires.bits}'({{{mask}}})"
        return Watch(
            index=len(self.watches),
            name=wires.link.fifo if side == "taken" else wires.link.name,
            bits=1 if self.trial else wires.payload_bits,
            data="1'b0" if self.trial else wires.payload(prefix, data),
            valid=f"{prefix}valid",
            ready=f"{prefix}ready",
            level=f"dut.{wires.id}_fifo.level" if wires.fifo and side == "sent" else None,
            link=wires,
            after_fifo=side == "taken",
        )

    def _probe_watch(self, probe: Probe) -> Watch:
        unit, pins = f"dut.{self.instances[probe.unit].id}", probe.pins
        data, valid, ready = (f"{unit}.{signal}" for signal in (pins.data, pins.valid, pins.ready))
        bits = (pins.width or 1) + pins.keep_bits + bool(pins.last)
        data = "{" + ", ".join([*(f"{unit}.{signal}" for signal in (pins.last, pins.keep) if signal), data]) + "}"
        return Watch(len(self.watches), probe.name, bits, data, valid, ready, probe=probe)

    def _part_activities(self) -> dict[str, _Activity]:
        """An instance works while beats move on its ports, or while it has all its input and room for its output."""
        inputs: dict[str, list[Watch]] = {}
        outputs: dict[str, list[Watch]] = {}
        for watch in self.watches:
            for part, streams in zip(watch.parts, (outputs, inputs), strict=True):
                if part:
                    streams.setdefault(part, []).append(watch)
        activities = {}
        for part in inputs:
            if part not in outputs:
                continue
            if all(each.probe and not each.probe.must_drain for each in inputs[part]):
                continue
            moves = [f"({each.valid} && {each.ready})" for each in inputs[part] + outputs[part]]
            blocked = " || ".join(f"({each.valid} && !{each.ready})" for each in outputs[part])
            fed = " && ".join(each.valid for each in inputs[part])
            busy = " || ".join([*moves, f"({fed} && !({blocked}))"])
            activities[part] = _Activity(busy, blocked, *moves) if len(moves) == 2 else _Activity(busy, blocked)
        return activities

    @staticmethod
    def _activity(instance: Instance, busy: str | None) -> _Activity:
        def any_of(links: list[LinkWires], test: str) -> str:
            return "(" + (" || ".join(f"({test.format(f'dut.{each.id}')})" for each in links) or "1'b0") + ")"

        blocked = any_of(instance.outputs, "{0}_sent_valid && !{0}_sent_ready")
        if busy:
            return _Activity(f"dut.{instance.id}.{busy}", blocked)
        waiting = any_of(instance.inputs, "{0}_taken_ready && !{0}_taken_valid")
        taking = any_of(instance.inputs, "{0}_taken_ready && {0}_taken_valid")
        giving = any_of(instance.outputs, "{0}_sent_valid && {0}_sent_ready")
        return _Activity(f"{taking} || {giving} || !({blocked} || {waiting})", blocked)

    @property
    def design_files(self) -> list[str]:
        """What to compile from rtl/. A trial brings its own top, and is the same at any depths."""
        return list(
            hdl_files(self.graph.with_depths(dict.fromkeys(self.graph.depths, 0)) if self.trial else self.graph)
        )

    def write_sources(self, folder: Path) -> list[Path]:
        for name, text in self.texts.items():
            (folder / name).write_text(text)
        return [*sorted((HW / "tb").glob("*.sv")), *(folder / name for name in self.texts)]

    def write_settings(self, folder: Path, settings: Settings) -> None:
        lines = (f"{settings.get(slot, 0) % (1 << 64):x}\n" for slot in self._slots)
        (folder / "ac_settings.hex").write_text("".join(lines))
