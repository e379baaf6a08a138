"""Evaluates one node as some correct implementation might: with errors of the size that its roundings can have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from accelcheck.golden import operators, roundings
from accelcheck.golden.bounds import is_power_of_two
from accelcheck.golden.inner_errors import RECURRENT, RESAMPLING, least_size, variance_error, weight_error
from accelcheck.golden.quantizers import staircase
from accelcheck.golden.roundings import PRODUCTS, Format
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, along, is_float, is_whole, real

# Others have only their first operand jittered. The rest may be sizes, exponents or limits, which are exact.
_JITTERS_ALL = RECURRENT | {"Einsum", "Attention", "GridSample", "RoiAlign", "DeformConv", "RotaryEmbedding"}
_JITTERS_ALL |= {"ScatterElements", "ScatterND"}
_EXACT_ON_WHOLE_NUMBERS = PRODUCTS | {"Add", "Sub", "Mul", "Cast", "ReduceSum", "CumSum", "Mod"}
_NO_ARITHMETIC = {"Hardmax", "MaxUnpool"}


@cache
def _table(size: int) -> Array:
    return np.random.default_rng(0).random(size, np.float32) * 2 - 1


@dataclass
class Noise:
    """Numbers from -1 to 1, for one node in one sample. The same arguments give the same numbers."""

    sample: int
    node: int
    frame: int
    loudness: float = 1
    """What `like` is multiplied by."""
    draws: int = 0

    def _key(self, *more: int) -> int:
        self.draws += 1
        return hash((self.sample, self.node, self.draws, *more)) >> 16 & 0xFFFF_FFFF

    def shared(self, count: int = 1) -> Array:
        """The same in every frame, as the rounding of a folded constant is."""
        return np.resize(_table(1 << 16)[self._key() % (1 << 15) :][:count], count)

    def like(self, x: Array) -> Array:
        """In every second sample, equal values get equal numbers, as they round alike in a real device."""
        if self.sample % 2:
            bits = np.atleast_1d(x).astype(np.float32, copy=False).view(np.uint32) ^ np.uint32(self._key())
            bits *= np.uint32(self._key() | 0x4000_0001)
            unit = np.float32(self.loudness * 2.0**-31)
            return np.multiply(bits.view(np.int32), unit, dtype=np.float32).reshape(x.shape)
        table, noise = _table(max(1 << 16, 2 << x.size.bit_length())), np.empty_like(x, np.float32)
        numbers = table[self._key(self.frame) % (len(table) // 2) :][: x.size]
        np.multiply(numbers, np.float32(self.loudness), out=noise.ravel("K"))
        return noise

    def scaled(self, x: Array, share: float) -> Array:
        """`x`, with each element changed by up to that share of itself."""
        change = self.like(x).astype(x.dtype, copy=False)
        change *= share
        change += 1
        change *= x
        return change


def _rounding(kind: Format) -> float:
    """A little more than one rounding can change, as a share. Wide types have room for four times as much."""
    return kind.ulp * (0.6 if kind.is_narrow else 2)


def _are_whole(arrays: Sequence[Array | None], kind: Format) -> bool:
    """Masks and counts. The first few elements nearly always tell."""
    floats = [x for x in arrays if x is not None and is_float(x.dtype)]
    if not all(is_whole(x.flat[:16]) for x in floats):
        return False
    return all(is_whole(x) and np.abs(x).max(initial=0) * kind.ulp <= 1 for x in floats)


def jittered(node: Node, inputs: Sequence[Value | None], kind: Format, noise: Noise) -> list[Value]:
    if (stairs := staircase(node, inputs)) is not None:
        assert inputs[0] is not None
        x = real(inputs[0])
        divides = stairs.divisor is not None and is_float(x.dtype) and not np.all(is_power_of_two(stairs.divisor))
        return [stairs(noise.scaled(x, 2 * _rounding(kind)) if divides else x)]
    may_be_exact = any(isinstance(x, Quantized) for x in inputs) or node.op == "DequantizeLinear"
    if may_be_exact and isinstance((outputs := operators.apply(node, inputs))[0], Quantized):
        return outputs
    operands = [None if x is None else real(x) for x in inputs]
    if node.op in ("MatMulInteger", "ConvInteger"):
        return operators.apply(node, inputs)
    if roundings.only_selects(node) or node.op in _NO_ARITHMETIC:
        return list(operators.apply_real(node, operands))
    if node.op in _EXACT_ON_WHOLE_NUMBERS and _are_whole(operands, kind):
        results = operators.apply_real(node, operands)
        if _are_whole(results, kind):
            return list(results)
    if roundings.has_own_error(node):
        return [_within_own_error(node, operands, kind, noise)]
    return list(_summed(node, operands, kind, noise))


def _within_own_error(node: Node, operands: Sequence[Array | None], kind: Format, noise: Noise) -> Array:
    (y,) = operators.apply_real(node, operands)
    if not is_float(y.dtype):
        return y
    y = y.astype(np.float32) if y.dtype.itemsize < 4 else y
    error = roundings.own_error(node, kind, y, *operands)
    if not np.isfinite(error.max(initial=0)):
        error = np.nan_to_num(error, posinf=0)
    if node.op == "Sub":
        # Equal operands cancel in any type.
        error = error * (y != 0)
    change = noise.like(y)
    # An approximation errs one way more than the other.
    change += noise.shared()[0] / 4
    if kind.is_narrow:
        error = error / 2 + (y != 0) * np.float32(kind.tiny / 4)
    elif noise.sample % 2 and node.op not in ("Add", "Sub"):
        y, error = (np.where(np.abs(y) < kind.tiny, 0, each) for each in (y, error))
    return _in_range(y + change * error, y, kind)


def _in_range(moved: Array, exact: Array, kind: Format) -> Array:
    """A mask is often the type's lowest number, and no rounding takes it to infinity."""
    if max(-moved.min(initial=0), moved.max(initial=0)) <= kind.largest:
        return moved
    return np.where(np.abs(exact) <= kind.largest * (1 + kind.ulp / 4), moved.clip(-kind.largest, kind.largest), moved)


