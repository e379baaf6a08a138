"""Core ML has no ONNX front end, so each operator is written in its own language, MIL."""

import inspect
from collections.abc import Callable
from typing import Any

import coremltools
import numpy as np
import onnx
from coremltools.converters.mil import Builder

VERSION = coremltools.__version__
REFUSAL = r"NotImplementedError|Padding must be symmetric"
_HIGHEST_RANK = 5
_ONE_INPUT = {"Relu", "Sigmoid", "Tanh", "Abs", "Floor", "Ceil", "Sqrt", "Exp", "Identity"}
_TWO_INPUTS = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "real_div", "Max": "maximum", "Min": "minimum"}
_TWO_INPUTS |= {"Pow": "pow", "Less": "less", "Greater": "greater", "MatMul": "matmul"}
_AUTO_PADS = {b"NOTSET": "custom", b"VALID": "valid", b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower"}


def _window(x: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    count = len(x.shape) - 2
    window = {"strides": attributes.get("strides", [1] * count)}
    window["pad_type"] = _AUTO_PADS[attributes.get("auto_pad", b"NOTSET")]
    if window["pad_type"] == "custom":
        # ONNX lists all starts and then all ends; MIL lists the two sides of each axis together.
        window["pad"] = np.reshape(attributes.get("pads", [0] * 2 * count), (2, count)).T.ravel().tolist()
    return window


def _conv(x: Any, weight: Any, bias: Any = None, /, **attributes: Any) -> Any:
    dilations = attributes.get("dilations", [1] * (len(x.shape) - 2))
    if _value(weight) is None and max(dilations) > 1:
        raise NotImplementedError("Core ML cannot dilate weights that are inputs")
    shared = {"x": x, "weight": weight, "groups": attributes.get("group", 1), "dilations": dilations}
    if bias is None or _value(bias) is not None:
        return Builder.conv(**shared, **_window(x, attributes), bias=_value(bias))
    by_channel = Builder.reshape(x=bias, shape=[-1] + [1] * len(dilations))
    return Builder.add(x=Builder.conv(**shared, **_window(x, attributes)), y=by_channel)


def _pool(x: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    if max(attributes.get("dilations", [1])) > 1:
        raise NotImplementedError("Core ML cannot dilate a pool")
    window = _window(x, attributes)
    # SAME pads so that the last window fits, which leaves nothing to round.
    ceil_mode = bool(attributes.get("ceil_mode")) and not window["pad_type"].startswith("same")
    if ceil_mode and len(x.shape) > 4:
        raise NotImplementedError("Core ML has no ceil_mode for 3-D pools")
    return {"x": x, "kernel_sizes": attributes["kernel_shape"], "ceil_mode": ceil_mode, **window}


def _reshape(x: Any, shape: Any, /) -> Any:
    """MIL takes a 0, which keeps an axis's size, only where the rank stays the same."""
    sizes = [size or x.shape[axis] for axis, size in enumerate(_constant(shape, "a shape"))]
    return Builder.reshape(x=x, shape=np.array(sizes, np.int32))


def _batch_norm(x: Any, /, *operands: Any, epsilon: float = 1e-5, momentum: float = 0) -> Any:
    gamma, beta, mean, variance = (_constant(each, "batch norm's parameters") for each in operands)
    return Builder.batch_norm(x=x, mean=mean, variance=variance, gamma=gamma, beta=beta, epsilon=np.float32(epsilon))


def _gemm(a: Any, b: Any, c: Any = None, /, *, alpha: float = 1, beta: float = 1, **flags: int) -> Any:
    y = Builder.matmul(x=a, y=b, transpose_x=bool(flags.get("transA")), transpose_y=bool(flags.get("transB")))
    y = y if alpha == 1 else Builder.mul(x=y, y=np.float32(alpha))
    return y if c is None else Builder.add(x=y, y=c if beta == 1 else Builder.mul(x=c, y=np.float32(beta)))


def _round(x: Any, /) -> Any:
    """MIL's own `round` does not promise to take ties to the even side."""
    nearest = Builder.round(x=x)
    even = Builder.mul(x=Builder.round(x=Builder.mul(x=x, y=0.5)), y=2.0)
    is_tie = Builder.equal(x=Builder.abs(x=Builder.sub(x=x, y=nearest)), y=0.5)
    return Builder.select(cond=is_tie, a=even, b=nearest)


def _value(x: Any) -> Any:
    return getattr(x, "val", x)


def _constant(x: Any, what: str) -> Any:
    if _value(x) is None:
        raise NotImplementedError(f"Core ML takes {what} only from constants")
    return _value(x)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "MaxPool": lambda x, /, **attributes: Builder.max_pool(**_pool(x, attributes)),
    "AveragePool": lambda x, /, count_include_pad=0, **attributes: Builder.avg_pool(
        **_pool(x, attributes), exclude_padding_from_average=not count_include_pad
    ),
    "GlobalAveragePool": lambda x, /: Builder.reduce_mean(x=x, axes=list(range(2, len(x.shape))), keep_dims=True),
    "Gemm": _gemm,
    "Round": _round,
    "Clip": lambda x, low, high, /: Builder.clip(x=x, alpha=_constant(low, "limits"), beta=_constant(high, "limits")),
    "Where": lambda cond, a, b, /: Builder.select(cond=cond, a=a, b=b),
    "Transpose": lambda x, /, perm: Builder.transpose(x=x, perm=perm),
    "Concat": lambda *values, axis: Builder.concat(values=values, axis=axis),
    "Reshape": _reshape,
    "Flatten": lambda x, /, axis=1: Builder.flatten2d(x=x, axis=axis),
    "BatchNormalization": _batch_norm,
    **{op: lambda x, /, op=op: getattr(Builder, op.lower())(x=x) for op in _ONE_INPUT},
    **{op: lambda x, y, /, name=name: getattr(Builder, name)(x=x, y=y) for op, name in _TWO_INPUTS.items()},
}


def _apply(node: onnx.NodeProto, values: dict[str, Any]) -> Any:
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    try:
        function, inputs = _OPERATORS[node.op_type], [values[name] for name in node.input]
        inspect.signature(function).bind(*inputs, **attributes)
    except (KeyError, TypeError):
        raise NotImplementedError(f"this form of {node.op_type} is not translated to Core ML") from None
    if any(node.output[1:]):
        raise NotImplementedError(f"only the first output of {node.op_type} is translated to Core ML")
    result = function(*inputs, **attributes)
    if result.rank > _HIGHEST_RANK:
        raise NotImplementedError(f"Core ML's tensors have up to {_HIGHEST_RANK} axes, not {result.rank}")
    return result


def program(proto: onnx.ModelProto) -> Any:
    """Its inputs are named in0, in1 and so on, and its outputs out0, out1: Core ML takes only plain names."""
    graph = proto.graph
    if any(each.type.tensor_type.elem_type != onnx.TensorProto.FLOAT for each in (*graph.input, *graph.output)):
        raise NotImplementedError("only float32 inputs and outputs are translated to Core ML")
    mil = coremltools.converters.mil.mil
    shapes = [[dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in graph.input]
    if not all(1 <= len(shape) <= _HIGHEST_RANK for shape in shapes):
        raise NotImplementedError(f"Core ML's inputs have from 1 to {_HIGHEST_RANK} axes")
    inputs = {f"in{i}": Builder.placeholder(shape) for i, shape in enumerate(shapes)}
    with mil.Function(inputs, opset_version=coremltools.target.iOS16) as function:
        values: dict[str, Any] = {each.name: onnx.numpy_helper.to_array(each).copy() for each in graph.initializer}
        values |= {each.name: function.inputs[f"in{i}"] for i, each in enumerate(graph.input)}
        for node in graph.node:
            values[node.output[0]] = _apply(node, values)
        outputs = [Builder.identity(x=values[each.name], name=f"out{i}") for i, each in enumerate(graph.output)]
        function.set_outputs(outputs)
    made = mil.Program()
    made.add_function("main", function)
    return made


def build(model: bytes) -> tuple[Any, Any]:
    proto = onnx.load_from_string(model)
    compiled = coremltools.convert(
        program(proto),
        convert_to="mlprogram",
        compute_units=coremltools.ComputeUnit.CPU_ONLY,
        compute_precision=coremltools.precision.FLOAT32,
        minimum_deployment_target=coremltools.target.iOS16,
    )

    def run(inputs: dict[str, Any]) -> list[Any]:
        results = compiled.predict({f"in{i}": inputs[each.name] for i, each in enumerate(proto.graph.input)})
        return [results[f"out{i}"] for i in range(len(proto.graph.output))]

    return run, None
