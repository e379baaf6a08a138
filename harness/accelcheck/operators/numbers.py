"""Seeded weights and scales for an operator, chosen so that its outputs use their range."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from accelcheck.ir.values import Array
from accelcheck.operators.description import Operator


@dataclass(frozen=True, eq=False)
class Quantization:
    """A signed code stands for `(code - zero_point) * scale`."""

    bits: int
    scale: Array
    """float32: a scalar, or for weights and their bias a vector with one scale for each output channel."""
    zero_point: int = 0


@dataclass(frozen=True, eq=False)
class Constant:
    values: Array
    """float32, in the shape that the Operator gives."""
    codes: Array | None = None
    """int64, where it is quantized."""
    quantization: Quantization | None = None


@dataclass(frozen=True, eq=False)
class Numbers:
    """A quantization is None in a float model. An operand or bias that is an input still has sample values here."""

    input: Quantization | None
    operand: Constant | None
    bias: Constant | None
    """Quantized, to 32 bits at the sums' scale, where it has one value a channel and the weights are not int16."""
    before_sigmoid: Quantization | None
    """Of what a sigmoid activation reads."""
    output: Quantization | None


def _constant(values: Array, quantization: Quantization | None, axis: int = 0) -> Constant:
    if quantization is None:
        return Constant(values.astype(np.float32))
    scale = quantization.scale.reshape([-1 if each == axis else 1 for each in range(values.ndim)])
    most = 2 ** (quantization.bits - 1) - 1
    codes = np.clip(np.rint(values / scale) + quantization.zero_point, -most, most).astype(np.int64)
    return Constant(((codes - quantization.zero_point) * scale).astype(np.float32), codes, quantization)


def choose_numbers(operator: Operator) -> Numbers:
    """For inputs from about -1 to 1."""
    # Without the ways in which it is written, so that those forms of one operator compute the same.
    rng = np.random.default_rng(zlib.crc32(repr((operator.kind, operator.input_shape, operator.output_shape)).encode()))

    def spanning(peak: Array | float, zero_point: int = operator.zero_point) -> Quantization | None:
        if operator.bits is None:
            return None
        return Quantization(operator.bits, np.asarray(peak / (2 ** (operator.bits - 1) - 1), np.float32), zero_point)

    given, operand, bias, peak = spanning(1.0), None, None, 1.0
    if (shape := operator.operand_shape) and operator.has_weights:
        peaks = rng.uniform(1.0, 2.0, shape[0]) / math.sqrt(math.prod(shape[1:]))
        operand = _constant((rng.uniform(-1, 1, shape[::-1]) * peaks).T, spanning(peaks, 0))
        peak = 1.7
    elif shape:
        operand = _constant(rng.uniform(-0.73, 0.73, shape), spanning(0.73))
        peak = {"add": 1.57, "sub": 1.57, "mul": 0.67}.get(operator.kind, 0.97)
    if operator.bias_shape is not None and operand:
        sums = None
        by_channel = operator.bias in ("bias_add", "add_3d", "add_4d")
        if given and operand.quantization and by_channel and given.bits < 16:
            sums = Quantization(32, given.scale * operand.quantization.scale)
        # Far from zero, so that a bias that is dropped shows at any width.
        values = rng.uniform(0.3, 0.6, operator.bias_shape) * rng.choice([-1, 1], operator.bias_shape)
        bias = _constant(np.asarray(values), sums, axis=int(operator.bias == "add_4d"))
    if operator.activation == "sigmoid":
        return Numbers(given, operand, bias, spanning(peak), spanning(1.0))
    return Numbers(given, operand, bias, None, spanning(peak))
