"""Finds the steps that a device took, where a tensor that it gave shows them element by element."""

from collections.abc import Collection, Mapping

import numpy as np

from accelcheck.golden.ranking import RANKING_OPS
from accelcheck.golden.reach import is_step
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array


def witnesses(
    graph: Graph, nodes: Collection[Node], observed: Mapping[str, Array], codes: Collection[str]
) -> dict[str, Array]:
    """By the output of each such step or ranking among `nodes`, the device's values for it."""
    # The tensor nearest to a step has the last word, as a Clip or a Relu after it hides some of its values.
    names = [name for name in reversed(list(graph.tensors)) if name in observed]
    found = (_witness(graph, nodes, name, observed[name], name in codes) for name in names)
    return dict(filter(None, found))


def _witness(
    graph: Graph, nodes: Collection[Node], name: str, frames: Array, are_codes: bool
) -> tuple[str, Array] | None:
    values, tensor = frames.astype(np.float64), graph.tensors[name]
    if are_codes and tensor.quantized:
        values = values.reshape(-1, *tensor.shape[graph.rowwise :]) * tensor.quantized.scale
    while (node := graph.producers.get(name)) and node in nodes:
        source, made = graph.tensors.get(node.inputs[0]), graph.tensors[name]
        if is_step(graph, node) or node.op in RANKING_OPS:
            return name, values
        if source is None or len(graph.consumers(source.name)) > 1:
            break
        values = values.reshape(-1, *made.shape[graph.rowwise :])
        if node.op == "Transpose" and graph.rowwise:
            values = values.transpose(np.argsort(node.attributes["perm"]))
        elif node.op == "DequantizeLinear" and made.quantized:
            values = np.rint(values / made.quantized.scale) + made.quantized.zero_point
        elif node.op not in ("View", "Clip", "Relu", "Cast"):
            break
        name = source.name
    return None
