"""Convolution, as products of matrices. onnx's reference version is slow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import as_strided

from accelcheck.golden.windows import Axis, taps, window_axes, with_padding
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array

BLOCK_ELEMENTS = 1 << 17
"""Windows are gathered this many elements at a time, so that BLAS finds them in the processor's cache."""
# BLAS packs the weights again for each block, which takes as long as about 20 rows.
_LEAST_ROWS = 256


def channels_last(x: Array, dtype: type[np.generic] | None = None) -> Array:
    """The same tensor, with its second axis innermost in memory."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1), dtype), -1, 1)


def conv_axes(node: Node, x: Array, weights: Array) -> list[Axis]:
    groups, (filters, depth) = node.attributes.get("group", 1), weights.shape[:2]
    if groups < 1 or x.shape[1] != groups * depth or filters % groups:
        raise ValueError(f"weights of shape {weights.shape} in {groups} groups do not fit {x.shape[1]} channels")
    return window_axes(node, x.shape[2:], weights.shape[2:])


def padded_channels_last(x: Array, axes: Sequence[Axis]) -> Array:
    """With channels last, gathering windows copies long runs."""
    return np.ascontiguousarray(with_padding(x.transpose(0, *range(2, x.ndim), 1), axes, 0, 1))


def windows_of(padded: Array, axes: Sequence[Axis]) -> Array:
    """A view, whose axes are the frame, the window's place, the place within it, and the channel."""
    frame, *spatial, channel = padded.strides
    between = [step * axis.stride for step, axis in zip(spatial, axes, strict=True)]
    within = [step * axis.dilation for step, axis in zip(spatial, axes, strict=True)]
    shape = (len(padded), *(axis.outputs for axis in axes), *(axis.kernel for axis in axes), padded.shape[-1])
    return as_strided(padded, shape, (frame, *between, *within, channel), writeable=False)


def blocks(shape: Sequence[int], places: int) -> Iterator[tuple[slice, slice]]:
    """Cuts frames of a map into whole frames, or else whole rows of one, with about so many places in each."""
    frames, rows, *rest = shape
    step = max(1, places // math.prod(rest))
    if step >= rows:
        return ((slice(start, start + step // rows), slice(None)) for start in range(0, frames, step // rows))
    step = math.ceil(rows / math.ceil(rows / step))
    return ((slice(n, n + 1), slice(start, start + step)) for n in range(frames) for start in range(0, rows, step))


def conv(node: Node, x: Array, weights: Array) -> Array:
    axes, groups, (filters, depth) = conv_axes(node, x, weights), node.attributes.get("group", 1), weights.shape[:2]
    padded = padded_channels_last(x, axes)
    if depth == 1 and filters == groups:
        products = (tap * w for tap, w in zip(taps(padded, axes, 1), weights.reshape(filters, -1).T, strict=True))
        return np.moveaxis(reduce(np.add, products), -1, 1)
    places, area = (len(x), *(axis.outputs for axis in axes)), math.prod(weights.shape[2:])
    # The windows and the weights need one order. The smaller of the two is reordered.
    in_weights_order = weights.flags.c_contiguous and math.prod(places) * groups < filters
    ordered = weights if in_weights_order else weights.transpose(0, *range(2, x.ndim), 1)
    matrix = ordered.reshape(groups, filters // groups, -1).transpose(0, 2, 1)
    windows, sums = windows_of(padded, axes), np.empty((*places, filters), np.result_type(x, weights))
    for block in blocks(places, max(_LEAST_ROWS, BLOCK_ELEMENTS // (area * x.shape[1]))):
        rows = _gathered(windows[block]).reshape(-1, area, groups, depth).transpose(2, 0, 1, 3)
        rows = _taps_last(rows) if in_weights_order else rows
        out = sums[block].reshape(-1, groups, filters // groups).transpose(1, 0, 2)
        np.matmul(rows.reshape(*rows.shape[:2], -1), matrix, out=out)
    return sums.transpose(0, -1, *range(1, x.ndim - 1))


def _gathered(windows: Array) -> Array:
    """Each row of a window is copied as one item, as numpy is slow to start its innermost loop."""
    runs = windows.reshape(*windows.shape[:-2], -1)
    if runs.strides[-1] != runs.itemsize:
        return runs
    return np.ascontiguousarray(runs.view((np.void, runs.shape[-1] * runs.itemsize))).view(windows.dtype)


def _taps_last(rows: Array) -> Array:
    """Tap by tap, as numpy is slow to copy along a short innermost axis."""
    groups, count, area, depth = rows.shape
    swapped = np.empty((groups, count, depth, area), rows.dtype)
    for tap in range(area):
        swapped[..., tap] = rows[:, :, tap]
    return swapped


def im2col(node: Node, x: Array) -> Array:
    """QONNX's Im2Col: each window of an NHWC map, flattened."""
    get = node.attributes.get
    window = replace(
        node,
        attributes={
            "pads": get("pad_amount", [0] * 4),
            "strides": get("stride"),
            "dilations": get("dilations", [1, 1]),
        },
    )
    axes = window_axes(window, x.shape[1:3], node.attributes["kernel_size"])
    return np.concatenate(list(taps(with_padding(x, axes, get("pad_value", 0), 1), axes, 1)), axis=-1)
