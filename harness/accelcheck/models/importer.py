"""Turns an ONNX model, as exporters write it, into a Graph. Shapes come from evaluating it once."""

import graphlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden import operators
from accelcheck.golden.rowwise import is_rowwise
from accelcheck.ir.graph import Graph, Tensor
from accelcheck.ir.node import Node
from accelcheck.ir.values import Quantized, Value, code_type, is_whole
from accelcheck.models.axes import Axes, Dims, Shape
from accelcheck.models.dialects import recognised
from accelcheck.models.sizes import elements_asked_for
from accelcheck.models.splitting import Splitter

MAX_ELEMENTS = 1 << 28
_REFUSED = {
    "it has a graph of its own": ("If", "Loop", "Scan", "SequenceMap"),
    "its result is random": (
        "Bernoulli",
        "Multinomial",
        "RandomNormal",
        "RandomNormalLike",
        "RandomUniform",
        "RandomUniformLike",
    ),
}
_SHAPED_BY_VALUES = ("NonZero", "Unique", "Compress", "NonMaxSuppression", "Range", "ConstantOfShape")
_SHAPED_BY_OPERANDS = ("Expand", "Tile", "TopK", "Resize", "Upsample", "Split")


def import_graph(model: onnx.ModelProto, input_types: Mapping[str, DataType], sizes: Dims | None = None) -> Graph:
    """`sizes` are those of the symbolic axes."""
    axes = Axes.of(graph_inputs(model))
    shapes = axes.shapes(next(axes.candidates(sizes or {})))
    for name, shape in shapes.items():
        if math.prod(shape) > MAX_ELEMENTS:
            raise BadInput(f"input {name!r} of shape {shape} has more than {MAX_ELEMENTS:,} elements")
    with np.errstate(all="ignore"):
        return _Importer(model, input_types, shapes).graph()


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """With the nodes of its local functions in place of their calls."""
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def graph_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller feeds. Old exporters list every weight as an input too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in weights]


