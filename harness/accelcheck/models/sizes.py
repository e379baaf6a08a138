"""How large a node's result will be, before any memory is spent on it. A small file can ask for any amount."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from accelcheck.ir.node import Node
from accelcheck.ir.values import Value, real

_BROADCASTING = """Add Sub Mul Div Pow Mod Min Max Mean Sum Where PRelu And Or Xor BitShift BitwiseAnd BitwiseOr
    BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Quant BipolarQuant FloatQuant Trunc""".split()  # noqa: SIM905


def elements_asked_for(node: Node, inputs: Sequence[Value | None]) -> float:
    """0 for an operator with no rule here."""
    return _RULES[node.op](node, *inputs) if node.op in _RULES else _padded(node, *inputs)


def _numbers(x: Value) -> list[Any]:
    return real(x).ravel().tolist()


def _size(x: Value) -> int:
    return math.prod(x.shape)


def _broadcast(*shapes: Sequence[int]) -> int:
    rank = max(map(len, shapes))
    return math.prod(map(max, zip(*([1] * (rank - len(shape)) + [*shape] for shape in shapes), strict=True)))


def _product(node: Node, a: Value, b: Value, *zero_points: Value | None) -> int:
    return _broadcast((*a.shape[:-1], 1), (*b.shape[:-2], 1, b.shape[-1] if len(b.shape) > 1 else 1))


def _padded(node: Node, x: Value | None = None, *others: Value | None) -> int:
    given = others[0] if node.op == "Pad" and others else None
    pads = node.attributes.get("pads") if given is None else _numbers(given)
    if x is None or not pads:
        return 0
    count = len(pads) // 2
    added = [0] * (len(x.shape) - count) + [a + b for a, b in zip(pads[:count], pads[count:], strict=True)]
    return math.prod(size + more for size, more in zip(x.shape, added, strict=False))


def _convolved(node: Node, x: Value, weights: Value, *others: Value | None) -> float:
    padded, strides = _padded(node, x) or _size(x), math.prod(node.attributes.get("strides", ()))
    if node.op == "ConvTranspose":
        return _size(x) * strides * weights.shape[1] / weights.shape[0]
    places = zip(x.shape[2:], weights.shape[2:], strict=True)
    unpadded = math.prod(max(1, size - kernel + 1) for size, kernel in places)
    return max(padded, x.shape[0] * weights.shape[0] * unpadded / max(1, strides))


def _resized(node: Node, x: Value, *others: Value | None) -> float:
    """The last operand that is not empty holds the sizes if it is the fourth, and else the scales."""
    if len(others) == 3 and others[2] is not None and _size(others[2]):
        return math.prod(_numbers(others[2]))
    scales = [_numbers(each) for each in others if each is not None and _size(each)]
    return _size(x) * math.prod(scales[-1] if scales else node.attributes.get("scales", ()))


_RULES: dict[str, Callable[..., float]] = {
    **dict.fromkeys(_BROADCASTING, lambda node, *inputs: _broadcast(*(x.shape for x in inputs if x is not None))),
    **dict.fromkeys(("MatMul", "MatMulInteger"), _product),
    **dict.fromkeys(("Conv", "ConvInteger", "ConvTranspose"), _convolved),
    **dict.fromkeys(("Resize", "Upsample"), _resized),
    "Concat": lambda node, *inputs: sum(map(_size, inputs)),
    "ConstantOfShape": lambda node, shape: math.prod(_numbers(shape)),
    "Expand": lambda node, x, shape: _broadcast(x.shape, _numbers(shape)),
    "Gather": lambda node, x, indices: _size(indices) * _size(x) / max(1, x.shape[node.attributes.get("axis", 0)]),
    "OneHot": lambda node, indices, depth, values: _size(indices) * _numbers(depth)[0],
    "Range": lambda node, start, stop, step: float(
        np.divide(_numbers(stop)[0] - _numbers(start)[0], real(step)).item()
    ),
    "Tile": lambda node, x, *repeats: _size(x) * math.prod(_numbers(repeats[0])),
}
