"""The Verilog between AXI DMA and the design."""

from accelcheck import BadInput, Unsupported
from accelcheck.streams import Link, StreamGraph, payload_bits, render, wire_up

_WIDEST_WORD = 1024
_MOST_STREAMS = 15
"""A SmartConnect has 16 ports, and one goes to the frame counter."""


def word_bits(link: Link) -> int:
    """AXI DMA moves words of a power of two."""
    bits = payload_bits(link)
    if bits > _WIDEST_WORD:
        raise Unsupported(f"{link.name} is {bits} bits wide, and AXI DMA takes at most {_WIDEST_WORD}")
    return max(8, 1 << (bits - 1).bit_length())


def shell_verilog(graph: StreamGraph) -> str:
    if len(graph.inputs) + len(graph.outputs) > _MOST_STREAMS:
        raise Unsupported(f"the Zynq shell takes at most {_MOST_STREAMS} inputs and outputs together")
    for link in graph.outputs:
        if not link.stream.elements:
            raise BadInput(f"for a bitstream, set `elements` (a frame's length) for the stream {link.name}")
    for link in graph.outputs:
        if not link.outer_pins.ready:
            raise Unsupported(f"{link.name} has no ready, so it would lose beats whenever the DMA pauses")
    links = wire_up(graph)[0]
    ports = {
        name: [
            {"wires": wires, "bus": f"{bus}{index}", "word": word_bits(wires.link)}
            for index, wires in enumerate(wires for wires in links if wires.edge == edge)
        ]
        for name, edge, bus in (("inputs", "in", "s_axis"), ("outputs", "out", "m_axis"))
    }
    return render("accel_shell.v", **ports)
