"""Finds the elements that depend on a result which the specification leaves undefined. Any value is right for them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from accelcheck.golden import gaps, operators
from accelcheck.golden.dependence import dependent
from accelcheck.golden.evaluation import chunks, fed
from accelcheck.golden.indices import bring_in_range
from accelcheck.golden.unordered import Orders
from accelcheck.ir.frames import frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, along, is_float, real

# From finite operands of moderate size, these make no NaN in float32 or wider.
_KEEP_FINITE = {"View", "Transpose", "Concat", "Pad", "Slice", "Split", "Gather", "Im2Col", "Resize", "Cast"}
_KEEP_FINITE |= {"Add", "Sub", "Mul", "Neg", "Abs", "MatMul", "Conv", "ConvTranspose", "BatchNormalization"}
_KEEP_FINITE |= {"Relu", "LeakyRelu", "PRelu", "Clip", "Max", "Min", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish"}
_KEEP_FINITE |= {"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool", "ReduceMean", "ReduceMax", "Softmax"}
_KEEP_FINITE |= {"Quant", "BipolarQuant", "Trunc", "MultiThreshold", "QuantizeLinear", "DequantizeLinear"}
_KEEP_FINITE |= {"Round", "Floor", "Ceil", "Sign"}
_MODERATE = 2.0**32


@dataclass(frozen=True)
class Step:
    """One node at work on a chunk of frames."""

    node: Node
    operands: list[Value | None]
    results: list[Value]
    strays: Array | None
    """The indices that were out of range, if any. Others were used in their place."""
    undefined: Array | None
    """The undefined results, if any, as a mask that broadcasts against each result."""


def steps(graph: Graph, nodes: Sequence[Node], values: Mapping[str, Value]) -> Iterator[Step]:
    """Evaluates `nodes` from `values`. The caller silences numpy's warnings."""
    known, last_use = dict(values), {name: node for node in nodes for name in node.inputs}
    for node in nodes:
        operands = [known.get(name, graph.constants.get(name)) for name in node.inputs]
        strays = bring_in_range(node, operands, graph.tensors)
        results = list(operators.apply(node, operands))
        yield Step(node, operands, results, strays, _undefined_results(graph, node, operands, results[0]))
        known.update(zip(node.outputs, results, strict=True))
        for name in node.inputs:
            if last_use[name] is node:
                known.pop(name, None)


def _dtype(graph: Graph, name: str) -> np.dtype[Any]:
    if name in graph.tensors:
        return graph.tensors[name].dtype
    value = graph.constants.get(name)
    return value.dtype if isinstance(value, np.ndarray) else np.dtype(np.float32)


def _rules(graph: Graph, node: Node) -> tuple[gaps.Rule | None, gaps.Rule | None]:
    """For operands that are numbers, and for NaN."""
    operand, result = _dtype(graph, node.inputs[0]), _dtype(graph, node.outputs[0])
    return gaps.rule_for_numbers(node, operand, result), gaps.rule_for_nan(node, result) if is_float(operand) else None


def _plain(value: Value) -> Array:
    """An array that has its NaN where `value` has, at no cost."""
    return value.codes if isinstance(value, Quantized) else value


def _undefined_results(graph: Graph, node: Node, operands: Sequence[Value | None], result: Value) -> Array | None:
    for_numbers, for_nan = _rules(graph, node)
    if for_nan and not any(np.any(_plain(x) != _plain(x)) for x in operands if x is not None):
        for_nan = None
    masks = [
        rule(node, [None if x is None else real(x) for x in operands], _plain(result))
        for rule in (for_numbers, for_nan)
        if rule
    ]
    return np.asarray(masks[0] | masks[-1]) if any(mask.any() for mask in masks) else None


def _is_moderate(array: Array) -> bool:
    if not is_float(array.dtype) or not array.size:
        return True
    return bool(float(array.min()) > -_MODERATE and float(array.max()) < _MODERATE)


