"""The smallest models that make FINN use each of its RTL layers."""

from collections.abc import Callable

import onnx

from accelcheck.models import Bits, OnnxModel
from accelcheck.zoo import Network, Signal


def _model(
    kind: str, widths: str, signed: bool, shape: tuple[int, ...], body: Callable[[Network, Signal], Signal]
) -> OnnxModel:
    name = f"{kind}-{widths}{'' if signed else '-unsigned'}"

    def write() -> onnx.ModelProto:
        net = Network(name, Bits.parse(widths), shape, calibration_frames=32)
        x = net.add("Sub", net.input, net.constant(0.5)) if signed else net.input
        return net.finish(body(net, net.quantize(x, net.bits.activations, 0.5 if signed else 1.0, signed=signed)))

    return OnnxModel(name, write)


def matrix_vector(widths: str, *, inputs: int = 48, outputs: int = 12, signed: bool = True) -> OnnxModel:
    """One MVAU. `widths` is such as "w4a4"."""
    return _model("matrix", widths, signed, (inputs,), lambda net, x: net.dense(x, outputs))


def thresholds(input_bits: int, output_bits: int, *, channels: int = 48, signed: bool = True) -> OnnxModel:
    """One Thresholding, with other steps in each channel, some of them beyond the input's range."""

    def body(net: Network, x: Signal) -> Signal:
        x = net.add("Mul", x, net.constant(net.rng.uniform(0.5, 2, (1, channels))))
        offsets = net.rng.normal(0, 0.1, (1, channels))
        x = net.add("Add", x, net.constant(offsets if signed else -abs(offsets)))
        return net.quantize(x, output_bits, 0.5 if signed else 1.0, signed=signed)

    return _model("thresholds", f"w{output_bits}a{input_bits}", signed, (channels,), body)


def ties() -> OnnxModel:
    """One Thresholding that halves whole numbers, so that every odd one is an exact tie."""

    def write() -> onnx.ModelProto:
        net = Network("ties", Bits(4, 4), (8,), calibration_frames=2)
        return net.finish(net.quantize(net.quantize(net.input, 4, 7.5), 4, 15.0))

    return OnnxModel("ties", write)


def threshold_below_zero() -> OnnxModel:
    """One Thresholding that adds 1 to unsigned numbers, so that every input passes its first threshold."""

    def write() -> onnx.ModelProto:
        net = Network("below-zero", Bits(2, 2), (1,), calibration_frames=2)
        x = net.add("Add", net.quantize(net.input, 2, 3.5, signed=False), net.constant(1))
        return net.finish(net.quantize(x, 2, 3.5, signed=False))

    return OnnxModel("below-zero", write)


def convolution(
    widths: str,
    *,
    size: tuple[int, int] = (10, 12),
    channels: int = 4,
    kernel: int = 3,
    stride: int = 1,
    pad: int = 0,
    depthwise: bool = False,
) -> OnnxModel:
    """A sliding window, with padding before it if `pad`, and then an MVAU, or a VVAU if `depthwise`."""
    shape = {"stride": stride, "pad": pad, "groups": channels if depthwise else 1}
    return _model("conv", widths, True, (channels, *size), lambda net, x: net.conv(x, channels, kernel, **shape))


def two_layers(widths: str) -> OnnxModel:
    """MVAU, Thresholding and MVAU, whose foldings decide which width converters come between them."""

    def body(net: Network, x: Signal) -> Signal:
        return net.dense(net.activation(net.batch_norm(net.dense(x, 24))), 12)

    return _model("two-layers", widths, True, (24,), body)


def convnet(widths: str) -> OnnxModel:
    """Two convolutions and a classifier. A stride takes the place of pooling, which FINN has only as HLS."""

    def body(net: Network, x: Signal) -> Signal:
        x = net.activation(net.batch_norm(net.conv(x, 8, 3, pad=1)))
        x = net.quantize(
            net.add("Relu", net.batch_norm(net.conv(x, 8, 3, stride=2))), net.bits.activations, 1.5, signed=False
        )
        return net.batch_norm(net.dense(net.add("Flatten", x), 10))

    return _model("convnet", widths, True, (3, 11, 11), body)
