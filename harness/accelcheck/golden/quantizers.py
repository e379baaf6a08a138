"""Operators that turn a real value into a step: QONNX's quantizers and ONNX's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from accelcheck.golden.minifloats import Minifloat, PowersOfTwo
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, along, code_type, float_info, is_float, is_whole, real

Shape = tuple[int, ...]
COMPUTED_SCALE = "computed_scale"
"""An attribute of ours, on a quantizer whose scale or zero point depends on the input."""

ROUNDING: dict[str, Callable[[Array], Array]] = {
    "ROUND": np.rint,
    "HALF_EVEN": np.rint,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "DOWN": np.trunc,
    "UP": lambda x: np.copysign(np.ceil(np.abs(x)), x),
    # Not floor(x + 0.5): that sum itself rounds, just below a tie.
    "HALF_UP": lambda x: np.trunc(x) + np.copysign(np.abs(x - np.trunc(x)) >= 0.5, x).astype(x.dtype),
    "HALF_DOWN": lambda x: np.trunc(x) + np.copysign(np.abs(x - np.trunc(x)) > 0.5, x).astype(x.dtype),
}
COMPARISONS: dict[str, tuple[Callable[[Array, Array], Array], bool]] = {
    "Greater": (np.greater, True),
    "GreaterOrEqual": (np.greater_equal, True),
    "Less": (lambda x, other: ~np.less(x, other), False),
    "LessOrEqual": (lambda x, other: ~np.less_equal(x, other), False),
    "Equal": (lambda distance, other: ~np.less_equal(distance, 0), False),
}
"""A test that rises with the position, and its result where the operator is true."""


@dataclass(frozen=True)
class Staircase:
    """A monotone step function: `wrap(step(x / divisor + shift))`. Only the division and the shift can round."""

    step: Callable[[Array], Array]
    wrap: Callable[[Array], Value]
    unwrap: Callable[[Array], Array]
    """From the real value of an output back to its step."""
    divisor: Array | None = None
    shift: Array | None = None
    distance: Array | None = None
    """For a test of equality, which is monotone only in how far `x` is from this."""

    def position(self, x: Array) -> Array:
        if self.distance is not None:
            return np.where(x == self.distance, 0.0, np.abs(np.subtract(x, self.distance, dtype=np.float64)))
        if self.divisor is not None and np.any(self.divisor != 1):
            x = x / self.divisor
        return x + self.shift if self.shift is not None and np.any(self.shift) else x

    def __call__(self, x: Array) -> Value:
        return self.wrap(self.step(self.position(x)))


def staircase(node: Node, inputs: Sequence[Value | None]) -> Staircase | None:
    """The step function that `node` applies to its first input, if it is one."""
    if node.op not in _STAIRCASES and node.op not in COMPARISONS and node.op != "Cast":
        return None
    x, operands = inputs[0], [None if each is None else real(each) for each in inputs[1:]]
    assert x is not None
    if node.op in _STAIRCASES:
        return _STAIRCASES[node.op](node, x.shape, *operands)
    # A float that is compared, or cut to a few bits, takes a step too.
    if not isinstance(x, Quantized) and not is_float(x.dtype):
        return None
    if node.op == "Cast":
        return _cast(node)
    assert operands[0] is not None
    return _comparison(node, operands[0])


def _comparison(node: Node, other: Array) -> Staircase:
    rises, when = COMPARISONS[node.op]
    return Staircase(
        lambda position: rises(position, other),
        lambda steps: np.asarray(steps == when),
        lambda value: value == when,
        distance=other if node.op == "Equal" else None,
    )


def _cast(node: Node) -> Staircase | None:
    to = node.attributes.get("to")
    if not isinstance(to, int):
        return None
    dtype = onnx.helper.tensor_dtype_to_np_dtype(to)
    if dtype == np.bool_:
        return Staircase(
            lambda size: ~np.less_equal(size, 0),
            lambda steps: np.asarray(steps, bool),
            lambda value: value,
            distance=np.zeros(()),
        )
    if integer_span(dtype):
        return Staircase(np.trunc, lambda steps: np.asarray(steps).astype(dtype), _as_number)
    return _to_minifloat(node, dtype) if is_float(dtype) and dtype.itemsize == 1 else None


def _as_number(value: Array) -> Array:
    return value if value.dtype.kind in "iuf" else value.astype(np.float64)


def _to_minifloat(node: Node, dtype: np.dtype[Any], **position: Array) -> Staircase:
    saturate = bool(node.attributes.get("saturate", 1))
    grid: Minifloat | PowersOfTwo = (
        Minifloat.of(dtype, saturate)
        if float_info(dtype).nmant
        else PowersOfTwo(node.attributes.get("round_mode", "up"), saturate)
    )
    return Staircase(grid.step, lambda steps: grid.value(steps).astype(dtype), grid.step_of_value, **position)


def _scaled(
    node: Node, step: Callable[[Array], Array], span: tuple[int, int], scale: Array, zero: Array, **position: Array
) -> Staircase:
    def wrap(steps: Array) -> Value:
        if COMPUTED_SCALE in node.attributes or not is_whole(zero):
            return np.asarray((steps.astype(np.float64) - zero) * scale)
        low, high = span[0] - int(zero.max()), span[1] - int(zero.min())
        kind = code_type(max(-low, high))
        codes = np.asarray(steps - zero.astype(np.float64) if zero.any() else steps, kind)
        if scale.ndim:
            codes = np.broadcast_to(codes, np.broadcast_shapes(codes.shape, scale.shape))
        return Quantized(codes, scale.astype(np.float64), low, high, zero.astype(np.float64))

    return Staircase(step, wrap, lambda value: np.rint(value / scale + zero), **position)


def _rounding(node: Node, default: str) -> Callable[[Array], Array]:
    mode = node.attributes.get("rounding_mode", default).upper()
    if mode not in ROUNDING:
        raise ValueError(f"unknown rounding mode {mode!r}")
    return ROUNDING[mode]


def code_ends(width: Array, signed: bool, narrow: bool) -> tuple[Array, Array]:
    """The least and the largest code, for each bit width."""
    if not width.size or not is_whole(width) or not 1 <= width.min() <= width.max() <= 53:
        raise ValueError(f"a bit width must be a whole number from 1 to 53, not {width}")
    count = np.ldexp(1.0, width.astype(np.int32))
    return (narrow - count / 2, count / 2 - 1) if signed else (0 * count, count - 1 - narrow)


def _declared_ends(node: Node, width: Array) -> tuple[Array, Array]:
    return code_ends(width, bool(node.attributes.get("signed", 1)), bool(node.attributes.get("narrow", 0)))


def _clipped(
    rounding: Callable[[Array], Array], low: Array, high: Array
) -> tuple[Callable[[Array], Array], tuple[int, int]]:
    """A step that rounds and clips, and the span of its codes."""
    span = int(low.min()), int(high.max())
    kind = code_type(max(-span[0], span[1]))

    def step(x: Array) -> Array:
        if low.ndim or not isinstance(rounding, np.ufunc):
            return np.asarray(rounding(np.clip(x, low, high, dtype=np.float64)), kind)
        # The ends are whole numbers, so clipping may follow the rounding, in the codes' own narrower type.
        steps = np.empty_like(x, kind)
        rounding(x, out=steps)
        return steps.clip(*span, out=steps)

    return step, span


def _sign(x: Array) -> Array:
    signs = np.asarray(x >= 0).astype(np.float32)
    signs *= 2
    signs -= 1
    return signs


def _usable(node: Node, scale: Array) -> Array:
    # A computed scale is often zero on the all-zero sample that gives a graph its shapes.
    if COMPUTED_SCALE not in node.attributes and not (np.isfinite(scale).all() and scale.all()):
        raise ValueError("its scale is zero or not finite")
    return scale


def _quant(node: Node, shape: Shape, scale: Array, zero: Array, width: Array) -> Staircase:
    position = {"divisor": _usable(node, scale), "shift": zero}
    width = width.reshape(()) if width.size == 1 else width
    rounded, span = _clipped(_rounding(node, "ROUND"), *_declared_ends(node, width))
    bipolar = (width == 1) & bool(node.attributes.get("signed", 1))  # QONNX reads one signed bit as bipolar.
    if not bipolar.any():
        return _scaled(node, rounded, span, scale, zero, **position)

    def step(x: Array) -> Array:
        return np.where(bipolar, _sign(x), rounded(x)) if width.ndim else _sign(x)

    return _scaled(node, step, (min(span[0], -1), max(span[1], 1)), scale, zero, **position)


def _bipolar(node: Node, shape: Shape, scale: Array) -> Staircase:
    return _scaled(node, _sign, (-1, 1), _usable(node, scale), np.zeros(()))


def _trunc(node: Node, shape: Shape, scale: Array, zero: Array, in_width: Array, *rest: Array) -> Staircase:
    rounding, position = _rounding(node, "FLOOR"), {"divisor": _usable(node, scale), "shift": zero}
    if len(rest) == 1:  # The first version neither clamps nor rescales.
        dropped = np.exp2(in_width.astype(np.float32) - rest[0].astype(np.float32))
        limit = 1 << int(in_width.max())
        return _scaled(node, lambda x: rounding(np.rint(x) / dropped), (-limit, limit), scale, zero, **position)
    out_scale, out_width = rest
    ratio = 2 ** np.rint(np.log2(out_scale / scale))
    clipped, span = _clipped(rounding, *_declared_ends(node, out_width))
    return _scaled(node, lambda x: clipped(np.rint(x) / ratio), span, out_scale, zero / ratio, **position)


def float_quant_format(node: Node, exponent_bits: Array, mantissa_bits: Array, bias: Array, limit: Array) -> Minifloat:
    """The format that FloatQuant's last four operands give. Its other attributes only inform backends."""
    if not all(map(is_whole, (exponent_bits, mantissa_bits, bias))):
        raise ValueError("its bit widths and exponent bias must be whole numbers")
    within = [(exponent_bits, 1, 8), (mantissa_bits, 0, 23), (bias, -255, 255)]
    if not all(low <= each.min() and each.max() <= high for each, low, high in within) or not np.all(limit > 0):
        raise ValueError("it needs 1 to 8 exponent bits, 0 to 23 mantissa bits, a bias within 255 and a limit above 0")
    exponent_bits, mantissa_bits, bias = (each.astype(np.int32) for each in (exponent_bits, mantissa_bits, bias))
    largest = np.ldexp(2 - np.ldexp(1.0, -mantissa_bits), 2**exponent_bits - 1 - bias)
    get, overflow = node.attributes.get, None
    if not get("saturation", 1):
        if not get("has_inf") and not get("has_nan"):
            raise ValueError("it does not saturate, and has neither infinity nor NaN to overflow to")
        overflow = np.inf if get("has_inf") else np.nan
    return Minifloat(mantissa_bits, 1 - bias, np.minimum(largest, limit), overflow)


