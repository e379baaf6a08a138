"""Inputs that say which positions count, such as a transformer's attention mask."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from accelcheck.golden.dependence import ELEMENTWISE
from accelcheck.golden.evaluation import fed
from accelcheck.golden.quantizers import COMPARISONS
from accelcheck.golden.undefined import steps
from accelcheck.ir.frames import Frames
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, is_float, real
from accelcheck.stimulus.domains import MOVERS, arguments
from accelcheck.stimulus.positions import Span, step_of

_SOFTMAXES = ("Softmax", "LogSoftmax")
_LAYERS = ("MatMul", "Conv", "Einsum")
_BEFORE_A_SWITCH = {"Cast", "Sub", "Add", "Neg", "Mul", "Div", "Min", "Max", "Clip", "Floor", "Ceil", "Round"}
_USES_OF_A_MASK = {"Mul", "Where", "ReduceSum", "ReduceMax", "CumSum", *COMPARISONS}
# A logit this far below the others has no weight.
_MASKING = 1e3


def _switches(graph: Graph, node: Node) -> bool:
    """Whether a node turns 0 and 1 into a choice, or into a term that swamps a logit."""
    if node.op == "Mul":
        factors = [real(graph.constants[name]) for name in node.inputs if name in graph.constants]
        return any(np.abs(each.astype(np.float64)).max() >= _MASKING for each in factors)
    return graph.tensors[node.outputs[0]].dtype.kind == "b"


def _masked_by(graph: Graph, name: str, is_length: bool = False) -> Node | None:
    """The first softmax or attention that an input masks."""
    kind = np.dtype(int) if is_length else graph.tensors[name].dtype
    plain, switched = ({name}, set()) if kind.kind != "b" else (set[str](), {name})
    for node in graph.nodes:
        if switched.intersection(node.inputs[3:4] if node.op == "Attention" else node.inputs):
            if node.op in (*_SOFTMAXES, "Attention"):
                return node
            if node.op not in _LAYERS:
                switched.update(node.outputs)
        elif plain.intersection(node.inputs):
            # Floats that are compared with a threshold are data, and so are those that are only scaled up.
            is_data = is_float(kind) and (node.op not in ("Mul", "Cast", "Equal") or not _is_added(graph, node))
            if _switches(graph, node) and not is_data:
                switched.update(node.outputs)
            elif node.op in MOVERS or node.op in _BEFORE_A_SWITCH:
                plain.update(node.outputs)
    return None


def masks_logits(graph: Graph, name: str) -> bool:
    """For a length or a position."""
    return _masked_by(graph, name, is_length=True) is not None


def _is_added(graph: Graph, node: Node) -> bool:
    """Whether a node's result goes on to meet another tensor that varies."""
    return any(
        len(graph.varying(after)) > 1 or (after.op in (*MOVERS, "Cast", "Not") and _is_added(graph, after))
        for after in graph.consumers(node.outputs[0])
    )


def _reach(graph: Graph, name: str, passes: Callable[[Node], bool]) -> Iterator[tuple[Node, int]]:
    """Each node that reads an input or what the nodes that it `passes` make of it, with the operand's position."""
    reached = {name}
    for node in graph.nodes:
        for position, operand in enumerate(node.inputs):
            if operand in reached:
                yield node, position
                if passes(node):
                    reached.update(each for each in node.outputs if graph.tensors[each].dtype.kind != "b")


def _copies(graph: Graph, node: Node) -> bool:
    return node.op == "Concat" or (node.op in (*MOVERS, "Cast") and node.inputs[0] in graph.tensors)


