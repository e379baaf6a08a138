"""How far a correct floating-point implementation can be from each exact value.

Every value is a float64 centre with a radius, which allows for compilers that reorder and fold operations. Apart from
that, it is marked exact where no operation so far, as the model writes it, had to round: on a tie, a quantizer must
then take the very step that the model does. docs/comparison.md gives the rules and the reasons.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from accelcheck.golden.operators import apply_real, softmax_axes
from accelcheck.golden.quantizers import Staircase
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, along, real

# Library functions such as exp and tanh are approximations, good to a few units in the last place.
_FUNCTION_ULPS = 8
# These are commonly computed with an error that is small beside 1, not beside the result.
_ABSOLUTE_ERROR = {"Sigmoid", "Tanh", "Erf", "Softplus", "Elu", "Selu", "HardSigmoid", "Log", "Sin", "Cos"}
_ABSOLUTE_ERROR |= {"Gelu", "HardSwish", "Mish", "Celu"}
_PRODUCTS = ("MatMul", "Conv", "ConvTranspose")
# Bounds compound from layer to layer and real errors do not: after 50 layers, 6% would pass where the error is 1e-7.
# So from this depth, a radius is at most so many units in the last place of a frame's largest value.
_DEEP, _MOST_DEEP_ULPS, _TELLING_ELEMENTS = 3, 2048, 16
_MOST_SOFTMAX_SHARE = 1 / 32
ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean", "Where", "PRelu", "Clip", "Cast"),
    *("Relu", "LeakyRelu", "Elu", "Selu", "Gelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus"),
    *("Abs", "Neg", "Exp", "Log", "Sqrt", "Erf", "Reciprocal", "Round", "Floor", "Ceil", "Sign"),
    *("Sin", "Cos", "Mish", "Celu", "Softsign"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Not", "And", "Or"),
    *("Quant", "BipolarQuant", "Trunc"),
}
_MOVES = {"View", "Transpose", "Slice", "Gather", "Split", "Tile", "Expand", "DepthToSpace", "SpaceToDepth"}
_SELECTS = {"Relu", "Clip", "Max", "Min", "Abs", "Neg", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"}
_SELECTS |= _MOVES | {"Concat", "Pad", "Where", "TopK", "Im2Col", "GatherElements", "GatherND"}


@dataclass(frozen=True, eq=False)
class Bounded:
    value: Value
    radius: Array
    exact: Array | bool = False
    depth: int = 0
    """How many layers of float sums lie between this and the inputs or the last quantizer."""

    @cached_property
    def as_written(self) -> "Bounded":
        """With no radius where it is exact."""
        bounded = Bounded(self.value, np.where(self.exact, 0.0, self.radius))
        vars(bounded)["centre"] = self.centre
        return bounded

    @cached_property
    def quantum(self) -> Array:
        return _quantum(self.centre, None)

    @property
    def allowed(self) -> Array:
        """How far off a device's float value may be. Exact integers may not be off by one, however large their sums."""
        radius = np.nan_to_num(self.radius, posinf=0.0)
        if isinstance(self.value, Quantized):
            return np.where(self.exact, np.minimum(radius, np.abs(self.value.scale) / 4), radius)
        return radius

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
    as_written: bool = False
    """Whether an operation whose result the type holds is taken to be exact."""

    @property
    def ulp(self) -> float:
        return float(np.finfo(self.dtype).eps)

    def holds(self, x: Array) -> Array:
        return x.astype(self.dtype) == x

    def given(self, value: Value) -> Bounded:
        """An input, a constant or a quantizer's output."""
        x = real(value)
        if x.dtype != np.float64:
            return Bounded(value, np.broadcast_to(0.0, x.shape), True)
        if not isinstance(value, Quantized):
            return Bounded(value, np.where(exact := self.holds(x), 0.0, self.ulp * np.abs(x)), exact)
        if self.integer_sums:
            return Bounded(value, self.ulp * np.abs(x), _is_power_of_two(value.scale) | self.holds(x))
        # Some runtimes count up from the low end of the range, so the error is relative to the range, not the value.
        reach = np.abs(value.scale) * min(value.peak, 1 << 16)
        return Bounded(value, self.ulp * (np.abs(x) + 2 * reach), self.holds(x))

    def rounded(self, carried: Array, magnitude: Array | float, exact: Callable[[], Array] | None = None) -> Array:
        """The radius after one more rounding. The last term allows subnormals to be flushed to zero."""
        inexact = carried + self.ulp * magnitude + float(np.finfo(self.dtype).tiny)
        return np.where((carried == 0) & exact(), 0.0, inexact) if exact and self.as_written else inexact

    def position(self, stairs: Staircase, x: Bounded) -> tuple[Array, Array]:
        """The centre and radius of the value that a quantizer rounds."""
        position, radius, exact = stairs.position(x.centre), x.radius, x.exact
        on_grid = isinstance(x.value, Quantized)
        if stairs.divisor is not None:
            quotient = x.centre / stairs.divisor
            in_integers = self.integer_sums and on_grid and _is_power_of_two(stairs.divisor)
            exact = exact & (in_integers | (self.holds(quotient) & self.holds(position)))
            inexact = self.rounded(radius / np.abs(stairs.divisor), np.abs(quotient) + np.abs(position))
            radius = np.where(exact & (radius == 0), 0.0, inexact)
        # Beside a step, an exact float may still cross it once a compiler has folded constants. On it, none may.
        if not on_grid and np.any(exact & (radius > 0)):
            below, above = (stairs.step(np.nextafter(position, end)) for end in (-np.inf, np.inf))
            exact = exact & (below != above)
        return position, np.where(exact, 0.0, radius)

    def bounded(self, node: Node, inputs: Sequence[Bounded | None], outputs: Sequence[Value]) -> list[Bounded]:
        first = outputs[0]
        if isinstance(first, Quantized) and node.op == "DequantizeLinear":
            return [self.given(first)]
        if isinstance(first, Quantized) and self.integer_sums and node.op in ("MatMul", "Conv"):
            radius = self.rounded(np.zeros(()), 2 * np.abs(first.real))
            return [Bounded(first, radius, _is_power_of_two(first.scale))]
        if isinstance(first, Quantized) and self.integer_sums and np.all(_is_power_of_two(first.scale)):
            return [self.given(first)]
        radii = self._radii(node, inputs, outputs)
        depth = max(x.depth for x in inputs if x) + (node.op in _PRODUCTS)
        if depth >= _DEEP and node.op in (*_PRODUCTS, "Add") and math.prod(first.shape[1:]) >= _TELLING_ELEMENTS:
            radii = [np.minimum(radii[0], _MOST_DEEP_ULPS * self.ulp * _largest(real(first)))]
        if not any(np.any(x.exact) for x in inputs[:1] if x) and node.op not in _SELECTS:
            return [Bounded(y, radius, False, depth) for y, radius in zip(outputs, radii, strict=True)]
        written = replace(self, as_written=True)._radii(node, [x and x.as_written for x in inputs], outputs)
        return [Bounded(y, radius, own == 0, depth) for y, radius, own in zip(outputs, radii, written, strict=True)]

    def _radii(self, node: Node, inputs: Sequence[Bounded | None], outputs: Sequence[Value]) -> list[Array]:
        results = [real(each) for each in outputs]
        if node.op in _RULES and len(results) == 1 and results[0].dtype.kind == "f":
            return [np.broadcast_to(_RULES[node.op](self, node, results[0], *inputs), results[0].shape)]
        if node.op in _SELECTS:
            return _carried(node, inputs, results)
        if node.op not in ELEMENTWISE:
            return self._mixed(node, inputs, results)
        floor = 1.0 if node.op in _ABSOLUTE_ERROR else 0.0
        return [
            self.rounded(radius, _FUNCTION_ULPS * (np.abs(y) + floor)) if y.dtype.kind == "f" else radius
            for y, radius in zip(results, _carried(node, inputs, results), strict=True)
        ]

    def _mixed(self, node: Node, inputs: Sequence[Bounded | None], results: Sequence[Array]) -> list[Array]:
        """An estimate for an operator with no rule. Its sums may cancel, so a frame's elements share one radius."""
        probes = [_carried(node, inputs, results, rng) for rng in (None, np.random.default_rng(0))]
        return [
            self.rounded(2 * _largest(np.maximum(*moved)), 4 * _FUNCTION_ULPS * _largest(y))
            if y.dtype.kind == "f"
            else moved[0]
            for y, *moved in zip(results, *probes, strict=True)
        ]


