"""Reads the nodes of an ONNX graph into a draft, under the names that they have in the whole model."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden.indices import indices_of
from accelcheck.ir.graph import InnerName, InnerTensor
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, real
from accelcheck.models.dialects import recognised
from accelcheck.models.draft import Draft
from accelcheck.models.inner_shapes import declared_in, in_common, inner_name
from accelcheck.models.subgraphs import in_order, reads
from accelcheck.models.validity import check_declared_type, check_operand_types, check_single_makers

# The nodes that stand for control flow need operators and types that the model's own opset may lack.
_OWN_OPSET = 21


@dataclass(frozen=True)
class Scope:
    """One graph of the file, at one turn of each loop around it."""

    names: ChainMap[str, str] = field(default_factory=ChainMap)
    """From a name in the file to that in the draft, where they differ."""
    tensor_prefix: str = ""
    node_prefix: str = ""
    is_taken: str = ""
    """The tensor that says whether this graph counts for a frame, if that depends on the input."""


class Reader:
    def __init__(self, draft: Draft, opset: int, control_flow: Mapping[str, Callable[[Site], list[str]]]) -> None:
        """Each rule in `control_flow` adds the nodes that stand for one node, and returns its results."""
        self.draft, self.opset, self._control_flow = draft, opset, control_flow
        self.nested_nodes = 0
        self.nested_elements = 0
        """How much all the subgraphs have made so far."""
        self.inner_tensors: dict[InnerName, InnerTensor] = {}
        self._weights: dict[bytes, Array] = {}

    def read(self, graph: onnx.GraphProto, scope: Scope) -> None:
        check_single_makers(graph)
        for tensor in graph.initializer:
            if tensor.name not in scope.names.maps[0]:
                self.draft.add_constant(_named(tensor.name, scope), self._array(tensor, scope))
        for index, proto in in_order(graph.node):
            node = self._node(index, proto, scope)
            if node.op == "Dropout":
                _refuse_open_mask(node, graph)
            if node.op in self._control_flow:
                site = Site(self, node, scope)
                site.give(self._control_flow[node.op](site))
            else:
                check_operand_types(node, self.draft.dtype)
                self.draft.add(self._guarded(node, scope))
            if scope.tensor_prefix:
                self.nested_nodes += 1
                self.nested_elements += sum(real(self.draft.values[name]).size for name in node.outputs)

    def _array(self, tensor: onnx.TensorProto, scope: Scope) -> Array:
        if not scope.tensor_prefix:
            return onnx.numpy_helper.to_array(tensor)
        # Every turn of a loop has the same weights.
        if (key := tensor.SerializeToString()) not in self._weights:
            self._weights[key] = onnx.numpy_helper.to_array(tensor)
        return self._weights[key]

    def _node(self, index: int, proto: onnx.NodeProto, scope: Scope) -> Node:
        name = f"{scope.node_prefix}{proto.name or f'{proto.op_type}_{index}'}"
        inputs = tuple(scope.names.get(each, each) for each in _trimmed(proto.input))
        outputs = tuple(each and _named(each, scope) for each in _trimmed(proto.output))
        attributes = {each.name: _attribute(each) for each in proto.attribute}
        node = Node(name, proto.op_type, inputs, outputs, attributes, self.opset, proto)
        for source in inputs:
            if source and source not in self.draft.values:
                raise BadInput(f"{node} reads {source!r}, which nothing computes")
        if not outputs:
            raise BadInput(f"{node} has no output")
        node = recognised(node)
        # An empty name must stand only for an operand that is left out.
        return replace(node, outputs=tuple(each or f"{outputs[-1]}/unused{i}" for i, each in enumerate(outputs)))

    def _guarded(self, node: Node, scope: Scope) -> Node:
        """A branch that is not taken is evaluated too. It then gets indices in range, and divisors of 1."""
        if not scope.is_taken:
            return node
        shapes = [self.draft.values[name].shape if name else () for name in node.inputs]
        if indices := indices_of(node, shapes):
            place, safe = indices.operand, indices.first
        elif node.op in ("Div", "Mod") and self.draft.dtype(node.inputs[-1]).kind in "iu":
            place, safe = len(node.inputs) - 1, 1
        else:
            return node
        site, inputs = Site(self, node, scope), list(node.inputs)
        if inputs[place] in self.draft.varying:
            inputs[place] = site.select(
                scope.is_taken, inputs[place], site.constant(safe, self.draft.dtype(inputs[place]))
            )
        return replace(node, inputs=tuple(inputs))


class Site:
    """A node of the file, for which other nodes are added. Each method returns the name of the tensor that it made."""

    def __init__(self, reader: Reader, node: Node, scope: Scope) -> None:
        self.reader, self.node, self.scope = reader, node, scope
        self._count = 0

    @property
    def draft(self) -> Draft:
        return self.reader.draft

    def new_name(self, label: str) -> str:
        self._count += 1
        return f"{self.node.outputs[0]}/{label}{self._count}"

    def shape(self, name: str) -> tuple[int, ...]:
        return self.draft.values[name].shape

    def constant(self, value: Any, dtype: Any) -> str:
        return self.draft.add_constant(self.new_name("constant"), np.asarray(value, dtype))

    def add(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        outputs = (output or self.new_name(op),)
        self.draft.add(
            replace(self.node, op=op, inputs=inputs, outputs=outputs, attributes=attributes, opset=_OWN_OPSET)
        )
        return outputs[0]

    def view(self, name: str, shape: tuple[int, ...]) -> str:
        return name if self.shape(name) == shape else self.add("View", name, shape=shape)

    def select(self, condition: str, chosen: str, other: str) -> str:
        return self.add("Where", self.view(condition, (1,) * len(self.shape(chosen))), chosen, other)

    def both(self, first: str, second: str) -> str:
        """Of two conditions, the first of which may be left out."""
        return self.add("And", self.view(first, (1,)), self.view(second, (1,))) if first else second

    def known(self, name: str) -> Any:
        """The one number in a tensor, or None if it depends on the input."""
        value = real(self.draft.values[name])
        if value.size != 1:
            raise BadInput(f"{self.node}: {name!r} must hold one value, and has the shape {value.shape}")
        return None if name in self.draft.varying else value.item()

    def graph(self, attribute: str) -> onnx.GraphProto:
        if not isinstance(graph := self.node.attributes.get(attribute), onnx.GraphProto):
            raise BadInput(f"{self.node} has no graph {attribute!r}")
        return graph

    def call(self, graph: onnx.GraphProto, label: str, inputs: Sequence[str], is_taken: str = "") -> list[str]:
        """Add a subgraph's nodes. `is_taken` is its own condition, if that depends on the input."""
        weights = {each.name for each in graph.initializer}
        formals = [each.name for each in graph.input]
        if len(inputs) > len(formals) or not weights.issuperset(formals[len(inputs) :]):
            raise BadInput(f"{self.node}: its graph takes {len(formals)} inputs, and is given {len(inputs)}")
        outer = self.scope
        inner = Scope(
            outer.names.new_child(dict(zip(formals, inputs, strict=False))),
            f"{self.node.outputs[0]}[{label}]/",
            f"{self.node.name}[{label}]/",
            self.both(outer.is_taken, is_taken) if is_taken else outer.is_taken,
        )
        self.reader.read(graph, inner)
        outputs = [inner.names.get(each.name, each.name) for each in graph.output]
        for name in outputs:
            if name not in self.draft.values:
                raise BadInput(f"{self.node}: nothing computes the output {name!r} of its graph")
        self._note_declared(graph, inner)
        return outputs

    def _note_declared(self, graph: onnx.GraphProto, inner: Scope) -> None:
        attribute = next(name for name, value in self.node.attributes.items() if value is graph)
        seen = self.reader.inner_tensors
        for info in (*graph.input, *graph.output):
            dtype = self.draft.dtype(inner.names.get(info.name, info.name))
            check_declared_type(info, dtype, f"{self.node}: its graph's")
        for info in declared_in(graph):
            if (name := inner.names.get(info.name, info.name)) in self.draft.values:
                key = inner_name(self.node.proto, attribute, info.name)
                tensor = InnerTensor(self.shape(name), self.draft.dtype(name))
                seen[key] = in_common(seen.get(key, tensor), tensor)

    def give(self, results: Sequence[str]) -> None:
        """Make the node's own outputs."""
        if len(results) < len(self.node.outputs):
            raise BadInput(f"{self.node} has {len(self.node.outputs)} outputs, and its graph gives {len(results)}")
        for name, result in zip(self.node.outputs, results, strict=False):
            self.add("View", result, output=name, shape=self.shape(result))


def _refuse_open_mask(node: Node, graph: onnx.GraphProto) -> None:
    """Old exports have a mask that nothing reads. Where it is read, onnxruntime gives zeros and OpenVINO ones."""
    if node.opset >= 12 or len(node.outputs) < 2:
        return
    used = {*(each.name for each in graph.output), *(name for each in graph.node for name in reads(each))}
    if node.proto.output[1] in used:
        raise Unsupported(f"{node}: its mask is not supported before opset 12, because ONNX does not say what it holds")


def _named(name: str, scope: Scope) -> str:
    if scope.tensor_prefix:
        scope.names[name] = f"{scope.tensor_prefix}{name}"
    return scope.names.get(name, name)


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _trimmed(names: Sequence[str]) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept
