"""Errors that arise inside an operator, and that no small change of its operands or its result would show."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from accelcheck.golden.roundings import FLOAT32, Format
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, along

RECURRENT = frozenset({"RNN", "GRU", "LSTM"})
RESAMPLING = frozenset({"Resize", "Upsample", "GridSample", "RoiAlign", "DeformConv"})
_LOGARITHMS = {"ReduceLogSum", "ReduceLogSumExp", "LogCumSumExp", "SoftmaxCrossEntropyLoss"}
# Past this share, a window's sum that was taken with cancellation is no answer.
_MOST_WINDOW_ERROR = 0.02
_CUBIC_ULPS = 16


def least_size(node: Node, y: Array, operands: Sequence[Array | None], results: Sequence[Array]) -> Array | float:
    """Where the result `y` is smaller than this, it still has errors in proportion to this."""
    if node.op in RECURRENT:
        # A gate's error is small beside 1, and it multiplies the state.
        batch = 0 if node.attributes.get("layout") else -2
        states = (np.moveaxis(x, batch, 0) for x in (*operands[5:7], *results) if x is not None)
        largest = reduce(np.fmax, (np.abs(x).reshape(len(x), -1).max(1) for x in states))
        return along(1 + np.nan_to_num(largest, posinf=0), batch, y.ndim)
    if node.op in ("DFT", "STFT"):
        # Every bin sums the whole signal, by factors that are rounded.
        given = operands[2] if node.op == "DFT" and len(operands) > 2 else None
        default = 1 if node.op == "DFT" and node.opset < 20 else -2
        axis = node.attributes.get("axis", default) if given is None else int(given.item())
        sides = (y, operands[0]) if node.op == "DFT" else (y,)
        squares = (np.square(x, dtype=np.float64).mean((axis, -1), keepdims=True) for x in sides if x is not None)
        return 4 * np.sqrt(sum(squares))
    return float(node.op in _LOGARITHMS)


def weight_error(node: Node, kind: Format, x: Array) -> Array:
    """For each pixel: a rounded coordinate or weight lets in a little of its neighbours, even where none is due."""
    is_cubic, size = "cubic" in node.attributes.get("mode", ""), np.nan_to_num(np.abs(x), posinf=0)
    for axis in range(2 if x.ndim > 3 else 1, x.ndim):
        for _ in range(1 + is_cubic):
            size = np.maximum(size, np.maximum(np.roll(size, 1, axis), np.roll(size, -1, axis)))
    # Coordinates are in float32 even where the pixels are narrower.
    coordinates = min(kind.ulp, FLOAT32.ulp) * (max(x.shape[1:], default=1) + _CUBIC_ULPS * is_cubic)
    return size * (coordinates + kind.ulp * is_cubic)


def variance_error(node: Node, kind: Format, x: Array) -> Array | None:
    """The share by which a normalisation's gain may be off. NaN where ONNX's own formula may give that.

    ONNX defines a variance as the mean square less the squared mean, which cancels.
    """
    get = node.attributes.get
    match node.op:
        case "LayerNormalization":
            axes = tuple(range(get("axis", -1) % x.ndim, x.ndim))
        case "InstanceNormalization":
            axes = tuple(range(2, x.ndim))
        case "MeanVarianceNormalization":
            axes = tuple(get("axes", (0, 2, 3)))
        case "GroupNormalization":
            x, axes = x.reshape(len(x), get("num_groups", 1), -1), (2,)
        case "LRN":
            return _running_sum_error(node, kind, x)
        case _:
            return None
    mean, variance = x.mean(axes, np.float64, keepdims=True), x.var(axes, np.float64, keepdims=True)
    # In a narrow type one pass is no answer, unless ONNX writes it so.
    ulp = kind.ulp if node.op == "MeanVarianceNormalization" else min(kind.ulp, FLOAT32.ulp)
    error = ulp * (1 + math.sqrt(x.size / mean.size) / 2) * mean**2
    under_root = variance + (0 if node.op == "MeanVarianceNormalization" else get("epsilon", 1e-5))
    # `error` has a margin of two.
    return np.where(error > 2 * under_root, np.nan, np.fmin(error / under_root, 1))


def _running_sum_error(node: Node, kind: Format, x: Array) -> Array:
    """A window that slides over the channels keeps the roundings of the large squares that have left it."""
    get = node.attributes.get
    squares = np.square(x, dtype=np.float64) * get("alpha", 1e-4) / node.attributes["size"]
    error = 2 * kind.ulp * get("beta", 0.75) * np.cumsum(squares, 1) / (get("bias", 1.0) + squares)
    return np.fmin(np.abs(error), _MOST_WINDOW_ERROR)