def _largest(array: Array) -> Array:
    """For each element, the largest magnitude in its frame."""
    over = np.abs(array).max(tuple(range(array.ndim > 1, array.ndim)), keepdims=True, initial=0)
    return np.broadcast_to(over, array.shape)


def _is_power_of_two(scale: Array) -> Array:
    return np.abs(np.frexp(scale)[0]) == 0.5


def _carried(
    node: Node, inputs: Sequence[Bounded | None], results: Sequence[Array], rng: np.random.Generator | None = None
) -> list[Array]:
    """How far the outputs move when all inputs move to one end of their bounds: right for monotone operators.

    With `rng`, each element moves to a random end.
    """

    def end(x: Bounded, sign: int) -> Array:
        return x.centre + (rng.choice([-1, 1], x.centre.shape) if rng else sign) * x.radius

    radii = [np.zeros(y.shape) for y in results]
    if not any(x is not None and x.radius.any() for x in inputs):
        return radii
    for sign in (-1, 1):
        moved = [(end(x, sign) if x.radius.any() else x.centre) if x else None for x in inputs]
        for radius, y, reached in zip(radii, results, apply_real(node, moved), strict=True):
            if y.dtype.kind == "f":
                np.fmax(radius, np.abs(reached - y), out=radius)
    return radii