def _is_named_mask(name: str) -> bool:
    """`masked_image` is an image."""
    return bool(re.search(r"masks?(?![a-z])", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _has_more_values(graph: Graph, name: str) -> bool:
    """Whether the model tells more values of an input apart than 0 and 1."""

    def passes(node: Node) -> bool:
        return _copies(graph, node) or (node.op in ELEMENTWISE and len(graph.varying(node)) == 1)

    for node, position in _reach(graph, name, passes):
        if any(place == position and each.counts and np.max(each.high) > 1 for place, each in arguments(graph, node)):
            return True
        if node.op in _LAYERS and len(graph.varying(node)) == 1:
            return True
    compared = (node for node, _ in _reach(graph, name, partial(_copies, graph)) if node.op in COMPARISONS)
    constants = (real(graph.constants[each]) for node in compared for each in node.inputs if each in graph.constants)
    return any(np.any((each < 0) | (each > 1)) for each in constants)


def _could_be_mask(graph: Graph, name: str) -> bool:
    """Whether an input is only a factor or a truth, or is counted."""

    def passes(node: Node) -> bool:
        return _copies(graph, node) or (node.op in ("Sub", "Mul", "Neg") and len(graph.varying(node)) == 1)

    return all(passes(node) or node.op in _USES_OF_A_MASK for node, _ in _reach(graph, name, passes))


def is_mask(graph: Graph, name: str) -> bool:
    """Whether an input holds 0 and 1. Its name counts only where the graph leaves that open."""
    if _masked_by(graph, name) is None and not (_is_named_mask(name) and _could_be_mask(graph, name)):
        return False
    return not _has_more_values(graph, name)


def is_additive_mask(graph: Graph, name: str) -> bool:
    """A float that is added to logits as it is may be a mask or a bias. Only its name can tell."""
    if not is_float(graph.tensors[name].dtype) or not _is_named_mask(name):
        return False
    uses = _reach(graph, name, lambda node: _copies(graph, node) or node.op in ("Add", "Sum", "Where", "Max"))
    return any(node.op in _SOFTMAXES or (node.op, position) == ("Attention", 3) for node, position in uses)


def _masked_logits(graph: Graph, name: str, value: float, frames: Frames, is_length: bool = False) -> Array | None:
    """Those that an input switches off in the first frame, if it has one value throughout."""
    softmax = _masked_by(graph, name, is_length)
    if softmax is None:
        return None
    first = {each: array[:1] for each, array in frames.items()} | {name: np.full_like(frames[name][:1], value)}
    values = {each: fed(graph, each, array, False) for each, array in first.items()}
    with np.errstate(all="ignore"):
        *_, last = steps(graph, graph.between(graph.inputs, softmax.outputs[:1]), values)
    logits = last.operands[3 if softmax.op == "Attention" else 0]
    assert logits is not None
    return np.asarray(~real(logits) if real(logits).dtype == bool else real(logits) < -_MASKING / 2)


def _keeping_value(graph: Graph, name: str, frames: Frames) -> int:
    """1 for most masks, and 0 for those that mark what is left out."""
    at_0, at_1 = (_masked_logits(graph, name, value, frames) for value in (0, 1))
    return int(at_0 is None or at_1 is None or at_1.sum() <= at_0.sum())


def leaving_something(graph: Graph, name: str, span: Span, frames: Frames) -> Span:
    """The span of a length or a position, without an end that masks a whole row of logits."""
    masks = (_masked_logits(graph, name, end, frames, is_length=True) for end in span)
    below, above = (0 if each is None else int(each.all(-1).sum()) for each in masks)
    step = step_of(graph, name)
    return span[0] + step * (below > above), span[1] - step * (above > below)


def _kept(like: Array, rng: np.random.Generator) -> Array:
    """In turn: padding at the end of each row, nothing masked, and gaps anywhere. Each row keeps its first place.

    That place is all that a causal mask leaves to the first query.
    """
    length = next((size for size in reversed(like.shape[1:]) if size > 1), 1)
    shape = (len(like), like[0].size // length, length)
    kept = np.arange(length) < rng.integers(1, length, (*shape[:2], 1), endpoint=True)
    kept[1::3] = True
    kept[2::3] = rng.random(kept[2::3].shape) < 0.7
    kept[..., 0] = True
    return kept.reshape(like.shape)


def mask_frames(graph: Graph, name: str, frames: Frames, rng: np.random.Generator) -> Array:
    return np.asarray(_kept(frames[name], rng) == _keeping_value(graph, name, frames)).astype(frames[name].dtype)


def additive_mask_frames(like: Array, rng: np.random.Generator) -> Array:
    return np.where(_kept(like, rng), 0, -10 * _MASKING).astype(like.dtype)
