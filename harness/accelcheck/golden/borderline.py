"""Decides whether a frame that differs from golden equals it under one consistent choice of borderline values."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.bounds import Arithmetic, Bounded
from accelcheck.golden.evaluation import chunks, fed
from accelcheck.golden.quantizers import COMPARISONS, STEP_OPS, Staircase, staircase
from accelcheck.golden.ranking import RANKING_OPS, settle
from accelcheck.ir.comparison import Difference, Tolerance, beyond, first_difference
from accelcheck.ir.graph import Graph, layer_name
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value

SEARCH_LIMIT = 512
"""Evaluations for one frame. Past this, the frame is undecided."""
_ROUND = 32
_DECIDING = STEP_OPS | RANKING_OPS | frozenset(COMPARISONS)


@dataclass(frozen=True, order=True)
class Choice:
    """One borderline value, put on the other side of its step."""

    node: int
    element: int
    step: float
    cost: float = field(compare=False)
    """Low where the value is close to the step, beside its bound. Real errors are far below their bounds."""


@dataclass
class Candidate:
    """One frame, evaluated under some choices."""

    frame: int
    choices: tuple[Choice, ...] = ()
    difference: Difference | None = None
    tensor: str = ""
    """Where the difference is."""
    misses: int = 0
    """How many observed elements are out of bounds."""
    moved: bool = False
    """Whether a borderline value followed the device's own."""
    open: list[Choice] = field(default_factory=list)
    complete: bool = True
    """False where `open` leaves some choices out."""