def _add(rules: Arithmetic, node: Node, y: Array, *terms: Bounded) -> Array:
    # The operands' size, not the result's: compilers reorder sums and fold constants.
    carried, size = reduce(np.add, (x.radius for x in terms)), reduce(np.add, (np.abs(x.centre) for x in terms))
    return rules.rounded(carried, size * len(terms) / 2, lambda: rules.holds(y) & (len(terms) <= 2))


def _multiply(rules: Arithmetic, node: Node, y: Array, a: Bounded, b: Bounded) -> Array:
    carried = a.radius * (np.abs(b.centre) + b.radius) + b.radius * np.abs(a.centre)
    return rules.rounded(carried, np.abs(y), lambda: rules.holds(y))


def _divide(rules: Arithmetic, node: Node, y: Array, a: Bounded, b: Bounded) -> Array:
    return rules.rounded((a.radius + np.abs(y) * b.radius) / np.abs(b.centre), np.abs(y), lambda: rules.holds(y))


def _batch_norm(rules: Arithmetic, node: Node, y: Array, x: Bounded, *parameters: Bounded) -> Array:
    gain, bias, mean, variance = (along(p.centre, 1, y.ndim) if p.centre.ndim == 1 else p.centre for p in parameters)
    deviation = np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    slope = np.abs(gain / deviation)
    magnitude = 3 * (slope * (np.abs(x.centre) + np.abs(mean)) + np.abs(bias))

    def exact() -> Array:
        return reduce(np.logical_and, map(rules.holds, (deviation, slope, x.centre - mean, y - bias, y)))

    return rules.rounded(slope * x.radius, magnitude, exact)


def _sum_ulps(terms: int) -> float:
    """Units in the last place that a sum can lose: the worst case for short sums, eight deviations for long ones."""
    return 1 + min(terms, 8 * math.sqrt(terms)) / 2


