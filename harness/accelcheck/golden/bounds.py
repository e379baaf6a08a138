"""How far a correct floating-point implementation can be from each exact value, carried from node to node.

Every value is a float64 centre with a radius, which allows for compilers that reorder and fold operations. Apart from
that, it is marked exact where no operation so far, as the model writes it, had to round: on a tie, a quantizer must
then take the very step that the model does. docs/comparison.md gives the rules and the reasons.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from accelcheck.golden import roundings
from accelcheck.golden.operators import apply_real, softmax_axes
from accelcheck.golden.quantizers import Staircase, integer_span
from accelcheck.golden.roundings import PRODUCTS, REDUCTIONS, Format
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, along, is_float, real

# Only a mask is multiplied by so much, and no compiler may fold that into its neighbours.
_MASK_FACTOR = 1000
# A running sum of terms of mixed signs stays within so many deviations, or near enough for its bound.
_PARTIAL_SUM_DEVIATIONS = 4


@dataclass(frozen=True, eq=False)
class Bounded:
    value: Value
    radius: Array
    exact: Array | bool = False

    @cached_property
    def as_written(self) -> Bounded:
        """With no radius where it is exact."""
        bounded = Bounded(self.value, np.where(self.exact, 0.0, self.radius))
        vars(bounded)["centre"] = self.centre
        return bounded

    @property
    def operand(self) -> Value:
        """As a node takes it: exact integers stay so."""
        return self.value if isinstance(self.value, Quantized) else self.centre

    @cached_property
    def quantum(self) -> Array:
        return _quantum(self.centre, None)

    @property
    def allowed(self) -> Array:
        """How far off a device's value may be. Exact integers may not be off by one, however large their sums."""
        if isinstance(self.value, Quantized):
            return np.where(self.exact, np.minimum(self.radius, np.abs(self.value.scale) / 4), self.radius)
        return self.radius

    @cached_property
    def centre(self) -> Array:
        array = real(self.value)
        return array.astype(np.float64, copy=False) if is_float(array.dtype) else array

    def end(self, sign: int) -> Array:
        """The lowest value for -1, and the highest for 1."""
        x = self.centre
        if not self.radius.any():
            return x
        moved = x + sign * self.radius
        return moved if is_float(x.dtype) else moved.clip(*integer_span(x.dtype) or (0, 1)).astype(x.dtype)


@dataclass(frozen=True)
class Arithmetic:
    """The ways in which an implementation may compute one node."""

    kind: Format
    integer_sums: bool
    """The device sums quantized layers in integers, so that only their scales can round."""
    as_written: bool = False
    """Whether an operation whose result the type holds is taken to be exact."""

    def holds(self, x: Array) -> Array:
        return self.kind.holds(x)

    def given(self, value: Value) -> Bounded:
        """An input, a constant or a quantizer's output."""
        x, ulp = real(value), self.kind.ulp
        if x.dtype != np.float64:
            return Bounded(value, np.broadcast_to(0.0, x.shape), True)
        if not isinstance(value, Quantized):
            return Bounded(value, np.where(exact := self.holds(x), 0.0, ulp * np.abs(x)), exact)
        if self.integer_sums:
            return Bounded(value, ulp * np.abs(x), is_power_of_two(value.scale) | self.holds(x))
        # Some runtimes count up from the low end of the range, so the error is relative to the range, not the value.
        reach = np.abs(value.scale) * min(value.peak, 1 << 16)
        return Bounded(value, ulp * (np.abs(x) + 2 * reach), self.holds(x))

    def rounded(self, carried: Array, own: Array, exact: Callable[[], Array] | None = None) -> Array:
        """The radius after an operator's own error."""
        inexact = carried + own + self.kind.tiny
        return np.where((carried == 0) & exact(), 0.0, inexact) if exact and self.as_written else inexact

    def position(self, stairs: Staircase, x: Bounded, scale: Bounded | None = None) -> tuple[Array, Array]:
        """The centre and radius of the value that a quantizer rounds. `scale` is given if that is computed too."""
        position, radius, exact = stairs.position(x.centre), x.radius, x.exact
        on_grid = isinstance(x.value, Quantized)
        if stairs.divisor is not None:
            quotient = x.centre / stairs.divisor
            in_integers = self.integer_sums and on_grid and is_power_of_two(stairs.divisor)
            exact = exact & (in_integers | (self.holds(quotient) & self.holds(position)))
            own = self.kind.ulp * (np.abs(quotient) + np.abs(position))
            if scale and scale.as_written.radius.any():
                own, exact = own + np.abs(quotient) * np.max(scale.radius / np.abs(scale.centre)), False
            radius = np.where(exact & (radius == 0), 0.0, self.rounded(radius / np.abs(stairs.divisor), own))
        # Beside a step, an exact float may still cross it once a compiler has folded constants. On it, none may.
        if not on_grid and np.any(exact & (radius > 0)):
            below, above = (stairs.step(np.nextafter(position, end)) for end in (-np.inf, np.inf))
            exact = exact & (below != above)
        return position, np.where(exact, 0.0, radius)

    def bounded(self, node: Node, inputs: Sequence[Bounded | None], outputs: Sequence[Value]) -> list[Bounded]:
        first, x = outputs[0], inputs[0]
        assert x is not None
        if isinstance(first, Quantized) and node.op == "DequantizeLinear":
            given = self.given(first)
            return [Bounded(first, given.radius + x.radius * np.abs(first.scale)) if x.radius.any() else given]
        if isinstance(first, Quantized) and self.integer_sums and node.op in ("MatMul", "Conv"):
            radius = self.rounded(np.zeros(()), 2 * self.kind.ulp * np.abs(first.real))
            return [Bounded(first, radius, is_power_of_two(first.scale))]
        if isinstance(first, Quantized) and self.integer_sums and np.all(is_power_of_two(first.scale)):
            return [self.given(first)]
        radii = self._radii(node, inputs, outputs)
        if not np.any(x.exact) and not roundings.only_selects(node):
            return [Bounded(y, radius) for y, radius in zip(outputs, radii, strict=True)]
        written = replace(self, as_written=True)._radii(node, [x and x.as_written for x in inputs], outputs)
        return [Bounded(y, radius, own == 0) for y, radius, own in zip(outputs, radii, written, strict=True)]

    def _radii(self, node: Node, inputs: Sequence[Bounded | None], outputs: Sequence[Value]) -> list[Array]:
        y = real(outputs[0])
        if not is_float(y.dtype) or roundings.only_selects(node):
            return _carried(node, inputs, [real(each) for each in outputs])
        y = y.astype(np.float64, copy=False)
        return [np.broadcast_to(_RULES.get(node.op, _function)(self, node, y, *inputs), y.shape)]

    def own(self, node: Node, y: Array, *inputs: Bounded | None) -> Array:
        return roundings.own_error(node, self.kind, y, *centres(inputs))


