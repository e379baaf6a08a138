"""What a node of an ONNX file reads, which includes the outer names that its own graphs use."""

import graphlib
from collections.abc import Iterator, Sequence

import onnx

from accelcheck.errors import BadInput


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH]


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Those of nested graphs too."""
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from all_nodes(inner)


def reads(node: onnx.NodeProto) -> list[str]:
    return [*node.input, *(name for graph in subgraphs(node) for name in _captured(graph))]


def _captured(graph: onnx.GraphProto) -> list[str]:
    own = {each.name for each in graph.input} | {each.name for each in graph.initializer}
    own.update(name for node in graph.node for name in node.output)
    used = [*(name for node in graph.node for name in reads(node)), *(each.name for each in graph.output)]
    return [name for name in used if name not in own]


def in_order(nodes: Sequence[onnx.NodeProto]) -> list[tuple[int, onnx.NodeProto]]:
    """Each with its place in the file, after all that it reads."""
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {index: {makers[name] for name in reads(node) if name in makers} for index, node in enumerate(nodes)}
    if all(max(earlier, default=-1) < index for index, earlier in needs.items()):
        return list(enumerate(nodes))
    try:
        return [(index, nodes[index]) for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as error:
        raise BadInput(f"the graph has a cycle through node {nodes[error.args[1][0]].name!r}") from None
