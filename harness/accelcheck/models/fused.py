"""Operators with quantizers inside, as DequantizeLinear, a float operator and QuantizeLinear.

Their last rounding then has borderline values like any quantizer's. Most are of the domain com.microsoft.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from accelcheck.errors import Unsupported
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, along
from accelcheck.models.parts import Parts
from accelcheck.models.quantized_lstm import dynamic_lstm


def _named(names: Sequence[str]) -> list[str]:
    return [name for name in names if name]


def _check_single(p: Parts, names: Sequence[str]) -> None:
    for name in _named(names):
        if math.prod(shape := p.values[name].shape) != 1:
            raise ValueError(f"{name!r} must be a single number, and has shape {shape}")


def _dequantized(p: Parts, operands: Sequence[str], label: str, **attributes: Any) -> Generator[Node, None, str]:
    """`operands` are codes, a scale and perhaps a zero point. Those two can differ only along an `axis`."""
    if "axis" not in attributes:
        _check_single(p, operands[1:])
    yield p.part("DequantizeLinear", _named(operands), label, **attributes)
    return p.name(label)


def _quantized(p: Parts, x: str, scale: str, zero: str, like: str, **attributes: Any) -> Node:
    """With no zero point, the result has the type of the operand `like`."""
    if "axis" not in attributes:
        _check_single(p, [scale, zero])
    return p.part("QuantizeLinear", [x, scale, zero or p.constant("zero", 0, p.dtype(like))], **attributes)


def _layout(p: Parts) -> dict[str, Any]:
    """The node's attributes, with onnxruntime's name for a layout replaced by QONNX's."""
    attributes = dict(p.node.attributes)
    if attributes.pop("channels_last", 0):
        attributes["data_layout"] = "NHWC"
    return attributes


def _unary(p: Parts) -> Iterator[Node]:
    inputs, op, attributes = p.inputs(5, optional=(2, 4)), p.node.op.removeprefix("QLinear"), _layout(p)
    opset = attributes.pop("opset", p.node.opset)
    if op == "Softmax":
        attributes.setdefault("axis", -1)
    x = yield from _dequantized(p, inputs[:3], "x")
    yield replace(p.part(op, [x], op, **attributes), opset=opset)
    yield _quantized(p, p.name(op), inputs[3], inputs[4], inputs[0])


def _binary(p: Parts) -> Iterator[Node]:
    inputs, op = p.inputs(8, optional=(2, 5, 7)), p.node.op.removeprefix("QLinear")
    a = yield from _dequantized(p, inputs[:3], "a")
    b = yield from _dequantized(p, inputs[3:6], "b")
    yield p.part(op, [a, b], op)
    yield _quantized(p, p.name(op), inputs[6], inputs[7], inputs[0])


def _where(p: Parts) -> Iterator[Node]:
    condition, *inputs = p.inputs(9, optional=(3, 6, 8))
    a = yield from _dequantized(p, inputs[:3], "a")
    b = yield from _dequantized(p, inputs[3:6], "b")
    yield p.part("Where", [condition, a, b], "Where")
    yield _quantized(p, p.name("Where"), inputs[6], inputs[7], inputs[0])


def _concat(p: Parts) -> Iterator[Node]:
    count = len(p.node.inputs)
    if count < 5 or count % 3 != 2:
        raise ValueError("it takes a scale and a zero point, and then codes, a scale and a zero point for each piece")
    scale, zero, *inputs = p.inputs(count, optional=range(1, count, 3))
    pieces = []
    for start in range(0, len(inputs), 3):
        pieces.append((yield from _dequantized(p, inputs[start : start + 3], f"x{start // 3}")))
    yield p.part("Concat", pieces, "Concat", **p.node.attributes)
    yield _quantized(p, p.name("Concat"), scale, zero, inputs[0])


def _real_bias(p: Parts, bias: str, x_scale: str, w_scale: str) -> Array:
    """An integer bias is in the unit of the sums."""
    return p.fixed(bias).astype(np.float64) * p.fixed(x_scale) * p.fixed(w_scale)


