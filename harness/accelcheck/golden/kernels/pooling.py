"""Pooling. onnx's reference pools are slow, and misplace some windows."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from accelcheck.golden.schemas import setting
from accelcheck.golden.windows import Axis, max_pool, pool_axes, taps, with_padding
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array


def _spatial(x: Array) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


def _window_sums(x: Array, axes: Sequence[Axis]) -> Array:
    return reduce(np.add, taps(with_padding(x, axes, 0, 2), axes, 2))


def _average_pool(node: Node, x: Array) -> Array:
    axes = pool_axes(node, x)
    counted = np.ones(x.shape[2:], x.dtype)
    pads_count = node.attributes.get("count_include_pad", 0)
    counted = np.pad(counted, [(axis.before, axis.after) for axis in axes], constant_values=pads_count)
    # What a window overhangs under ceil_mode is not padding, and never counts.
    counted = np.pad(counted, [(0, axis.overhang) for axis in axes])
    return _window_sums(x, axes) / reduce(np.add, taps(counted, axes, 0))


def _lp_pool(node: Node, x: Array) -> Array:
    p = setting(node, "p")
    powers = np.abs(x) ** p
    sums = _window_sums(powers, pool_axes(node, x)) if node.op == "LpPool" else powers.sum(_spatial(x), keepdims=True)
    return sums ** (1 / p)


def _max_pool(node: Node, x: Array) -> Array | tuple[Array, Array]:
    y = max_pool(node, x)
    if len(node.outputs) == 1:
        return y
    axes, area = pool_axes(node, x), math.prod(x.shape[2:])
    in_map = np.arange(area).reshape(x.shape[2:], order="F" if setting(node, "storage_order") else "C")
    places = np.add.outer(np.arange(x.size, step=area).reshape(x.shape[:2]), in_map)
    indices = np.full(y.shape, -1, np.int64)
    values, positions = (taps(with_padding(each, axes, fill, 2), axes, 2) for each, fill in ((x, 0), (places, -1)))
    # The first of equal values wins. Padding's place is -1, which leaves the window open.
    for value, place in zip(values, positions, strict=True):
        indices = np.where((indices < 0) & ((value == y) | np.isnan(value)), place, indices)
    return y, indices


def _max_unpool(node: Node, x: Array, indices: Array, given: Array | None = None) -> Array:
    rank, kernel = x.ndim - 2, np.array(node.attributes["kernel_shape"])
    pads = np.reshape(node.attributes.get("pads", [0] * 2 * rank), (2, rank)).sum(0)
    sizes = (np.array(x.shape[2:]) - 1) * node.attributes.get("strides", 1) + kernel - pads
    y = np.zeros((*x.shape[:2], *sizes) if given is None else given.tolist(), x.dtype)
    y.put(indices, x)
    return y


def _max_roi_pool(node: Node, x: Array, regions: Array) -> Array:
    pooled = node.attributes["pooled_shape"]
    scaled = regions[:, 1:] * setting(node, "spatial_scale")
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int64).tolist()
    y = np.zeros((len(regions), x.shape[1], *pooled), x.dtype)
    for region, row, column in np.ndindex(len(regions), *pooled):
        left, top, right, bottom = corners[region]
        cell = x[int(regions[region, 0]), :, _bin(top, bottom, row, pooled[0]), _bin(left, right, column, pooled[1])]
        if cell.size:
            y[region, :, row, column] = cell.max((1, 2))
    return y


def _bin(first: int, last: int, index: int, count: int) -> slice:
    """One of `count` equal shares of the pixels from `first` to `last`, rounded outward."""
    length = max(1, last - first + 1)
    return slice(max(0, first + index * length // count), max(0, first + math.ceil((index + 1) * length / count)))


KERNELS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "AveragePool": _average_pool,
    "GlobalAveragePool": lambda node, x: x.sum(_spatial(x), keepdims=True) / math.prod(x.shape[2:]),
    "GlobalLpPool": _lp_pool,
    "GlobalMaxPool": lambda node, x: x.max(_spatial(x), keepdims=True),
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
    "MaxRoiPool": _max_roi_pool,
    "MaxUnpool": _max_unpool,
}
