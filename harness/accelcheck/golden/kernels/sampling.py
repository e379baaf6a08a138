"""Operators that read a map between its pixels. onnx's evaluator does so in Python, one element at a time."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from accelcheck.golden.schemas import setting
from accelcheck.golden.windows import window_axes
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, along

Taps = tuple[Array, Array]
"""The pixels that make up each position on one axis, and their weights. The first axis counts the taps."""


def filter_taps(position: Array, cubic: float | None = None, widening: float = 1.0) -> Taps:
    """For linear interpolation, or for cubic with the coefficient `cubic`."""
    reach = math.ceil(widening * (1 if cubic is None else 2))
    pixels = np.add.outer(np.arange(1 - reach, 1 + reach, dtype=position.dtype), np.floor(position))
    distance = np.abs(pixels - position) / widening
    if cubic is None:
        return pixels.astype(np.int64), np.maximum(1 - distance, 0)
    near = ((cubic + 2) * distance - (cubic + 3)) * distance**2 + 1
    far = cubic * (distance - 1) * (distance - 2) ** 2
    return pixels.astype(np.int64), np.where(distance <= 1, near, np.where(distance >= 2, 0, far))


def _sampled(x: Array, axes: Sequence[Taps]) -> Array:
    """Maps (batch, channels, ...) read at positions (batch, ...). Pixels outside them are 0."""
    pixels = np.moveaxis(np.pad(x, [(0, 0), (0, 0), *[(1, 1)] * len(axes)]), 1, -1)
    bordered = [
        zip(np.clip(indices + 1, 0, size + 1), weights, strict=True)
        for (indices, weights), size in zip(axes, x.shape[2:], strict=True)
    ]
    batch = along(np.arange(len(x)), 0, axes[0][0].ndim - 1)
    total = np.zeros((), x.dtype)
    for corner in itertools.product(*bordered):
        indices, weights = zip(*corner, strict=True)
        total = total + pixels[batch, *indices] * np.asarray(math.prod(weights))[..., None]
    return np.moveaxis(total, -1, 1)


def _reflected(position: Array, size: int, aligned: bool) -> Array:
    low, span = (0, size - 1) if aligned else (-0.5, size)
    return low + span - np.abs((position - low) % (2 * span) - span) if span else np.zeros_like(position)


def _grid_taps(node: Node, grid: Array, size: int) -> Taps:
    aligned, mode, padding = (setting(node, name) for name in ("align_corners", "mode", "padding_mode"))

    def padded(position: Array) -> Array:
        position = _reflected(position, size, aligned) if padding == "reflection" else position
        return position if padding == "zeros" else np.clip(position, 0, size - 1)

    position = (grid + 1) / 2 * (size - 1) if aligned else ((grid + 1) * size - 1) / 2
    if mode == "nearest":
        return np.rint(padded(position)).astype(np.int64)[None], np.ones((1, *grid.shape), grid.dtype)
    indices, weights = filter_taps(position, -0.75 if mode.endswith("cubic") else None)
    return padded(indices).astype(np.int64), weights


def _grid_sample(node: Node, x: Array, grid: Array) -> Array:
    # The grid names the innermost axis first.
    coordinates = np.moveaxis(grid, -1, 0)[::-1]
    y = _sampled(x, [_grid_taps(node, each, size) for each, size in zip(coordinates, x.shape[2:], strict=True)])
    return y.astype(x.dtype, copy=False)


def _bin_weights(node: Node, start: Array, end: Array, bins: int, size: int) -> Array:
    """For one axis of a region: each pixel's share in each bin's average."""
    if setting(node, "coordinate_transformation_mode") == "half_pixel":
        start, length = start - 0.5, end - start
    else:
        length = np.maximum(end - start, 1)
    samples = setting(node, "sampling_ratio") or max(1, math.ceil(length / bins))
    if samples > 1 << 16:
        raise ValueError(f"a bin of a region takes {samples} samples")
    position = start + (np.arange(bins * samples, dtype=start.dtype) + 0.5) * length / (bins * samples)
    counts = (position >= -1) & (position <= size) & (length > 0 or setting(node, "sampling_ratio") > 0)
    indices, weights = filter_taps(np.clip(position, 0, size - 1))
    shares = np.zeros((bins, size + 1), start.dtype)
    np.add.at(shares, (np.arange(bins).repeat(samples), indices), weights * counts / samples)
    return shares[:, :size]


def _roi_align(node: Node, x: Array, regions: Array, images: Array) -> Array:
    height, width = setting(node, "output_height"), setting(node, "output_width")
    y = np.empty((len(regions), x.shape[1], height, width), x.dtype)
    for i, (left, top, right, bottom) in enumerate(regions * setting(node, "spatial_scale")):
        rows, columns = (
            _bin_weights(node, top, bottom, height, x.shape[2]),
            _bin_weights(node, left, right, width, x.shape[3]),
        )
        y[i] = rows @ x[images[i]] @ columns.T
    return y


def _deform_conv(
    node: Node, x: Array, weights: Array, offsets: Array, bias: Array | None = None, mask: Array | None = None
) -> Array:
    axes = window_axes(node, x.shape[2:], weights.shape[2:])
    kernel, outputs = weights.shape[2:], [axis.outputs for axis in axes]
    # Each group of channels that shares its offsets becomes a map of its own.
    maps = x.reshape(len(x) * setting(node, "offset_group"), -1, *x.shape[2:])
    offsets = offsets.reshape(len(maps), math.prod(kernel), len(axes), *outputs)
    taps = []
    for i, (axis, in_kernel, window) in enumerate(zip(axes, np.indices(kernel), np.indices(outputs), strict=True)):
        regular = np.add.outer(in_kernel.ravel() * axis.dilation, window * axis.stride - axis.before)
        taps.append(filter_taps(regular.astype(x.dtype) + offsets[:, :, i]))
    columns = _sampled(maps, taps)
    if mask is not None:
        columns = columns * mask.reshape(len(maps), 1, -1, *outputs)
    groups = setting(node, "group")
    y = weights.reshape(groups, len(weights) // groups, -1) @ columns.reshape(len(x), groups, -1, math.prod(outputs))
    y = y.reshape(len(x), len(weights), *outputs)
    return y if bias is None else y + along(bias, 1, y.ndim)


KERNELS: dict[str, Callable[..., Array]] = {
    "DeformConv": _deform_conv,
    "GridSample": _grid_sample,
    "RoiAlign": _roi_align,
}
