"""Sums, extremes and ranks along axes. Integers stay in their own type, so that 64 bits are exact."""

import math
from collections.abc import Callable

import numpy as np

from accelcheck.golden.kernels.elementwise import quotient, refuse_integers
from accelcheck.golden.schemas import setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array

Axes = tuple[int, ...]


def _sum(x: Array, axes: Axes) -> Array:
    return x.sum(axes, keepdims=True)


def _mean(x: Array, axes: Axes) -> Array:
    total = _sum(x, axes)
    return quotient(total, np.array(math.prod(x.shape[axis] for axis in axes), total.dtype))


def _limits(dtype: np.dtype[np.generic]) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype.name).min, np.iinfo(dtype.name).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def _max(x: Array, axes: Axes) -> Array:
    return x.max(axes, keepdims=True, initial=_limits(x.dtype)[0])


def _floats(x: Array) -> Array:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def _log_sum_exp(x: Array, axes: Axes) -> Array:
    peak = np.nan_to_num(_max(x, axes), posinf=0, neginf=0)
    return np.log(_sum(np.exp(x - peak), axes)) + peak


_REDUCTIONS: dict[str, Callable[[Array, Axes], Array]] = {
    "ReduceL1": lambda x, axes: _sum(np.abs(x), axes),
    "ReduceL2": lambda x, axes: np.sqrt(_sum(np.square(_floats(x)), axes)),
    "ReduceLogSum": lambda x, axes: np.log(_sum(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _max,
    "ReduceMean": _mean,
    "ReduceMin": lambda x, axes: x.min(axes, keepdims=True, initial=_limits(x.dtype)[1]),
    "ReduceProd": lambda x, axes: x.prod(axes, keepdims=True),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, axes: _sum(np.square(x), axes),
}


def reduced_axes(node: Node, rank: int, given: Array | None = None) -> Axes:
    axes = tuple(node.attributes.get("axes", ()) if given is None else given.ravel().tolist())
    return axes if axes or setting(node, "noop_with_empty_axes") else tuple(range(rank))


def _reduce(node: Node, x: Array, given: Array | None = None) -> Array:
    if node.op.startswith("ReduceLog"):
        refuse_integers(node, x, "the logarithm of integers")
    axes = reduced_axes(node, x.ndim, given)
    y = np.asarray(_REDUCTIONS[node.op](x, axes)).astype(x.dtype, copy=False)
    return y if setting(node, "keepdims") else y.squeeze(axes)


def _arg_extreme(node: Node, x: Array) -> Array:
    axis, takes_last = setting(node, "axis"), setting(node, "select_last_index")
    searched = np.flip(x, axis) if takes_last else x
    found = np.asarray(searched.argmax(axis) if node.op == "ArgMax" else searched.argmin(axis), np.int64)
    indices = x.shape[axis] - 1 - found if takes_last else found
    return np.expand_dims(indices, axis) if setting(node, "keepdims") else indices


def _top_k(node: Node, x: Array, given: Array | None = None) -> tuple[Array, Array]:
    axis, count = setting(node, "axis"), node.attributes["k"] if given is None else given.item()
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"it asks for {count} of {x.shape[axis]} elements")
    # Equal values keep their order. Inverting an integer's bits reverses the order too, and cannot overflow.
    descending = -x if x.dtype.kind == "f" else ~x
    order = np.argsort(descending if node.attributes.get("largest", 1) else x, axis, kind="stable")
    indices = order.take(np.arange(count), axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices


def _cumulative(node: Node, x: Array, axis: Array) -> Array:
    operation = np.add if node.op == "CumSum" else np.multiply
    order = slice(None, None, -1 if setting(node, "reverse") else 1)
    terms = np.moveaxis(x, axis.item(), 0)[order]
    if setting(node, "exclusive"):
        terms = np.concatenate([np.full_like(terms[:1], operation.identity), terms[:-1]])
    return np.moveaxis(operation.accumulate(terms, dtype=x.dtype)[order], 0, axis.item())


KERNELS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "ArgMax": _arg_extreme,
    "ArgMin": _arg_extreme,
    "CumProd": _cumulative,
    "CumSum": _cumulative,
    "LogCumSumExp": lambda node, x: np.logaddexp.accumulate(x, setting(node, "axis")),
    "TopK": _top_k,
}
