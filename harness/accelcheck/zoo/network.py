"""Writes seeded QONNX networks layer by layer, calibrating each on random frames so that it uses its range."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from accelcheck.golden import operators
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Value, real
from accelcheck.models.catalog import Bits
from accelcheck.models.writer import Writer

_OPSET = 13
# Activations span this many standard deviations on each side before they clip.
_DEVIATIONS = 2.0


@dataclass(frozen=True)
class Signal:
    """A tensor, and its value on the calibration frames."""

    name: str
    sample: Value

    @property
    def channels(self) -> int:
        return self.sample.shape[1]


class _CountingWriter(Writer):
    """Numbers each operator's nodes apart, as exporters do: MatMul_0, MatMul_1."""

    def node_name(self, op: str) -> str:
        return f"{op}_{sum(node.op_type == op for node in self.nodes)}"


class Network:
    def __init__(self, name: str, bits: Bits, frame_shape: tuple[int, ...], calibration_frames: int) -> None:
        self.name, self.bits = name, bits
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.writer = _CountingWriter()
        samples = self.rng.random((calibration_frames, *frame_shape), np.float32)
        self.input = Signal(self.writer.input("input", (1, *frame_shape)), samples)

    def constant(self, value: Any, dtype: type[np.generic] = np.float32) -> Signal:
        array = np.asarray(value, dtype)
        return Signal(self.writer.constant(array, dtype), array)

    def add(self, op: str, *inputs: Signal, **attributes: Any) -> Signal:
        names = tuple(each.name for each in inputs)
        output = self.writer.node(op, *names, **attributes)
        if op == "Flatten":
            op, attributes = "View", {"shape": (len(real(inputs[0].sample)), -1)}
        written = self.writer.nodes[-1]
        node = Node(written.name, op, names, (output,), attributes, _OPSET, written)
        return Signal(output, operators.apply(node, [each.sample for each in inputs])[0])

    def quantize(
        self, x: Signal, bits: int, peak: Array | float, *, signed: bool = True, narrow: bool = False
    ) -> Signal:
        """Quantize so that the largest code stands for about `peak`."""
        if bits == 1 and signed:
            return self.add("BipolarQuant", x, self.constant(peak / 2))
        scale = self.constant(peak / (2 ** (bits - signed) - 0.5))
        operands = (x, scale, self.constant(0), self.constant(bits))
        return self.add("Quant", *operands, signed=int(signed), narrow=int(narrow), rounding_mode="ROUND")

    def activation(self, x: Signal) -> Signal:
        return self.quantize(x, self.bits.activations, _DEVIATIONS)

    def weights(self, shape: tuple[int, ...], output_axis: int) -> Signal:
        """Uniform random weights, with a scale for each output channel."""
        peaks = self.rng.uniform(0.5, 1.0, [size if axis == output_axis else 1 for axis, size in enumerate(shape)])
        values = (self.rng.random(shape, np.float32) * 2 - 1) * peaks.astype(np.float32)
        return self.quantize(self.constant(values), self.bits.weights, peaks, narrow=True)

    def dense(self, x: Signal, outputs: int) -> Signal:
        return self.add("MatMul", x, self.weights((x.channels, outputs), output_axis=1))

    def conv(self, x: Signal, filters: int, kernel: int, *, stride: int = 1, pad: int = 0, groups: int = 1) -> Signal:
        weights = self.weights((filters, x.channels // groups, kernel, kernel), output_axis=0)
        attributes = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4, "group": groups}
        return self.add("Conv", x, weights, dilations=[1, 1], **attributes)

    def batch_norm(self, x: Signal) -> Signal:
        """Normalises to the calibration frames. A quarter of the gains are negative, as they are after training."""
        sample = np.moveaxis(real(x.sample), 1, -1).reshape(-1, x.channels)
        gain = self.rng.uniform(0.8, 1.2, x.channels) * self.rng.choice([1, 1, 1, -1], x.channels)
        # Rounded, so that the file does not depend on the order in which this machine sums.
        mean, variance = (np.round(each, 4) for each in (sample.mean(0), sample.var(0)))
        parameters = (gain, self.rng.normal(0, 0.1, x.channels), mean, variance + 1e-3)
        return self.add("BatchNormalization", x, *map(self.constant, parameters))

    def finish(self, output: Signal) -> onnx.ModelProto:
        proto = self.writer.model({output.name: (1, *output.sample.shape[1:])}, _OPSET)
        proto.graph.name = self.name
        return proto
