"""Units that move or combine elements: converters, forks, joins and top-1."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck.ir import DataType
from accelcheck.streams import Unit
from accelcheck_dataflow.folding import divisors
from accelcheck_dataflow.netlist import Netlist, Wire, paced


def type_parameters(prefix: str, dtype: DataType, bipolar: bool = False) -> dict[str, int]:
    parameters = {f"{prefix}_BITS": dtype.bits, f"{prefix}_SIGNED": int(dtype.signed and not dtype.bipolar)}
    return parameters | ({f"{prefix}_BIPOLAR": int(dtype.bipolar)} if bipolar else {})


def with_lanes(net: Netlist, wire: Wire, lanes: int, consumer: str) -> Wire:
    if wire.lanes in (None, lanes):
        return replace(wire, lanes=lanes)
    assert wire.lanes is not None
    if wire.lanes % lanes and lanes % wire.lanes:
        return with_lanes(net, with_lanes(net, wire, math.lcm(wire.lanes, lanes), consumer), lanes, consumer)
    bits, joins = wire.dtype.bits, lanes > wire.lanes
    unit = Unit(
        net.name(f"{consumer}_width"),
        "ac_width_converter",
        {"IN_WIDTH": wire.lanes * bits, "OUT_WIDTH": lanes * bits},
        cycles=wire.elements // min(wire.lanes, lanes),
        buffer_bits=lanes * bits * joins,
    )
    parts = max(wire.lanes, lanes) // min(wire.lanes, lanes)
    times = wire.arrivals[parts - 1 :: parts] + 1 if joins else paced(np.repeat(wire.arrivals, parts))
    return net.add(unit, [wire], [replace(wire, lanes=lanes, times=times)])[0]


def fold_lanes(net: Netlist, name: str, kind: str, size: int, wire: Wire, elements: int = 0) -> dict[str, Any]:
    """The settings of a unit that takes a beat in each cycle, whose PE must divide `size`."""
    return net.folding.choose(name, kind, {"PE": size}, lambda pe: (elements or wire.elements) // pe, wire.lanes)


def extended(net: Netlist, wire: Wire, dtype: DataType, consumer: str) -> Wire:
    """The same integers in another type. The wire has its lanes."""
    if dtype.bits == wire.dtype.bits and dtype.bipolar == wire.dtype.bipolar:
        return wire
    assert wire.lanes is not None
    parameters = {"PE": wire.lanes, **type_parameters("IN", wire.dtype, bipolar=True), "OUT_BITS": dtype.bits}
    name, cycles = net.name(f"{consumer}_extend"), wire.elements // wire.lanes
    unit = Unit(name, "ac_extend", parameters, (), {}, cycles=cycles)
    return net.add(unit, [wire], [replace(wire, dtype=dtype)])[0]


def as_integers(net: Netlist, wire: Wire, lanes: int, consumer: str) -> Wire:
    """In two's complement, which bipolar bits are not."""
    wire = with_lanes(net, wire, lanes, consumer)
    return extended(net, wire, DataType.integer(2, signed=True), consumer) if wire.dtype.bipolar else wire


