"""Follows the registers through a command stream, and gives each operation with the settings that it runs under."""

from operator import itemgetter
from typing import Any

from accelcheck_vela.stream.commands import Command, Malformed, commands
from accelcheck_vela.stream.maps import FeatureMap, Layout, Shape, Tiles
from accelcheck_vela.stream.operations import POINT, TABLE_BYTES, Dma, Kernel, Npu, Operation, Wait, Window
from accelcheck_vela.stream.spans import SHRAM, Span

_MODES = {
    "OP_CONV": ("",),
    "OP_DEPTHWISE": ("",),
    "OP_POOL": ("MAX", "AVERAGE", "REDUCE_SUM"),
    "OP_ELEMENTWISE": ("MUL", "ADD", "SUB", "MIN", "MAX", "LRELU", "ABS", "CLZ", "SHR", "SHL"),
}
_MAP_FIELDS = "PRECISION REGION HEIGHT0_M1 HEIGHT1_M1 WIDTH0_M1 BASE0 BASE1 BASE2 BASE3 STRIDE_Y STRIDE_X STRIDE_C"
_MAP_REGISTERS = {
    name: itemgetter(*(f"{name}_{each}" for each in _MAP_FIELDS.split())) for name in ("IFM", "IFM2", "OFM")
}
_UNARY = ("LRELU", "ABS", "CLZ")
_LAYOUTS: tuple[Layout, ...] = ("NHWC", "NHCWB16")
_FIRST_TABLE, _TABLE_SLOT, _CLIP_TO_INT8 = 16, 256, 3


def _bits(value: int, first: int, count: int = 1) -> int:
    return value >> first & (1 << count) - 1


def _pick(choices: tuple[Any, ...], index: int, what: str) -> Any:
    if index >= len(choices):
        raise Malformed(f"{what} {index} does not exist")
    return choices[index]