def _terms(node: Node, operands: Sequence[Array | None]) -> int:
    """About how many terms its sums have."""
    x = operands[0]
    assert x is not None
    if node.op in PRODUCTS:
        assert operands[1] is not None
        return roundings.product_terms(node, x, operands[1])
    if node.op in ("Resize", "Upsample", "GridSample", "Mod"):
        return 4
    if node.op.endswith("Normalization") or node.op.startswith(("Reduce", "Global")):
        return math.prod(x.shape[2:] if x.ndim > 3 else x.shape[-1:])
    return max(max(each.shape[1:] or each.shape, default=1) for each in operands if each is not None)


def _summed(node: Node, operands: Sequence[Array | None], kind: Format, noise: Noise) -> list[Array]:
    """Any operator that sums. Errors in its terms show the cancellation, and those in its result the running sum."""
    rounding, moved = _rounding(kind), list(operands)
    # A running sum of n terms is off by 0.35 sqrt(n) roundings of its terms' size, and by as many of its own.
    share = rounding * (1 + 0.35 * math.sqrt(_terms(node, operands)))
    for index, x in enumerate(operands if node.op in _JITTERS_ALL else operands[:1]):
        if x is not None and is_float(x.dtype):
            changed = noise.scaled(x, 0.7 * share if node.op in PRODUCTS else share)
            moved[index] = changed if node.op in PRODUCTS else _in_range(changed, x, kind)
    if (x := moved[0]) is not None and is_float(x.dtype) and x.ndim:
        if node.op in RESAMPLING:
            moved[0] = x + noise.like(x) * weight_error(node, kind, x)
        elif node.op in PRODUCTS and kind.is_narrow:
            # Weights that were folded with other constants are off alike in every frame.
            axis = -1 if node.op == "MatMul" else 1
            moved[0] = x * (1 + 2 * rounding * along(noise.shared(x.shape[axis]), axis, x.ndim))
    results = operators.apply_real(node, moved)
    if (x := operands[0]) is not None and (error := variance_error(node, kind, x)) is not None:
        error = error if noise.sample % 2 else np.nan_to_num(error, nan=1)
        results = _with_gain(node, moved, results, noise.like(error) * error)
    for index, y in enumerate(results):
        if is_float(y.dtype):
            y = noise.scaled(y.astype(np.float32) if y.dtype.itemsize < 4 else y, share)
            y *= 1 + rounding * noise.shared()[0].astype(y.dtype)
            if kind.is_narrow or node.op not in PRODUCTS:
                y += noise.like(y) * (2 * share * least_size(node, y, operands, results) + kind.tiny / 4)
            results[index] = y
    return results


def _with_gain(node: Node, operands: Sequence[Array | None], results: Sequence[Array], gain: Array) -> list[Array]:
    """A normalisation's results, had its deviation been off by that share."""
    y, *statistics = results
    if node.op == "GroupNormalization":
        gain = np.repeat(gain, y.shape[1] // gain.shape[1], 1).reshape(*y.shape[:2], *[1] * (y.ndim - 2))
    bias = operators.apply_real(node, [np.zeros_like(y), *operands[1:]])[0] if len(operands) > 2 else 0
    if len(statistics) == 2:
        statistics[1] = (statistics[1] * (1 + gain)).astype(statistics[1].dtype)
    return [(y + (y - bias) * gain).astype(y.dtype), *statistics]
