"""Attention. onnx's evaluator may round its softmax to float32, and caps the scores that it should give raw."""

import math

import numpy as np

from accelcheck.golden.kernels.normalization import softmax
from accelcheck.golden.schemas import setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array


def _by_head(node: Node, x: Array, attribute: str) -> Array:
    """As (batch, heads, positions, features)."""
    heads = node.attributes.get(attribute)
    if x.ndim == 4 and heads in (None, x.shape[1]):
        return x
    if x.ndim != 3 or not heads:
        raise ValueError(f"an operand of shape {x.shape} does not fit a {attribute} of {heads}")
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def _bias(node: Node, scores: Array, mask: Array | None, earlier: int, lengths: Array | None) -> Array:
    """What is added to the scores: minus infinity where a query may not see a key."""
    queries, keys = scores.shape[2:]
    key, seen = np.arange(keys), np.ones((), bool)
    query = np.arange(queries)[:, None] + earlier
    if lengths is not None:
        lengths = lengths.reshape(-1, 1, 1, 1)
        query, seen = query + lengths - queries, key < lengths
    if setting(node, "is_causal"):
        seen = seen & (key <= query)
    if (left := node.attributes.get("left_window_size", -1)) >= 0:
        seen = seen & (key >= query - left)
    if (right := node.attributes.get("right_window_size", -1)) >= 0:
        seen = seen & (key <= query + right)
    added = np.zeros(keys) if mask is None else np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    missing = [*[(0, 0)] * (added.ndim - 1), (0, keys - added.shape[-1])]
    return np.where(seen, np.pad(added.astype(scores.dtype), missing, constant_values=-np.inf), -np.inf)


def _attention(
    node: Node,
    queries: Array,
    keys: Array,
    values: Array,
    mask: Array | None = None,
    past_keys: Array | None = None,
    past_values: Array | None = None,
    lengths: Array | None = None,
) -> tuple[Array, ...]:
    q = _by_head(node, queries, "q_num_heads")
    k, v = _by_head(node, keys, "kv_num_heads"), _by_head(node, values, "kv_num_heads")
    if (past_keys is None) != (past_values is None) or (past_keys is not None and lengths is not None):
        raise ValueError("past_key and past_value go together, and not with nonpad_kv_seqlen")
    if past_keys is not None and past_values is not None:
        k, v = np.concatenate([past_keys, k], 2), np.concatenate([past_values, v], 2)
    sharing = q.shape[1] // k.shape[1]
    scores = q @ k.repeat(sharing, 1).swapaxes(2, 3) * node.attributes.get("scale", 1 / math.sqrt(q.shape[3]))
    cap = setting(node, "softcap")
    capped = cap * np.tanh(scores / cap) if cap > 0 else scores
    bias = _bias(node, scores, mask, 0 if past_keys is None else past_keys.shape[2], lengths)
    biased = capped + bias
    shares = np.where(np.isneginf(bias).all(-1, keepdims=True), 0, softmax(biased, (-1,)))
    y = shares @ v.repeat(sharing, 1)
    if queries.ndim == 3:
        y = y.swapaxes(1, 2).reshape(*queries.shape[:2], -1)
    return y, k, v, (scores, capped, biased, shares)[setting(node, "qk_matmul_output_mode")]


KERNELS = {"Attention": _attention}
