"""Writes what the operator builders describe as TFLite: NHWC, with integer inputs and outputs where quantized."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck import Unsupported
from accelcheck.models import Model
from accelcheck.operators import Constant, Numbers, Operator, OperatorModel, Quantization, Window
from accelcheck_tflite.model import TfliteModel
from accelcheck_tflite.runtime import schema
from accelcheck_vela.tflite.writer import Writer

_BINARY = {"add": "ADD", "sub": "SUB", "mul": "MUL", "max": "MAXIMUM", "min": "MINIMUM"}
_UNARY = {"relu": "RELU", "sigmoid": "LOGISTIC", "tanh": "TANH"}
_BY_CHANNEL = ("bias_add", "add_3d", "add_4d")


def as_tflite(model: Model) -> TfliteModel:
    """A TFLite model as it is, or the TFLite form of what an operator builder made."""
    if isinstance(model, TfliteModel):
        return model
    if not isinstance(model, OperatorModel):
        raise Unsupported(f"{model.path or model.name} is not a TFLite model")
    content = _OperatorWriter(model.operator, model.numbers).write()
    return TfliteModel(model.name, lambda: content)


def channels_last(array: NDArray[Any], rank: int) -> NDArray[Any]:
    """An array that broadcasts against an NCHW map of `rank` axes, for the same map in NHWC."""
    array = array.reshape((1,) * (rank - array.ndim) + array.shape)
    return np.moveaxis(array, 1, -1)


def _is_depthwise(operator: Operator) -> bool:
    return operator.groups == operator.input_shape[1] > 1


def weights_layout(operator: Operator, weights: NDArray[Any]) -> NDArray[Any]:
    """The builder's weights with their axes as TFLite has them."""
    return weights.transpose(1, 2, 3, 0) if _is_depthwise(operator) else np.moveaxis(weights, 1, -1)


def _folds_bias(operator: Operator) -> bool:
    """TFLite's converter folds a constant bias for each channel into the layer. Any other is an ADD."""
    return operator.bias == "bias_add" or (operator.bias in _BY_CHANNEL and operator.bias_from != "input")


def rounds_as_described(operator: Operator) -> bool:
    """Whether the TFLite form has the builder's quantizers and no others, so that the builder's golden model holds."""
    if operator.bits is None:
        return True
    if operator.bias != "none" and (not _folds_bias(operator) or operator.bias_from == "input"):
        return False
    own_scales = {operator.kind, operator.activation} & {"sigmoid", "tanh", "max", "min"}
    return not own_scales and not (operator.bits == 16 and operator.has_weights)


def _shape(nchw: Sequence[int]) -> tuple[int, ...]:
    return (nchw[0], *nchw[2:], nchw[1])


def _output_quantization(operator: Operator, numbers: Numbers) -> Quantization | None:
    """TFLite fixes the output scale of some operators, whatever the builder chose."""
    last = operator.kind if operator.activation == "none" else operator.activation
    if numbers.input is None or numbers.output is None:
        return None
    bits = numbers.output.bits
    if last == "sigmoid":
        return Quantization(bits, np.array(1 / 256 if bits == 8 else 2**-15, np.float32), -128 if bits == 8 else 0)
    if last == "tanh":
        return Quantization(bits, np.array(2.0 ** (1 - bits), np.float32))
    return numbers.input if operator.kind in ("max", "min", "max_pool", "average_pool") else numbers.output


