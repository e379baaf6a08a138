"""Products of matrices, and convolutions both ways. The importer makes each bias an Add of its own."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from accelcheck.golden import convolution
from accelcheck.golden.schemas import setting
from accelcheck.golden.windows import Axis, taps, transposed_axes, window_axes
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array


def _matmul(node: Node, a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2:
        # One large product is faster than the stack of small ones that numpy would make.
        return (a.reshape(math.prod(a.shape[:-1]), a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b


def _overlaid(parts: Iterable[Array], leading: Sequence[int], axes: Sequence[Axis], like: Array) -> Array:
    """The reverse of taking windows: each kernel position's part is added where the windows have that position."""
    padded = np.zeros((*leading, *(axis.before + axis.size + axis.after for axis in axes)), like.dtype)
    for place, part in zip(taps(padded, axes, len(leading)), parts, strict=True):
        place += part.reshape(place.shape)
    inside = tuple(slice(axis.before, axis.before + axis.size) for axis in axes)
    return padded[(slice(None),) * len(leading) + inside]


def _conv_transpose(node: Node, x: Array, weights: Array) -> Array:
    groups, (channels, filters) = setting(node, "group"), weights.shape[:2]
    if x.shape[1] != channels or groups < 1 or channels % groups:
        raise ValueError(f"weights of shape {weights.shape} in {groups} groups do not fit {x.shape[1]} channels")
    axes = transposed_axes(node, x.shape[2:], weights.shape[2:])
    pixels = x.reshape(len(x), groups, channels // groups, -1)
    matrices = np.ascontiguousarray(weights.reshape(groups, channels // groups, filters, -1).transpose(3, 0, 2, 1))
    return _overlaid((matrix @ pixels for matrix in matrices), (len(x), groups * filters), axes, x)


def _col2im(node: Node, x: Array, image: Array, block: Array) -> Array:
    columns = x.reshape(len(x), -1, math.prod(block.tolist()), x.shape[2])
    return _overlaid(
        np.moveaxis(columns, 2, 0), columns.shape[:2], window_axes(node, image.tolist(), block.tolist()), x
    )


KERNELS: dict[str, Callable[..., Array]] = {
    "Col2Im": _col2im,
    "Conv": convolution.conv,
    "ConvTranspose": _conv_transpose,
    "Im2Col": convolution.im2col,
    "MatMul": _matmul,
}
