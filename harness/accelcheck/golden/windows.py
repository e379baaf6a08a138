"""Sliding windows, and pooling. onnx's reference pools are slow, and misplace some windows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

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


def window_axes(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Axis]:
    rank, get = len(sizes), node.attributes.get
    if min([*get("pads", [0]), *(each - 1 for each in (*kernel, *get("strides", ()), *get("dilations", ())))]) < 0:
        raise ValueError("its pads are negative, or its kernel, strides or dilations are below 1")
    if len(kernel) != rank:
        raise ValueError(f"a kernel of {len(kernel)} axes does not fit an input of {rank} spatial axes")
    pads, auto = get("pads") or [0] * 2 * rank, get("auto_pad", "NOTSET")
    strides, dilations = get("strides") or [1] * rank, get("dilations") or [1] * rank
    axes = []
    for i, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        reach = (kernel[i] - 1) * dilations[i] + 1
        before, after = (pads[i], pads[i + rank]) if auto == "NOTSET" else (0, 0)
        if auto.startswith("SAME"):
            total = max(0, (math.ceil(size / stride) - 1) * stride + reach - size)
            before = total // 2 if auto == "SAME_UPPER" else total - total // 2
            after = total - before
        room = size + before + after - reach
        outputs = room // stride + 1
        # ceil_mode adds a last window, unless that would start past the input.
        if get("ceil_mode") and auto == "NOTSET":
            outputs = math.ceil(room / stride) + 1
            outputs -= (outputs - 1) * stride >= size + before
        if outputs < 1:
            raise ValueError(f"a window of {reach} does not fit an axis of {size}")
        axes.append(Axis(size, kernel[i], stride, dilations[i], before, after, outputs))
    return axes


def with_padding(x: Array, axes: Sequence[Axis], fill: float, first: int) -> Array:
    widths = [(0, 0)] * x.ndim
    widths[first : first + len(axes)] = [(axis.before, axis.after + axis.overhang) for axis in axes]
    if not np.any(widths):
        return x
    # np.pad takes several times as long.
    padded = np.full([size + sum(width) for size, width in zip(x.shape, widths, strict=True)], fill, x.dtype)
    padded[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, widths, strict=True))] = x
    return padded


def taps(padded: Array, axes: Sequence[Axis], first: int) -> Iterator[Array]:
    """For each kernel position, the element that every window has there."""
    for position in np.ndindex(*(axis.kernel for axis in axes)):
        starts = [k * axis.dilation for k, axis in zip(position, axes, strict=True)]
        spans = [slice(s, s + (a.outputs - 1) * a.stride + 1, a.stride) for s, a in zip(starts, axes, strict=True)]
        yield padded[(slice(None),) * first + tuple(spans)]


def max_pool(node: Node, x: Array) -> Array:
    axes = window_axes(node, x.shape[2:], node.attributes["kernel_shape"])
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    return reduce(np.maximum, taps(with_padding(x, axes, lowest, 2), axes, 2))


def average_pool(node: Node, x: Array) -> Array:
    axes = window_axes(node, x.shape[2:], node.attributes["kernel_shape"])
    counted = np.ones(x.shape[2:], x.dtype)
    pads_count = node.attributes.get("count_include_pad", 0)
    counted = np.pad(counted, [(axis.before, axis.after) for axis in axes], constant_values=pads_count)
    # The specification is silent on what overhangs under ceil_mode. onnx's own test, which has no `pads`, counts it.
    # PyTorch, whose exports always have them, does not.
    overhang_counts = pads_count and "pads" not in node.attributes
    counted = np.pad(counted, [(0, axis.overhang) for axis in axes], constant_values=overhang_counts)
    return reduce(np.add, taps(with_padding(x, axes, 0, 2), axes, 2)) / reduce(np.add, taps(counted, axes, 0))
