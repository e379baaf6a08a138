"""An operator as an ONNX model. Its inputs are `input`, then any of `operand` and `bias`; its output is `output`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import onnx

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.writer import Writer
from accelcheck.operators.description import Operator
from accelcheck.operators.numbers import Constant, Numbers, Quantization, choose_numbers

_ONNX_NAMES = {"conv2d": "Conv", "max_pool": "MaxPool", "average_pool": "AveragePool"}


class OperatorModel(OnnxModel):
    """Carries its description, so that a backend can write it in another format."""

    def __init__(self, name: str, operator: Operator, arguments: Mapping[str, Any]) -> None:
        super().__init__(name, partial(_write, operator))
        self.operator, self.arguments = operator, arguments

    @property
    def numbers(self) -> Numbers:
        return choose_numbers(self.operator)

    @property
    def facts(self) -> dict[str, Any]:
        """What a known fault's `when` can ask about: the builder's arguments, and what follows from them."""
        return {**self.arguments, **(self.operator.window.traits if self.operator.window else {})}

    def with_input_type(self, dtype: DataType) -> OnnxModel:
        raise BadInput(f"{self.name} takes its type from `dtype`")


class _OperatorWriter(Writer):
    def __init__(self, operator: Operator) -> None:
        super().__init__()
        self.qdq = operator.quantizer == "qdq"

    def quantized(self, x: str, quantization: Quantization | None, rank: int = 0, axis: int = 0) -> str:
        """`rank` and `axis` place a vector of scales."""
        if quantization is None:
            return x
        if self.qdq:
            parameters, along = self._linear(quantization, axis)
            return self.node(
                "DequantizeLinear", self.node("QuantizeLinear", x, *parameters, **along), *parameters, **along
            )
        scale = quantization.scale
        scale = scale.reshape([-1 if each == axis else 1 for each in range(rank)]) if scale.ndim else scale
        parameters = [self.constant(each) for each in (scale, quantization.zero_point, quantization.bits)]
        return self.node("Quant", x, *parameters, signed=1, narrow=int(scale.ndim > 0), rounding_mode="ROUND")

    def _linear(self, quantization: Quantization, axis: int) -> tuple[list[str], dict[str, int]]:
        zero = np.full(quantization.scale.shape, quantization.zero_point)
        parameters = [self.constant(quantization.scale), self.constant(zero, _integers(quantization))]
        return parameters, {"axis": axis} if zero.ndim else {}

    def operand(self, name: str, constant: Constant, source: str, axis: int = 0) -> str:
        values, quantization = constant.values, constant.quantization
        if source == "constant" and quantization and self.qdq:
            parameters, along = self._linear(quantization, axis)
            codes = self.constant(constant.codes, _integers(quantization))
            return self.node("DequantizeLinear", codes, *parameters, **along)
        if source == "input":
            x = self.input(name, values.shape)
        elif source == "expression":
            x = self.node("Mul", self.constant(values * -2), self.constant(-0.5))
        else:
            x = self.constant(values)
        # No quantizer makes 32-bit codes exactly in float32, so such a bias stays a float on the sums' grid.
        return x if quantization and quantization.bits == 32 else self.quantized(x, quantization, values.ndim, axis)


def _integers(quantization: Quantization) -> Any:
    return onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, f"INT{quantization.bits}"))


def _attributes(operator: Operator) -> dict[str, Any]:
    if (window := operator.window) is None:
        return {}
    attributes: dict[str, Any] = {"kernel_shape": window.kernel, "strides": window.strides}
    attributes |= {"auto_pad": window.auto_pad.upper()} if window.auto_pad else {"pads": window.pads}
    if operator.kind == "conv2d":
        return attributes | {"dilations": window.dilations, "group": operator.groups}
    attributes |= {"dilations": window.dilations} if window.dilations != (1, 1) else {}
    flags = {"ceil_mode": window.ceil_mode, "count_include_pad": operator.count_include_pad}
    return attributes | {name: 1 for name, on in flags.items() if on}


def _opset(operator: Operator) -> int:
    """The oldest that says the same. Only opset 22 says where ceil_mode's last window may start."""
    window = operator.window
    if window and (window.ceil_mode or (operator.kind == "average_pool" and window.dilations != (1, 1))):
        return 22
    return 21 if operator.quantizer == "qdq" and operator.bits in (4, 16) else 13


def _write(operator: Operator) -> onnx.ModelProto:
    writer, numbers = _OperatorWriter(operator), choose_numbers(operator)
    operands = [writer.quantized(writer.input("input", operator.input_shape), numbers.input)]
    op, attributes = _ONNX_NAMES.get(operator.kind, operator.kind.capitalize()), _attributes(operator)
    operand, axis = numbers.operand, 0
    if operand and operator.kind == "dense":
        op, attributes = ("Gemm", {"transB": 1}) if operator.bias == "bias_add" else ("MatMul", {})
        if op == "MatMul":
            codes = None if operand.codes is None else operand.codes.T
            operand, axis = Constant(operand.values.T, codes, operand.quantization), 1
    if operand:
        operands.append(writer.operand("operand", operand, operator.operand_from, axis))
    bias = numbers.bias and writer.operand("bias", numbers.bias, operator.bias_from, int(operator.bias == "add_4d"))
    if bias and operator.bias == "bias_add":
        operands.append(bias)
    y = writer.node(op, *operands, **attributes)
    if bias and operator.bias != "bias_add":
        y = writer.node("Add", y, bias)
    if operator.activation != "none":
        y = writer.node(operator.activation.capitalize(), writer.quantized(y, numbers.before_sigmoid))
    writer.quantized(y, numbers.output)
    writer.nodes[-1].output[0] = "output"
    return writer.model({"output": operator.output_shape}, _opset(operator))