def _float_quant(node: Node, shape: Shape, scale: Array, *operands: Array) -> Staircase:
    grid, rounding = float_quant_format(node, *operands), _rounding(node, "ROUND")
    return Staircase(
        lambda x: grid.step(x, rounding),
        lambda steps: np.asarray(grid.value(steps) * scale),
        lambda value: grid.step_of_value(value / scale),
        divisor=_usable(node, scale),
    )


def threshold_axis(node: Node, rank: int) -> int:
    layout: str = node.attributes.get("data_layout") or ("NWC" if rank == 3 else "NC")
    return layout.index("C") if "C" in layout else 1


def _multithreshold(node: Node, shape: Shape, thresholds: Array) -> Staircase:
    rank = len(shape)
    gain, bias = node.attributes.get("out_scale", 1.0), node.attributes.get("out_bias", 0.0)

    def count(x: Array) -> Array:
        if len(thresholds) not in (1, x.shape[threshold_axis(node, rank)]):
            raise ValueError(f"thresholds of shape {thresholds.shape} do not fit an input of shape {x.shape}")
        passed = np.zeros(x.shape, np.float32)
        for column in thresholds.T:
            passed += x >= along(column, threshold_axis(node, rank), rank)
        return passed

    def wrap(passed: Array) -> Value:
        values, ends = passed.astype(np.float64) * gain + bias, (bias, bias + gain * thresholds.shape[1])
        whole = is_whole(np.array([gain, bias]))
        return Quantized(values, np.ones(()), int(min(ends)), int(max(ends))) if whole else values

    return Staircase(count, wrap, lambda value: np.rint((value - bias) / gain))


