"""Evaluates one node: in exact integers where it can, else by our own kernel, else by onnx's reference evaluator."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import onnx

from accelcheck.golden import exact
from accelcheck.golden.kernels import KERNELS
from accelcheck.golden.kernels.normalization import softmax_axes as softmax_axes
from accelcheck.golden.quantizers import staircase
from accelcheck.golden.schemas import schema_of, setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, along, is_float, real

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
# These read the types of their operands, or choose the type of their result.
_CONVERSIONS = {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "EyeLike"}
# The operand whose type the result has, where that is not the first.
_TYPED_LIKE = {"Where": 1, "OneHot": 2, "RMSNormalization": 1}


def apply(node: Node, inputs: Sequence[Value | None]) -> list[Value]:
    if (steps := staircase(node, inputs)) is not None:
        assert inputs[0] is not None
        return [steps(real(inputs[0]))]
    if (result := exact.apply(node, inputs)) is not None:
        return [result]
    if node.op == "BatchNormalization" and isinstance(inputs[0], Quantized) and not setting(node, "training_mode"):
        return [_normalized_codes(node, inputs[0], *(real(x) for x in inputs[1:] if x is not None))]
    return list(apply_real(node, [None if x is None else real(x) for x in inputs]))


def apply_real(node: Node, arrays: Sequence[Array | None]) -> list[Array]:
    """Given any float64 operand, computes in float64 and stays there. Narrow floats are computed in float32."""
    if node.op == "Loop":  # One that could not be unrolled.
        return node.attributes["body"].run(arrays)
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
    if node.op in KERNELS:
        results = KERNELS[node.op](node, *arrays)
        return [np.asarray(y) for y in (results if isinstance(results, tuple) else (results,))[: len(node.outputs)]]
    feeds = {f"in{i}": x for i, x in enumerate(arrays) if node.inputs[i]}
    return [np.asarray(x) for x in _reference(node).run(None, feeds)]


@lru_cache(maxsize=1024)
def _reference(node: Node) -> Any:
    from onnx.reference import ReferenceEvaluator  # Slow to import, and many models never need it.

    # Names of our own, since a node may read one tensor twice, or leave an output out.
    inputs = [f"in{i}" if name else "" for i, name in enumerate(node.inputs)]
    outputs = [f"out{i}" for i in range(len(node.outputs))]
    # A part of a split node can be newer than the model, and can carry attributes that were meant for the whole.
    schema = schema_of(node.op, node.opset) or onnx.defs.get_schema(node.op)
    proto = onnx.helper.make_node(node.op, inputs, outputs)
    proto.attribute.extend(
        onnx.helper.make_attribute(name, node.attributes[name], attr_type=int(declared.type))  # type: ignore[call-overload]
        for name, declared in schema.attributes.items()
        if name in node.attributes
    )
    fed, results = ([onnx.ValueInfoProto(name=name) for name in names if name] for names in (inputs, outputs))
    # Given a bare node, the evaluator ignores `opsets` and takes the newest.
    graph = onnx.helper.make_graph([proto], "node", fed, results)
    return ReferenceEvaluator(graph, opsets={"": max(node.opset, schema.since_version)})


def _normalized_codes(node: Node, x: Quantized, *parameters: Array) -> Array:
    """In two passes over the data, not five. In float64, the order makes no difference that float32 could show."""
    rank = len(x.shape)
    gain, bias, mean, variance = ((along(p, 1, rank) if p.ndim == 1 else p).astype(np.float64) for p in parameters)
    slope = gain / np.sqrt(variance + setting(node, "epsilon"))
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
