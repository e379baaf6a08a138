"""Small QONNX models for the built-in compiler: written by hand, or drawn from a seed."""

import math

import numpy as np
import onnx

from accelcheck import Bench
from accelcheck.ir.frames import random_values
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.writer import Writer
from accelcheck.operators import Window
from accelcheck.sizing.trials import Trials, steady_interval

ROUNDING_MODES = ("ROUND", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN")


def depths(depth):
    """A config that gives every FIFO this depth, so that nothing is sized."""
    return {"Defaults": {"depth": depth}}


def compiled(model, config=None, **options):
    """With wires for FIFOs unless a config is given, which needs no simulator."""
    return Bench("pynq").compile(model, config=depths(0) if config is None else config, **options)


def trials_of(build):
    return Trials(build.graph, build.bench.new_folder("trials"), "native", {})


def interval_at(trials, found, frames=40):
    outcome = trials.run(found, trials.plan(frames))
    return steady_interval(outcome.completions) if outcome.ending == "finished" else np.inf


class Sketch(Writer):
    """A model may hold many unconnected parts, each with its own input and output, so that they share one build."""

    def __init__(self):
        super().__init__()
        self.types = {}

    def typed(self, kind, *shape, dtype=np.float32):
        name = self.input(f"in{len(self.inputs)}", (1, *shape), dtype)
        self.types[name] = kind
        return name

    def quant(self, x, bits, scale=1.0, zero=0, signed=1, narrow=0, mode="ROUND"):
        operands = map(self.constant, (scale, zero, bits))
        return self.node("Quant", x, *operands, signed=int(signed), narrow=int(narrow), rounding_mode=mode)

    def thresholds(self, x, *limits, dtype=np.float32):
        return self.node("MultiThreshold", x, self.constant([limits], dtype), out_dtype="UINT4")

    def matmul(self, x, weights, bits=8):
        return self.node("MatMul", x, self.quant(self.constant(weights), bits))

    def conv(self, x, weights, *bias, scale=1.0, **attributes):
        weights = self.quant(self.constant(weights * np.asarray(scale)), 4, scale)
        return self.node("Conv", x, weights, *map(self.constant, bias), **attributes)

    def proto(self, *outputs):
        proto = self.model({}, opset=22)
        proto.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in outputs)
        for name, kind in self.types.items():
            note = proto.graph.quantization_annotation.add(tensor_name=name)
            note.quant_parameter_tensor_names.add(key="finn_datatype", value=kind)
        return proto

    def finish(self, *outputs):
        proto = self.proto(*outputs)
        return OnnxModel("sketch", lambda: proto)


def assert_all_in_hardware(build):
    """What the host does is not tested. It may only take the zero point off an input."""
    inputs = build.model.graph.inputs
    firsts = {
        node.name for node in build.model.graph.nodes if node.op == "DequantizeLinear" and node.inputs[0] in inputs
    }
    assert set(build.details["host_nodes"]) <= firsts


def assert_cases(cases, frames, **options):
    """Runs the cases as one design. Each takes a Sketch, and returns its output, its inputs and its right result."""
    net = Sketch()
    outputs, inputs, right = zip(*(case(net) for case in cases.values()), strict=True)
    model, arrays = net.finish(*outputs), [array for each in inputs for array in each]
    given = {
        port.name: np.broadcast_to(array, (frames, *port.frame_shape)).astype(port.dtype)
        for port, array in zip(model.inputs, arrays, strict=True)
    }
    build = compiled(model)
    run = build.run(inputs=given, **options)
    for case, name, values in zip(cases, outputs, map(np.asarray, right), strict=True):
        expected = values if values.ndim == run.outputs[name].ndim else np.stack([values] * frames)
        np.testing.assert_array_equal(run.outputs[name], expected, err_msg=case)
    run.assert_matches_golden()
    assert_all_in_hardware(build)
    return run


