"""The compiler's own reading of quantizers, for activations and for weights. The golden model has another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from accelcheck import Unsupported
from accelcheck.ir import BIPOLAR, DataType, Graph, Node
from accelcheck_dataflow.signals import Array

QUANTIZERS = ("Quant", "BipolarQuant", "Trunc", "QuantizeLinear")


def rounded(x: Array, mode: str) -> Array:
    below = np.floor(x)
    if mode in ("CEIL", "FLOOR", "UP", "DOWN"):
        goes_up = mode == "CEIL" or (mode != "FLOOR" and (x > 0) == (mode == "UP"))
        return below + ((x > below) & goes_up)
    tie_goes_up = (x > 0) == (mode == "HALF_UP") if mode in ("HALF_UP", "HALF_DOWN") else below % 2 == 1
    return below + ((x > below + 0.5) | ((x == below + 0.5) & tie_goes_up))


@dataclass(frozen=True)
class Quantizer:
    """`integers(x, *constants)` is from `low` to `high`. The value is that, less `zero`, times `scale`."""

    integers: Callable[..., Array]
    constants: tuple[Array, ...]
    scale: Array
    zero: Array
    low: int
    high: int
    bipolar: bool = False


def constant(graph: Graph, name: str) -> Array:
    if name not in graph.constants:
        raise Unsupported(f"its operand {name!r} is not a constant")
    return np.asarray(graph.constants[name].real)


def per_axis(values: Array, node: Node, rank: int) -> Array:
    if node.attributes.get("block_size"):
        raise Unsupported("blocked quantization is not supported")
    return values.reshape(-1, *[1] * (rank - 1 - node.attributes.get("axis", 1) % rank)) if values.size > 1 else values


def stored_type(dtype: np.dtype[np.generic]) -> DataType:
    if "int" not in dtype.name:
        raise Unsupported(f"quantizing to {dtype.name} is not supported")
    return DataType.parse(dtype.name)


def _range(node: Node, bits: Array) -> tuple[Array, Array]:
    """The least and the largest integer, which may differ by channel."""
    count, narrow = 2.0 ** bits.astype(np.float64), node.attributes.get("narrow", 0)
    if node.attributes.get("signed", 1):
        return narrow - count // 2, count // 2 - 1
    return np.zeros(bits.shape), count - 1 - narrow


def read_quantizer(node: Node, operands: Sequence[Array], rank: int) -> Quantizer:
    none = np.zeros(())
    mode = node.attributes.get("rounding_mode", "FLOOR" if node.op == "Trunc" else "ROUND").upper()
    if node.op == "BipolarQuant":
        return Quantizer(lambda x: np.where(x < 0, -1.0, 1.0), (), operands[0], none, -1, 1, bipolar=True)
    if node.op == "QuantizeLinear":
        declared = onnx.helper.tensor_dtype_to_np_dtype(node.attributes.get("output_dtype") or onnx.TensorProto.UINT8)
        zero = operands[1] if len(operands) > 1 else np.zeros((), declared)
        kind = stored_type(zero.dtype)
        constants = (per_axis(operands[0], node, rank), per_axis(zero.astype(np.float32), node, rank))

        def stored(x: Array, scale: Array, zero: Array) -> Array:
            return (rounded(x / scale, "ROUND") + zero).clip(kind.min, kind.max)

        return Quantizer(stored, constants, np.ones(()), none, kind.min, kind.max)
    scale, zero, bits, *rest = operands
    if node.op == "Trunc":
        return _trunc(node, mode, scale, zero, bits, *rest)
    if np.any(bits == 1) and node.attributes.get("signed", 1):
        if np.any(bits > 1):
            raise Unsupported("bit widths that make only some channels bipolar are not supported")
        bipolar = not np.any(zero)
        return Quantizer(lambda x, s, z: np.where(x / s + z < 0, -1.0, 1.0), (scale, zero), scale, zero, -1, 1, bipolar)
    low, high = _range(node, bits)

    def integers(x: Array, scale: Array, zero: Array, low: Array, high: Array) -> Array:
        return rounded((x / scale + zero).clip(low, high), mode)

    return Quantizer(integers, (scale, zero, low, high), scale, zero, int(low.min()), int(high.max()))


def _trunc(node: Node, mode: str, scale: Array, zero: Array, in_bits: Array, *rest: Array) -> Quantizer:
    if len(rest) == 1:
        # This version does not clamp, so the thresholding unit works out its range from its input's.
        ratio, out_scale, out_zero = 2.0 ** (in_bits - rest[0]), scale, zero
        low, high = np.array(-(2.0**52)), np.array(2.0**52)
    else:
        ratio, (low, high), out_scale = 2.0 ** np.round(np.log2(rest[0] / scale)), _range(node, rest[1]), rest[0]
        out_zero = zero / ratio

    def integers(x: Array, scale: Array, zero: Array, ratio: Array, low: Array, high: Array) -> Array:
        return rounded((rounded(x / scale + zero, "ROUND") / ratio).clip(low, high), mode)

    return Quantizer(integers, (scale, zero, ratio, low, high), out_scale, out_zero, int(low.min()), int(high.max()))


@dataclass(frozen=True)
class Weights:
    integers: Array
    scale: Array
    """Shaped like `integers`."""
    dtype: DataType


def read_weights(graph: Graph, name: str) -> Weights:
    values, node = graph.constants.get(name), graph.producers.get(name)
    if values is None:
        raise Unsupported("its weights are not constants")
    if node and node.op in ("Transpose", "View"):
        inner = read_weights(graph, node.inputs[0])
        integers, scale = (
            part.reshape(values.shape) if node.op == "View" else part.transpose(node.attributes.get("perm"))
            for part in (inner.integers, inner.scale)
        )
        return Weights(integers, scale, inner.dtype)
    if node and node.op in ("Quant", "BipolarQuant"):
        floats, *operands = (constant(graph, each) for each in node.inputs)
        quantizer = read_quantizer(node, operands, floats.ndim)
        integers, scale = quantizer.integers(floats, *quantizer.constants) - quantizer.zero, quantizer.scale
        low, high = quantizer.low - int(quantizer.zero.max()), quantizer.high - int(quantizer.zero.min())
    else:
        integers, scale = np.asarray(values.real), np.ones(())
        if node and node.op == "DequantizeLinear":
            integers, scale, *zero = (constant(graph, each).astype(np.float64) for each in node.inputs)
            integers, scale = (
                integers - per_axis(sum(zero, np.zeros(())), node, integers.ndim),
                per_axis(scale, node, integers.ndim),
            )
        low, high = int(integers.min()), int(integers.max())
    if np.any(integers != np.floor(integers)):
        raise Unsupported("its weights are not quantized")
    dtype = BIPOLAR if (low, high) == (-1, 1) and np.all(integers) else DataType.holding(low, high)
    integers, scale = np.broadcast_arrays(integers.astype(np.int64), scale.astype(np.float64))
    return Weights(integers, scale, dtype)
