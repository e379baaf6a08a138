"""Arithmetic and activations, element by element, in forms that neither overflow nor cancel."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from accelcheck.errors import Unsupported
from accelcheck.golden.schemas import setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, along


def quotient(a: Array, b: Array) -> Array:
    """ONNX's integer division rounds toward zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def refuse_integers(node: Node, x: Array, action: str) -> None:
    if x.dtype.kind != "f":
        raise Unsupported(f"{node}: {action} is not supported, because ONNX does not say how to round")


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def softsign(x: Array) -> Array:
    return x / (1 + np.abs(x))


def hard_sigmoid(x: Array, alpha: float, beta: float) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


def leaky_relu(x: Array, slope: Array | float) -> Array:
    return np.where(x < 0, slope * x, x)


def elu(x: Array, alpha: float) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _erf(x: Array) -> Array:
    from scipy.special import erf  # Slow to import, and many models never need it.

    return erf(x).astype(x.dtype, copy=False)


def _gelu(node: Node, x: Array) -> Array:
    from scipy.special import ndtr

    # Neither form is written with 1 + erf or 1 + tanh, which cancel for negative arguments.
    if setting(node, "approximate") == "tanh":
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return x * ndtr(x)


def _swish(node: Node, x: Array) -> Array:
    return x * sigmoid(setting(node, "alpha") * x)


def _celu(node: Node, x: Array) -> Array:
    alpha = setting(node, "alpha")
    return np.where(x < 0, alpha * np.expm1(x / alpha), x)


def _prelu(node: Node, x: Array, slope: Array) -> Array:
    # Before broadcasting came in opset 7, a vector held a slope for each channel.
    return leaky_relu(x, along(slope, 1, x.ndim) if node.opset < 7 and slope.ndim == 1 and x.ndim > 1 else slope)


def _shrink(node: Node, x: Array) -> Array:
    bias, limit = setting(node, "bias"), setting(node, "lambd")
    if bias % 1:
        refuse_integers(node, x, "shrinking integers by a fraction")
    bias = np.array(bias).astype(x.dtype)
    return np.where(x < -limit, x + bias, np.where(x > limit, x - bias, 0)).astype(x.dtype)


def _clip(node: Node, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    low, high = node.attributes.get("min", low), node.attributes.get("max", high)
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _power(node: Node, x: Array, exponent: Array) -> Array:
    if x.dtype.kind in "iu" and exponent.dtype.kind in "iu":
        # In 64 bits, which wrap as the narrower types do. A negative power of all but 1 and -1 is a fraction: 0.
        whole = np.power(x.astype(np.int64), np.abs(exponent.astype(np.int64)))
        return np.where((exponent < 0) & (np.abs(x) != 1), 0, whole).astype(x.dtype)
    if exponent.ndim == 0 and exponent in (2, 3):
        return x * x if exponent == 2 else x * x * x  # Many times as fast as pow().
    return np.power(x, exponent).astype(x.dtype, copy=False)


def _is_inf(node: Node, x: Array) -> Array:
    return np.isinf(x) & np.where(x > 0, bool(setting(node, "detect_positive")), bool(setting(node, "detect_negative")))


def _plain(function: Callable[..., Any]) -> Callable[..., Array]:
    return lambda node, *operands: function(*operands)


def _folded(function: Callable[..., Any]) -> Callable[..., Array]:
    return lambda node, *operands: reduce(function, operands)


_WITHOUT_ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Add": np.add,
    "And": np.logical_and,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Div": quotient,
    "Equal": np.equal,
    "Erf": _erf,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "HardSwish": lambda x: x * hard_sigmoid(x, 1 / 6, 0.5),
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Log1p": np.log1p,
    "Mean": lambda *terms: reduce(np.add, terms) / len(terms),
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "Round": np.rint,
    "Sigmoid": sigmoid,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": softplus,
    "Softsign": softsign,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Where": np.where,
    "Xor": np.logical_xor,
}

KERNELS: dict[str, Callable[..., Array]] = {
    **{op: _plain(function) for op, function in _WITHOUT_ATTRIBUTES.items()},
    "BitShift": lambda node, x, by: x << by if node.attributes["direction"] == "LEFT" else x >> by,
    "Celu": _celu,
    "Clip": _clip,
    "Elu": lambda node, x: elu(x, setting(node, "alpha")),
    "GeGLU": lambda node, gate, x: _gelu(node, gate) * x,
    "Gelu": _gelu,
    "HardSigmoid": lambda node, x: hard_sigmoid(x, setting(node, "alpha"), setting(node, "beta")),
    "IsInf": _is_inf,
    "LeakyRelu": lambda node, x: leaky_relu(x, setting(node, "alpha")),
    "Max": _folded(np.maximum),
    "Min": _folded(np.minimum),
    "Mod": lambda node, a, b: np.fmod(a, b) if setting(node, "fmod") else np.mod(a, b),
    "PRelu": _prelu,
    "Pow": _power,
    "Selu": lambda node, x: setting(node, "gamma") * elu(x, setting(node, "alpha")),
    "Shrink": _shrink,
    "Sum": _folded(np.add),
    "SwiGLU": lambda node, gate, x: _swish(node, gate) * x,
    "Swish": _swish,
    "ThresholdedRelu": lambda node, x: np.where(x > setting(node, "alpha"), x, 0),
}
