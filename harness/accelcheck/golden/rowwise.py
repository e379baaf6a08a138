"""Tells whether a node treats each row of the first axis apart. When in doubt it says no, which is only slower."""

from collections.abc import Container, Mapping

from accelcheck.golden.operators import softmax_axes
from accelcheck.ir.node import Node
from accelcheck.ir.values import Value, real

ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean", "Where", "PRelu", "Clip", "Cast"),
    *("Relu", "LeakyRelu", "Elu", "Selu", "Gelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus"),
    *("Abs", "Neg", "Exp", "Log", "Sqrt", "Erf", "Reciprocal", "Round", "Floor", "Ceil", "Sign"),
    *("Sin", "Cos", "Mish", "Celu", "Softsign"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Not", "And", "Or"),
    *("Quant", "BipolarQuant", "Trunc"),
}
_FIRST_AXIS_IS_BATCH = {
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"),
    *("BatchNormalization", "InstanceNormalization", "LRN", "MultiThreshold", "DepthToSpace", "SpaceToDepth"),
    "Im2Col",
}
_DEFAULT_AXIS = {"Concat": 0, "Split": 0, "ArgMax": 0, "ArgMin": 0, "TopK": -1, "LayerNormalization": -1}


def is_rowwise(node: Node, values: Mapping[str, Value], varying: Container[str]) -> bool:
    """The caller has checked that all varying tensors have the same number of rows."""
    shapes = [values[name].shape for name in node.inputs if name]
    varies = [name in varying for name in node.inputs if name]
    rank, get = len(shapes[0]), node.attributes.get
    if node.op in ELEMENTWISE:
        full = len(values[node.outputs[0]].shape)
        return all(len(s) == full if v else len(s) < full or s[0] == 1 for s, v in zip(shapes, varies, strict=True))
    if node.op == "Concat":
        return all(varies) and get("axis", 0) % rank != 0
    if not varies[0] or any(varies[1:]):
        return False
    if node.op in _FIRST_AXIS_IS_BATCH:
        return rank > 1 and len(node.outputs) == 1
    if node.op in _DEFAULT_AXIS:
        return get("axis", _DEFAULT_AXIS[node.op]) % rank != 0
    if node.op.startswith("Reduce"):
        axes = real(values[node.inputs[1]]).tolist() if len(shapes) > 1 else get("axes", [])
        return bool(axes) and all(axis % rank for axis in axes)
    match node.op:
        case "View":
            return True
        case "MatMul":
            return rank > 1 and len(shapes[1]) == 2
        case "Transpose":
            return get("perm", [-1])[0] == 0
        case "Softmax" | "LogSoftmax":
            return 0 not in softmax_axes(node, rank)
        case "QuantizeLinear" | "DequantizeLinear":
            return not get("block_size") and (real(values[node.inputs[1]]).size == 1 or get("axis", 1) % rank != 0)
        case "Pad":
            pads = real(values[node.inputs[1]]).tolist() if len(shapes) > 1 else get("pads", [1])
            return len(node.inputs) < 4 and pads[0] == pads[rank] == 0
    return False
