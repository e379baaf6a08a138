"""The builders. Each checks its arguments at once, and makes the model on first use."""

import inspect
import math
from collections.abc import Callable
from functools import wraps
from typing import Any

from accelcheck.errors import BadInput, unknown
from accelcheck.operators.description import BINARY, CHOICES, Impossible, Operator, Pads, Pair, Shape, Window, pair
from accelcheck.operators.model import OperatorModel

Rule = Callable[..., bool]
"""Takes some of a builder's arguments by name. Its docstring says what is wrong when it returns False."""

_COUNTS = ("batch", "channels", "filters", "inputs", "outputs")
_MAX_ELEMENTS = 1 << 26


def _builder[**P](*rules: Rule) -> Callable[[Callable[P, Operator]], Callable[P, OperatorModel]]:
    """Gives the builder `check`, for single values, and `rules`, from which a matrix takes its constraints."""
    scopes = {rule: list(inspect.signature(rule).parameters) for rule in rules}

    def decorate(describe: Callable[P, Operator]) -> Callable[P, OperatorModel]:
        defaults = {name: each.default for name, each in inspect.signature(describe).parameters.items()}

        def check(name: str, value: Any) -> None:
            if name not in defaults:
                raise unknown(f"argument of {describe.__name__}", name, defaults)
            if name in CHOICES and value not in CHOICES[name]:
                raise unknown(name, value, CHOICES[name])
            counts = name in _COUNTS or (name == "groups" and value != "depthwise")
            if counts and not (isinstance(value, int) and value > 0):
                raise BadInput(f"{name} is a whole number above 0, not {value!r}")

        @wraps(describe)
        def build(*positional: P.args, **given: P.kwargs) -> OperatorModel:
            for name, value in given.items():
                check(name, value)
            values = defaults | given
            for rule, scope in scopes.items():
                if not rule(*(values[name] for name in scope)):
                    raise Impossible(f"{rule.__doc__} ({', '.join(f'{name}={values[name]}' for name in scope)})")
            operator = describe(*positional, **given)
            shapes = operator.input_shape, operator.output_shape, operator.operand_shape or ()
            if max(map(math.prod, shapes)) > _MAX_ELEMENTS:
                raise BadInput(f"a tensor of this {describe.__name__} has more than {_MAX_ELEMENTS:,} elements")
            changed = [f"{name}={value}" for name, value in values.items() if value != defaults[name]]
            return OperatorModel("-".join([describe.__name__, *changed]).replace(" ", ""), operator, values)

        vars(build).update(check=check, rules=rules)
        return build

    return decorate


def _kernel_fits(size: Pair, kernel: Pair, pads: Pads, stride: Pair, dilation: Pair) -> bool:
    """The kernel reaches further than the padded input"""
    return all(Window.of(size, kernel, pads, stride, dilation).output_size)


def _groups_divide(channels: int, filters: int, groups: int | str) -> bool:
    """The groups do not divide the channels and the filters"""
    count = groups if isinstance(groups, int) else channels
    return channels % count == filters % count == 0


def _zero_point_fits(dtype: str, zero_point: int) -> bool:
    """The zero point is not inside the range of the type"""
    return abs(zero_point) < (1 if dtype == "float32" else 2 ** (int(dtype.removeprefix("int")) - 1) - 1)


def _pool_is_defined(size: Pair, kernel: Pair, pads: Pads, stride: Pair, dilation: Pair, ceil_mode: bool) -> bool:
    """A window holds only padding, or ceil_mode has no explicit pads"""
    window = Window.of(size, kernel, pads, stride, dilation, ceil_mode)
    return window.always_sees_input and not (ceil_mode and window.auto_pad)


def _only_averages_count(pool: str, count_include_pad: bool) -> bool:
    """Only an average counts its padding"""
    return pool == "average" or not count_include_pad


def _bias_is_flat(bias: str) -> bool:
    """A dense layer's bias is none, bias_add, add_width or add_scalar"""
    return bias in ("none", "bias_add", "add_width", "add_scalar")


