"""Sliding windows and pooling, on images whose channels come last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from accelcheck import Unsupported
from accelcheck.ir import DataType, Node
from accelcheck.streams import Unit
from accelcheck_dataflow.netlist import Netlist, Wire, paced
from accelcheck_dataflow.plumbing import as_integers, fold_lanes, type_parameters, with_lanes

Pair = tuple[int, int]


@dataclass(frozen=True)
class Geometry:
    """In rows and columns. A signal of one dimension is one column, so that the line buffer holds only a few pixels."""

    size: Pair
    outputs: Pair
    kernel: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)
    after: Pair = (0, 0)

    @classmethod
    def of(cls, node: Node, size: Sequence[int], outputs: Sequence[int], kernel: Sequence[int]) -> Self:
        rank, get = len(size), node.attributes.get
        if rank not in (1, 2):
            raise Unsupported(f"only one or two spatial axes are supported, not {rank}")
        stride, dilation = np.array(get("strides") or [1] * rank), np.array(get("dilations") or [1] * rank)
        mode = get("auto_pad", "NOTSET")
        before, after = np.reshape((mode == "NOTSET" and get("pads")) or [0, 0] * rank, (2, rank))
        if mode.startswith("SAME"):
            needed = np.maximum(0, (np.array(outputs) - 1) * stride + (np.array(kernel) - 1) * dilation + 1 - size)
            before = (needed + (mode == "SAME_LOWER")) // 2
            after = needed - before

        def pair(values: Any, filler: int = 1) -> Pair:
            return int(values[0]), int(values[1]) if rank == 2 else filler

        return cls(
            pair(size), pair(outputs), pair(kernel), pair(stride), pair(dilation), pair(before, 0), pair(after, 0)
        )

    def coordinates(self, axis: int) -> NDArray[np.int64]:
        """For each output, where each tap falls on this axis of the input."""
        starts = np.arange(self.outputs[axis])[:, None] * self.stride[axis] - self.before[axis]
        return starts + np.arange(self.kernel[axis]) * self.dilation[axis]

    @property
    def pixels(self) -> NDArray[np.int64]:
        """By output row, output column and tap: the number of the input pixel, or -1 for padding."""
        y, x = self.coordinates(0)[:, None, :, None], self.coordinates(1)[None, :, None, :]
        inside = (y >= 0) & (y < self.size[0]) & (x >= 0) & (x < self.size[1])
        return np.where(inside, y * self.size[1] + x, -1).reshape(*self.outputs, -1)

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def traffic(self) -> int:
        """Pixels that pass in a frame, in or out, whichever is more."""
        return max(math.prod(self.size), math.prod(self.outputs) * self.taps)

    @property
    def is_padded(self) -> bool:
        return bool((self.pixels < 0).any())

    def is_in_order(self, groups: int) -> bool:
        """Whether the input already is the windows, one after another."""
        return (groups == 1 or self.taps == 1) and np.array_equal(self.pixels.ravel(), np.arange(math.prod(self.size)))

    def counts(self, with_padding: bool) -> NDArray[np.int64]:
        """How many taps of each window an average divides by."""
        along = []
        for axis in (0, 1):
            start, end = (
                (-self.before[axis], self.size[axis] + self.after[axis]) if with_padding else (0, self.size[axis])
            )
            along.append(((self.coordinates(axis) >= start) & (self.coordinates(axis) < end)).sum(1))
        return np.outer(*along)


def _bit_vector(values: Sequence[int], bits: int) -> int:
    return sum(int(value) % (1 << bits) << bits * index for index, value in enumerate(values))


def _ring_bits(shape: Geometry, needs: NDArray[np.int64], row_beats: int) -> int:
    """Enough for the unit to keep its rate, and for the next rows to arrive while it works on these."""
    beats_in, beats_out, rows = shape.size[0] * row_beats, needs.size, shape.size[0]
    period = max(beats_in, beats_out)
    # With both ports evenly paced, reads trail writes by `lag`. A line's rows are held until its last read.
    lag = (needs.ravel() * period / beats_in - np.arange(beats_out) * period / beats_out).max() + 3
    line_ends = np.arange(1, len(needs) + 1) * period / len(needs) + lag
    held = line_ends * beats_in / period - shape.coordinates(0)[:, 0].clip(0, rows) * row_beats
    reach = (shape.kernel[0] - 1) * shape.dilation[0] + 1
    least = min(reach + max(reach, shape.stride[0]), 2 * rows) * row_beats
    return (max(math.ceil(held.max()) + 2, least) - 1).bit_length()


def window(net: Netlist, consumer: str, wire: Wire, shape: Geometry, groups: int, pad: Sequence[int] = ()) -> Wire:
    """The wire has its lanes. `pad` is each channel's bits outside the image, by default zero."""
    if shape.is_in_order(groups):
        return wire
    return _window_unit(net, Unit(net.name(f"{consumer}_window"), "ac_window"), wire, shape, groups, pad)


