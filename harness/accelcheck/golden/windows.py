"""Where the windows of a convolution or a pool lie."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from accelcheck.errors import Unsupported
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array


@dataclass(frozen=True)
class Axis:
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the padding, under ceil_mode."""
        end = (self.outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return max(0, end - self.before - self.size - self.after)

    @property
    def has_empty_window(self) -> bool:
        """Whether one holds no element of the input, as with wide pads or dilations."""
        starts = np.arange(self.outputs) * self.stride - self.before
        first_inside = np.where(starts < 0, starts % self.dilation, starts)
        return bool(np.any(first_inside > np.minimum(self.size - 1, starts + (self.kernel - 1) * self.dilation)))


def _steps(node: Node, rank: int, kernel: Sequence[int]) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """The pads, strides and dilations, once they and the kernel are seen to fit."""
    get = node.attributes.get
    pads, strides, dilations = (
        get("pads") or [0] * 2 * rank,
        get("strides") or [1] * rank,
        get("dilations") or [1] * rank,
    )
    if min([*pads, *(each - 1 for each in (*kernel, *strides, *dilations))], default=0) < 0:
        raise ValueError("its pads are negative, or its kernel, strides or dilations are below 1")
    if len(kernel) != rank:
        raise ValueError(f"a kernel of {len(kernel)} axes does not fit an input of {rank} spatial axes")
    if (len(pads), len(strides), len(dilations)) != (2 * rank, rank, rank):
        raise ValueError(f"its pads, strides or dilations do not fit an input of {rank} spatial axes")
    if list(get("kernel_shape") or kernel) != list(kernel):
        raise ValueError(f"its kernel_shape is {get('kernel_shape')}, and that of its weights is {list(kernel)}")
    return pads, strides, dilations


def _shared_out(total: int, auto_pad: str) -> tuple[int, int]:
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


def window_axes(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Axis]:
    rank, get = len(sizes), node.attributes.get
    pads, strides, dilations = _steps(node, rank, kernel)
    auto = get("auto_pad", "NOTSET")
    axes = []
    for i, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        reach = (kernel[i] - 1) * dilations[i] + 1
        before, after = (pads[i], pads[i + rank]) if auto == "NOTSET" else (0, 0)
        if auto.startswith("SAME"):
            before, after = _shared_out(max(0, (math.ceil(size / stride) - 1) * stride + reach - size), auto)
        if any(pads) and (before, after) != (pads[i], pads[i + rank]):
            raise ValueError(f"its pads, {pads}, are not those that its auto_pad, {auto}, gives")
        room = size + before + after - reach
        outputs = room // stride + 1
        # ceil_mode adds a last window, unless that would start past the input. It does so under VALID too, in
        # runtimes and in onnx's shape inference, though the formula in the specification's text leaves it out.
        if get("ceil_mode") and not auto.startswith("SAME"):
            outputs = math.ceil(room / stride) + 1
            outputs -= (outputs - 1) * stride >= size + before
        if outputs < 1:
            raise ValueError(f"a window of {reach} does not fit an axis of {size}")
        axes.append(Axis(size, kernel[i], stride, dilations[i], before, after, outputs))
    return axes


def pool_axes(node: Node, x: Array) -> list[Axis]:
    axes = window_axes(node, x.shape[2:], node.attributes["kernel_shape"])
    pads_are_values = node.op == "LpPool" or node.attributes.get("count_include_pad")
    if not pads_are_values and any(axis.has_empty_window for axis in axes):
        raise Unsupported(f"{node}: a window that holds only padding is not supported, because ONNX gives it no value")
    return axes


def transposed_axes(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Axis]:
    """The axes of the convolution that a ConvTranspose reverses: `size` is the ConvTranspose's output."""
    rank, get = len(sizes), node.attributes.get
    pads, strides, dilations = _steps(node, rank, kernel)
    auto, extra = get("auto_pad", "NOTSET"), get("output_padding") or [0] * rank
    # Some exporters put the batch and the channels before it.
    asked = get("output_shape", [])[-rank:]
    if not asked and auto != "NOTSET" and any(pads):
        raise ValueError(f"it has both pads and an auto_pad of {auto}")
    axes = []
    for i, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        full = (size - 1) * stride + (kernel[i] - 1) * dilations[i] + 1 + extra[i]
        before, after = pads[i], pads[i + rank]
        if asked or auto.startswith("SAME"):
            # Pads are never negative. Past the windows' reach, SAME stops, and an output_shape grows at its end.
            before, after = _shared_out(max(0, full - (asked[i] if asked else size * stride)), auto)
        length = asked[i] if asked else full - before - after
        if length < 1 or extra[i] < 0:
            raise ValueError(f"an axis of its output would have {length} elements, {extra[i]} of them padding")
        axes.append(Axis(length, kernel[i], stride, dilations[i], before, after, size))
    return axes


def with_padding(x: Array, axes: Sequence[Axis], fill: float, first: int) -> Array:
    widths = [(0, 0)] * x.ndim
    widths[first : first + len(axes)] = [(axis.before, axis.after + axis.overhang) for axis in axes]
    if not np.any(widths):
        return x
    # np.pad takes several times as long.
    padded = np.full_like(x, fill, shape=[size + sum(width) for size, width in zip(x.shape, widths, strict=True)])
    padded[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, widths, strict=True))] = x
    return padded


def taps(padded: Array, axes: Sequence[Axis], first: int) -> Iterator[Array]:
    """For each kernel position, the element that every window has there."""
    for position in np.ndindex(*(axis.kernel for axis in axes)):
        starts = [k * axis.dilation for k, axis in zip(position, axes, strict=True)]
        spans = [slice(s, s + (a.outputs - 1) * a.stride + 1, a.stride) for s, a in zip(starts, axes, strict=True)]
        yield padded[(slice(None),) * first + tuple(spans)]


def max_pool(node: Node, x: Array) -> Array:
    """One axis at a time, which reads each element fewer times."""
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    for index, axis in enumerate(pool_axes(node, x), 2):
        x = reduce(np.maximum, taps(with_padding(x, [axis], lowest, index), [axis], index))
    return x
