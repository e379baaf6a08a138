"""Matrix products and convolutions, on the matrix-vector unit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck import Unsupported
from accelcheck.ir import DataType
from accelcheck.streams import LUTRAM_DEPTH, Unit
from accelcheck_dataflow.netlist import Netlist, Wire, paced
from accelcheck_dataflow.plumbing import as_integers, type_parameters, with_lanes
from accelcheck_dataflow.windows import Geometry, window

EXACT_BITS = 52
"""Thresholds are searched for in float64, which holds integers of this many bits."""
_PIPELINE = 5


def multiply(
    net: Netlist,
    wanted_name: str,
    wire: Wire,
    matrices: NDArray[np.int64],
    weight_type: DataType,
    shape: Geometry | None,
) -> Wire:
    """`matrices` is groups x rows x columns. With a `shape`, the vectors are the windows of an image."""
    name, (groups, rows, columns) = net.name(wanted_name), matrices.shape
    vectors = math.prod(shape.outputs) if shape else wire.elements // columns
    needs_window = shape is not None and not shape.is_in_order(groups)
    depthwise = shape is not None and groups > 1 and rows == 1 and columns == shape.taps

    def cycles(pe: int, simd: int = 1) -> int:
        return max(vectors * matrices.size // (pe * simd), wire.elements // (pe if depthwise else simd))

    if depthwise:
        config = net.folding.choose(name, "VVAU", {"PE": groups}, cycles)
        pe, simd, lanes = config["PE"], 1, config["PE"]
        words = matrices.reshape(groups // pe, pe, columns)
    else:
        # A beat of a window holds channels of one pixel.
        sizes = {"PE": rows, "SIMD": columns // shape.taps if shape and needs_window else columns}
        config = net.folding.choose(name, "MVAU", sizes, cycles)
        pe, simd, lanes = config["PE"], config["SIMD"], config["SIMD"]
        words = matrices
    has_zeros = shape is not None and shape.is_padded
    low, high = _sum_range(matrices, *((min(wire.low, 0), max(wire.high, 0)) if has_zeros else (wire.low, wire.high)))
    wire = (as_integers if has_zeros else with_lanes)(net, wire, lanes, name)
    if shape:
        wire = window(net, name, wire, shape, len(words))
    return _unit(net, Unit(name, "ac_mvu", config=config), wire, words, weight_type, (pe, simd), depthwise, (low, high))


def _sum_range(matrices: NDArray[np.int64], low: int, high: int) -> tuple[int, int]:
    """In Python's integers, which neither round nor overflow."""
    positive, negative = (part.sum(-1).astype(object) for part in (np.maximum(matrices, 0), np.minimum(matrices, 0)))
    least, most = int((positive * low + negative * high).min()), int((positive * high + negative * low).max())
    if DataType.holding(least, most).bits > EXACT_BITS:
        raise Unsupported(f"its sums need more than {EXACT_BITS} bits")
    return least, most


def _unit(
    net: Netlist,
    unit: Unit,
    wire: Wire,
    matrices: NDArray[np.int64],
    weight_type: DataType,
    folding: tuple[int, int],
    depthwise: bool,
    span: tuple[int, int],
) -> Wire:
    (groups, rows, columns), (pe, simd), dtype = matrices.shape, folding, DataType.holding(*span)
    row_folds, column_folds = rows // pe, columns // simd
    words = matrices.reshape(groups, row_folds, pe, column_folds, simd).swapaxes(2, 3).reshape(-1, pe * simd)
    style = unit.config.get("ram_style", "auto")
    parameters: dict[str, Any] = {
        "PE": pe,
        "SIMD": simd,
        "COLUMN_FOLDS": column_folds,
        "ROW_FOLDS": row_folds,
        "GROUPS": groups,
        "DEPTHWISE": int(depthwise),
        **type_parameters("IN", wire.dtype, bipolar=True),
        **type_parameters("WEIGHT", weight_type, bipolar=True),
        "OUT_BITS": dtype.bits,
        "WEIGHT_FILE": net.memory("weights.mem", words > 0 if weight_type.bipolar else words, weight_type.bits),
        "BLOCK_RAM": int(style == "block" or (style == "auto" and len(words) > LUTRAM_DEPTH)),
    }
    # A vector's first row can end when its last beat is in. The other rows follow at once.
    first_rows = paced(paced(wire.arrivals)[column_folds - 1 :: column_folds], row_folds * column_folds)
    times = (first_rows[:, None] + column_folds * np.arange(row_folds)).ravel() + _PIPELINE
    held = columns * wire.dtype.bits if row_folds > 1 else 0
    unit = replace(unit, parameters=parameters, cycles=len(times) * column_folds, buffer_bits=held)
    return net.add(unit, [wire], [Wire(dtype, *span, len(times) * pe, pe, times)])[0]
