"""What memories and FIFOs cost on a 7-series or UltraScale FPGA, mapped as Yosys's `synth_xilinx` maps them."""

import math
from typing import NamedTuple

from accelcheck.streams.graph import Link

LUTRAM_DEPTH = 64
"""hw/lib keeps memories up to this deep in LUTs. Deeper ROMs are block RAM, and deeper RAMs are the tool's choice."""
# Words, bits and 18 Kib halves of each shape of block.
_BLOCKS = [(16384 >> step, bits, 1) for step, bits in enumerate((1, 2, 4, 9, 18, 36))]
_BLOCKS += [(32768 >> step, bits, 2) for step, bits in enumerate((1, 2, 4, 9, 18, 36, 72))] + [(65536, 1, 4)]
_LUTS_A_CHOICE = 0.6
"""For each bit that is read from one more slice of a memory."""


class _Mapping(NamedTuple):
    cost: float
    """In the units of Yosys's memory library, which takes the cheapest."""
    lut: int
    bram18: int


def _in_blocks(depth: int, width: int, written: bool) -> _Mapping:
    """A deep memory is cut into slices, which lie side by side in the blocks. Written ones must fill whole bytes."""
    mappings = []
    for words, bits, halves in _BLOCKS:
        slices, unit = math.ceil(depth / words), min(bits, 9) if written else 1
        blocks, choices = math.ceil(slices * math.ceil(width / unit) * unit / bits), (slices - 1) * width
        mappings.append(
            _Mapping(blocks * (128 * halves + 1) + choices / 2, round(choices * _LUTS_A_CHOICE), blocks * halves)
        )
    return min(mappings)


def _in_luts(depth: int, width: int) -> _Mapping:
    """Four LUTs hold 32 words of 6 bits, or 64 words of 3."""
    slices, groups = math.ceil(depth / 64), width / (6 if depth <= 32 else 3)
    choices = (slices - 1) * width
    cost = slices * (math.ceil(groups) + 7 * groups) + choices / 2
    return _Mapping(cost, 4 * slices * math.ceil(groups) + round(choices * _LUTS_A_CHOICE), 0)


def rom_resources(depth: int, width: int, in_blocks: bool | None = None) -> dict[str, int]:
    """With its registered read."""
    if depth > LUTRAM_DEPTH if in_blocks is None else in_blocks:
        blocks = _in_blocks(depth, width, written=False)
        return {"lut": blocks.lut, "bram18": blocks.bram18}
    # Four words allow only 16 different columns, which are shared.
    columns = min(width, 2 ** min(depth, 16) - 2)
    return {"lut": columns * math.ceil(depth / 64), "ff": columns}


def ram_resources(depth: int, width: int, registered: bool = True) -> dict[str, int]:
    """Only a read that is `registered` can come from block RAM."""
    if depth == 1:
        return {"ff": width * (1 + registered)}
    luts = _in_luts(depth, width)
    best = min(luts, _in_blocks(depth, width, written=True)) if registered else luts
    return {"lut": best.lut, "bram18": best.bram18} if best.bram18 else {"lut": best.lut, "ff": width * registered}


def fifo_resources(link: Link) -> dict[str, int]:
    if not link.depth:
        return {}
    deep, counter = link.depth > LUTRAM_DEPTH, link.depth.bit_length()
    memory, bypass = ram_resources(link.depth, link.stream.bits, registered=deep), link.stream.bits * deep
    return memory | {
        "lut": memory.get("lut", 0) + bypass + 6 * counter - 4,
        "ff": memory.get("ff", 0) + bypass + 3 * counter,
    }
