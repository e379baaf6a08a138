"""Tells whether nodes treat each row of the first axis apart, so that any number of frames can be stacked along it.

A wrong yes would give wrong verdicts, so in doubt it says no. Common operators are settled by a rule, which is quick,
and all others by a probe.
"""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from accelcheck.golden.any_batch import Form, forms
from accelcheck.golden.probing import keeps_rows_apart
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, real

ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean", "Where", "PRelu", "Clip", "Cast"),
    *("Relu", "LeakyRelu", "Elu", "Selu", "Gelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Softplus"),
    *("Abs", "Neg", "Exp", "Log", "Sqrt", "Erf", "Reciprocal", "Round", "Floor", "Ceil", "Sign"),
    *("Sin", "Cos", "Mish", "Celu", "Softsign"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Not", "And", "Or"),
    *("Quant", "BipolarQuant", "FloatQuant", "Trunc"),
}
_FIRST_AXIS_IS_BATCH = {
    *("Conv", "ConvTranspose", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"),
    *("BatchNormalization", "InstanceNormalization", "LRN", "MultiThreshold", "DepthToSpace", "SpaceToDepth"),
    "Im2Col",
}
_SMALL_CONSTANT = 64


@dataclass(frozen=True)
class Stacking:
    nodes: Sequence[Node]
    """With no `obstacle`, in forms that take any number of rows."""
    constants: Mapping[str, Array] = field(default_factory=dict)
    """Those that the new forms read."""
    obstacle: str = ""
    """Why frames cannot be stacked, as a clause for a message."""


def stacking(
    nodes: Sequence[Node], values: Mapping[str, Value], varying: Collection[str], outputs: Sequence[str]
) -> Stacking:
    """`values` holds a sample of each tensor, and `varying` names those that depend on an input, the inputs first."""
    if obstacle := _rows_differ(values, varying, outputs):
        return Stacking(nodes, obstacle=obstacle)
    probed: dict[Hashable, bool] = {}

    def is_rowwise(node: Node, form: Form) -> bool:
        known = {name: values[name] for name in (*node.inputs, *node.outputs) if name} | dict(form.constants)
        if (answer := by_rule(form.node, known, varying)) is not None:
            return answer
        # A network repeats its layers.
        if (key := _signature(form.node, known, varying)) not in probed:
            probed[key] = keeps_rows_apart(node, form, values, varying)
        return probed[key]

    stacked, constants = [], dict[str, Array]()
    for node in nodes:
        form = next((form for form in forms(node, values, varying) if is_rowwise(node, form)), None)
        if form is None:
            return Stacking(nodes, obstacle=f"{node} does not treat every row of the first axis alike and apart")
        stacked.append(form.node)
        constants |= form.constants
    return Stacking(stacked, constants)


def _rows_differ(values: Mapping[str, Value], varying: Collection[str], outputs: Sequence[str]) -> str:
    first = next(iter(varying))
    for name in varying:
        shape = values[name].shape
        if not shape:
            return f"the tensor {name!r} has no axis"
        if shape[0] != values[first].shape[0]:
            return f"the first axis of {name!r} has the size {shape[0]}, and that of {first!r} {values[first].shape[0]}"
    return next((f"the output {name!r} depends on no input" for name in outputs if name not in varying), "")


def by_rule(node: Node, values: Mapping[str, Value], varying: Collection[str]) -> bool | None:
    """None where a probe must tell. All varying tensors have the same number of rows."""
    shapes = [values[name].shape for name in node.inputs if name]
    varies = [name in varying for name in node.inputs if name]
    rank, get = len(shapes[0]), node.attributes.get
    if node.op == "Loop":
        # Its condition is one for all rows, and it may not end on a probe's values.
        return False
    if node.op in ELEMENTWISE:
        full = len(values[node.outputs[0]].shape)
        return all(len(s) == full if v else len(s) < full or s[0] == 1 for s, v in zip(shapes, varies, strict=True))
    if node.op == "Concat" and all(varies):
        return get("axis", 0) % rank != 0 or len(shapes) == 1
    if not varies[0] or any(varies[1:]):
        return None
    if node.op in _FIRST_AXIS_IS_BATCH and rank > 1 and len(node.outputs) == 1 and not get("training_mode"):
        return True
    match node.op:
        case "View":
            return math.prod(shapes[0]) > 0
        case "MatMul" if rank > 1 and len(shapes[1]) == 2:
            return True
        case "Transpose" if get("perm", [-1])[0] == 0:
            return True
        case "QuantizeLinear" | "DequantizeLinear" if not get("block_size"):
            return math.prod(shapes[1]) == 1 or get("axis", 1) % rank != 0
    return None


def _signature(node: Node, values: Mapping[str, Value], varying: Collection[str]) -> Hashable:
    def of(name: str) -> Hashable:
        value = values[name]
        if name in varying:
            kind = "codes" if isinstance(value, Quantized) else value.dtype
            return node.inputs.index(name), value.shape, kind
        is_small = math.prod(value.shape) <= _SMALL_CONSTANT
        return (value.shape, real(value).dtype, real(value).tobytes()) if is_small else id(value)

    return node.op, node.opset, repr(node.attributes), len(node.outputs), *(name and of(name) for name in node.inputs)
