"""Exact 3x3 convolution of integers with 16 products for each 2x2 outputs, where the plain way takes 36.

This is Winograd's F(2x2, 3x3). It is not for floats, whose errors and infinities it would spread.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from accelcheck.golden.convolution import blocks, padded_channels_last, windows_of
from accelcheck.golden.windows import Axis
from accelcheck.ir.values import Array

_INPUT = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], np.float32)
# The halves are in the last transform, so that the weights stay whole.
_WEIGHTS = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 1]], np.float32)
_OUTPUT = np.array([[1, 0.5, 0.5, 0], [0, 0.5, -0.5, -1]], np.float32)
_INPUT, _WEIGHTS, _OUTPUT = (np.kron(each, each) for each in (_INPUT, _WEIGHTS, _OUTPUT))
# Below these, the transforms cost more than they save.
_LEAST_CHANNELS, _LEAST_TILES = 64, 32
_TILES_IN_BLOCK = 256


def pays(shape: Sequence[int], filters: int, axes: Sequence[Axis]) -> bool:
    if [(axis.kernel, axis.stride, axis.dilation) for axis in axes] != [(3, 1, 1)] * 2:
        return False
    outputs = math.prod(axis.outputs for axis in axes)
    tiles = math.prod(math.ceil(axis.outputs / 2) for axis in axes)
    return min(shape[1], filters) >= _LEAST_CHANNELS and shape[0] * tiles >= _LEAST_TILES and outputs >= 3 * tiles


def transformed(weights: Array, peak: int) -> Array | None:
    """A matrix of channels by filters for each of a tile's 16 places.

    None where float32 could not hold the sums, for inputs up to `peak`.
    """
    if max(np.abs(weights).max(), peak) > 1 << 20:
        return None
    filters, channels = weights.shape[:2]
    taps = np.ascontiguousarray(weights.transpose(2, 3, 1, 0), np.float32).reshape(9, -1)
    matrices = (_WEIGHTS @ taps).reshape(16, channels, filters)
    # Each transformed input is a sum of four.
    return matrices if 4 * peak * np.abs(matrices).sum(1, dtype=np.float64).max() <= 1 << 24 else None


def _outputs(products: Array) -> Array:
    """The last transform sums quarters. float32 holds those for nearly all inputs, though not for the worst."""
    largest = np.maximum(products.max(1), -products.min(1)).astype(np.float64)
    fits = 4 * (np.abs(_OUTPUT) @ largest).max() <= 1 << 24
    return np.asarray(_OUTPUT @ (products if fits else products.astype(np.float64)))


def conv(x: Array, matrices: Array, axes: Sequence[Axis], dtype: np.dtype[Any]) -> Array:
    """`matrices` are the `transformed` weights."""
    channels, filters = matrices.shape[1:]
    tiling = [
        replace(axis, kernel=4, stride=2, after=axis.after + axis.outputs % 2, outputs=math.ceil(axis.outputs / 2))
        for axis in axes
    ]
    tiles = windows_of(padded_channels_last(x.astype(np.float32, copy=False), tiling), tiling)
    frames, rows, columns = tiles.shape[:3]
    sums = np.empty((frames, rows, 2, columns, 2, filters), dtype)
    for block in blocks(tiles.shape[:3], _TILES_IN_BLOCK):
        inputs = _INPUT @ tiles[block].transpose(3, 4, 0, 1, 2, 5).reshape(16, -1)
        products = (inputs.reshape(16, -1, channels) @ matrices).reshape(16, -1)
        out = sums[block].transpose(2, 4, 0, 1, 3, 5)
        out[...] = _outputs(products).reshape(out.shape)
    whole = sums.reshape(frames, 2 * rows, 2 * columns, filters)
    return whole[:, : axes[0].outputs, : axes[1].outputs].transpose(0, 3, 1, 2)
