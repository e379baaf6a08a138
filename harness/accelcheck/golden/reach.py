"""Which part of a graph bounds can be carried through. Past a few layers they compound, and real errors do not."""

from collections.abc import Collection, Sequence

from accelcheck.golden import roundings
from accelcheck.golden.quantizers import COMPARISONS, STEP_OPS
from accelcheck.golden.ranking import RANKING_OPS
from accelcheck.golden.roundings import PRODUCTS, REDUCTIONS
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import is_float

# A product loosens a bound about as much as four joins. Three in a row, with no step between them, are too many.
_PRODUCT_JOINS, _MOST_JOINS = 4, 11
_MOST_TAIL_JOINS = 2


def _holds_floats(graph: Graph, names: Sequence[str]) -> bool:
    return any(is_float(graph.tensors[name].dtype) for name in names if name in graph.tensors)


def is_step(graph: Graph, node: Node) -> bool:
    """Whether it turns floats into a few values, so that a small error makes no difference or a large one."""
    if node.op in STEP_OPS or node.op in COMPARISONS:
        return _holds_floats(graph, node.inputs) or node.op in STEP_OPS
    if node.op != "Cast" or not _holds_floats(graph, node.inputs):
        return False
    result = graph.tensors[node.outputs[0]].dtype
    return not is_float(result) or result.itemsize == 1


def meets_itself(graph: Graph, node: Node) -> bool:
    """Whether a step turns on a tensor's equality with a selection from itself, as in a search for its maximum.

    Equal elements are then equal however they were rounded, which radii cannot tell.
    """
    readers = graph.consumers(node.outputs[0])
    if node.op not in COMPARISONS and not (node.op == "Sub" and any(is_step(graph, each) for each in readers)):
        return False
    operands = graph.varying(node)
    if len(operands) != 2 or not _holds_floats(graph, operands):
        return False
    first, second = (_selected_from(graph, name) for name in operands)
    if node.op == "Sub":
        # Not a range, which is one selection less another, and seldom zero.
        return operands[0] in second or operands[1] in first
    return not first.isdisjoint(second)


def _follows_itself(graph: Graph, node: Node) -> bool:
    """Whether it is the step after such a difference, which must be sampled with it."""
    makers = (graph.producers.get(name) for name in graph.varying(node))
    return is_step(graph, node) and any(each and each.op == "Sub" and meets_itself(graph, each) for each in makers)


def can_be_pushed(graph: Graph, node: Node) -> bool:
    """Whether it is a step whose input may be moved alone, element by element."""
    if not is_step(graph, node) or node.inputs[0] not in graph.tensors:
        return False
    is_alone = not meets_itself(graph, node) and not _follows_itself(graph, node)
    return is_alone and graph.tensors[node.inputs[0]].shape == graph.tensors[node.outputs[0]].shape


def _selected_from(graph: Graph, name: str) -> set[str]:
    found, waiting = {name}, [name]
    while waiting:
        if (node := graph.producers.get(waiting.pop())) and roundings.only_selects(node):
            waiting += (new := set(graph.varying(node)) - found)
            found |= new
    return found


def _joins(graph: Graph, node: Node) -> int:
    """Whether the errors of several elements meet in each result."""
    if roundings.only_selects(node) or not _holds_floats(graph, node.outputs):
        return 0
    return int(node.op in REDUCTIONS or node.op in ("Softmax", "LogSoftmax") or len(set(graph.varying(node))) > 1)


def _has_rule(graph: Graph, node: Node) -> bool:
    if node.op == "BatchNormalization" and graph.varying(node) != [node.inputs[0]]:
        return False
    if meets_itself(graph, node):
        return False
    if node.op in RANKING_OPS or is_step(graph, node) or roundings.only_selects(node):
        return True
    return roundings.has_own_error(node) and _holds_floats(graph, node.outputs)


def treats_equals_alike(graph: Graph, step: Node, feeds: Collection[str]) -> bool:
    """Whether each value that a step takes comes from one exact element, so that equal values round alike."""
    name = step.inputs[0]
    while name not in feeds and (node := graph.producers.get(name)) and not is_step(graph, node):
        if len(varying := graph.varying(node)) != 1 or not _has_rule(graph, node) or _joins(graph, node):
            return False
        (name,) = varying
    return len(graph.varying(step)) == 1


def is_shallow(graph: Graph, nodes: Sequence[Node], integer_sums: bool) -> bool:
    """Whether bounds stay tight from each input or step to the next step or output."""
    depths: dict[str, int] = {}
    for node in nodes:
        depth = max((depths.get(name, 0) for name in node.inputs), default=0)
        is_exact = integer_sums and all(
            graph.tensors[name].is_integer for name in node.outputs if name in graph.tensors
        )
        if meets_itself(graph, node) and not integer_sums:
            return False
        if is_step(graph, node) or is_exact or not _holds_floats(graph, (*node.inputs, *node.outputs)):
            depth = 0
        elif node.op in PRODUCTS and not roundings.working_format(graph, node).is_narrow:
            depth += _PRODUCT_JOINS
        elif _has_rule(graph, node):
            depth += _joins(graph, node)
        else:
            return False
        if depth > _MOST_JOINS:
            return False
        depths |= dict.fromkeys(node.outputs, depth)
    return True


def _reads_index(graph: Graph, node: Node) -> bool:
    """A radius on an index says nothing of the element that it picks."""
    if not roundings.only_selects(node) or node.op in ("Where", "Concat", "Max", "Min", "Clip"):
        return False
    return node.op == "OneHot" or any(name in graph.tensors for name in node.inputs[1:])


def tail_starts(graph: Graph, nodes: Sequence[Node], outputs: Collection[str], shown: Collection[str]) -> list[str]:
    """The tensors after the last sums, from which bounds are carried to `outputs`.

    Samples can all miss a step or a Relu's corner that a device reaches, and bounds cannot. `shown` are the steps
    and rankings that an output shows.
    """
    joins, starts = dict.fromkeys(outputs, 0), []
    for node in reversed(nodes):
        if not (read := [name for name in node.outputs if name in joins]):
            continue
        count = max(joins[name] for name in read) + _joins(graph, node)
        makes_index = node.op in RANKING_OPS or len(node.outputs) > 1 or (node.op == "Cast" and is_step(graph, node))
        hides_index = makes_index and node.outputs[-1] not in shown
        is_carried = _has_rule(graph, node) and not (
            hides_index or _reads_index(graph, node) or _follows_itself(graph, node)
        )
        if is_carried and count <= _MOST_TAIL_JOINS:
            joins |= {name: max(count, joins.get(name, 0)) for name in graph.varying(node)}
        else:
            starts += read
    return starts
