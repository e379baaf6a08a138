"""Every form of operator that the compiler takes is exact in RTL. Each test is one design of several small parts."""

import numpy as np
import pytest

from dataflow_models import Sketch, assert_all_in_hardware, compiled, depths


class Parts(Sketch):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def weights(self, *shape):
        return self.rng.integers(-4, 4, shape)

    def stepped(self, x, scale=4.0):
        """Through thresholds, so that biases and scales are the hardware's work."""
        return self.quant(x, 4, scale)

    def assert_exact(self, *outputs, frames=20):
        build = compiled(self.finish(*outputs), depths(64))
        run = build.run(frames=frames, stall=0.5, layers=False)
        run.assert_matches_golden()
        for name, array in run.outputs.items():
            np.testing.assert_allclose(array, run.expected[name], rtol=1e-6, err_msg=name)
            assert np.ptp(array, axis=0).any(), f"{name} is constant, which checks nothing"
        assert_all_in_hardware(build)


@pytest.fixture
def net():
    return Parts()


def test_convolutions(net):
    def conv(kind, shape, kernel, *bias, **attributes):
        return net.stepped(net.conv(net.typed(kind, *shape), net.weights(*kernel), *bias, **attributes))

    net.assert_exact(
        conv("INT3", (2, 6, 7), (3, 2, 2, 3), [1, -7, 3], strides=[2, 1], pads=[1, 0, 0, 2], dilations=[1, 2]),
        conv("BIPOLAR", (4, 4, 4), (6, 2, 3, 3), group=2, auto_pad="SAME_LOWER", strides=[2, 2]),
        conv("UINT2", (3, 4, 5), (3, 1, 3, 3), [2, 0, -2], group=3, pads=[1] * 4),
        conv("TERNARY", (2, 3, 3), (4, 1, 2, 2), group=2),
        conv("INT3", (4, 2, 2), (3, 4, 1, 1), scale=np.reshape([0.5, 1.0, 2.0], (3, 1, 1, 1))),
        conv("INT3", (2, 11), (3, 2, 3), [0, 1, 2], strides=[2], dilations=[2], pads=[3, 1]),
        conv("UINT3", (2, 6), (2, 1, 4), group=2, auto_pad="SAME_UPPER"),
    )


def test_pools(net):
    def image(kind="INT4"):
        return net.typed(kind, 2, 4, 5)

    window = {"kernel_shape": [3, 2], "strides": [1, 2], "pads": [1, 1, 1, 0]}
    spatial = net.constant([2, 3], np.int64)
    net.assert_exact(
        net.node("MaxPool", image("BIPOLAR"), **window),
        net.node("MaxPool", net.typed("INT4", 2, 9), kernel_shape=[3], strides=[2]),
        net.stepped(net.node("MaxPool", net.node("Mul", image(), net.constant([[[3]], [[-3]]])), **window)),
        net.stepped(net.node("AveragePool", image(), **window), 0.37),
        net.stepped(net.node("AveragePool", image("UINT3"), **window, count_include_pad=1), 0.37),
        net.node("GlobalMaxPool", image()),
        net.stepped(net.node("GlobalAveragePool", image()), 0.37),
        net.stepped(net.node("ReduceMean", image(), spatial, keepdims=0), 0.37),
        net.stepped(net.node("Pad", image(), net.constant([0, 0, 1, 0, 0, 0, 2, 1], np.int64)), 2.0),
    )


def test_layouts_forks_and_joins(net):
    def image():
        return net.conv(net.typed("INT3", 2, 2, 3), net.weights(4, 2, 1, 1))

    forked, three_ways = net.stepped(image()), net.typed("INT3", 2, 2, 2)
    reshaped = net.node("Reshape", net.stepped(image()), net.constant([1, 2, 4, 3], np.int64))
    other_scale = net.quant(net.conv(forked, net.weights(4, 4, 1, 1)), 3, 24.0)
    net.assert_exact(
        net.matmul(net.node("Flatten", net.stepped(image())), net.weights(24, 3), 3),
        net.conv(reshaped, net.weights(2, 2, 2, 2)),
        net.matmul(net.node("Transpose", net.stepped(image()), perm=[0, 3, 1, 2]), net.weights(2, 3), 3),
        net.stepped(net.node("Add", forked, other_scale), 8.0),
        net.stepped(net.node("Sub", net.typed("BIPOLAR", 5), net.typed("UINT3", 5)), 1.0),
        net.node("Concat", three_ways, net.quant(three_ways, 2, 2.0, signed=0), three_ways, axis=1),
        net.node("Concat", net.typed("BIPOLAR", 2, 3), net.typed("UINT4", 2, 1), axis=2),
    )


def test_dense_layers_activations_and_top1(net):
    def sums():
        return net.matmul(net.typed("INT3", 5), net.weights(5, 4), 3)

    def constants(*values):
        return map(net.constant, values)

    weights = net.quant(net.constant(net.weights(4, 5)), 4, zero=2)
    gemm = net.node("Gemm", net.typed("INT3", 5), weights, net.constant([1, 2, 3, 4]), transB=1, alpha=0.5, beta=2.0)
    net.node("TopK", sums(), net.constant([1], np.int64))
    net.nodes[-1].output.append("best")
    bipolar = net.node("BipolarQuant", net.constant(net.weights(40, 3)), net.constant(0.5))
    net.assert_exact(
        net.stepped(gemm),
        net.node("MatMul", net.typed("BIPOLAR", 40), bipolar),
        net.quant(net.node("Relu", sums()), 3, [1.0, 2.0, 4.0, 8.0], zero=1, signed=0, narrow=1),
        net.node("BipolarQuant", net.node("LeakyRelu", sums()), net.constant(0.25)),
        net.stepped(net.node("Sigmoid", net.node("Div", sums(), net.constant(8))), 0.13),
        net.node("Trunc", net.quant(sums(), 6), *constants(1, 0, 6, 3), rounding_mode="FLOOR"),
        net.node("Trunc", net.quant(sums(), 6), *constants(1, 0, 6, 8, 3), rounding_mode="ROUND"),
        net.node("ArgMax", net.node("Mul", sums(), net.constant(0.25)), axis=1),
        "best",
    )


def test_standard_onnx_quantization(net):
    def requantized(x, scale, zero, kind, clip=None):
        operands = net.constant(scale), net.constant(zero, kind)
        x = net.node("QuantizeLinear", x, *operands)
        x = net.node("Clip", x, *(net.constant(end, kind) for end in clip)) if clip else x
        return net.node("DequantizeLinear", x, *operands)

    def weights(scale, *shape):
        return net.node("DequantizeLinear", net.constant(net.weights(*shape), np.int8), net.constant(scale), axis=0)

    x = net.node(
        "DequantizeLinear",
        net.typed("UINT8", 2, 4, 4, dtype=np.uint8),
        net.constant(1 / 64),
        net.constant(120, np.uint8),
    )
    x = net.node("Conv", x, weights([0.25, 0.5, 0.125], 3, 2, 3, 3), net.constant([0.5, -1, 2]), pads=[1] * 4)
    x = requantized(net.node("Relu", x), 0.5, -3, np.int8, clip=(-8, 7))
    x = net.node("Flatten", net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    x = net.node("Gemm", x, weights(0.125, 4, 12), transB=1)
    net.assert_exact(requantized(x, [0.25, 0.5, 1, 2], [128, 100, 7, 250], np.uint8))
