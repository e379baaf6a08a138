"""Turns the steps gathered on a signal into exact integer thresholds."""

import math
from dataclasses import replace

import numpy as np

from accelcheck import Unsupported
from accelcheck.ir import DataType
from accelcheck.streams import Unit
from accelcheck_dataflow.folding import divisors
from accelcheck_dataflow.netlist import Netlist, Wire
from accelcheck_dataflow.plumbing import as_integers, fold_lanes, type_parameters
from accelcheck_dataflow.signals import Array, Grid, Signal

MAX_STAGES = 16
MAX_THRESHOLDS = 1 << 23


def _period(signal: Signal, grid: Grid) -> int:
    """After how many elements all the constants repeat: as a rule, the number of channels."""
    constants = [grid.scale, *(constant for step in signal.steps for constant in step.constants)]
    return math.lcm(
        *(next(size for size in divisors(len(x)) if np.array_equal(x[size:], x[: len(x) - size])) for x in constants)
    )


def _search(signal: Signal, grid: Grid, dtype: DataType, channels: int, levels: Array) -> tuple[Array, Array]:
    """For each channel and level, the first input at which "that level is reached" changes; and which channels fall.

    Nothing is inverted: the steps themselves are run on integers, so no rounding can move a threshold.
    """

    def pick(constant: Array) -> Array:
        return constant[:channels, None]

    def level(integers: Array) -> Array:
        return np.rint(signal.values(integers, pick) / pick(grid.scale))

    ends = np.broadcast_to(level(np.array([[dtype.min, dtype.max]])), (channels, 2))
    if np.isnan(ends).any():
        raise Unsupported("its constants make values that are not numbers")
    falling = ends[:, :1] > ends[:, 1:]
    low, high = np.full((channels, len(levels)), dtype.min), np.full((channels, len(levels)), dtype.max + 1)
    for _ in range(dtype.bits + 1):
        middle = (low + high) >> 1
        changed = ((level(middle) >= levels) != falling) | (low == high)
        low, high = np.where(changed, low, middle + 1), np.where(changed, middle, high)
    return low, falling


def on_grid(net: Netlist, signal: Signal) -> Signal:
    """The signal with its grid's integers on the wire."""
    grid = signal.grid
    if grid is None:
        raise Unsupported("its input is not quantized")
    if signal.direct:
        return signal
    period, count = _period(signal, grid), 1 if grid.bipolar else grid.high - grid.low
    stages = max(1, count.bit_length())
    if stages > MAX_STAGES or period << stages > MAX_THRESHOLDS:
        raise Unsupported(f"{signal.quantizer} would need {count:,} thresholds for each of {period:,} channels")
    name, wire = net.name(signal.quantizer), signal.wire
    config = fold_lanes(net, name, "Thresholding", wire.elements, wire)
    pe, channels = config["PE"], math.lcm(period, config["PE"])
    wire = as_integers(net, wire, pe, name)
    first_level = 1 if grid.bipolar else grid.low + 1
    thresholds, falling = _search(signal, grid, wire.dtype, period, first_level + np.arange((1 << stages) - 1))
    words = np.resize(thresholds - wire.dtype.min | falling << wire.dtype.bits + 1, (channels, thresholds.shape[1]))
    for lane in range(pe):
        for stage in range(stages):
            gap = 1 << stages - 1 - stage
            tested = words[lane::pe, gap - 1 :: 2 * gap]
            net.memory(f"thresholds_{lane:03x}_{stage:x}.mem", tested.reshape(-1, 1), wire.dtype.bits + 2)
    parameters: dict[str, int | str] = {"PE": pe, "FOLDS": channels // pe, **type_parameters("IN", wire.dtype)}
    parameters |= {"STAGES": stages, "OUT_BITS": grid.dtype.bits, "LOWEST": 0 if grid.bipolar else grid.low}
    parameters["FILE_PREFIX"] = f"{net.memory_prefix}thresholds_"
    unit = Unit(name, "ac_threshold", parameters, cycles=wire.elements // pe, config=config)
    result = Wire(grid.dtype, grid.low, grid.high, wire.elements, pe, wire.arrivals + stages + 1)
    (result,) = net.add(unit, [wire], [result])
    return replace(Signal.of(result, signal.position, grid.scale, signal.label), quantizer=signal.quantizer)
