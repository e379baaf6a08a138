"""Where a function that saturates feeds one that has a pole, as a Sigmoid does a Log.

Runtimes reach the limit of such a function sooner than exact arithmetic does, and the result is then infinite.
"""

import numpy as np

from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, float_info, is_float
from accelcheck.stimulus.domains import MOVERS, Domain

_WITH_POLES = {"Log", "Log1p", "ReduceLogSum", "Atanh", "Reciprocal", "Div", "Pow"}
# These are accurate down to the least normal number.
_EXPONENTIALS = {"Exp", "Softmax"}
# These are often approximated, to a few units in the last place of 1.
_APPROXIMATED = {"Sigmoid", "Tanh", "Erf", "Softplus", "Elu", "Selu", "Celu"}
_BETWEEN = MOVERS | {"GatherElements", "Cast", "Neg", "Abs", "Add", "Sub", "Mul", "Div", "Sqrt", "Clip", "Max", "Min"}
_BETWEEN |= {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "TopK"}
_NEAR_ONE = 2.0**-18
_LAST_PLACES = 4


def _clearance(graph: Graph, node: Node, known: dict[str, float]) -> float:
    """How near to its limit a node's result can be trusted. 0 if it has none."""
    info = float_info(graph.tensors[node.outputs[0]].dtype)
    normal, near_one = _LAST_PLACES * float(info.smallest_normal), max(_NEAR_ONE, _LAST_PLACES * float(info.eps))
    if node.op in _EXPONENTIALS or node.op in _APPROXIMATED:
        return normal if node.op in _EXPONENTIALS else near_one
    floats = [known.get(name, 0) for name in graph.varying(node) if is_float(graph.tensors[name].dtype)]
    if node.op not in _BETWEEN or not floats or not all(floats):
        return 0
    # What is subtracted from 1 has only the last places of 1.
    return max(*floats, near_one if node.op == "Sub" else normal)


def clearances(graph: Graph) -> dict[Node, dict[str, float]]:
    """For each node with a pole, how far from it the operands that saturate must stay."""
    known: dict[str, float] = {}
    found = {}
    for node in graph.nodes:
        if node.op in _WITH_POLES:
            found[node] = {name: known[name] for name in node.inputs if known.get(name)}
        if node.outputs[0] in graph.tensors and is_float(graph.tensors[node.outputs[0]].dtype):
            known[node.outputs[0]] = _clearance(graph, node, known)
    return found


def too_near(domain: Domain, values: Array, clearance: float) -> Array:
    """A value right on the pole, as under a mask, is so in any runtime."""
    gap = np.fmin(np.minimum(values - domain.low, domain.high - values), np.abs(values - domain.pole))
    return np.asarray((gap > 0) & (gap < clearance))