class BoundedEvaluator:
    """Evaluates frames with error bounds, against tensors that a device gave."""

    def __init__(
        self,
        graph: Graph,
        feeds: Mapping[str, Array],
        observed: Mapping[str, Array],
        codes: Collection[str],
        tolerance: Tolerance | None,
    ) -> None:
        self.graph, self.feeds, self.observed, self.codes, self.tolerance = graph, feeds, observed, codes, tolerance
        self.nodes = graph.between(feeds, list(observed))
        floats = [tensor.dtype for tensor in graph.tensors.values() if tensor.dtype.kind == "f"]
        coarsest = min(floats, key=lambda dtype: dtype.itemsize, default=np.dtype(np.float32))
        self.rules = Arithmetic(coarsest, integer_sums=bool(codes))
        self.constants = {
            name: self.rules.given(graph.constants[name])
            for name in {name for node in self.nodes for name in node.inputs} | set(observed)
            if name in graph.constants
        }
        self.witnesses = dict(filter(None, map(self._witness, observed)))

    def _witness(self, name: str) -> tuple[str, Array] | None:
        """The quantizer output that an observed tensor shows element by element, and the device's values for it."""
        values = self.observed[name].astype(np.float64)
        tensor = self.graph.tensors[name]
        if name in self.codes and tensor.quantized:
            values = values.reshape(-1, *tensor.shape[self.graph.rowwise :]) * tensor.quantized.scale
        while (node := self.graph.producers.get(name)) and node in self.nodes:
            source, made = self.graph.tensors.get(node.inputs[0]), self.graph.tensors[name]
            truncates = node.op == "Cast" and source and source.dtype.kind == "f" and made.dtype.kind in "iu"
            if node.op in _DECIDING or truncates:
                return name, values
            if source is None or len(self.graph.consumers(source.name)) > 1:
                break
            values = values.reshape(-1, *made.shape[self.graph.rowwise :])
            if node.op == "Transpose" and self.graph.rowwise:
                values = values.transpose(np.argsort(node.attributes["perm"]))
            elif node.op == "DequantizeLinear" and made.quantized:
                values = np.rint(values / made.quantized.scale) + made.quantized.zero_point
            elif node.op not in ("View", "Clip", "Relu", "Cast"):
                break
            name = source.name
        return None

    def run(self, candidates: Sequence[Candidate]) -> None:
        with np.errstate(all="ignore"):
            for chunk in chunks(self.graph, len(candidates), keeps_all=True):
                self._run(candidates[chunk])

    def _run(self, candidates: Sequence[Candidate]) -> None:
        frames = [candidate.frame for candidate in candidates]
        values = self.constants | {
            name: self.rules.given(fed(self.graph, name, array[frames], name in self.codes))
            for name, array in self.feeds.items()
        }
        for index, node in enumerate(self.nodes):
            inputs = [values.get(name) for name in node.inputs]
            exact: list[Value | None] = [
                (x.value if isinstance(x.value, Quantized) else x.centre) if x else None for x in inputs
            ]
            if (stairs := staircase(node, exact)) is not None:
                x = inputs[0]
                assert x is not None
                if node.op in COMPARISONS and (other := inputs[1]):
                    x = Bounded(x.value, x.radius + other.radius, np.logical_and(x.exact, other.exact))
                values[node.outputs[0]] = self.rules.given(self._quantize(index, node, stairs, x, candidates))
                continue
            outputs = operators.apply(node, exact)
            values.update(zip(node.outputs, self.rules.bounded(node, inputs, outputs), strict=True))
            if node.op in RANKING_OPS and node.outputs[-1] in self.witnesses:
                values[node.outputs[-1]] = self._rank(node, values, candidates)
        for name in self.graph.tensors:
            if name in self.observed:
                self._compare(name, values[name], candidates)

    def _rank(self, node: Node, values: Mapping[str, Bounded], candidates: Sequence[Candidate]) -> Bounded:
        x, golden = values[node.inputs[0]], values[node.outputs[-1]].centre
        source = self.graph.producers.get(node.inputs[0])
        while source and source.op in ("View", "Transpose", "Relu", "MaxPool", "GlobalMaxPool"):
            source = self.graph.producers.get(source.inputs[0])
        # Equal integers come out equal, whatever their scale, unless they were summed as floats.
        from_codes = bool(source and source.op in (*STEP_OPS, "DequantizeLinear"))
        claimed = self.witnesses[node.outputs[-1]][[candidate.frame for candidate in candidates]]
        chosen = settle(node, x.centre, x.as_written.radius, self.rules.integer_sums or from_codes, golden, claimed)
        _note_moves(candidates, chosen != golden)
        return self.rules.given(chosen)

    def layer(self, name: str) -> str:
        """The layer that makes an observed tensor from the observed ones before it."""
        return layer_name(self.graph.between({*self.feeds, *self.observed} - {name}, [name])) or name

    def _quantize(
        self, index: int, node: Node, stairs: Staircase, x: Bounded, candidates: Sequence[Candidate]
    ) -> Value:
        position, radius = self.rules.position(stairs, x)
        steps, low, high = (np.array(stairs.step(position + side * radius), np.float64) for side in (0, -1, 1))
        if (witness := self.witnesses.get(node.outputs[0])) is not None:
            claimed = stairs.unwrap(witness[[candidate.frame for candidate in candidates]].reshape(steps.shape))
            # A bipolar quantizer has no step at zero, so between its ends only a real step may be taken.
            allowed = (claimed == low) | (claimed == high) | ((low < claimed) & (claimed < high) & (high - low > 2))
            allowed |= claimed == steps
            chosen = np.where(allowed, claimed, steps)
            _note_moves(candidates, chosen != steps)
            return stairs.wrap(chosen)
        if np.any(low < high):
            cost = 0.1 + sum(
                (stairs.step(position - radius / share) == stairs.step(position + radius / share)) * weight
                for share, weight in ((4, 8.0), (16, 2.0), (64, 0.5), (256, 0.2))
            )
            rows = (np.ascontiguousarray(each).reshape(len(candidates), -1) for each in (steps, low, high, cost))
            steps = np.stack([_choose(index, *each) for each in zip(candidates, *rows, strict=True)]).reshape(
                steps.shape
            )
        return stairs.wrap(steps)

    def _compare(self, name: str, golden: Bounded, candidates: Sequence[Candidate]) -> None:
        got = self.observed[name][[candidate.frame for candidate in candidates]]
        as_codes = name in self.codes and isinstance(golden.value, Quantized)
        expected = golden.value.codes if as_codes and isinstance(golden.value, Quantized) else golden.centre
        allowed: Array = np.zeros(())
        if not as_codes and self.graph.tensors[name].dtype.kind == "f":
            allowed = self.tolerance.around(expected) if self.tolerance else golden.allowed
        expected, allowed = (
            np.broadcast_to(np.broadcast_to(each, expected.shape).reshape(-1, *got.shape[1:]), got.shape)
            for each in (expected, allowed)
        )
        label, quantized = self.graph.label(name), self.graph.tensors[name].quantized
        step = quantized.scale if quantized and not as_codes else None
        misses = beyond(got, expected, allowed).reshape(len(got), -1).sum(1)
        for row in np.flatnonzero(misses).tolist():
            candidates[row].misses += int(misses[row])
            if candidates[row].difference is None:
                candidates[row].difference = first_difference(
                    label, got[row], expected[row], allowed[row], step, as_codes
                )
                candidates[row].tensor = name

    def search(self, first: Candidate) -> bool | None:
        """True if some choice explains the frame, False if none can, and None if the limit came first."""
        order, spent, complete = count(), 0, True
        waiting: list[tuple[float, int, tuple[Choice, ...]]] = []
        candidates = [first]
        helpful: list[Choice] = []
        while candidates:
            if any(candidate.difference is None for candidate in candidates):
                return True
            # Flips that each mend other elements are tried together at once; the ordered search would take too long.
            if found := [
                each.choices[0] for each in candidates if len(each.choices) == 1 and each.misses < first.misses
            ]:
                helpful += found
                self.run([together := Candidate(first.frame, tuple(sorted(helpful)))])
                if together.difference is None:
                    return True
            for candidate in candidates:
                complete &= candidate.complete
                base = sum(choice.cost for choice in candidate.choices)
                for choice in candidate.open:
                    heapq.heappush(waiting, (base + choice.cost, next(order), (*candidate.choices, choice)))
            if waiting and spent >= SEARCH_LIMIT:
                return None
            candidates = [Candidate(first.frame, heapq.heappop(waiting)[2]) for _ in range(min(len(waiting), _ROUND))]
            spent += len(candidates)
            self.run(candidates)
        return False if complete else None