def _conv(p: Parts) -> Iterator[Node]:
    inputs, rank, attributes = p.inputs(9, optional=(8,)), p.rank(0), dict(p.node.attributes)
    channels_last = attributes.pop("channels_last", 0)
    x = yield from _dequantized(p, inputs[:3], "x")
    w = yield from _dequantized(p, inputs[3:6], "w", axis=0)
    if channels_last:  # Not the weights.
        yield p.part("Transpose", [x], "first", perm=[0, rank - 1, *range(1, rank - 1)])
        x = p.name("first")
    yield (last := p.part("Conv", [x, w], "Conv", **attributes))
    if inputs[8]:
        bias = p.constant("bias", along(_real_bias(p, inputs[8], inputs[1], inputs[4]), 1, rank), np.float64)
        yield (last := p.part("Add", [last.outputs[0], bias], "Add"))
    if channels_last:
        yield (last := p.part("Transpose", last.outputs, "last", perm=[0, *range(2, rank), 1]))
    yield _quantized(p, last.outputs[0], inputs[6], inputs[7], inputs[0])


def _matmul(p: Parts) -> Iterator[Node]:
    inputs = p.inputs(8, optional=())
    x = yield from _dequantized(p, inputs[:3], "x", axis=-2)
    w = yield from _dequantized(p, inputs[3:6], "w", axis=-1)
    yield p.part("MatMul", [x, w], "MatMul")
    yield _quantized(p, p.name("MatMul"), inputs[6], inputs[7], inputs[0], axis=-2)


def _gemm(p: Parts) -> Iterator[Node]:
    """With no output scale, QGemm gives floats. `alpha` scales its bias too."""
    inputs, get = p.inputs(9, optional=(2, 5, 6, 7, 8)), p.node.attributes.get
    x = yield from _dequantized(p, inputs[:3], "x")
    w = yield from _dequantized(p, inputs[3:6], "w", axis=0 if get("transB") else 1)
    operands = [x, w]
    if inputs[6]:
        operands.append(
            p.constant("bias", get("alpha", 1) * _real_bias(p, inputs[6], inputs[1], inputs[4]), np.float64)
        )
    yield p.part("Gemm", operands, "Gemm" if inputs[7] else "", **p.node.attributes)
    if inputs[7]:
        yield _quantized(p, p.name("Gemm"), inputs[7], inputs[8], inputs[0])


def _dynamic_quantize(p: Parts) -> Iterator[Node]:
    """The range is widened to hold zero. An input of nothing but zeros gets a scale of 1."""
    (x,), (codes, scale, zero), name = p.inputs(1, optional=()), p.node.outputs, p.name
    nought = p.constant("nought", 0)
    yield p.part("ReduceMax", [x], "largest", keepdims=0)
    yield p.part("ReduceMin", [x], "least", keepdims=0)
    yield p.part("Max", [name("largest"), nought], "high")
    yield p.part("Min", [name("least"), nought], "low")
    yield p.part("Sub", [name("high"), name("low")], "range")
    yield p.part("Div", [name("range"), p.constant("steps", 255)], "step")
    yield p.part("Greater", [name("range"), nought], "has_range")
    yield replace(p.part("Where", [name("has_range"), name("step"), p.constant("one", 1)]), outputs=(scale,))
    yield p.part("Neg", [name("low")], "below")
    yield replace(p.part("QuantizeLinear", [name("below"), scale]), outputs=(zero,))
    yield replace(p.part("QuantizeLinear", [x, scale, zero]), outputs=(codes,))


def _integer_matmul_to_float(p: Parts) -> Iterator[Node]:
    a, b, a_scale, b_scale, a_zero, b_zero, bias = p.inputs(7, optional=(4, 5, 6))
    yield p.part("MatMulInteger", [a, b, a_zero, b_zero], "sums")
    yield p.cast(p.name("sums"), p.dtype(a_scale), "floats")
    yield p.part("Mul", [a_scale, b_scale], "unit")
    yield from p.chain(p.name("floats"), [("Mul", p.name("unit")), *(("Add", each) for each in _named([bias]))])


def _dynamic_matmul(p: Parts) -> Iterator[Node]:
    a, b, b_scale, b_zero, bias = p.inputs(5, optional=(3, 4))
    codes, scale, zero = map(p.name, ("codes", "scale", "zero"))
    yield replace(p.part("DynamicQuantizeLinear", [a]), outputs=(codes, scale, zero))
    yield p.part("MatMulIntegerToFloat", [codes, b, scale, b_scale, zero, b_zero, bias])


