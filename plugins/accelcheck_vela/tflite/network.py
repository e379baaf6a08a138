"""Builds quantized TFLite networks layer by layer, with seeded weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from accelcheck_tflite.runtime import schema
from accelcheck_vela.tflite.writer import Writer

_RANGE = 4.0


@dataclass(frozen=True)
class Map:
    """An activation, NHWC where it has four axes."""

    number: int
    shape: tuple[int, ...]
    scale: float
    zero_point: int = 0


class Network:
    """Activations are `dtype`, int8 or int16, and weights int8.

    >>> net = Network()
    >>> content = net.finish(net.softmax(net.dense(net.conv(net.input(16, 16, 3), 8, 3), 10)))
    """

    def __init__(self, dtype: str = "int8", seed: int = 0) -> None:
        self.dtype, self.rng, self.writer = np.dtype(dtype), np.random.default_rng(seed), Writer()
        self._steps, self._count = 2 ** (8 * self.dtype.itemsize - 1), 0

    def input(self, *shape: int) -> Map:
        scale = _RANGE / self._steps
        return Map(self.writer.input(self._name("input"), (1, *shape), self.dtype, scale=scale), (1, *shape), scale)

    def finish(self, *outputs: Map) -> bytes:
        return self.writer.finish([each.number for each in outputs])

    def _name(self, kind: str) -> str:
        self._count += 1
        return f"{kind.lower()}_{self._count}"

    def _layer(
        self, kind: str, inputs: Sequence[Map | int], shape: Sequence[int], like: Map, options: str = "", **values: Any
    ) -> Map:
        """The result has the scale and zero point of `like`."""
        y = self.writer.tensor(self._name(kind), shape, self.dtype, like.scale, like.zero_point)
        numbers = [each.number if isinstance(each, Map) else each for each in inputs]
        self.writer.operator(kind, numbers, y, options, **values)
        return Map(y, tuple(shape), like.scale, like.zero_point)

    def _integers(self, values: Any) -> int:
        return self.writer.constant(self._name("constant"), np.array(values, np.int32))

    def _parameters(self, x: Map, shape: Sequence[int], axis: int = 0) -> tuple[int, int, Map]:
        """Weights and a bias that keep the activations' spread, and the quantization of the result."""
        count = shape[axis]
        scales = np.full(1 if len(shape) == 2 else count, math.sqrt(6 * count / math.prod(shape)) / 127)
        codes = self.rng.integers(-127, 127, shape, np.int8, endpoint=True)
        weights = self.writer.constant(self._name("weights"), codes, scale=scales, axis=axis)
        sums = np.float32(x.scale) * scales.astype(np.float32)
        offsets = np.rint(self.rng.uniform(-0.3, 0.3, count) / sums).astype(
            np.int32 if self._steps == 128 else np.int64
        )
        return weights, self.writer.constant(self._name("bias"), offsets, scale=sums), self._fresh

    @property
    def _fresh(self) -> Map:
        return Map(-1, (), _RANGE / self._steps)

    def conv(
        self,
        x: Map,
        filters: int | None,
        kernel: int | tuple[int, int],
        stride: int = 1,
        *,
        dilation: int = 1,
        same: bool = True,
        relu: bool = True,
    ) -> Map:
        """With no `filters`, a depthwise convolution."""
        sizes, depth = (kernel, kernel) if isinstance(kernel, int) else kernel, x.shape[3]
        area, options = _sliding(x, [(size - 1) * dilation + 1 for size in sizes], stride, same)
        options |= {"dilationHFactor": dilation, "dilationWFactor": dilation, "fusedActivationFunction": int(relu)}
        if filters is None:
            weights, bias, like = self._parameters(x, (1, *sizes, depth), axis=3)
            table, options["depthMultiplier"] = "DepthwiseConv2DOptions", 1
            return self._layer("DEPTHWISE_CONV_2D", [x, weights, bias], (*area, depth), like, table, **options)
        weights, bias, like = self._parameters(x, (filters, *sizes, depth))
        return self._layer("CONV_2D", [x, weights, bias], (*area, filters), like, "Conv2DOptions", **options)

    def transposed_conv(self, x: Map, filters: int, kernel: int) -> Map:
        """Doubles the height and the width."""
        shape = (1, 2 * x.shape[1], 2 * x.shape[2], filters)
        weights, bias, like = self._parameters(x, (filters, kernel, kernel, x.shape[3]))
        inputs = [self._integers(shape), weights, x.number, bias]
        return self._layer("TRANSPOSE_CONV", inputs, shape, like, "TransposeConvOptions", strideH=2, strideW=2)

    def dense(self, x: Map, outputs: int) -> Map:
        x = x if len(x.shape) == 2 else self.reshape(x, (1, math.prod(x.shape)))
        weights, bias, like = self._parameters(x, (outputs, x.shape[1]))
        return self._layer("FULLY_CONNECTED", [x, weights, bias], (x.shape[0], outputs), like, "FullyConnectedOptions")

    def pool(self, x: Map, kind: str, kernel: int | tuple[int, int], stride: int, *, same: bool = False) -> Map:
        """`kind` is MAX or AVERAGE."""
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        area, options = _sliding(x, (height, width), stride, same)
        options |= {"filterHeight": height, "filterWidth": width}
        return self._layer(f"{kind}_POOL_2D", [x], (*area, x.shape[3]), x, "Pool2DOptions", **options)

    def mean(self, x: Map) -> Map:
        inputs = [x.number, self._integers([1, 2])]
        return self._layer("MEAN", inputs, (1, 1, 1, x.shape[3]), x, "ReducerOptions", keepDims=True)

    def binary(self, kind: str, x: Map, y: Map) -> Map:
        """`kind` is ADD, SUB or MUL."""
        shape, general = np.broadcast_shapes(x.shape, y.shape), {} if kind == "MUL" else {"potScaleInt16": False}
        return self._layer(kind, [x, y], shape, self._fresh, f"{kind.title()}Options", **general)

    def sigmoid(self, x: Map) -> Map:
        return self._layer("LOGISTIC", [x], x.shape, self._fraction)

    def tanh(self, x: Map) -> Map:
        return self._layer("TANH", [x], x.shape, Map(-1, (), 1 / self._steps))

    def leaky_relu(self, x: Map) -> Map:
        return self._layer("LEAKY_RELU", [x], x.shape, x, "LeakyReluOptions", alpha=0.1)

    def softmax(self, x: Map) -> Map:
        return self._layer("SOFTMAX", [x], x.shape, self._fraction, "SoftmaxOptions", beta=1.0)

    @property
    def _fraction(self) -> Map:
        return Map(-1, (), 1 / 256, -128) if self._steps == 128 else Map(-1, (), 1 / self._steps)

    def reshape(self, x: Map, shape: Sequence[int]) -> Map:
        return self._layer("RESHAPE", [x, self._integers(shape)], shape, x, "ReshapeOptions", newShape=list(shape))

    def concatenate(self, maps: Sequence[Map], axis: int) -> Map:
        """The maps must share their scale and zero point."""
        shape = list(maps[0].shape)
        shape[axis] = sum(each.shape[axis] for each in maps)
        return self._layer("CONCATENATION", maps, shape, maps[0], "ConcatenationOptions", axis=axis)

    def pad(self, x: Map, sides: Sequence[Sequence[int]]) -> Map:
        shape = [size + sum(pair) for size, pair in zip(x.shape, sides, strict=True)]
        return self._layer("PAD", [x, self._integers(sides)], shape, x, "PadOptions")

    def slice(self, x: Map, start: Sequence[int], shape: Sequence[int]) -> Map:
        return self._layer("SLICE", [x, self._integers(start), self._integers(shape)], shape, x, "SliceOptions")

    def transpose(self, x: Map, order: Sequence[int]) -> Map:
        shape = [x.shape[axis] for axis in order]
        return self._layer("TRANSPOSE", [x, self._integers(order)], shape, x, "TransposeOptions")

    def tile(self, x: Map, times: Sequence[int]) -> Map:
        shape = [size * count for size, count in zip(x.shape, times, strict=True)]
        return self._layer("TILE", [x, self._integers(times)], shape, x, "TileOptions")

    def doubled(self, x: Map, *, bilinear: bool, half_pixel: bool = False) -> Map:
        shape = (1, 2 * x.shape[1], 2 * x.shape[2], x.shape[3])
        kind = "RESIZE_BILINEAR" if bilinear else "RESIZE_NEAREST_NEIGHBOR"
        table = f"{kind.title().replace('_', '')}Options"
        return self._layer(kind, [x, self._integers(shape[1:3])], shape, x, table, halfPixelCenters=half_pixel)

    def cpu_only(self, x: Map) -> Map:
        """An operator that no Ethos-U takes, which splits the command stream in two."""
        inputs = [x.number, self._integers([1, 1]), self._integers([[0, 0], [0, 0]])]
        return self._layer("SPACE_TO_BATCH_ND", inputs, x.shape, x, "SpaceToBatchNDOptions")


def _sliding(x: Map, reach: Sequence[int], stride: int, same: bool) -> tuple[list[int], dict[str, Any]]:
    sizes = [-(-(size - (0 if same else each - 1)) // stride) for size, each in zip(x.shape[1:3], reach, strict=True)]
    padding = schema().Padding.SAME if same else schema().Padding.VALID
    return [x.shape[0], *sizes], {"padding": padding, "strideH": stride, "strideW": stride}
