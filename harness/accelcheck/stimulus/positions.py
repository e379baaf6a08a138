"""Inputs that a model compares with a range, as it does with lengths and positions."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from accelcheck.golden.dependence import ELEMENTWISE
from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.gaps import whole_range
from accelcheck.golden.quantizers import COMPARISONS
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, is_float
from accelcheck.stimulus.domains import MOVERS, shape_of

Span = tuple[float, float]
_FAR_BITS = 20
# The layers of a model repeat the same few.
_MOST_COMPARISONS = 8
# A float length may be a share of the whole.
_FLOAT_STEP = 1 / 64
# A test for one value has another result only from one step below it to one above.
_LEAST_STEPS = 3


def step_of(graph: Graph, name: str) -> float:
    return _FLOAT_STEP if is_float(graph.tensors[name].dtype) else 1


def _size(graph: Graph, name: str) -> int:
    return math.prod(shape_of(graph, name))


def _comparisons(graph: Graph, name: str) -> Iterator[Node]:
    """Those that an input reaches before any layer, and that have several results for each of its elements."""
    plain, reached = set(graph.inputs), {name}
    for node in graph.nodes:
        varying = graph.varying(node)
        is_copy = node.op in MOVERS and (node.op == "Concat" or varying == [node.inputs[0]])
        if not plain.issuperset(varying) or not (is_copy or node.op in ELEMENTWISE):
            continue
        if node.op not in COMPARISONS:
            plain.update(node.outputs)
            reached.update(node.outputs if reached.intersection(varying) else ())
        elif reached.intersection(varying) and _size(graph, node.outputs[0]) > _size(graph, name):
            yield node


def _last_change(outcome: Callable[[int], bytes], far: int) -> int | None:
    """The number that is farthest from `far` of those from which on the outcome is the same as there."""
    near = [side << bits for side in (1, -1) for bits in range(_FAR_BITS) if 1 << bits < abs(far)]
    seeds = sorted([0, *near], key=lambda seed: abs(far - seed))
    inner = next((seed for seed in seeds if outcome(seed) != outcome(far)), None)
    if inner is None:
        return None
    outer = far
    while abs(outer - inner) > 1:
        middle = (outer + inner) // 2
        inner, outer = (inner, middle) if outcome(middle) == outcome(far) else (middle, outer)
    return outer


def _outcome(graph: Graph, node: Node, name: str, steps: int) -> bytes:
    """A comparison's results if the input has one value throughout, and all others are zero."""
    feeds: dict[str, Array] = {
        each: np.zeros((1, *graph.tensors[each].frame_shape), graph.tensors[each].dtype) for each in graph.inputs
    }
    least, most = whole_range(feeds[name].dtype) or (-math.inf, math.inf)
    with np.errstate(all="ignore"):
        feeds[name][...] = min(max(steps * step_of(graph, name), least), most)
        return evaluate(graph, feeds, node.outputs)[node.outputs[0]].tobytes()


def _span(graph: Graph, node: Node, name: str) -> Span | None:
    step, result = step_of(graph, name), shape_of(graph, node.outputs[0])
    if len(graph.varying(node)) == 2:
        # Positions against each other, or against lengths.
        return (0, max(result[-2:])) if step == 1 else None
    outcome = cache(partial(_outcome, graph, node, name))
    low, high = (_last_change(outcome, side << _FAR_BITS) for side in (-1, 1))
    return None if low is None or high is None or high - low < _LEAST_STEPS else (low * step, high * step)


def compared_span(graph: Graph, name: str) -> Span | None:
    """The values that give every outcome of an input's comparisons with a range. Past them, nothing changes."""
    nodes = list(_comparisons(graph, name))[:_MOST_COMPARISONS]
    spans = [span for node in nodes if (span := _span(graph, node, name))]
    if not spans:
        return None
    least, most = whole_range(graph.tensors[name].dtype) or (-math.inf, math.inf)
    return max(least, min(low for low, _ in spans)), min(most, max(high for _, high in spans))
