"""Tries frames on the golden model, to see whether every node has a defined and finite result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from accelcheck.golden.evaluation import chunks, fed
from accelcheck.golden.indices import SCATTERS
from accelcheck.golden.undefined import Step, steps
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, is_float, real
from accelcheck.stimulus.domains import Domain, arguments, is_guarded, shape_of
from accelcheck.stimulus.saturation import clearances, too_near

# In the time that numpy takes for one element of a tensor: a call of a kernel, and the products that BLAS sums.
_CALL = 20_000
_PRODUCTS = 30
# How far inside its domain a search would like an argument to be.
_MARGIN = 0.25


@dataclass(frozen=True)
class Trial:
    """Each array has one entry for each frame."""

    fits: Array
    distance: Array
    """From frames whose arguments all lie well inside their domains."""
    peaks: dict[str, Array]
    """The largest finite magnitude in each float tensor, if that was asked for."""


def _work(graph: Graph, node: Node) -> float:
    """For one frame."""
    elements = math.prod(shape_of(graph, node.outputs[0]))
    terms = 0
    if node.op in ("Conv", "ConvTranspose"):
        terms = math.prod(shape_of(graph, node.inputs[1])[1:])
    elif node.op in ("MatMul", "Einsum", "Attention"):
        terms = math.prod(shape_of(graph, node.inputs[0])[-1:])
    elif node.op in ("RNN", "GRU", "LSTM"):
        terms = 4 * sum(shape_of(graph, name)[-1] for name in node.inputs[1:3])
    return elements * (1 + terms / _PRODUCTS) + (_CALL / 100 if graph.rowwise else _CALL)


def _distance(domain: Domain, values: Array) -> Array:
    """Below 1 for each element, so that a NaN, which counts as 1, is worse than any number."""
    margin = 0 if domain.counts else _MARGIN
    outside = np.maximum(np.maximum(domain.low + margin - values, values - domain.high + margin), 0)
    outside += np.fmax(margin - np.abs(values - domain.pole), 0)
    return np.asarray(np.nan_to_num(outside / (1 + outside), nan=1))


def _has(test: Callable[[Array], Array], value: Value | None, count: int) -> Array:
    """For each of `count` frames. A constant counts for them all."""
    if value is None or isinstance(value, Quantized) or not is_float(value.dtype):
        return np.zeros(count, bool)
    return np.asarray(test(value).reshape(count, -1).any(1))


class Trials:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.nodes = graph, graph.between(graph.inputs, graph.outputs)
        self._clearances = clearances(graph)

    @cached_property
    def _work(self) -> float:
        return 1 + sum(_work(self.graph, node) for node in self.nodes)

    def affordable(self, work: float) -> int:
        """The frames that can be tried for this much work. 1e9 is about a second."""
        return int(work / self._work)

    def __call__(self, frames: Frames, with_peaks: bool = False) -> Trial:
        graph, count = self.graph, frame_count(frames)
        trial = Trial(np.ones(count, bool), np.zeros(count), {})
        with np.errstate(all="ignore"):
            for chunk in chunks(graph, count):
                values = {name: fed(graph, name, array[chunk], False) for name, array in frames.items()}
                try:
                    for step in steps(graph, self.nodes, values):
                        self._note(step, trial, chunk)
                        if with_peaks:
                            self._note_peaks(step, trial, chunk)
                except ValueError, IndexError:
                    trial.fits[chunk], trial.distance[chunk] = False, np.inf
        return trial

    def _note(self, step: Step, trial: Trial, chunk: slice) -> None:
        node, count = step.node, len(trial.fits[chunk])
        faults = [] if step.strays is None else [step.strays]
        # A place that is written twice spoils no other.
        if step.undefined is not None and node.op not in (*SCATTERS, "MaxUnpool"):
            faults.append(np.broadcast_to(step.undefined, step.results[0].shape))
        for name, result in zip(node.outputs, step.results, strict=True):
            if isinstance(result, Quantized) or not is_float(result.dtype) or np.isfinite(result).all():
                continue
            if name in self.graph.outputs:
                faults.append(np.isnan(result))
            if not is_guarded(self.graph, name):
                faults += [self._arises(test, step, result, count) for test in (np.isnan, np.isinf)]
        for position, domain in arguments(self.graph, node):
            operand = step.operands[position]
            assert operand is not None
            values = real(operand).astype(np.float64)
            trial.distance[chunk] += _distance(domain, values).reshape(count, -1).mean(1)
            if clearance := self._clearances.get(node, {}).get(node.inputs[position]):
                faults.append(too_near(domain, values, clearance))
        for fault in faults:
            share = np.reshape(fault, (count, -1)).mean(1)
            trial.fits[chunk] &= share == 0
            trial.distance[chunk] += share

    def _arises(self, test: Callable[[Array], Array], step: Step, result: Array, count: int) -> Array:
        """An infinity that only passes through, as from a constant mask, is no fault."""
        found = _has(test, result, count)
        for name, operand in zip(step.node.inputs, step.operands, strict=True):
            found &= ~_has(test, operand, count if name in self.graph.tensors else 1)
        return found

    def _note_peaks(self, step: Step, trial: Trial, chunk: slice) -> None:
        named = dict(zip(step.node.outputs, step.results, strict=True))
        operands = zip(step.node.inputs, step.operands, strict=True)
        named |= {name: value for name, value in operands if value is not None and name in self.graph.inputs}
        for name, value in named.items():
            if name in self.graph.tensors and is_float(self.graph.tensors[name].dtype) and 0 not in value.shape:
                sizes = np.abs(real(value)).reshape(len(trial.fits[chunk]), -1)
                peaks = sizes.max(1)
                if not np.isfinite(peaks).all():
                    peaks = np.where(np.isfinite(sizes), sizes, 0).max(1)
                trial.peaks.setdefault(name, np.zeros(len(trial.fits)))[chunk] = peaks
