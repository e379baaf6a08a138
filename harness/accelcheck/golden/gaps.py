"""The gaps in the specification: for one node, the results that ONNX leaves open."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import ml_dtypes
import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.indices import SCATTERS, scatter_targets
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, is_float

Rule = Callable[[Node, Sequence[Any], Array], Array]
"""From a node, its operands as arrays and its first result, to a mask that broadcasts against that result."""

_OVERFLOWING = {"Add", "Sub", "Mul", "Neg", "Abs", "Sum", "PRelu", "MatMul", "Einsum", "CumSum", "CumProd"}
_OVERFLOWING |= {"ReduceSum", "ReduceProd", "ReduceL1", "ReduceSumSquare"}
_QUANTIZERS = {"Quant", "BipolarQuant", "Trunc", "MultiThreshold"}
_SHIFTS_DEFINED_FROM = 28


def whole_range(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    """The least and greatest value of an integer type of any width."""
    if "int" not in dtype.name:
        return None
    info = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return int(info.min), int(info.max)


def _outside(values: Array, dtype: np.dtype[Any]) -> Array:
    """NaN too. One past the greatest value is a power of two, and so exact in float64."""
    low, high = whole_range(dtype) or (0, 0)
    return ~((values >= float(low)) & (values < float(high + 1)))


def _in_floats(node: Node, operands: Sequence[Any]) -> Array:
    """What the result would be with no limit on its size. The axes of sums stay integers."""
    count = 1 if node.op.startswith(("Reduce", "Cum")) else len(operands)
    return operators.apply_real(node, [x.astype(np.float64) for x in operands[:count]] + list(operands[count:]))[0]


def _wraps(node: Node, operands: Sequence[Any], result: Array) -> Array:
    # A wrapped result is off by a multiple of its type's range, which no rounding of float64 reaches.
    return ~(np.abs(_in_floats(node, operands) - result.astype(np.float64)) < 2.0 ** (8 * result.itemsize - 1))


def _sum_wraps(node: Node, operands: Sequence[Any], result: Array) -> Array:
    """The sum that an average or a norm is made from."""
    exact = _in_floats(node, operands)
    return _outside(exact * (operands[0].size / exact.size if node.op == "ReduceMean" else exact), result.dtype)


def _no_integer_power(node: Node, operands: Sequence[Any], result: Array) -> Array:
    exact = np.power(*(x.astype(np.float64) for x in operands))
    return _outside(exact, result.dtype) | (exact != np.trunc(exact))


def _no_quotient(node: Node, operands: Sequence[Any], result: Array) -> Array:
    dividend, divisor = operands
    if result.dtype.kind == "u":
        return np.asarray(divisor == 0)
    return np.asarray((divisor == 0) | ((divisor == -1) & (dividend == np.iinfo(result.dtype).min)))


def _shifts_too_far(node: Node, operands: Sequence[Any], result: Array) -> Array:
    return np.asarray(operands[1] >= 8 * result.itemsize)


def _does_not_fit(node: Node, operands: Sequence[Any], result: Array) -> Array:
    return _outside(np.trunc(operands[0].astype(np.float64)), result.dtype)


def _is_negative(node: Node, operands: Sequence[Any], result: Array) -> Array:
    return np.asarray(np.signbit(operands[0].astype(np.float64)))


def _written_twice(node: Node, operands: Sequence[Any], result: Array) -> Array:
    """Updates of one place may come in any order, which matters only if they differ."""
    targets = scatter_targets(node, result.shape, operands[1]).ravel()
    updates = operands[0 if node.op == "MaxUnpool" else 2].ravel()
    kept = result.ravel()[targets]
    mask = np.zeros(result.size, bool)
    mask[targets[(kept != updates) & ((kept == kept) | (updates == updates))]] = True
    return mask.reshape(result.shape)


def rule_for_numbers(node: Node, operand: np.dtype[Any], result: np.dtype[Any]) -> Rule | None:
    """For a node whose result can be undefined though its operands hold no NaN. The types are those of the first."""
    if node.op in SCATTERS or node.op == "MaxUnpool":
        return _written_twice if node.attributes.get("reduction", "none") == "none" else None
    if node.op in ("Cast", "CastLike"):
        if "e8m0" in result.name:
            return _is_negative
        return _does_not_fit if is_float(operand) and whole_range(result) else None
    if result.kind not in "iu":
        return None
    if node.op == "BitShift":
        return _shifts_too_far if node.opset < _SHIFTS_DEFINED_FROM else None
    return _wraps if node.op in _OVERFLOWING else _INTEGER_RULES.get(node.op)


_INTEGER_RULES: dict[str, Rule] = {
    "Div": _no_quotient,
    "Mod": _no_quotient,
    "Pow": _no_integer_power,
    "ReduceMean": _sum_wraps,
    "ReduceL2": _sum_wraps,
}


def _nan_in_place(node: Node, operands: Sequence[Any], result: Array) -> Array:
    compared = operands if node.op in ("Max", "Min", "Clip") else operands[:1]
    return np.asarray(reduce(np.logical_or, (x != x for x in compared if x is not None)))


def _nan_anywhere(node: Node, operands: Sequence[Any], result: Array) -> Array:
    return np.array(np.any(operands[0] != operands[0]))


def _nan_among_candidates(node: Node, operands: Sequence[Any], result: Array) -> Array:
    """The operator itself shows which results a NaN competes for, given a winner in the place of each."""
    winner = np.float32(-1 if node.op == "ReduceMin" else 1)
    return np.asarray(operators.apply_real(node, [(operands[0] != operands[0]) * winner, *operands[1:]])[0] == winner)


def _nan_along_axis(node: Node, operands: Sequence[Any], result: Array) -> Array:
    axis = node.attributes.get("axis", -1 if node.op == "TopK" else 0)
    return np.asarray((operands[0] != operands[0]).any(axis, keepdims=bool(node.attributes.get("keepdims", 1))))


def _nan_in_row(node: Node, operands: Sequence[Any], result: Array) -> Array:
    """Hardmax has the rows of Softmax, which spreads a NaN over them."""
    marked = np.where(operands[0] != operands[0], np.float32("nan"), np.float32(0))
    return np.asarray(np.isnan(operators.apply_real(replace(node, op="Softmax"), [marked])[0]))


def _nan_scattered(node: Node, operands: Sequence[Any], result: Array) -> Array:
    data, indices, updates = operands
    targets, mask = scatter_targets(node, result.shape, indices).ravel(), np.zeros(result.size, bool)
    mask[targets[(updates != updates).ravel() | (data != data).ravel()[targets]]] = True
    return mask.reshape(result.shape)


def rule_for_nan(node: Node, result: np.dtype[Any]) -> Rule | None:
    """For a node that orders or quantizes its operand, where the specification does not say what NaN gives."""
    if node.op == "QuantizeLinear":
        return None if is_float(result) else _nan_in_place
    if node.op in SCATTERS:
        return _nan_scattered if node.attributes.get("reduction") in ("max", "min") else None
    return _NAN_RULES.get(node.op)


_NAN_RULES: dict[str, Rule] = {
    **dict.fromkeys(("Max", "Min", "Clip", "Sign", "HardSigmoid", *_QUANTIZERS), _nan_in_place),
    **dict.fromkeys(("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"), _nan_among_candidates),
    **dict.fromkeys(("ArgMax", "ArgMin", "TopK"), _nan_along_axis),
    "Hardmax": _nan_in_row,
    "DynamicQuantizeLinear": _nan_anywhere,
}
