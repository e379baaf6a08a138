"""How far a correct floating-point implementation can be from each exact value.

Every value is a float64 centre with a radius. A radius of zero means that every operation so far was exact in the
model's own type. docs/comparison.md gives the rules and the reasons.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from accelcheck.golden.operators import apply_real, softmax_axes
from accelcheck.golden.quantizers import Staircase
from accelcheck.golden.values import Array, Quantized, Value, along, real
from accelcheck.models.node import Node

# Library functions such as exp and tanh are approximations, good to a few units in the last place.
_FUNCTION_ULPS = 8
# These are commonly computed with an error that is small beside 1, not beside the result.
_ABSOLUTE_ERROR = {"Sigmoid", "Tanh", "Erf", "Softplus", "Elu", "Selu", "HardSigmoid", "Log", "Sin", "Cos"}
_MOVES = {"View", "Transpose", "Slice", "Gather", "Split", "Tile", "Expand", "DepthToSpace", "SpaceToDepth"}
_SELECTS = {"Relu", "Clip", "Max", "Min", "Abs", "Neg", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"}
_SELECTS |= _MOVES | {"Concat", "Pad", "Where", "TopK"}


@dataclass(frozen=True, eq=False)
class Bounded:
    value: Value
    radius: Array

    @cached_property
    def centre(self) -> Array:
        array = real(self.value)
        return array.astype(np.float64, copy=False) if array.dtype.kind == "f" else array


@dataclass(frozen=True)
class Arithmetic:
    """The number format that an implementation may round to."""

    dtype: np.dtype[np.floating]
    integer_sums: bool
    """The device sums quantized layers in integers, so that only their scales can round."""

    @property
    def ulp(self) -> float:
        return float(np.finfo(self.dtype).eps)

    def holds(self, x: Array) -> Array:
        return x.astype(self.dtype) == x

    def given(self, value: Value) -> Bounded:
        """An input, a constant or a quantizer's output: at most one rounding from exact."""
        x = real(value)
        if x.dtype != np.float64:
            return Bounded(value, np.broadcast_to(0.0, x.shape))
        return Bounded(value, np.where(self.holds(x), 0.0, self.ulp * np.abs(x)))

    def rounded(self, carried: Array, magnitude: Array | float, exact: Array | bool) -> Array:
        """The radius after one more rounding. The last term allows subnormals to be flushed to zero."""
        inexact = carried + self.ulp * magnitude + float(np.finfo(self.dtype).tiny)
        return np.where((carried == 0) & exact, 0.0, inexact)

    def position(self, stairs: Staircase, x: Bounded) -> tuple[Array, Array]:
        """The centre and radius of the value that a quantizer rounds."""
        divisor = 1.0 if stairs.divisor is None else stairs.divisor
        quotient, position = x.centre / divisor, stairs.position(x.centre)
        exact = self.holds(quotient) & self.holds(position)
        return position, self.rounded(x.radius / np.abs(divisor), np.abs(quotient) + np.abs(position), exact)

    def radii(self, node: Node, inputs: Sequence[Bounded | None], outputs: Sequence[Value]) -> list[Array]:
        results = [real(each) for each in outputs]
        if node.op in _RULES and len(results) == 1 and results[0].dtype.kind == "f":
            return [np.broadcast_to(_RULES[node.op](self, node, results[0], *inputs), results[0].shape)]
        carried = _carried(node, inputs, results)
        if node.op in _SELECTS:
            return carried
        floor = 1.0 if node.op in _ABSOLUTE_ERROR else 0.0
        return [
            self.rounded(radius, _FUNCTION_ULPS * (np.abs(y) + floor), False) if y.dtype.kind == "f" else radius
            for y, radius in zip(results, carried, strict=True)
        ]


def _carried(node: Node, inputs: Sequence[Bounded | None], results: Sequence[Array]) -> list[Array]:
    """How far the outputs move when all inputs move to one end of their bounds: right for monotone operators."""
    radii = [np.zeros(y.shape) for y in results]
    for sign in (-1, 1) if any(x is not None and x.radius.any() for x in inputs) else ():
        moved = [(x.centre + sign * x.radius if x.radius.any() else x.centre) if x else None for x in inputs]
        for radius, y, end in zip(radii, results, apply_real(node, moved), strict=True):
            if y.dtype.kind == "f":
                np.fmax(radius, np.abs(end - y), out=radius)
    return radii


def _add(rules: Arithmetic, node: Node, y: Array, a: Bounded, b: Bounded) -> Array:
    # The operands' size, not the result's: compilers reorder sums and fold constants.
    return rules.rounded(a.radius + b.radius, np.abs(a.centre) + np.abs(b.centre), rules.holds(y))


def _multiply(rules: Arithmetic, node: Node, y: Array, a: Bounded, b: Bounded) -> Array:
    carried = a.radius * (np.abs(b.centre) + b.radius) + b.radius * np.abs(a.centre)
    return rules.rounded(carried, np.abs(y), rules.holds(y))