def _note_moves(candidates: Sequence[Candidate], moved: Array) -> None:
    for candidate, any_moved in zip(candidates, moved.reshape(len(candidates), -1).max(1).tolist(), strict=True):
        candidate.moved |= any_moved


def _choose(index: int, candidate: Candidate, steps: Array, low: Array, high: Array, cost: Array) -> Array:
    """Apply a candidate's choices at one quantizer, and note those still open. Taken in order, each set arises once."""
    last = (candidate.choices[-1].node, candidate.choices[-1].element) if candidate.choices else (-1, -1)
    if index >= last[0]:
        elements = np.flatnonzero(low < high)
        elements = elements[elements > last[1]] if index == last[0] else elements
        candidate.complete &= len(elements) <= SEARCH_LIMIT and not np.any(high[elements] - low[elements] > 2)
        for element in elements[np.argsort(cost[elements], kind="stable")[:SEARCH_LIMIT]].tolist():
            here = steps[element]
            others = {low[element], high[element]} if high[element] - low[element] <= 2 else {here - 1, here + 1}
            candidate.open += [
                Choice(index, element, float(step), float(cost[element]))
                for step in sorted(others - {here})
                if low[element] <= step <= high[element]
            ]
    for choice in candidate.choices:
        if choice.node == index and low[choice.element] <= choice.step <= high[choice.element]:
            steps[choice.element] = choice.step
    return steps
