"""Operators on quantized values that give quantized values, with no rounding. Each rule returns None to decline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from accelcheck.golden import convolution, windows, winograd
from accelcheck.golden.quantizers import integer_span, spread
from accelcheck.golden.remembering import remembered
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, aligned, along, code_type, compact, real

_NOUGHT, _ONE = np.zeros(()), np.ones(())
# A narrower matrix takes less time than packing its rows in pairs.
_WORTH_PAIRING = 128


def apply(node: Node, inputs: Sequence[Value | None]) -> Value | None:
    if node.op in _ON_INTEGERS:
        return _ON_INTEGERS[node.op](node, *(None if x is None else real(x) for x in inputs))
    if node.op in _RULES and len(node.outputs) == 1 and all(isinstance(x, Quantized) for x in inputs):
        return _RULES[node.op](node, *inputs)
    return None


def _centred(x: Array, zero: Array, scale: Array) -> Quantized:
    """Integers less their zero point. That and the scale are shaped to broadcast."""
    if (span := integer_span(x.dtype)) is None:
        raise ValueError(f"it takes integers, not {x.dtype}")
    zero = zero.astype(np.float64)
    low, high = span[0] - int(zero.max()), span[1] - int(zero.min())
    codes = x.astype(code_type(max(-low, high)))
    if zero.any():
        codes -= zero.astype(codes.dtype)
    return Quantized(codes, scale.astype(np.float64), low, high, zero)


def _dequantize(node: Node, x: Array, scale: Array, zero: Array | None = None) -> Quantized:
    return _centred(x, _NOUGHT if zero is None else spread(node, zero, x.shape), spread(node, scale, x.shape))


def _integer_operand(x: Array, zero: Array | None, axis: int) -> Quantized:
    """A zero point that is a vector runs along `axis`. Constants are converted once."""

    def centred() -> Quantized:
        if zero is None:
            return _centred(x, _NOUGHT, _ONE)
        return _centred(x, along(zero, axis, x.ndim) if zero.ndim == 1 else zero, _ONE)

    if x.flags.writeable or (zero is not None and zero.flags.writeable):
        return centred()
    return remembered(x, (axis, None if zero is None else (zero.shape, zero.tobytes())), centred)


def _as_int32(sums: Array) -> Array:
    """Sums past 32 bits wrap round."""
    return np.asarray(sums if sums.dtype == np.float32 else sums.astype(np.int64)).astype(np.int32)


def _matmul_integer(node: Node, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    x, weights = _integer_operand(a, a_zero, -2), _integer_operand(b, b_zero, -1)
    return _as_int32(_product(x, weights)[0])


def _conv_integer(node: Node, x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None) -> Array:
    if x_zero is not None and x_zero.size != 1:
        raise ValueError("its input takes only one zero point")
    sums = _conv(node, _integer_operand(x, x_zero, 1), _integer_operand(w, w_zero, 0))
    assert sums is not None
    return _as_int32(sums.codes)


def _scale(x: Quantized) -> Array:
    return compact(aligned(x.scale, len(x.shape)))


def _prepared(weights: Quantized, summed: tuple[int, ...], x: Quantized) -> tuple[Array, int]:
    """The weights in a type that sums them exactly against any codes that `x` may hold, and a bound on such a sum."""

    def prepare() -> tuple[Array, int]:
        sizes = np.abs(weights.codes).sum(summed, dtype=np.float64)
        bound = int(sizes.max()) * x.peak
        if bound >= 1 << 63:
            raise ValueError("its sums need more than 64 bits")
        # In any order, a partial sum lies between the sum of all negative terms and that of all positive ones.
        positive = (sizes + weights.codes.sum(summed, dtype=np.float64)) / 2
        negative, up, down = sizes - positive, max(x.high, 0), max(-x.low, 0)
        reach = np.maximum(positive * up + negative * down, positive * down + negative * up).max()
        kind = code_type(int(reach) if bound <= 1 << 53 else bound)
        if len(summed) == 1:
            return np.ascontiguousarray(weights.codes, kind), bound
        return convolution.channels_last(weights.codes, kind), bound

    return remembered(weights, (summed, x.low, x.high), prepare)


def _product(x: Quantized, weights: Quantized) -> tuple[Array, int]:
    matrix, bound = _prepared(weights, (max(0, len(weights.shape) - 2),), x)
    codes = x.codes.astype(matrix.dtype, copy=False)
    if matrix.ndim == 2 and codes.ndim > 2:  # One product of BLAS, where numpy would make one for each matrix.
        return (codes.reshape(-1, codes.shape[-1]) @ matrix).reshape(*codes.shape[:-1], -1), bound
    if matrix.ndim == codes.ndim == 2 and min(matrix.shape) >= _WORTH_PAIRING and _can_pair(x, bound):
        return _in_pairs(lambda rows: rows @ matrix, codes, bound), bound
    return codes @ matrix, bound


def _matmul(node: Node, x: Quantized, weights: Quantized) -> Quantized | None:
    x_scale, weight_scale = _scale(x), _scale(weights)
    if len(weights.shape) != 2 or x_scale.shape[-1] != 1 or weight_scale.shape[0] != 1:
        return None
    sums, bound = _product(x, weights)
    return Quantized(sums, x_scale * weight_scale[0], -bound, bound)


def _conv(node: Node, x: Quantized, weights: Quantized) -> Quantized | None:
    groups, rank, filters = node.attributes.get("group", 1), len(x.shape), weights.shape[0]
    axes = convolution.conv_axes(node, x.codes, weights.codes)
    x_scale, weight_scale = _scale(x), _scale(weights)
    if x_scale.size != x_scale.shape[1] or weight_scale.size != weight_scale.shape[0]:
        return None
    unit = x_scale.ravel()
    if unit.size > 1:
        by_group = unit.reshape(groups, -1)
        if np.any(by_group != by_group[:, :1]):
            return None
        unit = np.repeat(by_group[:, 0], filters // groups)
    scale = compact(along(unit * weight_scale.ravel(), 1, rank))
    kernel, bound = _prepared(weights, tuple(range(1, rank)), x)
    codes, summed = x.codes.astype(kernel.dtype, copy=False), partial(convolution.conv, node, weights=kernel)
    if _can_pair(x, bound):
        return Quantized(_in_pairs(summed, codes, bound), scale, -bound, bound)
    if groups == 1 and winograd.pays(x.shape, filters, axes):
        tiled = remembered(weights, ("winograd", x.peak), partial(winograd.transformed, weights.codes, x.peak))
        if tiled is not None:
            return Quantized(winograd.conv(x.codes, tiled, axes, kernel.dtype), scale, -bound, bound)
    return Quantized(summed(codes), scale, -bound, bound)


def _pair_base(bound: int) -> int:
    return 2 << bound.bit_length()


def _can_pair(x: Quantized, bound: int) -> bool:
    if len(x.codes) < 2 or not 0 < bound * (_pair_base(bound) + 1) <= 1 << 24:
        return False
    # A code past its bounds, as a Trunc that does not clamp can give, must not spill into another frame.
    return bool(x.low <= x.codes.min() and x.codes.max() <= x.high)


def _in_pairs(summed: Callable[[Array], Array], frames: Array, bound: int) -> Array:
    """Where sums need only half of a float32's digits, one pass does two frames, each in its own digits."""
    base, half = _pair_base(bound), len(frames) // 2
    packed = frames[half:].copy(order="K")
    packed[:half] += frames[:half] * base
    both = summed(packed)
    sums = np.empty_like(both, shape=(len(frames), *both.shape[1:]))
    np.rint(both[:half] * (1 / base), out=sums[:half])
    sums[half:] = both
    sums[half : 2 * half] -= sums[:half] * base
    return sums