def _unpacked(packed: Array, bits: int) -> Array:
    """The codes in the bytes of the last axis, the lowest bits first."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return ((packed[..., None] >> shifts) & ((1 << bits) - 1)).reshape(*packed.shape[:-1], -1)


def _matmul_n_bits(p: Parts) -> Iterator[Node]:
    """Floats times weights of a few bits. Each column's weights are packed in blocks, with a scale for each."""
    (x, weights, scales, zeros, groups, bias), get = p.inputs(6, optional=(3, 4, 5)), p.node.attributes.get
    depth, columns, block, bits = *(p.node.attributes[name] for name in ("K", "N", "block_size")), get("bits", 4)
    refused = {
        "the input g_idx": groups,
        "an accuracy_level above 1, which leaves the precision to the runtime,": get("accuracy_level", 0) > 1,
        "weight_prepacked": get("weight_prepacked"),
        f"a width of {bits} bits": bits not in (2, 4, 8),
        "a zero point that is a float": zeros and p.dtype(zeros) != np.uint8,
    }
    for what, is_used in refused.items():
        if is_used:
            raise Unsupported(f"{p.node}: {what} is not supported")
    scale = p.fixed(scales).reshape(columns, -1)
    zero = np.full(scale.shape, 1 << bits - 1)
    if zeros:
        zero = _unpacked(p.fixed(zeros).reshape(columns, -1), bits)[:, : scale.shape[1]]
    codes = _unpacked(p.fixed(weights).reshape(columns, -1), bits)[:, :depth]
    operands = [
        p.constant("codes", codes.T, np.uint8),
        p.constant("scales", scale.T, scale.dtype),
        p.constant("zeros", zero.T, np.uint8),
    ]
    w = yield from _dequantized(p, operands, "w", axis=0, block_size=block)
    yield from p.chain(x, [("MatMul", w), *(("Add", each) for each in _named([bias]))])


def _gather_blocks(p: Parts) -> Iterator[Node]:
    """Looks up a table of few bits, with a scale for each block. Bytes hold several codes along the last axis."""
    (table, indices, scales, zeros), get = p.inputs(4, optional=(3,)), p.node.attributes.get
    codes, scale, bits = p.fixed(table), p.fixed(scales), get("bits", 4)
    if codes.dtype.name not in ("int4", "uint4", "uint8"):
        raise Unsupported(f"{p.node}: a table of {codes.dtype} is not supported")
    is_packed = codes.dtype == np.uint8
    if bits not in ((2, 4, 8) if is_packed else (4,)):
        raise Unsupported(f"{p.node}: a width of {bits} bits is not supported for a table of {codes.dtype}")
    zero = np.full(scale.shape, 1 << bits - 1 if is_packed else 0)
    if zeros:
        zero = _unpacked(p.fixed(zeros), bits)[..., : scale.shape[-1]] if is_packed else p.fixed(zeros)
    operands = [
        p.constant("codes", _unpacked(codes, bits) if is_packed else codes, codes.dtype),
        scales,
        p.constant("zeros", zero, codes.dtype),
    ]
    values = yield from _dequantized(
        p, operands, "table", axis=get("quantize_axis", 1), block_size=get("block_size", 128)
    )
    yield p.part("Gather", [values, indices], axis=get("gather_axis", 0))


FUSED: dict[str, Callable[[Parts], Iterator[Node]]] = {
    "DynamicQuantizeLinear": _dynamic_quantize,
    "QLinearConv": _conv,
    "QLinearMatMul": _matmul,
    "QGemm": _gemm,
    "QLinearAdd": _binary,
    "QLinearMul": _binary,
    "QLinearWhere": _where,
    "QLinearConcat": _concat,
    "QLinearSigmoid": _unary,
    "QLinearLeakyRelu": _unary,
    "QLinearSoftmax": _unary,
    "QLinearAveragePool": _unary,
    "QLinearGlobalAveragePool": _unary,
    "MatMulIntegerToFloat": _integer_matmul_to_float,
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "MatMulNBits": _matmul_n_bits,
    "GatherBlockQuantized": _gather_blocks,
    "DynamicQuantizeLSTM": dynamic_lstm,
}
"""The parts may need splitting in turn."""
