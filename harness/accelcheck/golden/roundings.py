"""How much each operator's own arithmetic may round, given exact operands. docs/comparison.md gives the reasons."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
import onnx

from accelcheck.golden.kernels.reductions import reduced_axes
from accelcheck.golden.operators import apply_real, softmax_axes
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, along, float_info, is_float

PRODUCTS = frozenset({"MatMul", "Conv", "ConvTranspose"})
REDUCTIONS = frozenset({"AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum", "CumSum"})
_MOVES = {
    *("View", "Transpose", "Slice", "Split", "Concat", "Pad", "Tile", "Expand", "DepthToSpace", "SpaceToDepth"),
    *("Gather", "GatherElements", "GatherND", "Im2Col", "Trilu", "ReverseSequence", "CenterCropPad", "OneHot"),
}
_SELECTS = {
    *("Relu", "ThresholdedRelu", "Clip", "Max", "Min", "Abs", "Neg", "Where", "TopK"),
    *("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin"),
}
_RELATIVE = {"PRelu", "LeakyRelu", "Sqrt", "Reciprocal", "Softsign", "Shrink", "Atan", "Asin"}
# These are commonly computed with an error that is small beside 1, not beside the result.
_ABSOLUTE = {"Sigmoid", "Tanh", "Erf", "Elu", "Selu", "Celu", "HardSigmoid", "Log"}
_ABSOLUTE |= {"Acos", "Asinh", "Acosh", "Atanh"}
_GATED = {"Gelu", "HardSwish", "Mish", "Swish", "Softplus"}


@dataclass(frozen=True)
class Format:
    """A float type that an implementation may round to."""

    dtype: np.dtype[Any]
    ulp: float
    tiny: float
    """Anything smaller may be flushed to zero."""
    largest: float

    @property
    def is_narrow(self) -> bool:
        return self.dtype.itemsize < 4

    @property
    def function_ulps(self) -> int:
        """Functions such as exp are approximations. In a narrow type, they are float32's, rounded once or twice."""
        return 2 if self.is_narrow else 8

    def sum_ulps(self, terms: int) -> float:
        """The worst case for short sums. Long ones get 8 deviations of a running sum, or 32 where there is room."""
        return 1 + min(terms / 2, (1 if self.is_narrow else 4) * math.sqrt(terms))

    def holds(self, x: Array) -> Array:
        return x.astype(self.dtype) == x


@cache
def format_for(dtype: np.dtype[Any]) -> Format:
    info = float_info(dtype)
    return Format(dtype, float(info.eps), float(info.tiny), float(info.max))


FLOAT32 = format_for(np.dtype(np.float32))


def format_of(graph: Graph, *names: str) -> Format:
    """Of the first of these tensors that holds floats."""
    dtypes = (graph.tensors[name].dtype for name in names if name in graph.tensors)
    return next((format_for(dtype) for dtype in dtypes if is_float(dtype)), FLOAT32)


def working_format(graph: Graph, node: Node) -> Format:
    """A node rounds to its result's type. A step to a coarser type is no rounding, and is made from the operand's."""
    result = graph.tensors.get(node.outputs[0])
    is_step = node.op in STEP_OPS or (result is not None and result.dtype.itemsize == 1)
    kind = format_of(graph, *node.inputs, *node.outputs) if is_step else format_of(graph, *node.outputs, *node.inputs)
    return max([kind, *_inner_formats(node)], key=lambda each: each.ulp)


def _inner_formats(node: Node) -> list[Format]:
    """The types in which ONNX defines a part of an operator, whatever its operands' are."""
    get = node.attributes.get
    stashes = node.op in ("LayerNormalization", "GroupNormalization", "RMSNormalization")
    named = get("stash_type", onnx.TensorProto.FLOAT) if stashes else get("softmax_precision")
    has_constants = node.op in ("Attention", "HardSwish") or get("approximate") == "tanh"
    formats = [format_for(onnx.helper.tensor_dtype_to_np_dtype(named))] if named else []
    return [*formats, FLOAT32] if has_constants else formats


def only_selects(node: Node) -> bool:
    """Whether each result is one of the operands' elements, or a constant."""
    if node.op in ("Resize", "Upsample"):
        return node.attributes.get("mode", "nearest") == "nearest"
    if node.op.startswith("Scatter"):
        return node.attributes.get("reduction", "none") in ("none", "max", "min")
    return node.op in _MOVES or node.op in _SELECTS


def has_own_error(node: Node) -> bool:
    return node.op in _RULES and len(node.outputs) == 1


def own_error(node: Node, kind: Format, y: Array, *operands: Array | None) -> Array:
    return _RULES[node.op](node, kind, y, *operands)


def reduced_terms(node: Node, x: Array, y: Array) -> int:
    """How many elements of `x` go into one of `y`."""
    if "kernel_shape" in node.attributes:
        return math.prod(node.attributes["kernel_shape"])
    return max(x.shape[1:] or x.shape, default=1) if node.op == "CumSum" else x.size // max(1, y.size)


