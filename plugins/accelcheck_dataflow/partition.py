"""Splits a graph into a float head, the hardware, and a float tail."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from accelcheck import Unsupported
from accelcheck.ir import Graph, Node
from accelcheck.models import ASK_FOR_TYPE, first_integers, last_integers, refuse_weights_on_host

_RELABELS = ("View", "Transpose", "Cast")


@dataclass(frozen=True)
class Partition:
    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]


def partition(graph: Graph) -> Partition:
    first = first_integers(graph, host_does=(*_RELABELS, "Clip", "DequantizeLinear"))
    if not first:
        raise Unsupported(f"no tensor is quantized, so there is nothing to build; {ASK_FOR_TYPE}")
    head = {name for node in graph.between(graph.inputs, first) for name in node.outputs}
    last = last_integers(graph, host_does=partial(_better_on_host, graph))
    outputs = tuple(name for name in last if name not in head and name not in graph.inputs)
    refuse_weights_on_host(graph, first, outputs)
    nodes = graph.between(first, outputs)
    for node in nodes:
        if unquantized := [name for name in node.inputs if name in graph.inputs and name not in first]:
            raise Unsupported(f"{node} reads the input {unquantized[0]!r} before any quantizer; {ASK_FOR_TYPE}")
    if not nodes:
        raise Unsupported("no layer works on quantized values, so there is nothing to build")
    read = {name for node in nodes for name in node.inputs}
    return Partition(tuple(name for name in first if name in read), tuple(nodes), outputs)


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
