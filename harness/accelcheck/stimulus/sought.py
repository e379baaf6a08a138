"""Values that a model tests its inputs for, and that chance would never give: NaN, ties, its own constants and more."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np

from accelcheck.golden.gaps import whole_range
from accelcheck.golden.quantizers import COMPARISONS
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, is_float, real
from accelcheck.stimulus.domains import MOVERS, Domain, affine, input_domains
from accelcheck.stimulus.magnitudes import large_places
from accelcheck.stimulus.trials import Trials

_SPECIAL = {"IsNaN": [np.nan], "IsInf": [np.inf, -np.inf], "Round": [0.5, -0.5, 1.5, -1.5, 2.5, -2.5]}
# A larger float needs room in the rest of the model, which only the large frames are checked for.
_LARGEST_FLOAT = 64
_WORK = 3e8


def _tested_by(graph: Graph, node: Node, position: int) -> list[Array]:
    """The values of an operand that a node treats in a way of their own."""
    if node.op in _SPECIAL:
        return [np.array(_SPECIAL[node.op])]
    if "ignore_index" in node.attributes and position == 1:
        return [np.array([node.attributes["ignore_index"]])]
    constants = [real(graph.constants[name]).ravel() for name in node.inputs if name in graph.constants]
    return [each[np.isfinite(each)] for each in constants] if node.op in COMPARISONS else []


def _exact_line(graph: Graph, node: Node) -> tuple[float, float] | None:
    """The gain and offset of a node that shifts by one constant, or scales by one power of two."""
    if (line := affine(graph, node)) is None or any(np.size(each) != 1 for each in line):
        return None
    gain, offset = (float(np.ravel(each)[0]) for each in line)
    return (gain, offset) if abs(math.frexp(gain)[0]) == 0.5 else None


def _held(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """Those that `dtype` holds."""
    low, high = whole_range(dtype) or (-_LARGEST_FLOAT, _LARGEST_FLOAT)
    is_held = (values >= low) & (values <= high) & (values.astype(dtype) == values)
    return np.asarray(values[is_held | (~np.isfinite(values) & is_float(dtype))].astype(dtype))


def _sought_values(graph: Graph, name: str) -> Array:
    dtype, lines = graph.tensors[name].dtype, {name: (1.0, 0.0)}
    found = [np.empty(0, dtype)]
    for node in graph.nodes:
        for position, operand in enumerate(node.inputs):
            if operand not in lines:
                continue
            gain, offset = lines[operand]
            if node.op == "Concat" or (node.op in (*MOVERS, "Cast") and position == 0):
                lines |= {each: (gain, offset) for each in node.outputs if graph.tensors[each].dtype.kind != "b"}
            elif line := _exact_line(graph, node):
                lines[node.outputs[0]] = gain * line[0], offset * line[0] + line[1]
            with np.errstate(all="ignore"):
                for values in _tested_by(graph, node, position):
                    found.append(_held(values if (gain, offset) == (1, 0) else (values - offset) / gain, dtype))
    return np.concatenate(found)


def _planted(frames: Array, values: Array, rng: np.random.Generator) -> Array:
    """A third of each frame, rounded up. Half of the frames take `values` in order, as a tensor of them is compared."""
    flat = frames.reshape(len(frames), -1)
    chosen = rng.choice(values, flat.shape)
    chosen[::2] = np.resize(values, chosen[::2].shape)
    is_planted = rng.permuted(np.broadcast_to(np.arange(flat.shape[1]) % 3 == 0, flat.shape), axis=1)
    return np.where(is_planted, chosen, flat).reshape(frames.shape)


def _plant(trials: Trials, frames: Frames, rows: Array, changes: Mapping[str, Callable[[Array], Array]]) -> None:
    """In place. A frame that would not fit stays as it is."""
    if not changes or not len(rows):
        return
    rows = rows[: max(1, trials.affordable(_WORK))]
    tried = {name: array[rows] for name, array in frames.items()}
    tried |= {name: change(tried[name]) for name, change in changes.items()}
    fits = trials(tried).fits
    for name in changes:
        frames[name][rows[fits]] = tried[name][fits]


def plant_sought(trials: Trials, frames: Frames, names: Collection[str], rng: np.random.Generator) -> None:
    """Into every fourth frame."""
    sought = {name: values for name in names if len(values := _sought_values(trials.graph, name))}
    changes = {name: partial(_planted, values=values, rng=rng) for name, values in sought.items()}
    _plant(trials, frames, np.arange(2, frame_count(frames), 4), changes)


def _from_end(frames: Array, shift: Array, rng: np.random.Generator) -> Array:
    """Half of the elements, and all of the first frame, name the same place as before by counting back."""
    flat = frames.reshape(len(frames), -1)
    is_turned = rng.random(flat.shape) < 0.5
    is_turned[0] = True
    return np.asarray(flat + shift * is_turned).astype(frames.dtype).reshape(frames.shape)


def plant_negative_indices(
    trials: Trials, frames: Frames, domains: Mapping[str, Domain], rng: np.random.Generator
) -> None:
    """Into the frames at `large_places`, since a user's own reference may not take them."""
    counted = {name: domain for name, domain in domains.items() if domain.counts and frames[name].dtype.kind == "i"}
    wider, changes = input_domains(trials.graph, from_end=True) if counted else {}, {}
    for name, domain in counted.items():
        with np.errstate(invalid="ignore"):
            below, above = np.subtract(wider[name].low, domain.low), np.subtract(wider[name].high, domain.high)
        # An index that is subtracted from a constant turns negative where the input is large.
        shift = np.nan_to_num(np.where(below < 0, below, above)).astype(np.int64)
        if shift.any():
            changes[name] = partial(_from_end, shift=shift, rng=rng)
    _plant(trials, frames, large_places(frame_count(frames)), changes)