def _bias_shape(bias: str, output: Shape) -> Shape | None:
    channels = output[1]
    return {
        "none": None,
        "bias_add": (channels,),
        "add_3d": (channels, 1, 1),
        "add_4d": (1, channels, 1, 1),
        "add_height": (output[-2], 1),
        "add_width": (output[-1],),
        "add_scalar": (),
    }[bias]


@_builder(_kernel_fits, _groups_divide, _zero_point_fits)
def conv2d(
    *,
    size: Pair = 8,
    channels: int = 4,
    filters: int = 4,
    kernel: Pair = 3,
    pads: Pads = 0,
    stride: Pair = 1,
    dilation: Pair = 1,
    groups: int | str = 1,
    batch: int = 1,
    bias: str = "none",
    activation: str = "none",
    weights_from: str = "constant",
    bias_from: str = "constant",
    dtype: str = "float32",
    quantizer: str = "qonnx",
    zero_point: int = 0,
) -> Operator:
    """A convolution. `groups` may be "depthwise". `bias_add` is its own bias; each `add_` form is an Add after it."""
    window, count = Window.of(size, kernel, pads, stride, dilation), groups if isinstance(groups, int) else channels
    output = (batch, filters, *window.output_size)
    return Operator(
        "conv2d",
        (batch, channels, *window.size),
        output,
        window,
        count,
        operand_shape=(filters, channels // count, *window.kernel),
        operand_from=weights_from,
        bias=bias,
        bias_shape=_bias_shape(bias, output),
        bias_from=bias_from,
        activation=activation,
        dtype=dtype,
        quantizer=quantizer,
        zero_point=zero_point,
    )


@_builder(_kernel_fits, _pool_is_defined, _only_averages_count, _zero_point_fits)
def pool2d(
    *,
    pool: str = "max",
    size: Pair = 8,
    channels: int = 4,
    kernel: Pair = 2,
    pads: Pads = 0,
    stride: Pair = 1,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    batch: int = 1,
    dtype: str = "float32",
    quantizer: str = "qonnx",
    zero_point: int = 0,
) -> Operator:
    """A max or average pool. Quantized, its output has its input's scale."""
    window = Window.of(size, kernel, pads, stride, dilation, ceil_mode)
    return Operator(
        f"{pool}_pool",
        (batch, channels, *window.size),
        (batch, channels, *window.output_size),
        window,
        count_include_pad=count_include_pad,
        dtype=dtype,
        quantizer=quantizer,
        zero_point=zero_point,
    )


@_builder(_bias_is_flat, _zero_point_fits)
def dense(
    *,
    inputs: int = 16,
    outputs: int = 8,
    batch: int = 1,
    bias: str = "none",
    activation: str = "none",
    weights_from: str = "constant",
    bias_from: str = "constant",
    dtype: str = "float32",
    quantizer: str = "qonnx",
    zero_point: int = 0,
) -> Operator:
    """A fully connected layer: a Gemm with `bias_add`, else a MatMul."""
    return Operator(
        "dense",
        (batch, inputs),
        (batch, outputs),
        operand_shape=(outputs, inputs),
        operand_from=weights_from,
        bias=bias,
        bias_shape=_bias_shape(bias, (batch, outputs)),
        bias_from=bias_from,
        activation=activation,
        dtype=dtype,
        quantizer=quantizer,
        zero_point=zero_point,
    )


@_builder(_zero_point_fits)
def elementwise(
    *,
    op: str = "add",
    size: Pair = 8,
    channels: int = 4,
    batch: int = 1,
    broadcast: str = "none",
    operand_from: str = "input",
    activation: str = "none",
    dtype: str = "float32",
    quantizer: str = "qonnx",
    zero_point: int = 0,
) -> Operator:
    """A function of one map, or of a map and an operand. `broadcast` names the one axis that a small operand has."""
    shape = (batch, channels, *pair("size", size))
    operands = {"none": shape, "channel": (1, channels, 1, 1), "width": (1, 1, 1, shape[3]), "scalar": (1, 1, 1, 1)}
    return Operator(
        op,
        shape,
        shape,
        operand_shape=operands[broadcast] if op in BINARY else None,
        operand_from=operand_from,
        activation=activation,
        dtype=dtype,
        quantizer=quantizer,
        zero_point=zero_point,
    )
