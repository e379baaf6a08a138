"""Inputs that say which positions count, such as a transformer's attention mask."""

import numpy as np

from accelcheck.golden.evaluation import fed
from accelcheck.golden.undefined import steps
from accelcheck.ir.frames import Frames
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, is_float, real
from accelcheck.stimulus.domains import MOVERS, Domain

_SOFTMAXES = ("Softmax", "LogSoftmax")
_LAYERS = ("MatMul", "Conv", "Einsum")
# A logit this far below the others has no weight.
_MASKING = 1e3


def _switches(graph: Graph, node: Node) -> bool:
    """Whether a node turns 0 and 1 into a choice, or into a term that swamps a logit."""
    if node.op == "Mul":
        factors = [real(graph.constants[name]) for name in node.inputs if name in graph.constants]
        return any(np.abs(each.astype(np.float64)).max() >= _MASKING for each in factors)
    return graph.tensors[node.outputs[0]].dtype.kind == "b"


def _masked_by(graph: Graph, name: str) -> Node | None:
    """The first softmax or attention that an input masks."""
    kind = graph.tensors[name].dtype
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
            elif node.op in MOVERS or node.op in ("Cast", "Sub", "Add", "Neg", "Mul"):
                plain.update(node.outputs)
    return None


def _is_added(graph: Graph, node: Node) -> bool:
    """Whether a node's result goes on to meet another tensor that varies."""
    return any(
        len(graph.varying(after)) > 1 or (after.op in (*MOVERS, "Cast", "Not") and _is_added(graph, after))
        for after in graph.consumers(node.outputs[0])
    )


def is_mask(graph: Graph, name: str, domain: Domain | None) -> bool:
    """Indices are none, though a model may make its mask by comparing them with a padding token."""
    if domain and domain.counts and np.max(domain.high) > 1 and "mask" not in name.lower():
        return False
    return "mask" in name.lower() or _masked_by(graph, name) is not None


def _keeping_value(graph: Graph, name: str, frames: Frames) -> int:
    """1 for most masks, and 0 for those that mark what is left out."""
    softmax = _masked_by(graph, name)
    if softmax is None or softmax.op not in _SOFTMAXES:
        return 1
    nodes = graph.between(graph.inputs, softmax.outputs[:1])

    def masked_logits(value: int) -> int:
        first = {each: array[:1] for each, array in frames.items()} | {name: np.full_like(frames[name][:1], value)}
        with np.errstate(all="ignore"):
            *_, last = steps(graph, nodes, {each: fed(graph, each, array, False) for each, array in first.items()})
        assert last.operands[0] is not None
        return int(np.sum(real(last.operands[0]) < -_MASKING / 2))

    return int(masked_logits(1) <= masked_logits(0))


def mask_frames(graph: Graph, name: str, frames: Frames, rng: np.random.Generator) -> Array:
    """In turn: padding at the end of each row, nothing masked, and gaps anywhere. Each row keeps its first place.

    That place is all that a causal mask leaves to the first query.
    """
    like = frames[name]
    length = next((size for size in reversed(like.shape[1:]) if size > 1), 1)
    shape = (len(like), like[0].size // length, length)
    kept = np.arange(length) < rng.integers(1, length, (*shape[:2], 1), endpoint=True)
    kept[1::3] = True
    kept[2::3] = rng.random(kept[2::3].shape) < 0.7
    kept[..., 0] = True
    return np.asarray(kept == _keeping_value(graph, name, frames)).astype(like.dtype).reshape(like.shape)
