"""Operators that reshape, cut, join and pad tensors. Older opsets give as attributes what newer ones give as inputs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from accelcheck.golden.schemas import setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array


def _listed(node: Node, name: str, given: Array | None) -> list[int]:
    return list(node.attributes.get(name, ())) if given is None else given.ravel().tolist()


def _reshape(node: Node, x: Array, shape: Array) -> Array:
    copies_zero = not setting(node, "allowzero")
    return x.reshape([x.shape[i] if size == 0 and copies_zero else size for i, size in enumerate(shape.tolist())])


def _flatten(node: Node, x: Array) -> Array:
    axis = setting(node, "axis")
    if abs(axis) > x.ndim:
        raise ValueError(f"a tensor of rank {x.ndim} has no axis {axis}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _dropout(node: Node, x: Array, *training: Array | None) -> tuple[Array, Array]:
    return x, np.ones(x.shape, bool)


def _slice(node: Node, x: Array, *given: Array | None) -> Array:
    operands = dict(zip(("starts", "ends", "axes", "steps"), given, strict=False))
    starts, ends, axes, steps = (
        _listed(node, name, operands.get(name)) for name in ("starts", "ends", "axes", "steps")
    )
    spans = [slice(None)] * x.ndim
    for start, end, axis, step in zip(
        starts, ends, axes or range(len(starts)), steps or [1] * len(starts), strict=True
    ):
        # Going backwards from before the first element, Python takes nothing and ONNX takes that element.
        spans[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(spans)]


def _split(node: Node, x: Array, given: Array | None = None) -> tuple[Array, ...]:
    axis, count = setting(node, "axis"), node.attributes.get("num_outputs", len(node.outputs))
    length = x.shape[axis]
    sizes = _listed(node, "split", given)
    if not sizes:
        each = math.ceil(length / count)
        sizes = [each] * (count - 1) + [length - each * (count - 1) if node.opset >= 18 else each]
    if sum(sizes) != length or min(sizes) < 0 or len(sizes) < len(node.outputs):
        raise ValueError(f"parts of {sizes} do not cut an axis of {length} into {len(node.outputs)}")
    return tuple(np.split(x, np.cumsum(sizes[:-1], dtype=np.int64), axis))


def _pad(
    node: Node, x: Array, given: Array | None = None, value: Array | None = None, axes: Array | None = None
) -> Array:
    pads, mode = _listed(node, "pads", given), setting(node, "mode")
    padded_axes = range(x.ndim) if axes is None else axes.tolist()
    if len(pads) != 2 * len(padded_axes):
        raise ValueError(f"{len(pads)} pads do not fit {len(padded_axes)} axes")
    widths, kept = [(0, 0)] * x.ndim, [slice(None)] * x.ndim
    for axis, before, after in zip(padded_axes, pads, pads[len(padded_axes) :], strict=False):
        size = x.shape[axis]
        if size + before + after < 0:
            raise ValueError(f"pads of {before} and {after} cut more than an axis of {size} has")
        # A negative pad cuts. What the axis cannot give comes off the padding at its other end.
        widths[axis] = (max(0, before + min(0, size + after)), max(0, after + min(0, size + before)))
        kept[axis] = slice(max(0, -before), max(0, size + min(0, after)))
    if mode != "constant":
        return np.pad(x[tuple(kept)], widths, mode)
    fill = value.reshape(()) if value is not None and value.size else node.attributes.get("value", 0)
    return np.pad(x[tuple(kept)], widths, constant_values=fill)


def _tile(node: Node, x: Array, repeats: Array) -> Array:
    if repeats.shape != (x.ndim,):
        raise ValueError(f"{repeats.size} repeats do not fit {x.ndim} axes")
    return np.tile(x, repeats)


def _depth_to_space(node: Node, x: Array) -> Array:
    block, (batch, _, height, width) = node.attributes["blocksize"], x.shape
    if setting(node, "mode") == "CRD":
        blocks = x.reshape(batch, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    else:
        blocks = x.reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    return blocks.reshape(batch, -1, height * block, width * block)


def _space_to_depth(node: Node, x: Array) -> Array:
    block, (batch, channels, height, width) = node.attributes["blocksize"], x.shape
    blocks = x.reshape(batch, channels, height // block, block, width // block, block)
    order = (0, 1, 3, 5, 2, 4) if setting(node, "mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    return blocks.transpose(order).reshape(batch, -1, height // block, width // block)


def _constant(node: Node) -> Array:
    ((name, value),) = node.attributes.items()
    if name == "value":
        return onnx.numpy_helper.to_array(value)
    return np.array(value, np.float32 if "float" in name else np.int64)


def _constant_of_shape(node: Node, shape: Array) -> Array:
    given = node.attributes.get("value")
    value = np.zeros((), np.float32) if given is None else onnx.numpy_helper.to_array(given).reshape(())
    return np.full(shape.tolist(), value)


def _range(node: Node, start: Array, limit: Array, step: Array) -> Array:
    if start.dtype.kind in "iu":
        count = len(range(start.item(), limit.item(), step.item()))
    else:
        count = math.ceil(((limit - start) / step).item())
    return start.reshape(()) + np.arange(count).astype(start.dtype) * step.reshape(())


KERNELS: dict[str, Callable[..., Any]] = {
    "Concat": lambda node, *parts: np.concatenate(parts, node.attributes["axis"]),
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": _depth_to_space,
    "Dropout": _dropout,
    "Expand": lambda node, x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape.tolist()))).copy(),
    "Flatten": _flatten,
    "Identity": lambda node, x: x,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": lambda node, x: np.array(x.shape[setting(node, "start") : setting(node, "end")], np.int64),
    "Size": lambda node, x: np.array(x.size, np.int64),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": lambda node, x, axes=None: x.squeeze(tuple(_listed(node, "axes", axes)) or None),
    "Tile": _tile,
    "Transpose": lambda node, x: x.transpose(node.attributes.get("perm")),
    "Unsqueeze": lambda node, x, axes=None: np.expand_dims(x, tuple(_listed(node, "axes", axes))),
    "View": lambda node, x: x.reshape(node.attributes["shape"]),
}