def _quantum(x: Array, axes: tuple[int, ...] | None) -> Array:
    """The largest power of two of which every element is a multiple."""
    fraction, exponent = np.frexp(np.nan_to_num(x))
    digits = np.abs(np.ldexp(fraction, 53)).astype(np.int64)
    return np.where(x == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponent - 53)).min(axes)


def _fits(rules: Arithmetic, size: Array, x: Array, weight_quantum: Array | float) -> Array:
    """Where every partial sum is exact, in any order."""
    rowwise = x.ndim > 1 and x.ndim == size.ndim and len(x) == len(size)
    quantum = _quantum(x, tuple(range(1, x.ndim)) if rowwise else None) * weight_quantum
    return size * rules.ulp <= 2 * along(np.asarray(quantum), 0, max(1, size.ndim))


def _products(rules: Arithmetic, node: Node, y: Array, x: Bounded, w: Bounded) -> Array:
    def sums(a: Array, b: Array) -> Array:
        return apply_real(node, [a, b])[0]

    size = sums(np.abs(x.centre), np.abs(w.centre))
    # Errors of different inputs add as squares. Their worst case would swamp any result within a few layers.
    squares = sums(x.radius**2, w.centre**2) if x.radius.any() else np.zeros(())
    squares = squares + sums(x.centre**2, w.radius**2) if w.radius.any() else squares
    terms = x.centre.shape[-1] if node.op == "MatMul" else w.centre.size // w.centre.shape[node.op == "ConvTranspose"]
    return rules.rounded(np.sqrt(squares), _sum_ulps(terms) * size, lambda: _fits(rules, size, x.centre, w.quantum))


def _reduction(rules: Arithmetic, node: Node, y: Array, x: Bounded, *rest: Bounded | None) -> Array:
    def reduced(array: Array) -> Array:
        return apply_real(node, [array, *(each.centre if each else None for each in rest)])[0]

    terms = math.prod(node.attributes.get("kernel_shape", [x.centre.size // max(1, y.size)]))
    size = reduced(np.abs(x.centre))

    def exact() -> Array:
        return _fits(rules, size * terms, x.centre, 1.0) & rules.holds(y)

    return rules.rounded(reduced(x.radius), _sum_ulps(terms) * size, exact)


def _softmax(rules: Arithmetic, node: Node, y: Array, x: Bounded) -> Array:
    axes = softmax_axes(node, y.ndim)
    terms = math.prod(y.shape[axis] for axis in axes)
    distance = x.centre.max(axes, keepdims=True) - x.centre
    in_exponent = 2 * x.radius.max(axes, keepdims=True)
    in_exponent = rules.rounded(in_exponent, 2 * distance + _FUNCTION_ULPS + _sum_ulps(terms))
    # With huge logits the bound would admit any answer, and a pass would mean nothing.
    share = np.fmin(np.expm1(in_exponent), _MOST_SOFTMAX_SHARE)
    return in_exponent if node.op == "LogSoftmax" else rules.rounded(y * share, y)


def _converted(rules: Arithmetic, node: Node, y: Array, x: Bounded, *rest: Bounded | None) -> Array:
    return rules.rounded(x.radius, np.abs(y), lambda: rules.holds(y))


_RULES: dict[str, Callable[..., Array]] = {
    "Add": _add,
    "Sub": _add,
    "Sum": _add,
    "Mean": _add,
    "Mul": _multiply,
    "Div": _divide,
    "BatchNormalization": _batch_norm,
    "MatMul": _products,
    "Conv": _products,
    "ConvTranspose": _products,
    "AveragePool": _reduction,
    "GlobalAveragePool": _reduction,
    "ReduceMean": _reduction,
    "ReduceSum": _reduction,
    "Softmax": _softmax,
    "LogSoftmax": _softmax,
    "DequantizeLinear": _converted,
    "Cast": _converted,
}
