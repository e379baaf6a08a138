"""What a decoded command stream holds, and the NPU that it is for."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

from accelcheck_vela.stream.maps import FeatureMap, Shape
from accelcheck_vela.stream.spans import SHRAM, Span

TABLE_BYTES = 2048
"""Lookup tables live in this many bytes at the end of SHRAM."""
Access = tuple[str, Span]
"""What the bytes are to an operation, such as IFM, and the bytes."""


@dataclass(frozen=True)
class Npu:
    product: Literal["u55", "u65"]
    macs: int

    def __str__(self) -> str:
        return f"ethos-{self.product}-{self.macs}"

    @property
    def shram_bytes(self) -> int:
        """Of each core."""
        return {32: 16, 64: 16, 128: 24}.get(self.macs, 48) * 1024

    @property
    def reserves_tables(self) -> bool:
        """The smallest SHRAM lends the tables' room to each kernel that uses no table."""
        return self.macs > 64

    @property
    def queues(self) -> dict[str, int]:
        """How many operations of each kind can be unfinished at once."""
        return {"kernel": 2, "DMA": 1 if self.product == "u55" else 2}

    @property
    def address_bits(self) -> int:
        return 32 if self.product == "u55" else 40


class Window(NamedTuple):
    """How a kernel slides along one axis."""

    size: int = 1
    """With dilation."""
    stride: int = 1
    pad_before: int = 0
    pad_after: int = 0
    upscale: int = 1

    def inputs(self, outputs: range) -> range:
        """The input positions that these output positions need. Those outside the map are padding."""
        first = outputs.start * self.stride - self.pad_before
        end = (outputs.stop - 1) * self.stride + self.size - self.pad_before
        return range(first // self.upscale, -(-end // self.upscale))

    def input_size(self, outputs: int) -> int:
        """No register holds the input's height or width: the NPU derives them so."""
        return -(-((outputs - 1) * self.stride + self.size - self.pad_before - self.pad_after) // self.upscale)


POINT = Window()


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel:
    kind: Literal["conv", "depthwise", "pool", "elementwise"]
    ifm: FeatureMap
    ofm: FeatureMap
    block: Shape
    """The output is made in blocks of this shape: channels first, then columns, then rows."""
    mode: str = ""
    """Which pooling or elementwise operation."""
    ifm2: FeatureMap | None = None
    rows: Window = POINT
    columns: Window = POINT
    part_kernel_first: bool = False
    weights: tuple[Span, ...] = ()
    scales: tuple[Span, ...] = ()
    table: Span | None = None
    block_dependency: int = 0
    offset: int = 0
    """Of its command, in bytes from the start of the stream."""

    @property
    def name(self) -> str:
        return f"{self.kind} {self.mode}".strip()

    @cached_property
    def inputs(self) -> dict[str, FeatureMap]:
        return {"IFM": self.ifm} | ({"IFM2": self.ifm2} if self.ifm2 else {})

    @property
    def parameters(self) -> tuple[Span, ...]:
        return (*self.weights, *self.scales, *([self.table] if self.table else []))

    @cached_property
    def reads(self) -> list[Access]:
        roles = {role: each.spans for role, each in self.inputs.items()}
        roles |= {"weights": [*self.weights], "scales": [*self.scales], "table": [self.table] if self.table else []}
        return [(role, span) for role, spans in roles.items() for span in spans]

    def writes(self, npu: Npu) -> list[Access]:
        return [*(("OFM", span) for span in self.ofm.spans), ("buffers", _buffers(npu, self.table is not None))]


@cache
def _buffers(npu: Npu, uses_table: bool) -> Span:
    return Span(SHRAM, 0, npu.shram_bytes - (TABLE_BYTES if uses_table or npu.reserves_tables else 0))


@dataclass(frozen=True, eq=False)
class Dma:
    source: Span
    destination: Span
    offset: int = 0
    name = "DMA"

    @property
    def reads(self) -> list[Access]:
        return [("source", self.source)]

    def writes(self, npu: Npu) -> list[Access]:
        return [("destination", self.destination)]


@dataclass(frozen=True, eq=False)
class Wait:
    queue: Literal["kernel", "DMA"]
    unfinished: int
    """How many of the latest operations of that queue may still be running after it."""
    offset: int = 0

    @property
    def name(self) -> str:
        return f"{self.queue} wait {self.unfinished}"


Operation = Kernel | Dma | Wait


@dataclass(frozen=True)
class Finding:
    rule: str
    operation: Operation | None
    text: str
    other: Operation | None = None
    """The operation that it clashes with."""
