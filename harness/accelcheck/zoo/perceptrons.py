"""TFC, SFC and LFC: 28x28 inputs, three hidden layers of 64, 256 or 1024, and ten outputs."""

from functools import partial

import onnx

from accelcheck.models.catalog import Bits
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.zoo.network import Network


def _perceptron(topology: str, width: int, bits: Bits) -> OnnxModel:
    name = f"{topology}-{bits}"

    def write() -> onnx.ModelProto:
        net = Network(name, bits, (1, 28, 28), calibration_frames=128)
        x = net.add("Sub", net.add("Mul", net.add("Flatten", net.input), net.constant(2)), net.constant(1))
        x = net.quantize(x, bits.activations, 1.0)
        for _ in range(3):
            x = net.activation(net.batch_norm(net.dense(x, width)))
        return net.finish(net.batch_norm(net.dense(x, 10)))

    return OnnxModel(name, write)


tfc = partial(_perceptron, "tfc", 64)
sfc = partial(_perceptron, "sfc", 256)
lfc = partial(_perceptron, "lfc", 1024)