def _moved(x: Quantized, move: Callable[[Array], Array], shape: tuple[int, ...]) -> Quantized:
    def follow(array: Array) -> Array:
        return array.reshape(()) if array.size == 1 else compact(move(np.broadcast_to(array, shape)))

    return replace(x, codes=move(x.codes), scale=follow(x.scale), zero_point=follow(x.zero_point))


def _view(node: Node, x: Quantized) -> Quantized:
    shape = node.attributes["shape"]
    return _moved(x, lambda array: array.reshape(shape), (1, *x.shape[1:]) if shape[:1] == (-1,) else x.shape)


def _transpose(node: Node, x: Quantized) -> Quantized:
    def move(array: Array) -> Array:
        return aligned(array, len(x.shape)).transpose(node.attributes.get("perm"))

    return replace(x, codes=move(x.codes), scale=move(x.scale), zero_point=move(x.zero_point))


def _relu(node: Node, x: Quantized) -> Quantized | None:
    return replace(x, codes=np.maximum(x.codes, 0), low=0) if np.all(x.scale > 0) else None


def _max_pool(node: Node, x: Quantized) -> Quantized | None:
    if np.any(x.scale <= 0) or any(size != 1 for size in _scale(x).shape[2:]):
        return None
    spatial = tuple(range(2, len(x.shape)))
    codes = windows.max_pool(node, x.codes) if node.op == "MaxPool" else x.codes.max(spatial, keepdims=True)
    zero_point = compact(aligned(x.zero_point, len(x.shape)))
    by_channel = zero_point.size == zero_point.shape[1]
    return Quantized(codes, _scale(x), x.low, x.high, zero_point if by_channel else np.zeros(()))


def _im2col(node: Node, x: Quantized) -> Quantized | None:
    scale = _scale(x)
    if node.attributes.get("pad_value") or scale.size != 1:
        return None
    return Quantized(convolution.im2col(node, x.codes), scale, min(x.low, 0), max(x.high, 0))


def _add(node: Node, a: Quantized, b: Quantized) -> Quantized | None:
    if np.any(a.scale != b.scale):
        return None
    low, high = a.low + b.low, a.high + b.high
    kind = code_type(max(-low, high, a.peak, b.peak))
    return Quantized(a.codes.astype(kind, copy=False) + b.codes.astype(kind, copy=False), a.scale, low, high)


def _concat(node: Node, *parts: Quantized) -> Quantized:
    axis = node.attributes["axis"] % len(parts[0].shape)
    scales = [_scale(x) for x in parts]
    rows = 1 if axis and all(scale.shape[0] == 1 for scale in scales) else None
    full = [np.broadcast_to(scale, x.shape)[:rows] for scale, x in zip(scales, parts, strict=True)]
    codes = np.concatenate([x.codes for x in parts], axis)
    return Quantized(codes, compact(np.concatenate(full, axis)), min(x.low for x in parts), max(x.high for x in parts))


_ON_INTEGERS: dict[str, Callable[..., Value]] = {
    "DequantizeLinear": _dequantize,
    "MatMulInteger": _matmul_integer,
    "ConvInteger": _conv_integer,
}
_RULES: dict[str, Callable[..., Quantized | None]] = {
    "MatMul": _matmul,
    "Conv": _conv,
    "Im2Col": _im2col,
    "View": _view,
    "Transpose": _transpose,
    "Relu": _relu,
    "MaxPool": _max_pool,
    "GlobalMaxPool": _max_pool,
    "Add": _add,
    "Concat": _concat,
}
