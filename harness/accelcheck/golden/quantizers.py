"""Operators that turn a real value into a step: QONNX's quantizers and ONNX's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, along, code_type, is_whole, real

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
}
"""A test that rises with the first operand, and its result where the operator is true."""


@dataclass(frozen=True)
class Staircase:
    """A monotone step function: `wrap(step(x / divisor + shift))`. Only the division and the shift can round."""

    step: Callable[[Array], Array]
    wrap: Callable[[Array], Value]
    unwrap: Callable[[Array], Array]
    """From the real value of an output back to its step."""
    divisor: Array | None = None
    shift: Array | None = None

    def position(self, x: Array) -> Array:
        if self.divisor is not None and np.any(self.divisor != 1):
            x = x / self.divisor
        return x + self.shift if self.shift is not None and np.any(self.shift) else x

    def __call__(self, x: Array) -> Value:
        return self.wrap(self.step(self.position(x)))


def staircase(node: Node, inputs: Sequence[Value | None]) -> Staircase | None:
    """The step function that `node` applies to its first input, if it is one."""
    if node.op in COMPARISONS or node.op == "Cast":
        return _decision(node, *(real(x) for x in inputs if x is not None))
    if node.op not in _STAIRCASES:
        return None
    assert inputs[0] is not None
    return _STAIRCASES[node.op](node, len(inputs[0].shape), *(None if x is None else real(x) for x in inputs[1:]))


def _decision(node: Node, x: Array, other: Array | None = None) -> Staircase | None:
    """A float that is compared, or cut to an integer, takes a step too."""
    if x.dtype.kind != "f":
        return None
    if other is not None:
        rises, when = COMPARISONS[node.op]
        return Staircase(lambda v: rises(v, other), lambda steps: steps == when, lambda value: value == when)
    to = node.attributes.get("to")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(to) if isinstance(to, int) else x.dtype
    return Staircase(np.trunc, lambda steps: steps.astype(dtype), lambda value: value) if dtype.kind in "iu" else None


def _scaled(
    step: Callable[[Array], Array], span: tuple[int, int], scale: Array, zero: Array, **position: Array
) -> Staircase:
    def wrap(steps: Array) -> Value:
        if not is_whole(zero):
            return (steps.astype(np.float64) - zero) * scale
        low, high = span[0] - int(zero.max()), span[1] - int(zero.min())
        kind = code_type(max(-low, high))
        codes = np.asarray(steps - zero.astype(np.float64) if np.any(zero) else steps, kind)
        codes = np.broadcast_to(codes, np.broadcast_shapes(codes.shape, scale.shape))
        return Quantized(codes, scale.astype(np.float64), low, high, zero.astype(np.float64))

    return Staircase(step, wrap, lambda value: np.rint(value / scale + zero), **position)


def _rounding(node: Node, default: str) -> Callable[[Array], Array]:
    mode = node.attributes.get("rounding_mode", default).upper()
    if mode not in ROUNDING:
        raise ValueError(f"unknown rounding mode {mode!r}")
    return ROUNDING[mode]


def code_span(width: Array, signed: bool, narrow: bool) -> tuple[int, int]:
    if width.size != 1 or not is_whole(width) or not 1 <= width.item() <= 53:
        raise ValueError(f"the bit width must be one whole number from 1 to 53, not {width}")
    bits = int(width.item())
    return (-(1 << bits - 1) + narrow, (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1 - narrow)


def _clip(x: Array, low: int, high: int) -> Array:
    return np.clip(x if max(-low, high) <= 1 << 24 else x.astype(np.float64), low, high)


def _sign(x: Array) -> Array:
    return (x >= 0).astype(np.float32) * 2 - 1


def _usable(scale: Array) -> Array:
    if not np.all(np.isfinite(scale) & (scale != 0)):
        raise ValueError("its scale is zero or not finite")
    return scale


def _quant(node: Node, rank: int, scale: Array, zero: Array, width: Array) -> Staircase:
    signed, narrow = bool(node.attributes.get("signed", 1)), bool(node.attributes.get("narrow", 0))
    span, rounding = code_span(width, signed, narrow), _rounding(node, "ROUND")
    if signed and width.item() == 1:  # QONNX reads one signed bit as bipolar.
        return _scaled(_sign, (-1, 1), scale, zero, divisor=_usable(scale), shift=zero)

    def step(x: Array) -> Array:
        # The ends are whole numbers, so clipping may follow the rounding, in the codes' own narrower type.
        steps = np.empty_like(x, code_type(max(-span[0], span[1])))
        if isinstance(rounding, np.ufunc):
            rounding(x, out=steps)
        else:
            steps[...] = rounding(_clip(x, *span))
        return steps.clip(*span, out=steps)

    return _scaled(step, span, scale, zero, divisor=_usable(scale), shift=zero)


def _bipolar(node: Node, rank: int, scale: Array) -> Staircase:
    return _scaled(_sign, (-1, 1), _usable(scale), np.zeros(()))


def _trunc(node: Node, rank: int, scale: Array, zero: Array, in_width: Array, *rest: Array) -> Staircase:
    rounding, position = _rounding(node, "FLOOR"), {"divisor": _usable(scale), "shift": zero}
    if len(rest) == 1:  # The first version neither clamps nor rescales.
        dropped = 2.0 ** (in_width.item() - rest[0].item())
        limit = 1 << int(in_width.item())
        return _scaled(lambda x: rounding(np.rint(x) / dropped), (-limit, limit), scale, zero, **position)
    out_scale, out_width = rest
    ratio = 2 ** np.rint(np.log2(out_scale / scale))
    span = code_span(out_width, bool(node.attributes.get("signed", 1)), bool(node.attributes.get("narrow", 0)))
    return _scaled(lambda x: rounding(_clip(np.rint(x) / ratio, *span)), span, out_scale, zero / ratio, **position)


def threshold_axis(node: Node, rank: int) -> int:
    layout: str = node.attributes.get("data_layout") or ("NWC" if rank == 3 else "NC")
    return layout.index("C") if "C" in layout else 1


def _multithreshold(node: Node, rank: int, thresholds: Array) -> Staircase:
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
    """The range of an ONNX integer type, the 2- and 4-bit ones included."""
    sign, found, bits = dtype.name.partition("int")
    return code_span(np.array(min(int(bits), 53)), not sign, False) if found else None


def _quantize_linear(node: Node, rank: int, scale: Array, zero: Array | None = None) -> Staircase | None:
    declared = node.attributes.get("output_dtype") or onnx.TensorProto.UINT8
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared) if zero is None else zero.dtype
    span = integer_span(dtype)
    if span is None or node.attributes.get("block_size"):
        return None
    axis = node.attributes.get("axis", 1)
    offset = 0 if zero is None else along(zero, axis, rank).astype(np.float32)
    # Unlike Quant, this adds the zero point after rounding.
    return Staircase(
        lambda x: _clip(np.rint(x) + offset, *span),
        lambda steps: np.asarray(steps).astype(dtype),
        lambda value: value.astype(np.float64),
        divisor=along(_usable(scale), axis, rank),
    )


def _plain(step: Callable[[Array], Array]) -> Callable[..., Staircase]:
    return lambda node, rank: Staircase(step, lambda steps: steps, lambda value: value)


_STAIRCASES: dict[str, Callable[..., Staircase | None]] = {
    "Quant": _quant,
    "BipolarQuant": _bipolar,
    "Trunc": _trunc,
    "MultiThreshold": _multithreshold,
    "QuantizeLinear": _quantize_linear,
    "Round": _plain(np.rint),
    "Floor": _plain(np.floor),
    "Ceil": _plain(np.ceil),
    "Sign": _plain(np.sign),
}
STEP_OPS = frozenset(_STAIRCASES)
