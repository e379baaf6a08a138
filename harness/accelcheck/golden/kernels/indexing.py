"""Gathering and scattering by index. An index out of range raises IndexError."""

from collections.abc import Callable

import numpy as np

from accelcheck.golden.schemas import setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array

Places = tuple[Array, ...]
_COMBINED: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _elements(node: Node, indices: Array) -> Places:
    """Each index stands for its own position, but along `axis`."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[setting(node, "axis")] = indices
    return tuple(places)


def _gather_nd(node: Node, x: Array, indices: Array) -> Array:
    batches = np.indices(indices.shape[:-1], sparse=True)[: node.attributes.get("batch_dims", 0)]
    return x[*batches, *np.moveaxis(indices, -1, 0)]


def _scattered(node: Node, x: Array, places: Places, updates: Array) -> Array:
    y, reduction = x.copy(), node.attributes.get("reduction", "none")
    if reduction == "none":
        y[places] = updates
        return y
    if reduction != "mean":
        _COMBINED[reduction].at(y, places, updates)
        return y
    # Python's integers hold any sum.
    sums, counts = x.astype(object) if x.dtype.kind in "iu" else y, np.ones(x.shape, np.int64)
    np.add.at(sums, places, updates.astype(sums.dtype))
    np.add.at(counts, places, 1)
    return np.asarray(sums // counts if x.dtype.kind in "iu" else sums / counts).astype(x.dtype)


def _scatter_elements(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    return _scattered(node, x, _elements(node, indices), updates)


def _scatter_nd(node: Node, x: Array, indices: Array, updates: Array) -> Array:
    # An index may have no coordinates, and then stands for the whole tensor. The added axis gives it one.
    places = (np.zeros(indices.shape[:-1], np.int64), *np.moveaxis(indices, -1, 0))
    return _scattered(node, x[None], places, updates)[0]


def _one_hot(node: Node, indices: Array, depth: Array, values: Array) -> Array:
    count, wanted = int(depth.item()), indices.astype(np.int64)
    if node.opset >= 11:  # From then on, negative indices count from the end.
        wanted = np.where(wanted < 0, wanted + count, wanted)
    hot = wanted[..., None] == np.arange(count)
    return np.moveaxis(np.where(hot, values[1], values[0]), -1, setting(node, "axis"))


KERNELS: dict[str, Callable[..., Array]] = {
    "Gather": lambda node, x, indices: x.take(indices, setting(node, "axis")),
    "GatherElements": lambda node, x, indices: x[_elements(node, indices)],
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
}