def _divide(rules: Arithmetic, node: Node, y: Array, a: Bounded, b: Bounded) -> Array:
    return rules.rounded((a.radius + np.abs(y) * b.radius) / np.abs(b.centre), np.abs(y), rules.holds(y))


def _batch_norm(rules: Arithmetic, node: Node, y: Array, x: Bounded, *parameters: Bounded) -> Array:
    gain, bias, mean, variance = (along(p.centre, 1, y.ndim) if p.centre.ndim == 1 else p.centre for p in parameters)
    deviation = np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    slope = np.abs(gain / deviation)
    exact = rules.holds(deviation) & rules.holds(slope) & rules.holds(x.centre - mean) & rules.holds(y - bias)
    magnitude = 3 * (slope * (np.abs(x.centre) + np.abs(mean)) + np.abs(bias))
    return rules.rounded(slope * x.radius, magnitude, exact & rules.holds(y))


def _sum_ulps(terms: int) -> float:
    """Units in the last place that a sum can lose: the worst case for short sums, eight deviations for long ones."""
    return 1 + min(terms, 8 * math.sqrt(terms)) / 2


def _quantum(x: Array, axes: tuple[int, ...] | None) -> Array:
    """The largest power of two of which every element is a multiple."""
    fraction, exponent = np.frexp(np.nan_to_num(x))
    digits = np.abs(np.ldexp(fraction, 53)).astype(np.int64)
    return np.where(x == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponent - 53)).min(axes)


def _fits(rules: Arithmetic, size: Array, x: Array, weights: Array) -> Array:
    """Where every partial sum is exact, in any order."""
    rowwise = x.ndim > 1 and x.ndim == size.ndim and len(x) == len(size)
    quantum = _quantum(x, tuple(range(1, x.ndim)) if rowwise else None) * _quantum(weights, None)
    return size * rules.ulp <= 2 * along(np.asarray(quantum), 0, max(1, size.ndim))


def _products(rules: Arithmetic, node: Node, y: Array, x: Bounded, w: Bounded) -> Array:
    def sums(a: Array, b: Array) -> Array:
        return apply_real(node, [a, b])[0]

    if rules.integer_sums and isinstance(x.value, Quantized) and isinstance(w.value, Quantized):
        powers_of_two = all(np.all(np.abs(np.frexp(q.scale)[0]) == 0.5) for q in (x.value, w.value))
        return rules.rounded(np.zeros(()), 2 * np.abs(y), powers_of_two & rules.holds(y))
    size = sums(np.abs(x.centre), np.abs(w.centre))
    # Errors of different inputs add as squares. Their worst case would swamp any result within a few layers.
    squares = sums(x.radius**2, w.centre**2) if x.radius.any() else np.zeros(())
    squares = squares + sums(x.centre**2, w.radius**2) if w.radius.any() else squares
    terms = x.centre.shape[-1] if node.op == "MatMul" else math.prod(w.centre.shape[1:])
    exact = _fits(rules, size, x.centre, w.centre) if not squares.all() else False
    return rules.rounded(np.sqrt(squares), _sum_ulps(terms) * size, exact)


def _reduction(rules: Arithmetic, node: Node, y: Array, x: Bounded, *rest: Bounded | None) -> Array:
    def reduced(array: Array) -> Array:
        return apply_real(node, [array, *(each.centre if each else None for each in rest)])[0]

    terms = math.prod(node.attributes.get("kernel_shape", [x.centre.size // max(1, y.size)]))
    size = reduced(np.abs(x.centre))
    exact = _fits(rules, size * terms, x.centre, np.ones(())) & rules.holds(y)
    return rules.rounded(reduced(x.radius), _sum_ulps(terms) * size, exact)


def _softmax(rules: Arithmetic, node: Node, y: Array, x: Bounded) -> Array:
    axes = softmax_axes(node, y.ndim)
    terms = math.prod(y.shape[axis] for axis in axes)
    distance = x.centre.max(axes, keepdims=True) - x.centre
    in_exponent = 2 * x.radius.max(axes, keepdims=True)
    in_exponent = rules.rounded(in_exponent, 2 * distance + _FUNCTION_ULPS + _sum_ulps(terms), False)
    return in_exponent if node.op == "LogSoftmax" else rules.rounded(y * np.expm1(in_exponent), y, False)


def _converted(rules: Arithmetic, node: Node, y: Array, x: Bounded, *rest: Bounded | None) -> Array:
    return rules.rounded(x.radius, np.abs(y), rules.holds(y))


_RULES: dict[str, Callable[..., Array]] = {
    "Add": _add,
    "Sub": _add,
    "Mul": _multiply,
    "Div": _divide,
    "BatchNormalization": _batch_norm,
    "MatMul": _products,
    "Conv": _products,
    "AveragePool": _reduction,
    "GlobalAveragePool": _reduction,
    "ReduceMean": _reduction,
    "ReduceSum": _reduction,
    "Softmax": _softmax,
    "LogSoftmax": _softmax,
    "DequantizeLinear": _converted,
    "Cast": _converted,
}
