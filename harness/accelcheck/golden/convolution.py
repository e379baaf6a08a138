"""Convolution, as products of matrices. onnx's reference version is slow."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accelcheck.golden.windows import taps, window_axes, with_padding
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array


def channels_last(x: Array, dtype: type[np.generic] | None = None) -> Array:
    """The same tensor, with its second axis innermost in memory."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1), dtype), -1, 1)


def conv(node: Node, x: Array, weights: Array) -> Array:
    groups, (filters, depth) = node.attributes.get("group", 1), weights.shape[:2]
    if x.shape[1] != groups * depth or filters % groups:
        raise ValueError(f"weights of shape {weights.shape} in {groups} groups do not fit {x.shape[1]} channels")
    axes = window_axes(node, x.shape[2:], weights.shape[2:])
    # With channels last, gathering the windows copies long runs.
    padded = with_padding(np.ascontiguousarray(np.moveaxis(x, 1, -1)), axes, 0, 1)
    if depth == 1 and filters == groups:
        products = (tap * w for tap, w in zip(taps(padded, axes, 1), weights.reshape(filters, -1).T, strict=True))
        return np.moveaxis(reduce(np.add, products), -1, 1)
    spatial, reaches = range(1, x.ndim - 1), [(axis.kernel - 1) * axis.dilation + 1 for axis in axes]
    strides, dilations = ([slice(None, None, getattr(axis, step)) for axis in axes] for step in ("stride", "dilation"))
    windows = np.moveaxis(
        sliding_window_view(padded, reaches, tuple(spatial))[:, *strides, :, *dilations], x.ndim - 1, -1
    )
    rows = windows.reshape(-1, math.prod(weights.shape[2:]), groups, depth).transpose(2, 0, 1, 3)
    matrix = np.moveaxis(weights, 1, -1).reshape(groups, filters // groups, -1).transpose(0, 2, 1)
    sums = (rows.reshape(*rows.shape[:2], -1) @ matrix).transpose(1, 0, 2)
    return np.moveaxis(sums.reshape(*windows.shape[: x.ndim - 1], filters), -1, 1)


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