def product_terms(node: Node, x: Array, weights: Array) -> int:
    return x.shape[-1] if node.op == "MatMul" else weights.size // weights.shape[node.op == "ConvTranspose"]


def batch_norm_parameters(node: Node, rank: int, *parameters: Array) -> tuple[Array, Array, Array, Array]:
    """The slope, the bias, the mean and the deviation, shaped to broadcast."""
    gain, bias, mean, variance = (along(p, 1, rank) if p.ndim == 1 else p for p in parameters)
    deviation = np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return np.abs(gain / deviation), bias, mean, deviation


def _once(node: Node, kind: Format, y: Array, *operands: Array | None) -> Array:
    return kind.ulp * np.abs(y)


def _add(node: Node, kind: Format, y: Array, *terms: Array) -> Array:
    # The operands' size, not the result's: compilers reorder sums and fold constants.
    return reduce(np.add, (np.abs(x) * (kind.ulp * len(terms) / 2) for x in terms))


def _batch_norm(node: Node, kind: Format, y: Array, x: Array, *parameters: Array) -> Array:
    slope, bias, mean, _ = batch_norm_parameters(node, y.ndim, *parameters)
    return 3 * kind.ulp * (slope * (np.abs(x) + np.abs(mean)) + np.abs(bias))


def _reduction(node: Node, kind: Format, y: Array, x: Array, *rest: Array | None) -> Array:
    size = apply_real(node, [np.abs(x), *rest])[0]
    # A narrow type has no room for the worst order: the bound on a long sum of mixed signs would exceed the sum.
    if kind.is_narrow and node.op != "AveragePool" and x.size:
        size = np.minimum(size, _largest_partial(node, y, x, *rest))
    return kind.ulp * kind.sum_ulps(reduced_terms(node, x, y)) * size


def _largest_partial(node: Node, y: Array, x: Array, given: Array | None = None) -> Array:
    """About the most that a running sum reaches, in the terms' own order or in a random one."""
    if node.op == "CumSum":
        assert given is not None
        return np.abs(y).max(given.item(), keepdims=True)
    is_pool = node.op == "GlobalAveragePool"
    axes = tuple(range(2, x.ndim)) if is_pool else reduced_axes(node, x.ndim, given)
    terms = np.moveaxis(x, sorted(axis % x.ndim for axis in axes), range(x.ndim - len(axes), x.ndim))
    terms = terms.reshape(y.size, -1).astype(np.float64)
    largest = np.maximum(np.abs(terms.cumsum(1)).max(1), 2 * np.linalg.norm(terms, axis=1)).reshape(y.shape)
    return (largest if node.op == "ReduceSum" else largest / terms.shape[1]).astype(y.dtype)


def _softmax(node: Node, kind: Format, y: Array, x: Array) -> Array:
    axes = softmax_axes(node, y.ndim)
    ulps = kind.function_ulps + kind.sum_ulps(math.prod(y.shape[axis] for axis in axes))
    in_exponent = np.nan_to_num(2 * kind.ulp * (x.max(axes, keepdims=True) - x), posinf=0) + kind.ulp * ulps
    return in_exponent + kind.ulp * np.abs(x) if node.op == "LogSoftmax" else y * in_exponent


def _function(size: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def rule(node: Node, kind: Format, y: Array, x: Array, *rest: Array | None) -> Array:
        return kind.ulp * kind.function_ulps * size(np.abs(x), np.abs(y))

    return rule


_RULES: dict[str, Callable[..., Array]] = {
    **dict.fromkeys(("Add", "Sub", "Sum", "Mean"), _add),
    **dict.fromkeys(("Mul", "Div", "Cast", "CastLike", "DequantizeLinear"), _once),
    **dict.fromkeys(REDUCTIONS, _reduction),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    "BatchNormalization": _batch_norm,
    **dict.fromkeys(_RELATIVE, _function(lambda x, y: y)),
    **dict.fromkeys(_ABSOLUTE, _function(lambda x, y: y + 1)),
    # The argument cancels, or meets a gate whose error is small beside 1. Far out, the gate is shut.
    **dict.fromkeys(_GATED, _function(lambda x, y: np.maximum(np.minimum(x, 100), y) + 1)),
    # These first scale or reduce their argument, which rounds it.
    "Exp": _function(lambda x, y: y + np.where(y > 0, x * y / 8, 0)),
    "Pow": _function(lambda x, y: y + y * np.abs(np.log(np.where(y > 0, y, 1))) / 4),
    **dict.fromkeys(("Sinh", "Cosh"), _function(lambda x, y: (y + 1) * (1 + x / 8))),
    **dict.fromkeys(("Sin", "Cos"), _function(lambda x, y: y + 1 + x / 8)),
    "Tan": _function(lambda x, y: (1 + y * y) * (1 + x / 8)),
}