class RandomNetwork(Sketch):
    """A chain of the named layers with random shapes and widths. Each quantizer is fitted to sample frames."""

    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sample(self, x):
        """From uniform frames, so that a seed's network does not change with the harness's stimulus."""
        model, rng = self.finish(x), np.random.default_rng(0)
        frames = {
            port.name: random_values(port, 8, rng) if port.values else rng.random((8, *port.frame_shape), np.float32)
            for port in model.inputs
        }
        return model.evaluate(frames)[x]

    def shape(self, x):
        return self.finish(x).graph.tensors[x].frame_shape

    def start(self, rank):
        shape = [self.pick(2, 3, 4, 6), *self.rng.integers(3, 9, rank).tolist()] if rank else [self.pick(5, 12, 24)]
        if self.pick(True, False):
            return self.typed(self.pick("UINT8", "INT3", "BIPOLAR", "BINARY", "TERNARY", "FIXED<6,2>"), *shape)
        x = self.input(f"in{len(self.inputs)}", (1, *shape))
        return self.pick(self.activation, self.qdq)(x)

    def _by_channel(self, values, rank):
        return np.reshape(values, (-1, *[1] * (rank - 2)))

    def _spread(self, x):
        return float(np.abs(self.sample(x)).max()) or 1.0

    def activation(self, x, by_channel=False):
        bits, signed = self.pick(1, 2, 2, 3, 4, 5), self.pick(0, 1, 1)
        scale = self._spread(x) / 2**bits
        if by_channel:
            channels, *size = self.shape(x)
            scale = scale * self._by_channel(self.rng.uniform(0.7, 1.3, channels), len(size) + 2)
        if bits == 1 and signed:
            return self.pick(
                lambda: self.quant(x, 1, scale), lambda: self.node("BipolarQuant", x, self.constant(scale))
            )()
        zero, narrow = self.pick(0, 0, 1) * (bits > 1), self.pick(0, 1) * (bits > 1)
        return self.quant(x, bits, scale, zero, signed, narrow, self.pick(*ROUNDING_MODES))

    def qdq(self, x):
        kind, zero = self.pick((np.int8, -3), (np.int8, 0), (np.uint8, 120))
        clipped = self.pick(True, False)
        scale = self.constant(self._spread(x) / (8 if clipped else 100))
        x = self.node("QuantizeLinear", x, scale, point := self.constant(zero, kind))
        x = self.node("Clip", x, self.constant(zero - 7, kind), self.constant(zero + 8, kind)) if clipped else x
        return self.node("DequantizeLinear", x, scale, point)

    def normalized(self, x):
        """Some gains are negative, and now and then one is zero."""
        sample = self.sample(x)
        sample = np.moveaxis(sample, 1, -1).reshape(-1, sample.shape[1])
        gain = self.rng.choice([1.1, 0.9, -1.0, 0.0], sample.shape[1], p=[0.4, 0.3, 0.25, 0.05])
        operands = gain, self.rng.normal(0, 0.1, len(gain)), sample.mean(0), sample.var(0) + 1e-3
        return self.node("BatchNormalization", x, *map(self.constant, operands))

    def requantized(self, x):
        x = self.normalized(x)
        if op := self.pick(None, None, None, "Relu", "LeakyRelu", "Tanh"):
            x = self.node(op, x)
        return self.pick(self.activation, self.activation, self.activation, self.qdq)(x)

    def weights(self, shape, output_axis):
        bits, values = self.pick(1, 2, 2, 3, 4, 8), self.rng.uniform(-1, 1, shape)
        scales = [size if axis == output_axis else 1 for axis, size in enumerate(shape)]
        scale = self.rng.uniform(0.8, 1.2, self.pick(scales, ())) / 2 ** (bits - 1)
        if bits == 8:
            codes = self.constant(values * 127, np.int8)
            return self.node("DequantizeLinear", codes, self.constant(np.squeeze(scale)), axis=output_axis)
        return self.quant(self.constant(values), bits, scale, self.pick(0, 0, 1) * (bits > 2), narrow=self.pick(0, 1))

    def _bias(self, count):
        return self.pick([], [self.constant(self.rng.normal(0, 0.3, count))])

    def _window(self, size, pool=False):
        rank = len(size)
        while True:
            kernel, stride, dilation = (
                self.rng.choice(each, 2).tolist() for each in ([1, 2, 3], [1, 1, 2, 3], [1, 1, 2])
            )
            pads = self.pick([0] * 4, self.rng.integers(0, 3, 4).tolist(), "same_upper", "same_lower")
            ceil_mode = pool and not isinstance(pads, str) and self.pick(False, True)
            window = Window.of((size[0], size[-1]), kernel, pads, stride, dilation, ceil_mode)
            if all(window.output_size) and (window.always_sees_input or not pool):
                break
        attributes = {"kernel_shape": kernel[:rank], "strides": stride[:rank], "dilations": dilation[:rank]}
        attributes |= (
            {"auto_pad": pads.upper()} if isinstance(pads, str) else {"pads": pads[:rank] + pads[2 : 2 + rank]}
        )
        return attributes | ({"ceil_mode": 1} if ceil_mode else {})

    def _convolved(self, x, groups, filters, attributes):
        weights = self.weights((filters, self.shape(x)[0] // groups, *attributes["kernel_shape"]), 0)
        return self.requantized(self.node("Conv", x, weights, *self._bias(filters), group=groups, **attributes))

    def plain(self, x):
        return self._convolved(x, 1, self.pick(2, 4, 6), self._window(self.shape(x)[1:]))

    def grouped(self, x):
        channels, *size = self.shape(x)
        groups = self.pick(*(count for count in range(2, channels + 1) if channels % count == 0))
        return self._convolved(x, groups, 2 * groups, self._window(size))

    def depthwise(self, x):
        channels, *size = self.shape(x)
        x = self.activation(self.normalized(x), by_channel=True) if self.pick(True, False) else x
        return self._convolved(x, channels, channels, self._window(size))

    def max_pool(self, x):
        x = self.normalized(x) if (late := self.pick(True, False)) else x
        x = self.node("MaxPool", x, **self._window(self.shape(x)[1:], pool=True))
        return self.activation(x) if late else x

    def average_pool(self, x):
        attributes = self._window(self.shape(x)[1:], pool=True)
        return self.requantized(self.node("AveragePool", x, count_include_pad=self.pick(0, 1), **attributes))

    def global_pool(self, x):
        return self.requantized(self.node(self.pick("GlobalAveragePool", "GlobalMaxPool"), x))

    def pad(self, x):
        rank = len(self.shape(x)) - 1
        pads = np.pad(self.rng.integers(0, 3, (2, rank)), [(0, 0), (2, 0)]).ravel()
        return self.activation(self.node("Pad", x, self.constant(pads, np.int64)))

    def trunc(self, x):
        scale, mode = self._spread(x) / 32, self.pick("FLOOR", "CEIL", "ROUND")
        operands = self.pick((scale, 0, 6, 3), (scale, 0, 6, 8 * scale, 3))
        return self.node("Trunc", self.quant(x, 6, scale), *map(self.constant, operands), rounding_mode=mode)

    def transpose(self, x):
        return self.node("Transpose", x, perm=[0, *(1 + self.rng.permutation(len(self.shape(x)))).tolist()])

    def reshape(self, x):
        """Into an image of another shape, so that elements move between pixels and channels."""
        count = math.prod(self.shape(x))
        channels = self.pick(*[each for each in range(2, count + 1) if count % each == 0][:3])
        return self.node("Reshape", x, self.constant([1, channels, count // channels], np.int64))

    def dense(self, x):
        x, outputs = self.node("Flatten", x), self.pick(4, 6, 10)
        if self.pick(True, False):
            return self.requantized(self.node("MatMul", x, self.weights((self.shape(x)[0], outputs), 1)))
        weights = self.weights((outputs, self.shape(x)[0]), 0)
        return self.requantized(self.node("Gemm", x, weights, *self._bias(outputs), transB=1))

    def _arm(self, x):
        channels, *size = self.shape(x)
        if not size:
            return self.requantized(self.node("MatMul", x, self.weights((channels, channels), 1)))
        return self._convolved(
            x, 1, channels, {"kernel_shape": [self.pick(1, 3)] * len(size), "auto_pad": "SAME_UPPER"}
        )

    def residual(self, x):
        return self.requantized(self.node(self.pick("Add", "Add", "Sub"), x, self._arm(x)))

    def concat(self, x):
        parts = [x, self._arm(x), *self.pick([], [x])]
        return self.requantized(self.node("Concat", *parts, axis=int(self.rng.integers(1, len(self.shape(x)) + 1))))

    def top1(self, x):
        x = self.node("Flatten", x)
        x = self.node("MatMul", x, self.quant(self.constant(self.rng.integers(-4, 4, (self.shape(x)[0], 6))), 3))
        x = self.pick(lambda: x, lambda: self.node("Mul", x, self.constant(0.25)))()
        if self.pick(True, False):
            return self.node("ArgMax", x, axis=1)
        self.node("TopK", x, self.constant([1], np.int64))
        self.nodes[-1].output.append(indices := f"{self.nodes[-1].name}_indices")
        return indices

    def chain(self, rank, layers):
        x = self.start(rank)
        for layer in layers:
            x = getattr(self, layer)(x)
        return x