def in_order(nodes: Sequence[onnx.NodeProto]) -> list[tuple[int, onnx.NodeProto]]:
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {index: {makers[name] for name in node.input if name in makers} for index, node in enumerate(nodes)}
    if all(max(earlier, default=-1) < index for index, earlier in needs.items()):
        return list(enumerate(nodes))
    try:
        return [(index, nodes[index]) for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise BadInput(f"the graph has a cycle through node {nodes[error.args[1][0]].name!r}") from None


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _trimmed(names: Sequence[str]) -> tuple[str, ...]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


class _Importer:
    def __init__(
        self, model: onnx.ModelProto, input_types: Mapping[str, DataType], shapes: Mapping[str, Shape]
    ) -> None:
        self.model = model
        self.opsets = {each.domain.replace("ai.onnx", ""): each.version for each in model.opset_import}
        self.values: dict[str, Value] = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
        self.dtypes: dict[str, np.dtype[Any]] = {}
        """The declared type of each tensor that depends on an input."""
        self.nodes: list[Node] = []
        self.producers: dict[str, Node] = {}
        for info in graph_inputs(model):
            dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
            self.dtypes[info.name] = dtype
            self.values[info.name] = sample = np.zeros(shapes[info.name], dtype)
            if (kind := input_types.get(info.name)) and dtype.kind == "f":
                codes = sample.astype(code_type(max(-kind.min, kind.max)))
                self.values[info.name] = Quantized(codes, np.array(kind.scale), kind.min, kind.max)
        self.inputs = tuple(self.dtypes)

    def graph(self) -> Graph:
        outputs = tuple(each.name for each in self.model.graph.output)
        if not self.inputs or not outputs:
            raise BadInput("the graph has no input or no output")
        for index, proto in in_order(self.model.graph.node):
            node = self._read(index, proto)
            try:
                for part in Splitter(node, self.values, self._dtype, self.dtypes).parts():
                    self._add(part)
            except (BadInput, MemoryError):
                raise
            except Exception as error:  # The reference evaluator raises many kinds.
                raise BadInput(f"{node} cannot be evaluated: {error.__cause__ or error}") from error
        for name in outputs:
            if name not in self.values:
                raise BadInput(f"nothing computes the output {name!r}")
        names = dict.fromkeys([*self.dtypes, *outputs])
        shapes = {name: value.shape for name, value in self.values.items()}
        rows = {shapes[name][:1] for name in names}
        rowwise = len(rows) == 1 and rows != {()} and all(name in self.dtypes for name in outputs)
        rowwise = rowwise and all(is_rowwise(node, self.values, self.dtypes) for node in self.nodes)
        nodes = tuple(map(_any_batch, self.nodes) if rowwise else self.nodes)
        return Graph(
            inputs=self.inputs,
            outputs=outputs,
            nodes=nodes,
            tensors={name: self._tensor(name, rowwise) for name in names},
            constants={name: _read_only(value) for name, value in self.values.items() if name not in self.dtypes},
            producers=self.producers | {name: node for node in nodes for name in node.outputs},
            rowwise=rowwise,
        )

    def _tensor(self, name: str, rowwise: bool) -> Tensor:
        value = self.values[name]
        frame_shape = value.shape[1:] if rowwise or value.shape[:1] == (1,) else value.shape
        return Tensor(
            name, value.shape, frame_shape, self._dtype(name), value if isinstance(value, Quantized) else None
        )

    def _dtype(self, name: str) -> np.dtype[Any]:
        value = self.values[name]
        return self.dtypes.get(name, np.dtype(np.float32) if isinstance(value, Quantized) else value.dtype)

    def _read(self, index: int, proto: onnx.NodeProto) -> Node:
        attributes = {each.name: _attribute(each) for each in proto.attribute}
        name, op = proto.name or f"{proto.op_type}_{index}", proto.op_type
        node = Node(name, op, _trimmed(proto.input), _trimmed(proto.output), attributes, self.opsets.get("", 13), proto)
        for source in node.inputs:
            if source and source not in self.values:
                raise BadInput(f"{node} reads {source!r}, which nothing computes")
        node = recognised(node)
        for reason, ops in _REFUSED.items():
            if op in ops:
                raise Unsupported(f"{node} is not supported, because {reason}")
        shaping = node.inputs if op in _SHAPED_BY_VALUES else node.inputs[1:] if op in _SHAPED_BY_OPERANDS else ()
        if any(name in self.dtypes for name in shaping):
            raise Unsupported(f"{node}: a shape that depends on the input's values is not supported")
        return node

    def _constant(self, name: str, value: Value) -> str:
        self.values[name] = value
        return name

    def _add(self, node: Node) -> None:
        if node.op in ("MatMul", "Conv") and isinstance(self.values[node.inputs[0]], Quantized):
            node = self._with_integer_weights(node)
        inputs = [self.values[name] if name else None for name in node.inputs]
        varies = node.op not in ("Shape", "Size") and any(name in self.dtypes for name in node.inputs)
        _refuse_too_many(node, elements_asked_for(node, inputs))
        outputs = operators.apply(node, inputs)
        _refuse_too_many(node, max((math.prod(value.shape) for value in outputs), default=0))
        floats = [dtype for name in node.inputs if name and (dtype := self._dtype(name)).kind == "f"]
        for name, value in zip(node.outputs, outputs, strict=True):
            dtype = np.dtype(np.float64) if isinstance(value, Quantized) else value.dtype
            dtype = floats[0] if dtype == np.float64 and floats and node.op != "Cast" else dtype
            self.producers[name] = node
            # Constants are folded in the model's own type, as every compiler folds them.
            self.values[name] = value if varies or isinstance(value, Quantized) else value.astype(dtype, copy=False)
            if varies:
                self.dtypes[name] = dtype
        if varies:
            self.nodes.append(node)

    def _with_integer_weights(self, node: Node) -> Node:
        """Streamlined models hold their quantized weights as plain whole numbers."""
        name, weights = node.inputs[1], self.values[node.inputs[1]]
        if name in self.dtypes or isinstance(weights, Quantized) or not is_whole(weights):
            return node
        exact = Quantized(weights, np.ones(()), int(weights.min()), int(weights.max()))
        if exact.peak > 1 << 24:
            return node
        return replace(node, inputs=(node.inputs[0], self._constant(f"{name}/integers", exact)))


def _read_only(value: Value) -> Value:
    """Backends read the same constants as golden."""
    for array in (value.codes, value.scale, value.zero_point) if isinstance(value, Quantized) else (value,):
        array.setflags(write=False)
    return value


def _refuse_too_many(node: Node, elements: float) -> None:
    if elements > MAX_ELEMENTS:
        raise BadInput(f"{node} makes a tensor of more than {MAX_ELEMENTS:,} elements")


def _any_batch(node: Node) -> Node:
    return replace(node, attributes={"shape": (-1, *node.attributes["shape"][1:])}) if node.op == "View" else node
