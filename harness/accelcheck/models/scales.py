"""Splits quantizers whose scales are computed, or of another type than their input."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx

from accelcheck.errors import Unsupported
from accelcheck.golden.quantizers import COMPUTED_SCALE, integer_span, spread
from accelcheck.ir.node import Node
from accelcheck.ir.values import is_float, real
from accelcheck.models.parts import Parts

_SINGLE = np.dtype(np.float32)
# The operands that give a format, and not its scale.
_WIDTHS = {"Quant": slice(3, None), "Trunc": slice(3, None), "FloatQuant": slice(2, None)}


def _marked(p: Parts, node: Node) -> Node:
    if not any(name in p.varying for name in node.inputs[1:]):
        return node
    return replace(node, attributes={**node.attributes, COMPUTED_SCALE: True})


def qonnx_quantizer(p: Parts) -> Iterator[Node]:
    for name in p.node.inputs[_WIDTHS.get(p.node.op, slice(0))]:
        p.fixed(name)
    yield _marked(p, p.node)


def quantize_linear(p: Parts) -> Iterator[Node]:
    """Its division rounds in the type that `precision` names, else in the scale's. Casts put the operands in that."""
    node, (x, scale, zero), attributes = p.node, p.inputs(3, optional=(2,)), dict(p.node.attributes)
    if zero:
        stored = onnx.helper.np_dtype_to_tensor_dtype(p.dtype(zero))
        if attributes.get("output_dtype", 0) not in (0, stored):
            raise ValueError(f"its output_dtype is not {p.dtype(zero)}, the type of its zero point")
        # A caller that evaluates in float64 widens a zero point that is a float.
        if is_float(p.dtype(zero)):
            attributes["output_dtype"] = stored
    if attributes.get("precision"):
        precision = onnx.helper.tensor_dtype_to_np_dtype(attributes["precision"])
    else:
        precision = next((p.dtype(name) for name in (scale, x) if _can_divide(p.dtype(name))), np.dtype(np.float64))
    if not _can_divide(precision):
        raise Unsupported(f"{node}: a division in {precision} is not supported")
    operands = [x, scale]
    for index, label in enumerate(("x", "scale")):
        if p.dtype(operands[index]) != precision:
            yield p.cast(operands[index], precision, label)
            operands[index] = p.name(label)
    yield _marked(p, replace(node, inputs=(*operands, *node.inputs[2:]), attributes=attributes))


def _can_divide(dtype: np.dtype[np.generic]) -> bool:
    return is_float(dtype) and dtype.itemsize > 1


def dequantize_linear(p: Parts) -> Iterator[Node]:
    """It stays one node where it gives integers with a fixed scale. Else it is float arithmetic."""
    node, (x, scale, zero) = p.node, p.inputs(3, optional=(2,))
    declared = node.attributes.get("output_dtype")
    result = onnx.helper.tensor_dtype_to_np_dtype(declared) if declared else p.dtype(scale)
    if not _can_divide(result):
        raise ValueError(f"it cannot dequantize to {result}")
    if zero and p.dtype(zero) != p.dtype(x):
        raise ValueError(f"its input is {p.dtype(x)} and its zero point {p.dtype(zero)}")
    has_codes = integer_span(p.dtype(x)) and scale not in p.varying and zero not in p.varying
    if has_codes and result == p.dtype(scale):
        yield node
        return
    label = "" if result == _SINGLE else "single"
    if p.dtype(scale) != _SINGLE:
        yield p.cast(scale, _SINGLE, "scale")
        scale = p.name("scale")
    if has_codes:
        yield p.part(node.op, [x, scale, *node.inputs[2:]], label, **{**node.attributes, "output_dtype": 0})
    else:
        yield from _in_floats(p, x, scale, zero, label)
    if label:
        yield p.cast(p.name(label), result)


def _in_floats(p: Parts, x: str, scale: str, zero: str, label: str) -> Iterator[Node]:
    yield (steps := p.cast(x, _SINGLE, "steps"))
    if zero and (zero in p.varying or p.fixed(zero).astype(_SINGLE).any()):
        yield p.cast(zero, _SINGLE, "zero")
        yield from _spread(p, p.name("zero"), "zeros")
        yield (steps := p.part("Sub", [steps.outputs[0], p.name("zeros")], "centred"))
    yield from _spread(p, scale, "scales")
    yield p.part("Mul", [steps.outputs[0], p.name("scales")], label)


def _spread(p: Parts, name: str, label: str) -> Iterator[Node]:
    """A scale or zero point, shaped to broadcast over the node's input."""
    given, shape = real(p.values[name]), p.values[p.node.inputs[0]].shape
    wanted, get = spread(p.node, given, shape).shape, p.node.attributes.get
    if not get("block_size") or wanted == given.shape:
        yield p.part("View", [name], label, shape=wanted)
        return
    blocks = p.constant(f"{label}_blocks", np.arange(shape[get("axis", 1)]) // get("block_size"), np.int64)
    yield p.part("Gather", [name, blocks], label, axis=get("axis", 1))