def _keeps_finite(graph: Graph, node: Node) -> bool:
    dtype = _dtype(graph, node.outputs[0])
    if not is_float(dtype):
        return True
    constants = [graph.constants[name] for name in node.inputs if name in graph.constants]
    if node.op == "Div":
        return node.inputs[1] in graph.constants and all(np.all(real(x) != 0) for x in constants[-1:])
    if node.op == "BatchNormalization" and (len(constants) < 4 or np.any(real(constants[3]) < 0)):
        return False
    # The ends of a Clip are often infinite, and weights that are whole numbers are finite.
    floats = [x for x in constants if not isinstance(x, Quantized) and node.op != "Clip"]
    return node.op in _KEEP_FINITE and dtype.itemsize >= 4 and all(map(_is_moderate, floats))


def _suspects(graph: Graph, nodes: Sequence[Node], feeds: Mapping[str, Array]) -> list[Node]:
    """The nodes that may give an undefined result."""
    rules = {node: _rules(graph, node) for node in nodes}
    nan_matters = [node.outputs[0] for node in nodes if rules[node][1]]
    doubtful = {name for name, frames in feeds.items() if nan_matters and not _is_moderate(frames)}
    for node in graph.between(feeds, nan_matters):
        if doubtful.intersection(node.inputs) or not _keeps_finite(graph, node):
            doubtful.update(node.outputs)
    return [node for node in nodes if rules[node][0] or (rules[node][1] and doubtful & {*node.inputs, *node.outputs})]


def _whole_frames(graph: Graph, marks: Sequence[Array | None], result: Value) -> Array:
    """All of each frame that has a mark."""
    if not graph.rowwise:
        return np.array(True)
    rows = np.any([mark.reshape(len(mark), -1).any(1) for mark in marks if mark is not None], axis=0)
    return along(np.asarray(rows), 0, len(result.shape))


def _followed(
    graph: Graph, nodes: Sequence[Node], values: Mapping[str, Value], orders: Orders
) -> Iterator[tuple[str, Array]]:
    """Each tensor that has undefined elements, with their mask."""
    known: dict[str, Array] = {}
    for step in steps(graph, nodes, values):
        node = step.node
        marks = [
            np.ones(x.shape, bool)
            if x is not None and node in orders.readers and name in orders.of
            else known.get(name)
            for name, x in zip(node.inputs, step.operands, strict=True)
        ]
        masks = [np.array(False)] * len(step.results)
        if any(mark is not None for mark in marks):
            masks = dependent(node, step.operands, marks) or [_whole_frames(graph, marks, y) for y in step.results]
        for name, result, mask in zip(node.outputs, step.results, masks, strict=True):
            mask = np.broadcast_to(mask if step.undefined is None else mask | step.undefined, result.shape)
            if mask.any():
                known[name] = mask
                yield name, mask


def undefined_elements(
    graph: Graph, feeds: Mapping[str, Array], names: Sequence[str], codes: Collection[str] = ()
) -> dict[str, Array]:
    """Masks shaped like the frames of `names`: one for each of them, or none at all if nothing is undefined.

    An element is undefined if an undefined result can reach it. A list that only has no set order is not: see
    `unordered`. The feeds named in `codes` hold their tensors' integers.
    """
    nodes = graph.between(feeds, names)
    suspects, orders = _suspects(graph, nodes, feeds), Orders(graph, nodes)
    if not suspects and not orders.readers:
        return {}
    leading, count = graph.between(feeds, [node.outputs[0] for node in suspects]), frame_count(feeds)
    masks = {name: np.zeros((count, *graph.tensors[name].frame_shape), bool) for name in names}
    with np.errstate(all="ignore"):
        for chunk in chunks(graph, count):
            values = {name: fed(graph, name, frames[chunk], name in codes) for name, frames in feeds.items()}
            if not orders.readers and all(step.undefined is None for step in steps(graph, leading, values)):
                continue
            for name, mask in _followed(graph, nodes, values, orders):
                if name in masks:
                    masks[name][chunk] = mask.reshape(masks[name][chunk].shape)
    return masks if any(mask.any() for mask in masks.values()) else {}
