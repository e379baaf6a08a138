"""RTL modules with ready/valid ports, and the links between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from accelcheck.datatypes import DataType


@dataclass(frozen=True)
class Stream:
    """What a link carries. Element 0 sits in a beat's low bits, and each frame starts a new beat."""

    dtype: DataType
    lanes: int
    elements: int
    """In one frame."""
    tensor: str | None = None
    """The model tensor whose integers these are. Required at the graph's edge, where there is a model."""
    axes: tuple[int, ...] | None = None
    """The order in which the axes of the tensor's frame are sent: (1, 2, 0) sends CHW as HWC."""
    with_zero_point: bool = False
    """Whether the integers still hold the quantizer's zero point."""
    runs_ahead: bool = False
    """Whether the sender may start a frame before that frame's input has come, as padding does."""

    @property
    def beats(self) -> int:
        return -(-self.elements // self.lanes)

    @property
    def bits(self) -> int:
        return self.lanes * self.dtype.bits


@dataclass(frozen=True)
class Pins:
    """The ports of a module that make up one stream."""

    data: str
    valid: str | None
    ready: str | None
    width: int | None = None
    """Of `data`, where it is padded past the stream's bits."""
    last: str | None = None
    keep: str | None = None
    keep_bits: int = 0
    """The width of `keep`: a bit for each byte of `data`, or for each lane."""


@dataclass(frozen=True)
class Unit:
    """One instance of an RTL module."""

    name: str
    module: str
    parameters: Mapping[str, int | float | str] = field(default_factory=dict)
    clocks: tuple[str, ...] = ("clk",)
    resets: Mapping[str, bool] = field(default_factory=lambda: {"rst": True})
    """Each reset port, and whether it is active high."""
    ties: Mapping[str, int] = field(default_factory=dict)
    """Inputs held at a constant."""
    cycles: int | None = None
    """Estimated, for one frame."""
    slack: float | None = None
    """Where the backend promises it: the share by which the unit may exceed `cycles` when nothing holds it up."""
    latency: int | None = None
    """For a module whose outputs have no valid: the cycles from a beat in to its beat out."""
    busy: str | None = None
    """A signal inside the module that is high while it works. Without one, that is judged from its ports."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """Its entry in final_hw_config.json."""
    resources: Mapping[str, int] = field(default_factory=dict)
    """Estimated, under the names of the target's capacity."""
    buffer_bits: int = 0
    """Stream data that it holds itself, beside the FIFOs."""


@dataclass(frozen=True)
class End:
    unit: str
    pins: Pins
    part: str | None = None
    """The instance inside the unit that these pins lead straight to, where one is known."""


@dataclass(frozen=True)
class Link:
    """A stream between two units. One with no source is an input of the design, and one with no sink an output."""

    name: str
    stream: Stream
    source: End | None
    sink: End | None
    depth: int = 0
    """Of the FIFO on an inner link. 0 is a wire."""

    @property
    def outer_pins(self) -> Pins:
        """Of a link at the design's edge: those of its one unit."""
        end = self.source or self.sink
        assert end is not None
        return end.pins

    @property
    def fifo(self) -> str:
        return f"{self.name}_fifo"


@dataclass(frozen=True)
class Probe:
    """A ready/valid link inside a unit, which is watched but not driven. Signals are paths below the unit."""

    name: str
    unit: str
    pins: Pins
    source: str
    sink: str
    """The instances at its ends."""
    must_drain: bool = True


@dataclass(frozen=True)
class StreamGraph:
    units: tuple[Unit, ...]
    """Producers before their consumers."""
    links: tuple[Link, ...]
    sources: Mapping[str, Path]
    """HDL files in the order that they compile, by the relative path that each gets under rtl/."""
    headers: Mapping[str, Path] = field(default_factory=dict)
    """Included files, likewise."""
    include_folders: tuple[str, ...] = ()
    """Relative to rtl/."""
    defines: Mapping[str, str] = field(default_factory=dict)
    memories: Mapping[str, Path] = field(default_factory=dict)
    """Files that the RTL reads when it starts, by the relative path that it uses. They never cause a rebuild."""
    probes: tuple[Probe, ...] = ()
    clock_ns: float | None = None
    latency: int | None = None
    """Estimated cycles until the first frame is out."""
    patience: int | None = None
    """Cycles in which no beat moves before the design counts as hung, where the default is too few."""

    @property
    def inputs(self) -> list[Link]:
        return [link for link in self.links if link.source is None]

    @property
    def outputs(self) -> list[Link]:
        return [link for link in self.links if link.sink is None]

    @property
    def inner(self) -> list[Link]:
        return [link for link in self.links if link.source and link.sink]

    @property
    def slowest(self) -> Unit | None:
        """The unit that sets the estimated rate."""
        return max((unit for unit in self.units if unit.cycles), key=lambda unit: unit.cycles or 0, default=None)

    @property
    def cycles(self) -> int | None:
        """Estimated, from one frame to the next."""
        return self.slowest.cycles if self.slowest else None

    @property
    def depths(self) -> dict[str, int]:
        return {link.fifo: link.depth for link in self.inner}

    @property
    def fifo_bits(self) -> int:
        return sum(link.depth * link.stream.bits for link in self.inner)

    def with_depths(self, depths: Mapping[str, int]) -> Self:
        return replace(self, links=tuple(replace(link, depth=depths.get(link.fifo, link.depth)) for link in self.links))
