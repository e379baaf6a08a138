"""What memories and FIFOs cost on a 7-series or UltraScale FPGA."""

import math

from accelcheck.streams.graph import Link

LUTRAM_DEPTH = 64
"""hw/lib keeps memories up to this deep in LUTs, and deeper ones in block RAM."""
# The shapes of one 18 Kbit block, as words and bits.
_BRAM18_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


def bram18(depth: int, width: int) -> int:
    return min(math.ceil(depth / words) * math.ceil(width / bits) for words, bits in _BRAM18_SHAPES)


def rom_resources(depth: int, width: int) -> dict[str, int]:
    return {"bram18": bram18(depth, width)} if depth > LUTRAM_DEPTH else {"lut": width if depth > 2 else 0}


def ram_resources(depth: int, width: int) -> dict[str, int]:
    if depth > LUTRAM_DEPTH:
        return {"bram18": bram18(depth, width)}
    # Four LUTs hold 32 words of 6 bits, or 64 words of 3.
    return {"lut": 4 * math.ceil(width / (6 if depth <= 32 else 3))}


def fifo_resources(link: Link) -> dict[str, int]:
    if not link.depth:
        return {}
    memory = ram_resources(link.depth, link.stream.bits)
    bypass = link.stream.bits if link.depth > LUTRAM_DEPTH else 0
    return memory | {"lut": memory.get("lut", 0) + bypass + 5 * link.depth.bit_length()}
