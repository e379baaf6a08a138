"""Each fast way to convolve gives what the definition gives, and on integers gives it exactly."""

import gc
import weakref

import numpy as np
import onnx
import pytest

from accelcheck.golden import convolution, exact, winograd
from accelcheck.ir.node import Node
from accelcheck.ir.values import Quantized

RNG = np.random.default_rng(0)


def node(op="Conv", **attributes):
    return Node("layer", op, ("x", "w"), ("y",), attributes, 13, onnx.NodeProto(op_type=op))


def by_definition(x, w, pads=(0, 0, 0, 0), strides=(1, 1), dilations=(1, 1), group=1):
    x = np.pad(x.astype(np.int64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    sizes = [size - (kernel - 1) * gap for size, kernel, gap in zip(x.shape[2:], w.shape[2:], dilations, strict=True)]
    x, w, sums = x.reshape(len(x), group, -1, *x.shape[2:]), w.astype(np.int64).reshape(group, -1, *w.shape[1:]), 0
    for i, j in np.ndindex(w.shape[-2:]):
        shifted = x[..., i * dilations[0] :, j * dilations[1] :][..., : sizes[0], : sizes[1]]
        sums = sums + np.einsum("ngchw,gfc->ngfhw", shifted[..., :: strides[0], :: strides[1]], w[..., i, j])
    return sums.reshape(len(x), -1, *sums.shape[-2:])


def quantized(codes, low, high):
    return Quantized(codes.astype(np.float32), np.ones(()), low, high)


@pytest.mark.parametrize("block", [1, 20, 100, 1000])
@pytest.mark.parametrize(
    ("frames", "weights", "attributes"),
    [
        (5, (6, 4, 3, 2), {"pads": (1, 0, 2, 1)}),
        (3, (6, 2, 2, 3), {"group": 2, "strides": (2, 1), "dilations": (1, 2)}),
        (2, (3, 4, 1, 1), {"strides": (1, 2)}),
        (1, (40, 4, 3, 3), {"strides": (2, 2)}),
        (1, (80, 2, 3, 3), {"strides": (3, 2), "group": 2}),
    ],
)
def test_any_cut_into_blocks_gives_the_same_sums(monkeypatch, block, frames, weights, attributes):
    monkeypatch.setattr(convolution, "BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(convolution, "_LEAST_ROWS", block)
    x, w = RNG.integers(-9, 9, (frames, 4, 9, 7)), RNG.integers(-9, 9, weights)
    got = convolution.conv(node(**attributes), x.astype(np.float32), w.astype(np.float32))
    np.testing.assert_array_equal(got, by_definition(x, w, **attributes))


def test_a_single_channel_under_a_dilated_kernel():
    x, w = RNG.integers(-9, 9, (2, 1, 7, 9)), RNG.integers(-9, 9, (3, 1, 2, 3))
    got = convolution.conv(node(dilations=(2, 2)), x.astype(np.float32), w.astype(np.float32))
    np.testing.assert_array_equal(got, by_definition(x, w, dilations=(2, 2)))


@pytest.mark.parametrize(("peak", "is_tiled"), [(15, True), (127, True), (2047, False)])
@pytest.mark.parametrize(("size", "pads"), [((12, 10), (0, 0, 0, 0)), ((13, 8), (1, 2, 1, 1))])
def test_tiled_sums_are_exact_for_the_worst_inputs(monkeypatch, peak, is_tiled, size, pads):
    monkeypatch.setattr(winograd, "_TILES_IN_BLOCK", 10)
    w = RNG.integers(-peak, peak, (64, 72, 3, 3), endpoint=True)
    x = RNG.integers(-peak, peak, (3, 72, *size), endpoint=True)
    x[0, :, :3, :3], x[1] = peak * np.sign(w[0]), peak * np.sign(w[1].sum((1, 2)))[:, None, None]
    conv = node(pads=pads)
    tiled = winograd.transformed(w, peak)
    assert winograd.pays(x.shape, len(w), convolution.conv_axes(conv, x, w))
    assert (tiled is not None) == is_tiled
    got = exact.apply(conv, [quantized(x, -peak, peak), quantized(w, -peak, peak)])
    np.testing.assert_array_equal(got.codes, by_definition(x, w, pads))


@pytest.mark.parametrize("past", [0, 1])
@pytest.mark.parametrize("seed", range(4))
def test_tiled_sums_are_exact_at_the_limit_of_float32(seed, past):
    """With all terms of one sign, the middle products of a tile come within a few percent of 2**24."""
    rng = np.random.default_rng(seed)
    w = rng.integers(100, 128, (64, 64, 3, 3))
    peak = (1 << 24) // (4 * int(w.sum((1, 2, 3)).max())) + past
    x = (peak - rng.integers(0, 3, (2, 64, 10, 10))) * np.array([1, -1]).reshape(2, 1, 1, 1)
    assert winograd.pays(x.shape, len(w), convolution.conv_axes(node(), x, w))
    assert (winograd.transformed(w, peak) is None) == past
    got = exact.apply(node(), [quantized(x, -peak, peak), quantized(w, -127, 127)])
    np.testing.assert_array_equal(got.codes, by_definition(x, w))


@pytest.mark.parametrize("largest", [1 << 20, (1 << 20) + 9, 1 << 22, 1 << 24])
def test_the_last_transform_of_tiles_keeps_every_quarter(largest):
    signs = np.sign(winograd._OUTPUT[0])[:, None]
    products = signs * (largest - RNG.integers(0, 8, (16, 200)))
    np.testing.assert_array_equal(winograd._outputs(products.astype(np.float32)), winograd._OUTPUT @ products)


@pytest.mark.parametrize(("low", "high", "weight"), [(-2, 1, 1), (0, 255, 255), (0, 255, 511), (-255, 255, 511)])
def test_products_are_exact_at_their_extremes(low, high, weight):
    """In pairs, in float32 where only the terms of one sign fit it, and in float64."""
    w = RNG.integers(-weight, weight, (601, 128), endpoint=True)
    x = np.concatenate([np.where(w.T[:4] > 0, high, low), np.where(w.T[:3] > 0, low, high)])
    got = exact.apply(node("MatMul"), [quantized(x, low, high), quantized(w, -weight, weight)])
    np.testing.assert_array_equal(got.codes, x @ w)


def test_prepared_weights_go_with_their_model():
    weights = quantized(np.ones((4, 4)), -1, 1)
    exact.apply(node("MatMul"), [quantized(np.ones((1, 4)), -1, 1), weights])
    codes = weakref.ref(weights.codes)
    del weights
    gc.collect()
    assert codes() is None


def test_a_kernel_shape_that_is_not_the_weights_is_an_error():
    with pytest.raises(ValueError, match="kernel_shape"):
        convolution.conv(node(kernel_shape=[2, 2]), np.ones((1, 1, 4, 4)), np.ones((1, 1, 3, 3)))