def integer_span(dtype: np.dtype[np.generic]) -> tuple[int, int] | None:
    """The range of an ONNX integer type, the 2- and 4-bit ones included. Past 53 bits, the part that floats hold."""
    unsigned, found, bits = dtype.name.partition("int")
    if not found:
        return None
    count = 1 << min(int(bits), 53)
    return (0, count - 1) if unsigned else (-count // 2, count // 2 - 1)


def spread(node: Node, values: Array, shape: Shape) -> Array:
    """A scale or zero point of QuantizeLinear or DequantizeLinear, shaped to broadcast over a tensor of `shape`."""
    block, axis = node.attributes.get("block_size", 0), node.attributes.get("axis", 1)
    if block < 0:
        raise ValueError(f"its block_size is {block}")
    if values.size == 1 and not block:
        return values.reshape(())
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"an input of shape {shape} has no axis {axis}")
    wanted = list(shape)
    wanted[axis] = -(-shape[axis] // max(block, 1))
    if values.ndim == 1 and not block:
        fits, values = len(values) == shape[axis], along(values, axis, len(shape))
    else:
        fits = values.ndim == len(shape) and all(size in (1, n) for size, n in zip(values.shape, wanted, strict=True))
    if not fits:
        blocks = f" in blocks of {block}" if block else ""
        raise ValueError(f"{values.size} scales or zero points do not fit axis {axis} of shape {shape}{blocks}")
    return values.take(np.arange(shape[axis]) // block, axis) if block and values.shape[axis] > 1 else values


def _quantize_linear(node: Node, shape: Shape, scale: Array, zero: Array | None = None) -> Staircase:
    declared = node.attributes.get("output_dtype")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared or onnx.TensorProto.UINT8)
    if zero is not None and not declared:
        dtype = zero.dtype
    divisor = spread(node, _usable(node, scale), shape)
    offset = np.zeros((), np.float32) if zero is None else spread(node, zero, shape).astype(np.float32)
    if is_float(dtype) and dtype.itemsize == 1:
        return _to_minifloat(node, dtype, divisor=divisor, shift=offset)
    if (span := integer_span(dtype)) is None:
        raise ValueError(f"it cannot quantize to {dtype}")
    kind = np.float32 if dtype.itemsize <= 2 else np.float64

    def step(x: Array) -> Array:
        # Unlike Quant, this adds the zero point after rounding.
        steps: Array = np.empty_like(x, kind)
        np.rint(x, out=steps)
        if offset.any():
            steps += offset
        return steps.clip(*span, out=steps)

    return Staircase(
        step, lambda steps: np.asarray(steps).astype(dtype), lambda value: value.astype(np.float64), divisor
    )


def _plain(step: Callable[[Array], Array]) -> Callable[..., Staircase]:
    return lambda node, shape: Staircase(step, lambda steps: steps, lambda value: value)


_STAIRCASES: dict[str, Callable[..., Staircase]] = {
    "Quant": _quant,
    "BipolarQuant": _bipolar,
    "Trunc": _trunc,
    "FloatQuant": _float_quant,
    "MultiThreshold": _multithreshold,
    "QuantizeLinear": _quantize_linear,
    "Round": _plain(np.rint),
    "Floor": _plain(np.floor),
    "Ceil": _plain(np.ceil),
    "Sign": _plain(np.sign),
}
STEP_OPS = frozenset(_STAIRCASES)
