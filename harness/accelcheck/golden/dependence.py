"""Which results of one node can depend on some marked elements of its operands. In doubt, it says that they can."""

from collections.abc import Collection, Sequence
from functools import reduce

import numpy as np

from accelcheck.golden import gaps, operators, rowwise
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Value, is_float, real

ELEMENTWISE = rowwise.ELEMENTWISE | {"Mod", "Xor", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"}
ELEMENTWISE |= {"Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Log1p"}
ELEMENTWISE |= {"IsNaN", "IsInf", "Shrink", "ThresholdedRelu", "Swish"}
# Element by element in their first operand. The others hold a value for each channel or block.
_QUANTIZERS = {"QuantizeLinear", "DequantizeLinear", "MultiThreshold"}
# These give NaN wherever they read one, or have a rule for it.
_SPREAD_NAN = {"View", "Transpose", "Concat", "Split", "Slice", "Pad", "Tile", "Expand", "Trilu", "Im2Col", "Col2Im"}
_SPREAD_NAN |= {"DepthToSpace", "SpaceToDepth", "ReverseSequence", "Resize", "MaxUnpool", "CumSum", "CumProd"}
_SPREAD_NAN |= {"Gather", "GatherElements", "GatherND", "Scatter", "ScatterElements", "ScatterND"}
_SPREAD_NAN |= {"MatMul", "Einsum", "Conv", "ConvTranspose", "Softmax", "LogSoftmax", "Hardmax", "RNN", "GRU", "LSTM"}
_SPREAD_NAN |= {"MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool", "LRN"}
_SPREAD_NAN |= {"ArgMax", "ArgMin", "TopK"}
# Of other operators, the integer operands past the first are indices or settings.
_DATA_OPERANDS = {
    **dict.fromkeys(("Concat", "MatMul", "Einsum", "Conv"), slice(None)),
    **dict.fromkeys(("Scatter", "ScatterElements", "ScatterND", "Pad"), slice(0, 3, 2)),
}

Marks = Sequence[Array | None]
"""For each operand, a mask of its shape, or None if it has no mark."""


def dependent(node: Node, operands: Sequence[Value | None], marks: Marks) -> list[Array] | None:
    """For each result, a mask that broadcasts against it. None if there is no rule, so that any result may depend."""
    arrays = [None if x is None else real(x) for x in operands]
    if node.op in ELEMENTWISE:
        return [_in_place(node, arrays, marks)]
    if node.op in _QUANTIZERS:
        return [marks[0]] if marks[0] is not None and all(mark is None for mark in marks[1:]) else None
    if node.op == "OneHot" and marks[0] is not None and all(mark is None for mark in marks[1:]):
        return [np.expand_dims(marks[0], node.attributes.get("axis", -1))]
    if node.op not in _SPREAD_NAN and not node.op.startswith("Reduce") and not node.op.endswith("Normalization"):
        return None
    data = set(range(len(arrays))[_DATA_OPERANDS.get(node.op, slice(1))])
    data |= {place for place, x in enumerate(arrays) if x is not None and is_float(x.dtype) and node.op != "Resize"}
    settings = {place for place, mark in enumerate(marks) if mark is not None} - data
    chosen = _by_indices(node, arrays, marks[1]) if settings == {1} else None
    if settings and chosen is None:
        return None
    return [mask if chosen is None else mask | chosen for mask in _by_nan(node, arrays, marks, data)]


def _in_place(node: Node, arrays: Sequence[Array | None], marks: Marks) -> Array:
    masks = [np.array(False) if mark is None else mark for mark in marks]
    if node.op == "Where":
        return np.asarray(masks[0] | np.where(np.asarray(arrays[0]), masks[1], masks[2]))
    found = reduce(np.logical_or, masks)
    for x, mask in zip(arrays, masks, strict=True):
        # One operand can settle the result by itself. A float zero cannot, since the other may be NaN.
        if x is not None and node.op in ("Mul", "And", "BitwiseAnd", "Or") and not is_float(x.dtype):
            found = found & (mask | (x != (node.op == "Or")))
    return np.asarray(found)


def _by_indices(node: Node, arrays: Sequence[Array | None], mark: Array | None) -> Array | None:
    """The results that the marked indices choose, or could write."""
    assert arrays[0] is not None
    assert mark is not None
    shape, axis = arrays[0].shape, node.attributes.get("axis", 0) % arrays[0].ndim
    if node.op == "Gather":
        return mark.reshape(mark.shape + (1,) * (len(shape) - axis - 1))
    if node.op == "GatherElements":
        return mark
    if node.op == "GatherND":
        kept = len(shape) - node.attributes.get("batch_dims", 0) - mark.shape[-1]
        return np.reshape(mark.any(-1), mark.shape[:-1] + (1,) * kept)
    if node.op in ("Scatter", "ScatterElements"):
        lanes, found = np.asarray(mark.any(axis, keepdims=True)), np.zeros((*shape[:axis], 1, *shape[axis + 1 :]), bool)
        found[tuple(map(slice, lanes.shape))] = lanes
        return found
    return None


def _by_nan(node: Node, arrays: Sequence[Array | None], marks: Marks, data: Collection[int]) -> list[Array]:
    """Puts NaN in the marked places, and sees where it comes out."""

    def reached(filling: float) -> list[Array]:
        filled = [
            np.where(False if mark is None else mark, filling, x.astype(np.float64))
            if x is not None and place in data
            else x
            for place, (x, mark) in enumerate(zip(arrays, marks, strict=True))
        ]
        results = operators.apply_real(node, filled)
        rule = gaps.rule_for_nan(node, results[0].dtype)
        return [(y != y) | (rule(node, filled, results[0]) if rule else False) for y in results]

    # A result that is NaN whatever the marked places hold does not depend on them.
    return [marked & ~plain for marked, plain in zip(reached(np.nan), reached(1), strict=True)]
