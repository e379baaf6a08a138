"""Normalizations and softmax. A variance is taken of the centred values, so a large mean does not swamp it."""

from collections.abc import Callable

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from accelcheck.golden.schemas import setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, along


def softmax_axes(node: Node, rank: int) -> tuple[int, ...]:
    """Before opset 13, softmax and hardmax span every axis from `axis` on."""
    if node.opset >= 13:
        return (normalize_axis_index(node.attributes.get("axis", -1), rank),)
    return _axes_from(node.attributes.get("axis", min(1, rank - 1)), rank)


def _axes_from(first: int, rank: int) -> tuple[int, ...]:
    return tuple(range(normalize_axis_index(first, rank), rank))


def softmax(x: Array, axes: tuple[int, ...]) -> Array:
    powers = np.exp(x - x.max(axes, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axes, keepdims=True)


def _log_softmax(node: Node, x: Array) -> Array:
    axes = softmax_axes(node, x.ndim)
    shifted = x - x.max(axes, keepdims=True, initial=-np.inf)
    # Summed without the largest term's 1, which would swallow the small ones.
    rest = np.where(shifted == 0, 0, np.exp(shifted)).sum(axes, keepdims=True)
    return shifted - np.log1p(rest + ((shifted == 0).sum(axes, keepdims=True) - 1).astype(x.dtype))


def _hardmax(node: Node, x: Array) -> Array:
    axes = softmax_axes(node, x.ndim)
    merged = x.reshape(*x.shape[: axes[0]], -1, *x.shape[axes[-1] + 1 :])
    y = np.zeros_like(merged)
    np.put_along_axis(y, merged.argmax(axes[0], keepdims=True), 1, axes[0])
    return y.reshape(x.shape)


def _moments(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    mean = x.mean(axes, keepdims=True)
    return mean, np.square(x - mean).mean(axes, keepdims=True)


def _batch_norm(node: Node, x: Array, *parameters: Array) -> Array | tuple[Array, ...]:
    gain, bias, mean, variance = (along(p, 1, x.ndim) if p.ndim == 1 else p for p in parameters)
    epsilon = setting(node, "epsilon")
    if not node.attributes.get("training_mode"):
        return (x - mean) / np.sqrt(variance + epsilon) * gain + bias
    mean, variance = _moments(x, (0, *range(2, x.ndim)))
    kept = setting(node, "momentum")
    running = (old * kept + new.ravel() * (1 - kept) for old, new in zip(parameters[2:], (mean, variance), strict=True))
    return (x - mean) / np.sqrt(variance + epsilon) * gain + bias, *running


def _layer_norm(node: Node, x: Array, gain: Array, bias: Array | None = None) -> tuple[Array, Array, Array]:
    mean, variance = _moments(x, _axes_from(setting(node, "axis"), x.ndim))
    inverse = 1 / np.sqrt(variance + setting(node, "epsilon"))
    y = (x - mean) * inverse * gain
    return y if bias is None else y + bias, mean, inverse


def _rms_norm(node: Node, x: Array, gain: Array) -> Array:
    square = np.square(x).mean(_axes_from(setting(node, "axis"), x.ndim), keepdims=True)
    return x / np.sqrt(square + setting(node, "epsilon")) * gain


def _group_norm(node: Node, x: Array, gain: Array, bias: Array) -> Array:
    """InstanceNormalization has a group for each channel."""
    channels = x.shape[1]
    groups = node.attributes.get("num_groups", channels)
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels do not make {groups} groups")
    grouped = x.reshape(len(x), groups, -1)
    mean, variance = _moments(grouped, (2,))
    y = ((grouped - mean) / np.sqrt(variance + setting(node, "epsilon"))).reshape(x.shape)
    if node.opset < 21:  # Until then, the channels of a group share their parameters.
        gain, bias = gain.repeat(channels // groups), bias.repeat(channels // groups)
    return y * along(gain, 1, x.ndim) + along(bias, 1, x.ndim)


def _mean_variance_norm(node: Node, x: Array) -> Array:
    mean, variance = _moments(x, tuple(setting(node, "axes") or range(x.ndim)))
    return (x - mean) / (np.sqrt(variance) + node.attributes.get("epsilon", 1e-9))


def _lp_norm(node: Node, x: Array) -> Array:
    norm = np.linalg.norm(x, setting(node, "p"), setting(node, "axis"), keepdims=True)
    return np.where(norm == 0, 0, x / norm)


def _local_response_norm(node: Node, x: Array) -> Array:
    size, channels = node.attributes["size"], x.shape[1]
    if size < 1:
        raise ValueError(f"its size is {size}")
    before, after = min((size - 1) // 2, channels), min(size // 2, channels)
    squares = np.pad(np.square(x), [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    total = sum(squares[:, start : start + channels] for start in range(before + after + 1))
    return x / (setting(node, "bias") + setting(node, "alpha") / size * total) ** setting(node, "beta")


KERNELS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "Hardmax": _hardmax,
    "InstanceNormalization": _group_norm,
    "LRN": _local_response_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _log_softmax,
    "LpNormalization": _lp_norm,
    "MeanVarianceNormalization": _mean_variance_norm,
    "RMSNormalization": _rms_norm,
    "Softmax": lambda node, x: softmax(x, softmax_axes(node, x.ndim)),
}
