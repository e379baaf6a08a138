"""Splits a graph into a float head, the hardware, and a float tail."""

from dataclasses import dataclass

import numpy as np

from accelcheck import Unsupported
from accelcheck.models.graph import Graph
from accelcheck.models.node import Node

_RELABELS = ("View", "Transpose", "Cast")
_ASK_FOR_TYPE = "quantize the input, or give its type with --input-type"


@dataclass(frozen=True)
class Partition:
    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    head: tuple[Node, ...]

    def reason(self, node: Node) -> str:
        return "" if node in self.nodes else "part of the float " + ("head" if node in self.head else "tail")


def partition(graph: Graph) -> Partition:
    first = _first_integers(graph)
    if not first:
        raise Unsupported(f"no tensor is quantized, so there is nothing to build; {_ASK_FOR_TYPE}")
    outputs = tuple(name for name in _last_integers(graph) if name not in first.keys() | first.values())
    nodes = graph.between(list(first.values()), outputs)
    head = graph.between(graph.inputs, list(first.values()))
    for node in head + nodes:
        varying = graph.varying(node)
        on_floats = node in head or not any(graph.between(first, [name]) or name in first for name in varying)
        if (
            node.op in ("MatMul", "Conv")
            and on_floats
            and not isinstance(graph.constants.get(node.inputs[1]), np.ndarray)
        ):
            raise Unsupported(f"{node} has quantized weights, but its input is not quantized; {_ASK_FOR_TYPE}")
    for node in nodes:
        for name in (name for name in node.inputs if name in graph.inputs and name not in first.values()):
            raise Unsupported(f"{node} reads the input {name!r} before any quantizer; {_ASK_FOR_TYPE}")
    if not nodes:
        raise Unsupported("no layer works on quantized values, so there is nothing to build")
    read = {name for node in nodes for name in node.inputs}
    return Partition(tuple(name for name in first.values() if name in read), tuple(nodes), outputs, tuple(head))


def _first_integers(graph: Graph) -> dict[str, str]:
    """The tensors where integers first appear, each with the last form that the host can give them."""
    found: dict[str, str] = {}
    later: set[str] = set()
    for name, tensor in graph.tensors.items():
        node = graph.producers.get(name)
        if node and later.intersection(node.inputs):
            later.add(name)
        elif tensor.is_integer:
            later.add(name)
            found[name] = name
            while len(readers := graph.consumers(found[name])) == 1 and found[name] not in graph.outputs:
                after = readers[0].outputs[0]
                if readers[0].op not in (*_RELABELS, "Clip", "DequantizeLinear") or not graph.tensors[after].is_integer:
                    break
                found[name] = after
    return found


def _last_integers(graph: Graph) -> list[str]:
    wanted, found = set(graph.outputs), []
    for name in reversed(list(graph.tensors)):
        node = graph.producers.get(name)
        if name not in wanted or node is None:
            continue
        if graph.tensors[name].is_integer and not _better_on_host(graph, node):
            found.append(name)
        else:
            wanted.update(node.inputs)
    return found[::-1]


def _better_on_host(graph: Graph, node: Node) -> bool:
    if node.op in ("ArgMax", "TopK"):
        return not _is_plain_top1(graph, node)
    return node.op in (*_RELABELS, "Relu", "ArgMin", "Greater", "Less", "Equal")


def _is_plain_top1(graph: Graph, node: Node) -> bool:
    """Whether the largest value is simply the largest integer of the frame."""
    get, tensor = node.attributes.get, graph.tensors[node.inputs[0]]
    count = tensor.shape[get("axis", 0 if node.op == "ArgMax" else -1)]
    if count != np.prod(tensor.frame_shape) or get("select_last_index") or not get("largest", 1):
        return False
    if node.op == "TopK":
        values = node.outputs[0]
        if np.prod(graph.tensors[values].frame_shape) != 1 or values in graph.outputs or graph.consumers(values):
            return False
    while tensor.quantized is None and (step := graph.producers.get(tensor.name)):
        operand = graph.constants.get(step.inputs[-1])
        if step.op not in ("Add", "Sub", "Mul", "Div") or not isinstance(operand, np.ndarray) or operand.size != 1:
            return False
        if step.op in ("Mul", "Div") and operand.item() <= 0:
            return False
        tensor = graph.tensors[step.inputs[0]]
    return tensor.quantized is not None and np.ptp(tensor.quantized.scale) == 0 and tensor.quantized.scale.min() > 0