def centres(inputs: Sequence[Bounded | None]) -> list[Array | None]:
    return [x.centre if x else None for x in inputs]


def is_power_of_two(scale: Array) -> Array:
    return np.abs(np.frexp(scale.astype(np.float64))[0]) == 0.5


def _carried(node: Node, inputs: Sequence[Bounded | None], results: Sequence[Array]) -> list[Array]:
    """How far the outputs move when all inputs move to one end of their bounds: right for monotone operators."""
    radii = [np.zeros(y.shape) for y in results]
    if not any(x is not None and x.radius.any() for x in inputs):
        return radii
    # A condition goes either way, whichever way the values go.
    for first, sign in itertools.product((-1, 1), repeat=2) if node.op == "Where" else ((-1, -1), (1, 1)):
        ends = [x.end(sign if index else first) if x else None for index, x in enumerate(inputs)]
        # The further outputs of a selection are indices.
        reached = apply_real(node, ends)[: None if node.op == "Split" else 1]
        for radius, y, end in zip(radii, results, reached, strict=False):
            way = np.abs(end.astype(np.float64) - y.astype(np.float64))
            # An end outside the operator's domain leaves the result without a bound.
            np.fmax(radius, np.where((end != end) & (y == y), np.inf, way), out=radius)
    return radii


def _function(rules: Arithmetic, node: Node, y: Array, *inputs: Bounded | None) -> Array:
    # One operand at a time, as the result may rise with one and fall with another.
    fixed = [x and Bounded(x.centre, np.zeros(())) for x in inputs]
    moves = (_carried(node, [*fixed[:i], x, *fixed[i + 1 :]], [y])[0] for i, x in enumerate(inputs))
    return rules.rounded(reduce(np.add, moves), rules.own(node, y, *inputs))


def _add(rules: Arithmetic, node: Node, y: Array, *terms: Bounded) -> Array:
    carried = reduce(np.add, (x.radius for x in terms))
    return rules.rounded(carried, rules.own(node, y, *terms), lambda: rules.holds(y) & (len(terms) <= 2))


def _multiply(rules: Arithmetic, node: Node, y: Array, a: Bounded, b: Bounded) -> Array:
    carried = a.radius * (np.abs(b.centre) + b.radius) + b.radius * np.abs(a.centre)
    for mask, factor in ((a, b), (b, a)):
        if factor.centre.size == 1 and abs(factor.centre.item()) >= _MASK_FACTOR:
            carried = np.where(mask.exact & (mask.centre == 0), 0.0, carried)
    return rules.rounded(carried, rules.own(node, y, a, b), lambda: rules.holds(y))


def _divide(rules: Arithmetic, node: Node, y: Array, a: Bounded, b: Bounded) -> Array:
    carried = (a.radius + np.abs(y) * b.radius) / np.maximum(np.abs(b.centre) - b.radius, 0)
    return rules.rounded(carried, rules.own(node, y, a, b), lambda: rules.holds(y))


def _batch_norm(rules: Arithmetic, node: Node, y: Array, x: Bounded, *parameters: Bounded) -> Array:
    slope, bias, mean, deviation = roundings.batch_norm_parameters(node, y.ndim, *(p.centre for p in parameters))

    def exact() -> Array:
        return reduce(np.logical_and, map(rules.holds, (deviation, slope, x.centre - mean, y - bias, y)))

    return rules.rounded(slope * x.radius, rules.own(node, y, x, *parameters), exact)


def _quantum(x: Array, axes: tuple[int, ...] | None) -> Array:
    """The largest power of two of which every element is a multiple."""
    fraction, exponent = np.frexp(np.nan_to_num(x))
    digits = np.abs(np.ldexp(fraction, 53)).astype(np.int64)
    return np.where(x == 0, np.inf, np.ldexp((digits & -digits).astype(np.float64), exponent - 53)).min(axes)


def _fits(rules: Arithmetic, size: Array, x: Array, weight_quantum: Array | float) -> Array:
    """Where every partial sum is exact, in any order."""
    rowwise = x.ndim > 1 and x.ndim == size.ndim and len(x) == len(size)
    quantum = _quantum(x, tuple(range(1, x.ndim)) if rowwise else None) * weight_quantum
    return size * rules.kind.ulp <= 2 * along(np.asarray(quantum), 0, max(1, size.ndim))


def _products(rules: Arithmetic, node: Node, y: Array, x: Bounded, w: Bounded) -> Array:
    def sums(a: Array, b: Array) -> Array:
        return apply_real(node, [a, b])[0]

    # Errors of different inputs add as squares. Their worst case would swamp any result within a few layers.
    squares = sums(x.radius**2, w.centre**2) if x.radius.any() else np.zeros(())
    squares = squares + sums(x.centre**2, w.radius**2) if w.radius.any() else squares
    if rules.as_written:
        # Only whether this is zero counts.
        is_exact = squares == 0
        if is_exact.any():
            is_exact = is_exact & _fits(rules, sums(np.abs(x.centre), np.abs(w.centre)), x.centre, w.quantum)
        return np.where(is_exact, 0.0, 1.0)
    terms = roundings.product_terms(node, x.centre, w.centre)
    partial = min(_PARTIAL_SUM_DEVIATIONS, math.sqrt(terms)) * np.sqrt(sums(x.centre**2, w.centre**2))
    return rules.rounded(np.sqrt(squares), rules.kind.ulp * rules.kind.sum_ulps(terms) * np.maximum(partial, np.abs(y)))


def _reduction(rules: Arithmetic, node: Node, y: Array, x: Bounded, *rest: Bounded | None) -> Array:
    def reduced(array: Array) -> Array:
        return apply_real(node, [array, *centres(rest)])[0]

    def exact() -> Array:
        size = reduced(np.abs(x.centre)) * roundings.reduced_terms(node, x.centre, y)
        return _fits(rules, size, x.centre, 1.0) & rules.holds(y)

    return rules.rounded(reduced(x.radius), rules.own(node, y, x, *rest), exact)


def _softmax(rules: Arithmetic, node: Node, y: Array, x: Bounded) -> Array:
    """A share is at its highest when its own logit is, and all the others are at their lowest."""
    axes, carried = softmax_axes(node, y.ndim), np.zeros(y.shape)
    for sign in (-1, 1) if x.radius.any() else ():
        others = x.end(-sign)
        top = others.max(axes, keepdims=True)
        powers = np.exp(others - top)
        rest = np.maximum(powers.sum(axes, keepdims=True) - powers, 0)
        log_share = -np.logaddexp(0, np.log(rest) + (top - x.end(sign)))
        carried = np.fmax(carried, np.abs((log_share if node.op == "LogSoftmax" else np.exp(log_share)) - y))
    return rules.rounded(carried, rules.own(node, y, x))


def _converted(rules: Arithmetic, node: Node, y: Array, x: Bounded, *rest: Bounded | None) -> Array:
    carried = _carried(node, [x, *rest], [y])[0] if node.op == "DequantizeLinear" else x.radius
    # A narrower type has rounded `y` already.
    return rules.rounded(carried, rules.own(node, y), lambda: rules.holds(y) & (bool(rest) | (y == x.centre)))


_RULES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("Add", "Sub", "Sum", "Mean"), _add),
    **dict.fromkeys(PRODUCTS, _products),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    **dict.fromkeys(("Cast", "CastLike", "DequantizeLinear"), _converted),
    "Mul": _multiply,
    "Div": _divide,
    "BatchNormalization": _batch_norm,
}
