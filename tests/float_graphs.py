"""Seeded random float networks, faults to plant in them, and a device that rounds every single operation."""

import copy
import math
from functools import reduce

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

from accelcheck.models.writer import Writer

TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "float32": np.float32, "float64": np.float64}
TOKENS = 6


class Network(Writer):
    """Every tensor between its blocks has the shape (1, TOKENS, width)."""

    def __init__(self, dtype, rng):
        super().__init__()
        self.dtype, self.rng, self.width = dtype, rng, int(rng.choice([8, 24, 64]))

    def number(self, value):
        return self.constant(value, self.dtype)

    def weights(self, *shape, terms):
        return self.number(self.rng.normal(0, 1.3 / math.sqrt(terms), shape))

    def dense(self, x):
        sums = self.node("MatMul", x, self.weights(self.width, self.width, terms=self.width))
        return self.node("Add", sums, self.number(self.rng.normal(0, 0.3, self.width)))

    def activated(self, x):
        return self.node(str(self.rng.choice(["Relu", "Tanh", "Sigmoid", "LeakyRelu"])), self.dense(x))

    def residual(self, x):
        return self.node("Add", x, self.dense(self.node("Relu", x)))

    def convolved(self, x):
        kernel = self.weights(self.width, self.width, 3, terms=3 * self.width)
        y = self.node("Conv", self.node("Transpose", x, perm=[0, 2, 1]), kernel, pads=[1, 1])
        return self.node("Transpose", y, perm=[0, 2, 1])

    def normalized(self, x):
        gain, bias = (self.number(self.rng.normal(mean, 0.2, self.width)) for mean in (1, 0))
        return self.node("LayerNormalization", self.dense(x), gain, bias)

    def centred(self, x):
        x = self.dense(x)
        return self.node("Sub", x, self.node("ReduceMean", x, self.constant([2], np.int64)))

    def attended(self, x):
        scores = self.node("MatMul", self.dense(x), self.node("Transpose", self.dense(x), perm=[0, 2, 1]))
        scores = self.node("Mul", scores, self.number(0.5 / math.sqrt(self.width)))
        masked = self.node("Add", scores, self.number(np.triu(np.full((TOKENS, TOKENS), -1e4), 1)))
        return self.node("Add", x, self.node("MatMul", self.node("Softmax", masked), x))

    def gated(self, x):
        return self.node("Mul", self.dense(x), self.node("Sigmoid", x))

    def squeezed(self, x):
        """Through float8 and back."""
        small = self.node("Cast", self.dense(x), to=onnx.TensorProto.FLOAT8E4M3FN)
        return self.node("Cast", small, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)))


BLOCKS = ("activated", "residual", "convolved", "normalized", "centred", "attended", "gated")


def random_network(kind, seed):
    """`kind` is one of TYPES, or "float8" for float32 with one tensor in float8. It has from 1 to 8 blocks."""
    rng = np.random.default_rng(seed)
    net = Network(TYPES.get(kind, np.float32), rng)
    x = net.input("x", (1, TOKENS, net.width), net.dtype)
    blocks = list(rng.choice(BLOCKS, rng.integers(1, 9)))
    if kind == "float64":
        # ONNX takes a normalisation's statistics in float32, which would hide the faults that float64 can show.
        blocks = ["centred" if block == "normalized" else block for block in blocks]
    if kind == "float8":
        blocks[rng.integers(len(blocks))] = "squeezed"
    for block in blocks:
        x = getattr(net, block)(x)
    if last := rng.choice(["", "", "Softmax", "Relu"]):
        x = net.node(str(last), x)
    return net.model({x: (1, TOKENS, net.width)}, 22, net.dtype)


def _scaled(weights, size, rng):
    return weights * (1 + size)


def _noisy(weights, size, rng):
    return weights * (1 + size * rng.choice([-1, 1], weights.shape))


def _one_channel(weights, size, rng):
    """As large, over the layer, as the others."""
    weights[rng.integers(len(weights))] *= 1 + size * math.sqrt(len(weights))
    return weights


def _one_weight(weights, size, rng):
    weights.flat[rng.integers(weights.size)] += size * np.linalg.norm(weights)
    return weights


FAULTS = {"scaled": _scaled, "noisy": _noisy, "one channel": _one_channel, "one weight": _one_weight}


def with_fault(proto, fault, size, rng):
    """A copy in which the weights of one layer are off by the share `size`."""
    faulty = copy.deepcopy(proto)
    names = {node.input[1] for node in proto.graph.node if node.op_type in ("MatMul", "Conv")}
    layers = [tensor for tensor in faulty.graph.initializer if tensor.name in names]
    tensor = layers[rng.integers(len(layers))]
    weights = numpy_helper.to_array(tensor)
    changed = FAULTS[fault](weights.astype(np.float64), size, rng)
    tensor.CopyFrom(numpy_helper.from_array(changed.astype(weights.dtype), tensor.name))
    return faulty


def _total(x):
    """Along the last axis, one term after another."""
    return reduce(np.add, np.moveaxis(x, -1, 0))[..., None]


def _matmul(a, b):
    return reduce(np.add, (a[..., k, None] * b[..., None, k, :] for k in range(a.shape[-1])))


def _conv(x, kernel, pads):
    padded = np.pad(x, [(0, 0), (0, 0), pads])
    windows = np.concatenate([padded[:, :, k : k + x.shape[2]] for k in range(3)], 1)
    return _matmul(np.concatenate(list(np.moveaxis(kernel, 2, 0)), 1), windows)


def _softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers * (x.dtype.type(1) / _total(powers))


def _layer_norm(x, gain, bias):
    """As ONNX defines it: with the variance in one pass, in at least float32."""
    wide = x.astype(np.float64 if x.dtype == np.float64 else np.float32)
    mean, square = _total(wide) / x.shape[-1], _total(wide * wide) / x.shape[-1]
    return ((wide - mean) / np.sqrt(square - mean * mean + np.float32(1e-5))).astype(x.dtype) * gain + bias


def _cast(x, to):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(to)
    return (x.clip(-448, 448) if dtype.itemsize == 1 else x).astype(dtype)


_OPERATORS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "MatMul": _matmul,
    "Conv": _conv,
    "Relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "LeakyRelu": lambda x: np.where(x < 0, x * x.dtype.type(np.float32(0.01)), x),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: x.dtype.type(1) / (x.dtype.type(1) + np.exp(-x)),
    "Softmax": _softmax,
    "LayerNormalization": _layer_norm,
    "ReduceMean": lambda x, axes: _total(x) / x.dtype.type(x.shape[-1]),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Cast": _cast,
}


def rounding_every_step(proto, x):
    """All tensors by name, as the least accurate of correct devices computes them: even its sums are in their type."""
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer} | {"x": x}
    with np.errstate(all="ignore"):
        for node in proto.graph.node:
            attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
            values[node.output[0]] = _OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
    return values