class _OperatorWriter(Writer):
    def __init__(self, operator: Operator, numbers: Numbers) -> None:
        super().__init__()
        if operator.bits == 4:
            raise Unsupported("TFLite has no 4-bit activations")
        if operator.bits == 16 and operator.zero_point:
            raise Unsupported("TFLite's 16-bit activations have no zero point")
        self.source, self.numbers, self.dtype = operator, numbers, np.dtype(operator.dtype)
        self.fused = operator.activation == "relu" and operator.kind in ("conv2d", "dense", "add", "sub", "mul")

    def write(self) -> bytes:
        source, numbers = self.source, self.numbers
        x = self.input("input", _shape(source.input_shape), self.dtype, **_parameters(numbers.input))
        final = _output_quantization(source, numbers)
        steps = [self.main]
        if numbers.bias and not _folds_bias(source):
            steps.append(self.add_bias)
        if source.activation != "none" and not self.fused:
            steps.append(lambda x, y, last: self.operator(_UNARY[source.activation], [x], y))
        keeps_scale = source.kind in ("max", "min", "sigmoid", "tanh")
        inner = _output_quantization(replace(source, activation="none"), numbers) if keeps_scale else None
        for number, step in enumerate(steps, 1):
            last = number == len(steps)
            quantization = final if last else inner or numbers.before_sigmoid or numbers.output
            name, shape = "output" if last else f"step_{number}", _shape(source.output_shape)
            x = step(x, self.tensor(name, shape, self.dtype, **_parameters(quantization)), last)
        return self.finish([x])

    def activation(self, last: bool) -> dict[str, int]:
        relu = self.fused and last
        return {"fusedActivationFunction": getattr(schema().ActivationFunctionType, "RELU" if relu else "NONE")}

    def operand(self, name: str, values: NDArray[Any], dtype: Any, given: Quantization | None, axis: int = 0) -> int:
        """A constant expression is written as its value, which is what a converter leaves of it."""
        parameters = _parameters(given) | ({"axis": axis} if given else {})
        if (self.source.bias_from if name == "bias" else self.source.operand_from) == "input":
            return self.input(name, values.shape, dtype, **parameters)
        if given:
            scale = given.scale.reshape([-1 if each == axis else 1 for each in range(values.ndim)])
            span = np.iinfo(dtype)
            values = np.clip(np.rint(values / scale.astype(np.float64)) + given.zero_point, span.min, span.max)
        return self.constant(name, values.astype(dtype), **parameters)

    def main(self, x: int, y: int, last: bool) -> int:
        kind, operand = self.source.kind, self.numbers.operand
        if operand and self.source.has_weights:
            return self.weighted(x, y, operand, last)
        if window := self.source.window:
            return self.pool(x, y, window)
        if operand is None:
            return self.operator(_UNARY[kind], [x], y)
        given = self.numbers.input if kind in ("max", "min") else operand.quantization
        second = self.operand("operand", channels_last(operand.values, 4), self.dtype, given)
        if kind in ("max", "min"):
            return self.operator(_BINARY[kind], [x, second], y, "MaximumMinimumOptions")
        general = {} if kind == "mul" else {"potScaleInt16": False}
        return self.operator(
            _BINARY[kind], [x, second], y, f"{kind.title()}Options", **self.activation(last), **general
        )

    def add_bias(self, x: int, y: int, last: bool) -> int:
        assert self.numbers.bias is not None
        values = channels_last(self.numbers.bias.values, len(self.source.output_shape))
        bias = self.operand("bias", values, self.dtype, self.numbers.input)
        return self.operator("ADD", [x, bias], y, "AddOptions", potScaleInt16=False, **self.activation(last))

    def weighted(self, x: int, y: int, kernel: Constant, last: bool) -> int:
        source, window, given, sums = self.source, self.source.window, kernel.quantization, None
        if given and self.numbers.input:
            # Weights have 8 bits under 16-bit activations too.
            given = Quantization(8, given.scale * np.float32((2 ** (given.bits - 1) - 1) / 127))
            sums = Quantization(32, self.numbers.input.scale * given.scale)
        depthwise, values = _is_depthwise(source), weights_layout(source, kernel.values)
        weights = self.operand("operand", values, np.int8 if given else np.float32, given, 3 if depthwise else 0)
        sum_type = {None: np.float32, 8: np.int32, 16: np.int64}[source.bits]
        if self.numbers.bias and _folds_bias(source):
            bias = self.operand("bias", self.numbers.bias.values.ravel(), sum_type, sums)
        else:
            bias = self.constant("no_bias", np.zeros(source.output_shape[1], sum_type), **_parameters(sums))
        options = self.activation(last)
        if window is None:
            return self.operator("FULLY_CONNECTED", [x, weights, bias], y, "FullyConnectedOptions", **options)
        x, padding = self.padded(x, window, 0.0)
        options |= padding | {"dilationHFactor": window.dilations[0], "dilationWFactor": window.dilations[1]}
        if depthwise:
            options["depthMultiplier"] = source.output_shape[1] // source.groups
            return self.operator("DEPTHWISE_CONV_2D", [x, weights, bias], y, "DepthwiseConv2DOptions", **options)
        return self.operator("CONV_2D", [x, weights, bias], y, "Conv2DOptions", **options)

    def pool(self, x: int, y: int, window: Window) -> int:
        if window.dilations != (1, 1):
            raise Unsupported("TFLite's pools have no dilation")
        if window.output_size != replace(window, ceil_mode=False).output_size:
            raise Unsupported("TFLite's pools have no ceil_mode")
        largest = self.source.kind == "max_pool"
        counted = self.source.count_include_pad
        if not (largest or counted or _own_padding(window) is not None):
            raise Unsupported("TFLite's average leaves out only the padding of SAME")
        x, options = self.padded(x, window, -np.inf if largest else 0.0, explicit=counted)
        options |= {"filterHeight": window.kernel[0], "filterWidth": window.kernel[1]}
        return self.operator("MAX_POOL_2D" if largest else "AVERAGE_POOL_2D", [x], y, "Pool2DOptions", **options)

    def padded(self, x: int, window: Window, fill: float, explicit: bool = False) -> tuple[int, dict[str, int]]:
        """The tensor to slide over, after a PAD if TFLite has no word for these pads, and the options for sliding."""
        strides = {"strideH": window.strides[0], "strideW": window.strides[1]}
        own = _own_padding(window)
        if own == "VALID" or (own and not explicit):
            return x, strides | {"padding": getattr(schema().Padding, own)}
        top, left, bottom, right = window.pads
        sides = np.array([[0, 0], [top, bottom], [left, right], [0, 0]], np.int32)
        parameters = _parameters(self.numbers.input)
        inputs = [x, self.constant("pads", sides)]
        if fill:
            lowest = np.iinfo(self.dtype).min if parameters else np.finfo(self.dtype).min
            inputs.append(self.constant("lowest", np.array([lowest], self.dtype), **parameters))
        y = self.tensor("padded", (_shape(self.source.input_shape) + sides.sum(1)).tolist(), self.dtype, **parameters)
        self.operator("PADV2" if fill else "PAD", inputs, y, "PadV2Options" if fill else "PadOptions")
        return y, strides | {"padding": schema().Padding.VALID}


def _own_padding(window: Window) -> str | None:
    if not any(window.pads):
        return "VALID"
    same = Window.of(window.size, window.kernel, "same_upper", window.strides, window.dilations)
    return "SAME" if window.pads == same.pads else None


def _parameters(quantization: Quantization | None) -> dict[str, Any]:
    return {"scale": quantization.scale, "zero_point": quantization.zero_point} if quantization else {}