def _window_unit(net: Netlist, unit: Unit, wire: Wire, shape: Geometry, groups: int, pad: Sequence[int]) -> Wire:
    assert wire.lanes is not None
    folds, width = wire.elements // math.prod(shape.size) // wire.lanes, wire.lanes * wire.dtype.bits
    pixels = shape.pixels[:, :, None, :, None]
    needs = np.where(pixels < 0, 0, pixels * folds + np.arange(folds).reshape(groups, 1, -1))
    ring_bits = _ring_bits(shape, needs, shape.size[1] * folds)
    parameters = {"WIDTH": width, "FOLDS": folds, "GROUPS": groups, "RING_BITS": ring_bits}
    pairs = {
        ("IN_ROWS", "IN_COLUMNS"): shape.size,
        ("OUT_ROWS", "OUT_COLUMNS"): shape.outputs,
        ("KERNEL_ROWS", "KERNEL_COLUMNS"): shape.kernel,
        ("STRIDE_Y", "STRIDE_X"): shape.stride,
        ("DILATION_Y", "DILATION_X"): shape.dilation,
        ("PAD_TOP", "PAD_LEFT"): shape.before,
    }
    parameters |= {name: value for names, values in pairs.items() for name, value in zip(names, values, strict=True)}
    parameters["PAD"] = _bit_vector(pad, wire.dtype.bits) if shape.is_padded else 0
    unit = replace(unit, parameters=parameters, cycles=shape.traffic * folds, buffer_bits=width << ring_bits)
    times = paced(wire.arrivals[needs.ravel()] + 1) + 2
    return net.add(unit, [wire], [replace(wire, elements=needs.size * wire.lanes, times=times, label=None)])[0]


def padded(net: Netlist, wanted_name: str, wire: Wire, shape: Geometry) -> Wire:
    """Zeros around the image: a window of one pixel."""
    name, channels = net.name(wanted_name), wire.elements // math.prod(shape.size)
    config = fold_lanes(net, name, "FMPadding", channels, wire, shape.traffic * channels)
    wire = replace(as_integers(net, wire, config["PE"], name), low=min(wire.low, 0), high=max(wire.high, 0))
    return _window_unit(net, Unit(name, "ac_window", config=config), wire, shape, 1, ())


def pool(net: Netlist, wanted_name: str, wire: Wire, shape: Geometry, minimum: NDArray[np.bool_] | None) -> Wire:
    """The sum of each window; or, given which channels want their `minimum`, the maximum or minimum."""
    name, channels = net.name(wanted_name), wire.elements // math.prod(shape.size)
    config = fold_lanes(net, name, "Pool", channels, wire, shape.traffic * channels)
    lanes, folds = config["PE"], channels // config["PE"]
    if minimum is None:
        wire = window(net, name, as_integers(net, wire, lanes, name), shape, 1)
        low, high = min(wire.low, 0) * shape.taps, max(wire.high, 0) * shape.taps
        dtype = DataType.holding(low, high)
    else:
        dtype, low, high = wire.dtype, wire.low, wire.high
        never_chosen = np.where(minimum, *((1, 0) if dtype.bipolar else (dtype.max, dtype.min)))
        wire = window(net, name, with_lanes(net, wire, lanes, name), shape, 1, never_chosen.tolist())
    parameters = {"PE": lanes, "FOLDS": folds, "COUNT": shape.taps, **type_parameters("IN", wire.dtype)}
    parameters |= {"OUT_BITS": dtype.bits, "SUM": int(minimum is None)}
    parameters["MINIMUM"] = 0 if minimum is None else _bit_vector(minimum.tolist(), 1)
    cycles, held = wire.elements // lanes, channels * dtype.bits
    unit = Unit(name, "ac_pool", parameters, cycles=cycles, config=config, buffer_bits=held)
    times = wire.arrivals.reshape(-1, shape.taps, folds)[:, -1].ravel() + 1
    return net.add(unit, [wire], [Wire(dtype, low, high, wire.elements // shape.taps, lanes, times)])[0]