class _Registers(dict[str, int]):
    def __init__(self, npu: Npu) -> None:
        super().__init__(PARALLEL_MODE=0)
        self.npu, self.address_mask = npu, (1 << npu.address_bits) - 1
        self.maps: dict[tuple[Any, ...], FeatureMap] = {}

    def __missing__(self, name: str) -> int:
        raise Malformed(f"it uses {name}, which was never set")

    def address(self, name: str) -> int:
        return self[name] & self.address_mask

    def stride(self, name: str) -> int:
        """Addresses wrap, so a stride with its top bit set steps backwards."""
        half = (self.address_mask + 1) // 2
        return (self.address(name) ^ half) - half

    def shape(self, prefix: str) -> Shape:
        return Shape(self[f"{prefix}_HEIGHT_M1"] + 1, self[f"{prefix}_WIDTH_M1"] + 1, self[f"{prefix}_DEPTH_M1"] + 1)

    def feature_map(self, name: str, shape: Shape) -> FeatureMap:
        """Equal maps are one object, whose addresses are worked out once: rolling buffers repeat them many times."""
        key = (name == "OFM", shape, *_MAP_REGISTERS[name](self))
        if key not in self.maps:
            self.maps[key] = self._feature_map(name, shape)
        return self.maps[key]

    def _feature_map(self, name: str, shape: Shape) -> FeatureMap:
        precision = self[f"{name}_PRECISION"]
        return FeatureMap(
            _bits(self[f"{name}_REGION"], 0, 3),
            shape,
            _pick((1, 2, 4), _bits(precision, 1 if name == "OFM" else 2, 2), f"{name} precision"),
            _pick(_LAYOUTS, _bits(precision, 6, 2), f"{name} format"),
            Tiles(
                self[f"{name}_HEIGHT0_M1"] + 1,
                self[f"{name}_HEIGHT1_M1"] + 1,
                self[f"{name}_WIDTH0_M1"] + 1,
                tuple(self.address(f"{name}_BASE{tile}") for tile in range(4)),
            ),
            Shape(*(self.stride(f"{name}_STRIDE_{axis}") for axis in "YXC")),
        )

    def windows(self) -> tuple[Window, Window]:
        steps, upscale = self["KERNEL_STRIDE"], _pick((1, 2, 2), self["IFM_UPSCALE"], "upscale mode")
        down = 1 + _bits(steps, 1) + 2 * _bits(steps, 9, 3)
        across = 1 + _bits(steps, 0) + 2 * _bits(steps, 6, 3)
        return (
            Window(self["KERNEL_HEIGHT_M1"] + 1, down, self["IFM_PAD_TOP"], self["IFM_PAD_BOTTOM"], upscale),
            Window(self["KERNEL_WIDTH_M1"] + 1, across, self["IFM_PAD_LEFT"], self["IFM_PAD_RIGHT"], upscale),
        )

    def per_core(self, name: str) -> tuple[Span, ...]:
        cores = [name, f"{name}1"] if self["PARALLEL_MODE"] else [name]
        region = _bits(self[f"{name}_REGION"], 0, 3)
        lengths = {core: _bits(self[f"{core}_LENGTH"], 0, 32) for core in cores}
        return tuple(Span(region, self.address(f"{core}_BASE"), length) for core, length in lengths.items() if length)

    def table(self, ofm: FeatureMap) -> Span | None:
        slot = _bits(self["ACTIVATION"], 0, 5) - _FIRST_TABLE
        if slot < 0:
            return None
        # 256 entries of the output's width for an 8-bit index, else 512 pairs of a value and a slope.
        narrow = ofm.element_bytes == 1 or _bits(self["ACTIVATION"], 12, 3) == _CLIP_TO_INT8
        start = self.npu.shram_bytes - TABLE_BYTES + slot * _TABLE_SLOT
        return Span(SHRAM, start, 256 * ofm.element_bytes if narrow else TABLE_BYTES)

    def second_input(self, shape: Shape) -> FeatureMap | None:
        broadcast = self["IFM2_BROADCAST"]
        if _bits(broadcast, 7):
            return None
        return self.feature_map("IFM2", Shape(*(1 if _bits(broadcast, i) else size for i, size in enumerate(shape))))

    def kernel(self, command: Command) -> Kernel:
        kind: Any = command.name.removeprefix("OP_").lower()
        mode = _pick(_MODES[command.name], command.value, f"{kind} mode")
        ofm = self.feature_map("OFM", self.shape("OFM"))
        rows, columns = (POINT, POINT) if kind == "elementwise" else self.windows()
        sums_channels = kind == "conv" or mode == "REDUCE_SUM"
        depth = self["IFM_DEPTH_M1"] + 1 if sums_channels else ofm.shape.depth
        shape = Shape(rows.input_size(ofm.shape.height), columns.input_size(ofm.shape.width), depth)
        weighted, own_scales = kind in ("conv", "depthwise"), not _bits(self["OFM_PRECISION"], 8)
        return Kernel(
            kind=kind,
            mode=mode,
            ifm=self.feature_map("IFM", shape),
            ifm2=self.second_input(shape) if kind == "elementwise" and mode not in _UNARY else None,
            ofm=ofm,
            block=self.shape("OFM_BLK"),
            rows=rows,
            columns=columns,
            part_kernel_first=kind == "conv" and bool(_bits(self["KERNEL_STRIDE"], 2)),
            weights=self.per_core("WEIGHT") if weighted else (),
            scales=self.per_core("SCALE") if weighted and own_scales else (),
            table=self.table(ofm),
            block_dependency=self["BLOCKDEP"],
            offset=command.offset,
        )

    def dma(self, command: Command) -> Dma:
        settings = {side: self[f"DMA0_{side}_REGION"] for side in ("SRC", "DST")}
        dimensions = {side: _pick((0, 1, 2), _bits(each, 9, 2), "DMA stride mode") for side, each in settings.items()}
        counts = [self[f"DMA0_SIZE{axis}"] for axis in range(max(dimensions.values()))]
        length = self.address("DMA0_LEN")
        if not all([length, *counts]):
            raise Malformed("it moves no bytes")
        spans = []
        for side, setting in settings.items():
            axes: list[tuple[int, int]] = []
            packed = length
            for axis, count in enumerate(counts):
                axes.insert(0, (count, packed + (self.stride(f"DMA0_SKIP{axis}") if axis < dimensions[side] else 0)))
                packed *= count
            region = SHRAM if _bits(setting, 8) else _bits(setting, 0, 3)
            spans.append(Span(region, self.address(f"DMA0_{side}"), length, axes))
        return Dma(spans[0], spans[1], command.offset)


def decode(stream: bytes, npu: Npu) -> list[Operation]:
    registers = _Registers(npu)
    operations: list[Operation] = []
    for command in commands(stream):
        offset, name, value = command
        try:
            if not name.startswith("OP_"):
                registers[name] = value
            elif name in _MODES:
                operations.append(registers.kernel(command))
            elif name == "OP_DMA_START":
                operations.append(registers.dma(command))
            elif name in ("OP_DMA_WAIT", "OP_KERNEL_WAIT"):
                operations.append(Wait("DMA" if name == "OP_DMA_WAIT" else "kernel", _bits(value, 0, 4), offset))
            elif name == "OP_STOP":
                if offset + 4 < len(stream):
                    raise Malformed(f"{len(stream) - offset - 4:,} bytes of commands follow it, and never run")
                return operations
        except Malformed as error:
            raise Malformed(f"{name} at {offset:#06x}: {error}") from None
    raise Malformed("the stream does not end with OP_STOP")
