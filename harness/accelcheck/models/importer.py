"""Turns an ONNX model, as exporters write it, into a Graph."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnx.inliner

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput
from accelcheck.golden.rowwise import stacking
from accelcheck.ir.graph import Graph, Tensor
from accelcheck.ir.values import Quantized, Value, code_type, is_float
from accelcheck.models import control_flow
from accelcheck.models.axes import Axes, Dims, Shape
from accelcheck.models.draft import MAX_ELEMENTS, Draft
from accelcheck.models.reader import Reader, Scope
from accelcheck.models.subgraphs import in_order

__all__ = ["graph_inputs", "import_graph", "in_order", "inlined"]


def import_graph(model: onnx.ModelProto, input_types: Mapping[str, DataType], sizes: Dims | None = None) -> Graph:
    """`sizes` are those of the symbolic axes."""
    inputs, outputs = graph_inputs(model), tuple(each.name for each in model.graph.output)
    if not inputs or not outputs:
        raise BadInput("the graph has no input or no output")
    axes = Axes.of(inputs)
    shapes = axes.shapes(next(axes.candidates(sizes or {})))
    if all(0 in shape for shape in shapes.values()):
        raise BadInput("no input has any element")
    opsets = {each.domain.replace("ai.onnx", ""): each.version for each in model.opset_import}
    reader = Reader(Draft(), opsets.get("", 13), control_flow.RULES)
    for info in inputs:
        _add_input(reader.draft, info, shapes[info.name], input_types.get(info.name))
    # An input with no elements, as a decoder's cache is at its first step, is a constant to the nodes that read it.
    empty = {
        name: reader.draft.add_constant(f"{name}/empty", np.zeros(shape, reader.draft.dtype(name)))
        for name, shape in shapes.items()
        if 0 in shape
    }
    with np.errstate(all="ignore"):
        reader.read(model.graph, Scope(ChainMap(empty)))
        return _finished(reader, tuple(shapes), outputs)


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """With the nodes of its local functions in place of their calls."""
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def graph_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller feeds. Old exporters list every weight as an input too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in weights]


def _add_input(draft: Draft, info: onnx.ValueInfoProto, shape: Shape, kind: DataType | None) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise BadInput(f"input {info.name!r} of shape {shape} has more than {MAX_ELEMENTS:,} elements")
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type))
    sample: Value = np.zeros(shape, dtype)
    if kind and is_float(dtype):
        codes = np.zeros(shape, code_type(max(-kind.min, kind.max)))
        sample = Quantized(codes, np.array(kind.scale), kind.min, kind.max)
    draft.add_varying(info.name, sample, dtype)


def _finished(reader: Reader, inputs: Sequence[str], outputs: Sequence[str]) -> Graph:
    draft = reader.draft
    for name in outputs:
        if name not in draft.values:
            raise BadInput(f"nothing computes the output {name!r}")
    stacked = stacking(draft.nodes, draft.values, draft.varying, outputs)
    rowwise = not stacked.obstacle
    constants = {name: value for name, value in draft.values.items() if name not in draft.varying}
    return Graph(
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        nodes=tuple(stacked.nodes),
        tensors={name: _tensor(draft, name, rowwise) for name in dict.fromkeys([*draft.varying, *outputs])},
        constants={name: _read_only(value) for name, value in {**constants, **stacked.constants}.items()},
        producers=draft.producers | {name: node for node in stacked.nodes for name in node.outputs},
        rowwise=rowwise,
        why_not_rowwise=stacked.obstacle,
        inner_tensors=reader.inner_tensors,
    )


def _tensor(draft: Draft, name: str, rowwise: bool) -> Tensor:
    value = draft.values[name]
    frame_shape = value.shape[1:] if rowwise or value.shape[:1] == (1,) else value.shape
    return Tensor(name, value.shape, frame_shape, draft.dtype(name), value if isinstance(value, Quantized) else None)


def _read_only(value: Value) -> Value:
    """Backends read the same constants as golden."""
    for array in (value.codes, value.scale, value.zero_point) if isinstance(value, Quantized) else (value,):
        array.setflags(write=False)
    return value