def fork(net: Netlist, wanted_name: str, wire: Wire) -> list[Wire]:
    name = net.name(wanted_name)
    config = fold_lanes(net, name, "DuplicateStreams", wire.elements, wire)
    wire = with_lanes(net, wire, config["PE"], name)
    width = config["PE"] * wire.dtype.bits
    unit = Unit(name, "ac_fork", {"WIDTH": width}, cycles=wire.elements // config["PE"], config=config)
    return net.add(unit, [wire], [wire, wire])


def add(net: Netlist, wanted_name: str, wires: list[Wire], gains: tuple[int, int]) -> Wire:
    name = net.name(wanted_name)
    config = fold_lanes(net, name, "AddStreams", wires[0].elements, wires[0])
    a, b = (as_integers(net, wire, config["PE"], name) for wire in wires)
    ends = [sorted((wire.low * gain, wire.high * gain)) for wire, gain in zip(wires, gains, strict=True)]
    low, high = ends[0][0] + ends[1][0], ends[0][1] + ends[1][1]
    dtype = DataType.holding(low, high)
    parameters = {"PE": config["PE"], **type_parameters("IN0", a.dtype), **type_parameters("IN1", b.dtype)}
    parameters |= {"OUT_BITS": dtype.bits} | {f"GAIN{i}": gain % (1 << dtype.bits) for i, gain in enumerate(gains)}
    unit = Unit(name, "ac_add", parameters, cycles=a.elements // config["PE"], config=config)
    times = np.maximum(a.arrivals, b.arrivals) + 1
    return net.add(unit, [a, b], [Wire(dtype, low, high, a.elements, config["PE"], times)])[0]


def concat(net: Netlist, wanted_name: str, wires: list[Wire], runs: list[int]) -> Wire:
    """`runs` elements of each wire in turn."""
    name, elements = net.name(wanted_name), sum(wire.elements for wire in wires)
    config = fold_lanes(net, name, "StreamingConcat", math.gcd(*runs), wires[0], elements)
    low, high, lanes = min(wire.low for wire in wires), max(wire.high for wire in wires), config["PE"]
    dtype = wires[0].dtype if wires[0].dtype == wires[1].dtype else DataType.holding(low, high)
    wires = [extended(net, with_lanes(net, wire, lanes, name), dtype, name) for wire in wires]
    parameters = {"WIDTH": lanes * dtype.bits, "BEATS0": runs[0] // lanes, "BEATS1": runs[1] // lanes}
    ready = np.hstack([wire.arrivals.reshape(-1, run // lanes) for wire, run in zip(wires, runs, strict=True)])
    unit = Unit(name, "ac_concat", parameters, cycles=elements // lanes, config=config)
    return net.add(unit, wires, [Wire(dtype, low, high, elements, lanes, paced(ready.ravel()) + 1)])[0]


def reorder(net: Netlist, wanted_name: str, wire: Wire, sources: NDArray[np.int64]) -> Wire:
    """Element i of the result is element `sources[i]` of the wire."""

    def moves_together(run: int) -> bool:
        rows = sources.reshape(-1, run)
        return bool(np.all(rows == rows[:, :1] // run * run + np.arange(run)))

    name = net.name(wanted_name)
    config = fold_lanes(net, name, "Shuffle", max(filter(moves_together, divisors(wire.elements))), wire)
    lanes, beats = config["PE"], wire.elements // config["PE"]
    wire, width = with_lanes(net, wire, lanes, name), lanes * wire.dtype.bits
    order = net.memory("order.mem", sources[::lanes, None] // lanes, (beats - 1).bit_length())
    parameters: dict[str, int | str] = {"WIDTH": width, "BEATS": beats, "ORDER_FILE": order}
    unit = Unit(name, "ac_reorder", parameters, cycles=beats, config=config, buffer_bits=2 * beats * width)
    return net.add(unit, [wire], [replace(wire, times=wire.arrivals[-1] + 3 + np.arange(beats), label=None)])[0]


def top1(net: Netlist, wanted_name: str, wire: Wire) -> Wire:
    name = net.name(wanted_name)
    # Its lanes are compared one after another, so it takes no more than it needs.
    config = fold_lanes(net, name, "LabelSelect", wire.elements, replace(wire, lanes=None))
    wire, dtype = with_lanes(net, wire, config["PE"], name), DataType.holding(0, wire.elements - 1)
    folds = wire.elements // config["PE"]
    parameters = {"PE": config["PE"], "FOLDS": folds, **type_parameters("IN", wire.dtype), "OUT_BITS": dtype.bits}
    unit = Unit(name, "ac_top1", parameters, cycles=folds, config=config)
    return net.add(unit, [wire], [Wire(dtype, 0, wire.elements - 1, 1, 1, wire.arrivals[-1:] + 1)])[0]
