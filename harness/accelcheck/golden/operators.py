"""Evaluates one node: in exact integers where it can, else by our own kernel, else by onnx's reference evaluator."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx

from accelcheck.golden import convolution, exact, windows
from accelcheck.golden.quantizers import staircase
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, along, is_float, real

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
# These read the types of their operands, or choose the type of their result.
_CONVERSIONS = {"Cast", "CastLike", "BitCast", "QuantizeLinear", "DequantizeLinear", "EyeLike"}
# The operand whose type the result has, where that is not the first.
_TYPED_LIKE = {"Where": 1, "OneHot": 2, "RMSNormalization": 1}


def apply(node: Node, inputs: Sequence[Value | None]) -> list[Value]:
    if (steps := staircase(node, inputs)) is not None:
        assert inputs[0] is not None
        return [steps(real(inputs[0]))]
    if (result := exact.apply(node, inputs)) is not None:
        return [result]
    if node.op == "BatchNormalization" and isinstance(inputs[0], Quantized) and len(node.outputs) == 1:
        return [_normalized_codes(node, inputs[0], *(real(x) for x in inputs[1:] if x is not None))]
    return list(apply_real(node, [None if x is None else real(x) for x in inputs]))


def apply_real(node: Node, arrays: Sequence[Array | None]) -> list[Array]:
    """Given any float64 operand, computes in float64 and stays there. Narrow floats are computed in float32."""
    types = {x.dtype for x in arrays if x is not None and is_float(x.dtype)}
    if node.op in _CONVERSIONS or types <= {_SINGLE} or types == {_DOUBLE}:
        return _computed(node, arrays)
    working = _DOUBLE if _DOUBLE in types else _SINGLE
    widened = [x.astype(working, copy=False) if x is not None and is_float(x.dtype) else x for x in arrays]
    results = _computed(node, widened)
    model = arrays[_TYPED_LIKE.get(node.op, 0)]
    if working == _DOUBLE or model is None or not is_float(model.dtype):
        return results
    # LayerNormalization's statistics have a type of their own.
    count = 1 if node.op == "LayerNormalization" else len(results)
    return [y.astype(model.dtype) if y.dtype == working else y for y in results[:count]] + results[count:]


def _computed(node: Node, arrays: Sequence[Array | None]) -> list[Array]:
    if node.op in KERNELS and len(node.outputs) == 1:
        return [np.asarray(KERNELS[node.op](node, *arrays))]
    feeds = {name: x for name, x in zip(node.inputs, arrays, strict=True) if name}
    return [np.asarray(x) for x in _reference(node).run(list(node.outputs), feeds)]


@lru_cache(maxsize=1024)
def _reference(node: Node) -> Any:
    from onnx.reference import ReferenceEvaluator  # Slow to import, and many models never need it.

    # Given a bare node, the evaluator ignores `opsets` and takes the newest.
    proto = onnx.helper.make_node(node.op, node.inputs, node.outputs)
    proto.attribute.extend(node.proto.attribute)
    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name]
        for names in (node.inputs, node.outputs)
    )
    return ReferenceEvaluator(onnx.helper.make_graph([proto], "node", inputs, outputs), opsets={"": node.opset})


def _divide(node: Node, a: Array, b: Array) -> Array:
    # ONNX's integer division rounds toward zero.
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _batch_norm(node: Node, x: Array, *parameters: Array) -> Array:
    # The reference uses the batch's own statistics in old opsets, whenever `momentum` is set.
    gain, bias, mean, variance = (along(p, 1, x.ndim) if p.ndim == 1 else p for p in parameters)
    return (x - mean) / np.sqrt(variance + node.attributes.get("epsilon", 1e-5)) * gain + bias


def _normalized_codes(node: Node, x: Quantized, *parameters: Array) -> Array:
    """In two passes over the data, not five. In float64, the order makes no difference that float32 could show."""
    rank = len(x.shape)
    gain, bias, mean, variance = ((along(p, 1, rank) if p.ndim == 1 else p).astype(np.float64) for p in parameters)
    slope = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    y = x.codes.astype(np.float64)
    y *= _laid_out_like(y, x.scale * slope)
    y += _laid_out_like(y, bias - mean * slope)
    return y


def _laid_out_like(x: Array, small: Array) -> Array:
    """numpy is slow to broadcast along a short innermost axis, as the channels are after a convolution."""
    if small.ndim == x.ndim and len(small) > 1:
        return small
    frame = np.empty_like(x[:1])
    frame[...] = small
    return frame


def softmax_axes(node: Node, rank: int) -> tuple[int, ...]:
    """Before opset 13, softmax spans every axis from `axis` on."""
    if node.opset >= 13:
        return (node.attributes.get("axis", -1) % rank,)
    return tuple(range(node.attributes.get("axis", 1) % rank, rank))


def _softmax(node: Node, x: Array) -> Array:
    axes = softmax_axes(node, x.ndim)
    shifted = x - x.max(axes, keepdims=True)
    powers = np.exp(shifted)
    if node.op == "Softmax":
        return powers / powers.sum(axes, keepdims=True)
    # Summed without the largest term's 1, which would swallow the small ones.
    rest = np.where(shifted == 0, 0, powers).sum(axes, keepdims=True)
    return shifted - np.log1p(rest + ((shifted == 0).sum(axes, keepdims=True) - 1).astype(x.dtype))


def _clip(node: Node, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    low, high = node.attributes.get("min", low), node.attributes.get("max", high)
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


KERNELS: dict[str, Callable[..., Array]] = {
    "Add": lambda node, a, b: a + b,
    "Sub": lambda node, a, b: a - b,
    "Mul": lambda node, a, b: a * b,
    "Div": _divide,
    "Relu": lambda node, x: np.maximum(x, x.dtype.type(0)),
    "Clip": _clip,
    "MatMul": lambda node, a, b: a @ b,
    "Conv": convolution.conv,
    "Im2Col": convolution.im2col,
    "MaxPool": windows.max_pool,
    "AveragePool": windows.average_pool,
    "GlobalMaxPool": lambda node, x: x.max(tuple(range(2, x.ndim)), keepdims=True),
    "GlobalAveragePool": lambda node, x: x.sum(tuple(range(2, x.ndim)), keepdims=True) / math.prod(x.shape[2:]),
    "BatchNormalization": _batch_norm,
    "Softmax": _softmax,
    "LogSoftmax": _softmax,
    "Transpose": lambda node, x: x.transpose(node.attributes.get("perm")),
    "View": lambda node, x: x.reshape(node.attributes["shape"]),
}
