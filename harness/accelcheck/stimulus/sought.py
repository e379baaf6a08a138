"""Values that a model tests its inputs for, and that chance would never give: NaN, infinity and its own constants."""

from collections.abc import Collection

import numpy as np

from accelcheck.golden.gaps import whole_range
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, is_float, real
from accelcheck.stimulus.domains import MOVERS
from accelcheck.stimulus.trials import Trials

_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
# A larger float needs room in the rest of the model, which only the large frames are checked for.
_LARGEST_FLOAT = 64
_WORK = 3e8


def _tested_by(graph: Graph, node: Node, dtype: np.dtype[np.generic]) -> list[Array]:
    """Those values that `dtype` holds."""
    if node.op in ("IsNaN", "IsInf") and is_float(dtype):
        return [np.array([np.nan] if node.op == "IsNaN" else [np.inf, -np.inf]).astype(dtype)]
    if node.op not in _COMPARISONS:
        return []
    low, high = whole_range(dtype) or (-_LARGEST_FLOAT, _LARGEST_FLOAT)
    constants = [real(graph.constants[name]).ravel() for name in node.inputs if name in graph.constants]
    return [each[(each >= low) & (each <= high) & (each.astype(dtype) == each)].astype(dtype) for each in constants]


def _sought_values(graph: Graph, name: str) -> Array:
    dtype, copies = graph.tensors[name].dtype, {name}
    found = [np.empty(0, dtype)]
    for node in graph.nodes:
        if not copies.intersection(node.inputs):
            continue
        if node.op == "Concat" or (node.op in (*MOVERS, "Cast") and node.inputs[0] in copies):
            copies.update(each for each in node.outputs if graph.tensors[each].dtype.kind != "b")
        with np.errstate(all="ignore"):
            found += _tested_by(graph, node, dtype)
    return np.concatenate(found)


def _planted(frames: Array, values: Array, rng: np.random.Generator) -> Array:
    """A third of each frame, rounded up. Half of the frames take `values` in order, as a tensor of them is compared."""
    flat = frames.reshape(len(frames), -1)
    chosen = rng.choice(values, flat.shape)
    chosen[::2] = np.resize(values, chosen[::2].shape)
    is_planted = rng.permuted(np.broadcast_to(np.arange(flat.shape[1]) % 3 == 0, flat.shape), axis=1)
    return np.where(is_planted, chosen, flat).reshape(frames.shape)


def plant_sought(trials: Trials, frames: Frames, names: Collection[str], rng: np.random.Generator) -> None:
    """Into every fourth frame, in place. A frame that would not fit stays as it is."""
    sought = {name: values for name in names if len(values := _sought_values(trials.graph, name))}
    rows = np.arange(2, frame_count(frames), 4)
    if not sought or not len(rows):
        return
    rows = rows[: max(1, trials.affordable(_WORK))]
    tried = {name: array[rows] for name, array in frames.items()}
    for name, values in sought.items():
        tried[name] = _planted(tried[name], values, rng)
    fits = trials(tried).fits
    for name in sought:
        frames[name][rows[fits]] = tried[name][fits]
