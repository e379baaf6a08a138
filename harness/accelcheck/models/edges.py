"""Where hardware starts and ends in a model: at its first integers and its last. The host does what lies outside."""

import math
from collections.abc import Callable, Collection, Sequence

from accelcheck.errors import Unsupported
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node

ASK_FOR_TYPE = "quantize the input, or give its type with --input-type"
_WEIGHTED = {"MatMul", "MatMulInteger", "Einsum", "Conv", "ConvInteger", "ConvTranspose", "DeformConv"}
_WEIGHTED |= {"RNN", "GRU", "LSTM"}


def first_integers(graph: Graph, inputs: Collection[str] | None = None, host_does: Collection[str] = ()) -> list[str]:
    """The tensors where integers first appear after `inputs`, or after any input.

    Each is moved on past the operators in `host_does`, for as long as one of them is its only reader.
    """
    reached, integers, found = set(graph.inputs if inputs is None else inputs), set[str](), []
    for name, tensor in graph.tensors.items():
        operands = graph.producers[name].inputs if name in graph.producers else ()
        if reached.intersection(operands):
            reached.add(name)
        if integers.intersection(operands):
            integers.add(name)
        elif tensor.is_integer:
            integers.add(name)
            if name in reached:
                found.append(_moved_on(graph, name, host_does))
    return found


def _moved_on(graph: Graph, name: str, host_does: Collection[str]) -> str:
    while len(readers := graph.consumers(name)) == 1 and name not in graph.outputs:
        op, after = readers[0].op, readers[0].outputs[0]
        # ONNX writes one quantizer as QuantizeLinear, perhaps Clip, and DequantizeLinear.
        in_quantizer = name in graph.producers and graph.producers[name].op in ("QuantizeLinear", "Clip")
        goes_on = op in host_does or (in_quantizer and op in ("Clip", "DequantizeLinear"))
        if not goes_on or not graph.tensors[after].is_integer:
            break
        name = after
    return name


def last_integers(
    graph: Graph, outputs: Collection[str] | None = None, host_does: Callable[[Node], bool] = lambda node: False
) -> list[str]:
    """The last tensors of integers before `outputs`, or before any output, passing over the nodes that `host_does`."""
    wanted, found = set(graph.outputs if outputs is None else outputs), []
    for name in reversed(list(graph.tensors)):
        if name not in wanted:
            continue
        node = graph.producers.get(name)
        if graph.tensors[name].is_integer and not (node and host_does(node)):
            found.append(name)
        elif node:
            wanted.update(node.inputs)
    return found[::-1]


def _has_weights(graph: Graph, node: Node) -> bool:
    if node.op not in ("ReduceSum", "ReduceMean"):
        return node.op in _WEIGHTED
    # A product of matrices, written out.
    before = graph.producers.get(node.inputs[0])
    factors = [graph.constants.get(name) for name in before.inputs] if before and before.op == "Mul" else []
    return any(each is not None and math.prod(each.shape) > 1 for each in factors)


def refuse_weights_on_host(graph: Graph, first: Sequence[str], last: Sequence[str]) -> None:
    """A pass would say little of hardware between `first` and `last` if the host did a layer's work."""
    head = graph.between(graph.inputs, first)
    for node in head + graph.between([*first, *last], graph.outputs):
        if not _has_weights(graph, node):
            continue
        if node in head:
            raise Unsupported(f"{node} would run on the host, as its input is not quantized; {ASK_FOR_TYPE}")
        raise Unsupported(f"{node} would run on the host, after the last integers; quantize its input and its weights")
