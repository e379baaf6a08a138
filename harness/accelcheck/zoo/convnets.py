"""CNV, a small residual network and a small MobileNet-style one."""

from collections.abc import Callable
from functools import partial

import onnx

from accelcheck.models.catalog import Bits
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.zoo.network import Network, Signal


def _layer(net: Network, x: Signal, filters: int, kernel: int, **attributes: int) -> Signal:
    return net.activation(net.batch_norm(net.conv(x, filters, kernel, **attributes)))


def _cnv(net: Network, x: Signal) -> Signal:
    for filters in (64, 128, 256):
        x = _layer(net, _layer(net, x, filters, 3), filters, 3)
        if filters < 256:
            x = net.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], pads=[0] * 4)
    x = net.add("Flatten", x)
    for _ in range(2):
        x = net.activation(net.batch_norm(net.dense(x, 512)))
    return x


def _averaged(net: Network, x: Signal) -> Signal:
    return net.add("Flatten", net.activation(net.batch_norm(net.add("GlobalAveragePool", x))))


def _resnet(net: Network, x: Signal) -> Signal:
    x = _layer(net, x, 16, 3, pad=1)
    for filters, stride in ((16, 1), (32, 2)):
        skip = x if stride == 1 else _layer(net, x, filters, 1, stride=stride)
        x = _layer(net, _layer(net, x, filters, 3, pad=1, stride=stride), filters, 3, pad=1)
        x = net.activation(net.batch_norm(net.add("Add", x, skip)))
    return _averaged(net, x)


def _mobilenet(net: Network, x: Signal) -> Signal:
    x = _layer(net, x, 8, 3, pad=1, stride=2)
    for filters, stride in ((16, 1), (32, 2)):
        x = _layer(net, x, x.channels, 3, pad=1, stride=stride, groups=x.channels)
        x = net.batch_norm(net.conv(x, filters, 1))
        x = net.quantize(net.add("Relu", x), net.bits.activations, 1.5, signed=False)
    return _averaged(net, x)


def _model(topology: str, size: int, body: Callable[[Network, Signal], Signal], bits: Bits) -> OnnxModel:
    name = f"{topology}-{bits}"

    def write() -> onnx.ModelProto:
        net = Network(name, bits, (3, size, size), calibration_frames=32)
        pixels = net.quantize(net.add("Sub", net.add("Mul", net.input, net.constant(2)), net.constant(1)), 8, 1.0)
        return net.finish(net.batch_norm(net.dense(body(net, pixels), 10)))

    return OnnxModel(name, write)


cnv = partial(_model, "cnv", 32, _cnv)
resnet = partial(_model, "resnet", 16, _resnet)
mobilenet = partial(_model, "mobilenet", 32, _mobilenet)
