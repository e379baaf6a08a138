"""tlast and tkeep, which sit above the data in the beats that the testbench moves."""

import numpy as np
from numpy.typing import NDArray

from accelcheck.streams.graph import Link
from accelcheck.streams.packing import Words, get_field, put_field


def bits_per_keep(link: Link) -> int:
    """The data bits that one bit of tkeep stands for: a byte, or else a lane."""
    pins = link.outer_pins
    return 8 if pins.keep_bits == -(-(pins.width or link.stream.bits) // 8) else link.stream.dtype.bits


def _fields(link: Link, beats: int) -> list[tuple[str, int, int, NDArray[np.uint64]]]:
    """The name, offset, width and right values of each field, cut into pieces of up to 64 bits."""
    stream, pins = link.stream, link.outer_pins
    ends_frame = np.arange(beats) % stream.beats == stream.beats - 1
    fields = []
    if pins.keep:
        final_bits = (stream.elements - (stream.beats - 1) * stream.lanes) * stream.dtype.bits
        final = (1 << -(-final_bits // bits_per_keep(link))) - 1
        whole = (1 << pins.keep_bits) - 1
        for start in range(0, pins.keep_bits, 64):
            ending, full = (np.uint64(mask >> start & (1 << 64) - 1) for mask in (final, whole))
            values = np.where(ends_frame & (final_bits < stream.bits), ending, full)
            fields.append(("tkeep", stream.bits + start, min(64, pins.keep_bits - start), values))
    if pins.last:
        fields.append(("tlast", stream.bits + pins.keep_bits, 1, ends_frame.astype(np.uint64)))
    return fields


def payload_bits(link: Link) -> int:
    return link.stream.bits + link.outer_pins.keep_bits + bool(link.outer_pins.last)


def marked(words: Words, link: Link) -> Words:
    for _, offset, bits, values in _fields(link, len(words)):
        put_field(words, offset, bits, values)
    return words


def first_misplaced(words: Words, link: Link) -> tuple[int, str] | None:
    """The first beat whose tlast or tkeep is out of place, and what is wrong with it."""
    found = []
    # Bytes that only pad a beat may be kept or not.
    used = -(-link.stream.bits // bits_per_keep(link))
    for name, offset, bits, right in _fields(link, len(words)):
        bits = bits if name == "tlast" else min(bits, link.stream.bits + used - offset)
        if bits > 0:
            got, right = get_field(words, offset, bits), right & np.uint64((1 << bits) - 1)
            wrong = np.flatnonzero(got != right)
            if wrong.size:
                beat = int(wrong[0])
                found.append((beat, f"{name} is {got[beat]:0{bits}b}, not {right[beat]:0{bits}b}"))
    return min(found, default=None)
