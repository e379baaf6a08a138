"""Evaluates frames with bounds, and lets each borderline value fall as the device's did, or as a search chooses."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.bounds import Arithmetic, Bounded
from accelcheck.golden.cores import one_blas_thread
from accelcheck.golden.evaluation import chunks, fed
from accelcheck.golden.quantizers import COMPARISONS, STEP_OPS, Staircase, staircase
from accelcheck.golden.ranking import RANKING_OPS, out_of_order, settle
from accelcheck.golden.reach import treats_equals_alike
from accelcheck.golden.roundings import Format, format_of, working_format
from accelcheck.golden.search import Candidate, choose
from accelcheck.golden.verdict import Arrays
from accelcheck.golden.witnesses import witnesses
from accelcheck.ir.comparison import Tolerance, beyond, first_difference, same
from accelcheck.ir.graph import Graph, layer_name
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, is_float, real


@dataclass(frozen=True)
class Terms:
    """What stays the same through a comparison."""

    graph: Graph
    codes: Collection[str] = ()
    """The tensors that are exchanged as their integers. A device that has any sums in integers."""
    tolerance: Tolerance | None = None
    rounded: Collection[str] = ()
    """Feeds that the device may have read before it rounded them to their type."""
    constants: dict[tuple[str, Arithmetic], Bounded] = field(default_factory=dict)
    """Their bounds, once they have been worked out."""


@dataclass(frozen=True)
class Starts:
    """Inner tensors from which to go on, and how far a device's may be from them."""

    centres: Arrays
    radii: Arrays
    adds_to_tolerance: bool


class BoundedEvaluator:
    """Holds tensors that a device gave to their bounds, but for the elements in `unjudged`."""

    def __init__(
        self, terms: Terms, feeds: Arrays, observed: Arrays, unjudged: Arrays, starts: Starts | None = None
    ) -> None:
        self.terms, self.graph, self.feeds, self.observed = terms, terms.graph, feeds, observed
        self.unjudged, self.starts = unjudged, starts
        self.nodes = self.graph.between([*feeds, *(starts.centres if starts else ())], list(observed))
        self.witnesses = witnesses(self.graph, set(self.nodes), observed, terms.codes)
        self.integer_sums = bool(terms.codes) and not starts

    def layer(self, name: str) -> str:
        """The layer that makes an observed tensor from the observed ones before it."""
        return layer_name(self.graph.between({*self.feeds, *self.observed} - {name}, [name])) or name

    def run(self, candidates: Sequence[Candidate]) -> None:
        with np.errstate(all="ignore"), one_blas_thread():
            for chunk in chunks(self.graph, len(candidates), keeps_all=True):
                self._run(candidates[chunk])

    def _rules(self, kind: Format) -> Arithmetic:
        return Arithmetic(kind, self.integer_sums)

    def _constant(self, name: str, rules: Arithmetic) -> Bounded:
        if (name, rules) not in self.terms.constants:
            self.terms.constants[name, rules] = rules.given(self.graph.constants[name])
        return self.terms.constants[name, rules]

    def _first_values(self, frames: list[int]) -> dict[str, Bounded]:
        graph, values = self.graph, {}
        for name, array in self.feeds.items():
            kind = format_of(graph, name)
            values[name] = x = self._rules(kind).given(fed(graph, name, array[frames], name in self.terms.codes))
            if name in self.terms.rounded and not graph.tensors[name].is_integer:
                values[name] = Bounded(x.value, kind.ulp * np.nan_to_num(np.abs(x.centre), posinf=0))
        for name, array in self.starts.centres.items() if self.starts else ():
            assert self.starts is not None
            value = fed(graph, name, array[frames], False)
            centre, radius = (each[frames].reshape(value.shape) for each in (array, self.starts.radii[name]))
            values[name] = Bounded(value if isinstance(value, Quantized) else centre, radius)
        return values

    def _run(self, candidates: Sequence[Candidate]) -> None:
        values = self._first_values([candidate.frame for candidate in candidates])

        def bounded(name: str, rules: Arithmetic) -> Bounded:
            return values[name] if name in values else self._constant(name, rules)

        for index, node in enumerate(self.nodes):
            rules = self._rules(working_format(self.graph, node))
            inputs = [bounded(name, rules) if name else None for name in node.inputs]
            exact = [x.operand if x else None for x in inputs]
            if (stairs := staircase(node, exact)) is not None:
                values[node.outputs[0]] = self._quantize(index, node, rules, stairs, inputs, candidates)
                continue
            results = rules.bounded(node, inputs, operators.apply(node, exact))
            values.update(zip(node.outputs, (_finite(y, rules.kind, candidates) for y in results), strict=True))
            if node.op in RANKING_OPS:
                values[node.outputs[-1]] = self._rank(node, values, candidates)
        for name in self.graph.tensors:
            if name in self.observed:
                self._compare(name, bounded(name, self._rules(format_of(self.graph, name))), candidates)

    def _rank(self, node: Node, values: Mapping[str, Bounded], candidates: Sequence[Candidate]) -> Bounded:
        x, golden = values[node.inputs[0]], values[node.outputs[-1]].centre
        if node.outputs[-1] not in self.witnesses:
            if node.op != "TopK" or len(node.outputs) == 2:
                _leave_open(candidates, x.as_written.radius > 0)
            return values[node.outputs[-1]]
        source = self.graph.producers.get(node.inputs[0])
        while source and source.op in ("View", "Transpose", "Relu", "MaxPool", "GlobalMaxPool"):
            source = self.graph.producers.get(source.inputs[0])
        # Equal integers come out equal, whatever their scale, unless they were summed as floats.
        from_codes = bool(source and source.op in (*STEP_OPS, "DequantizeLinear")) and not self.starts
        claimed = self.witnesses[node.outputs[-1]][[candidate.frame for candidate in candidates]]
        chosen = settle(node, x.centre, x.as_written.radius, self.integer_sums or from_codes, golden, claimed)
        _note_moves(candidates, {"to another place": chosen != golden})
        return Bounded(chosen, np.zeros(chosen.shape), True)

    def _quantize(
        self,
        index: int,
        node: Node,
        rules: Arithmetic,
        stairs: Staircase,
        inputs: Sequence[Bounded | None],
        candidates: Sequence[Candidate],
    ) -> Bounded:
        x, other = (*inputs, None)[:2]
        assert x is not None
        if node.op in COMPARISONS and other:
            x = Bounded(x.value, x.radius + other.radius, np.logical_and(x.exact, other.exact))
        position, radius = rules.position(stairs, x, other if other and node.inputs[1] in self.graph.tensors else None)
        steps, low, high = (np.array(stairs.step(position + side * radius), np.float64) for side in (0, -1, 1))
        chosen, is_open = steps, bool(np.any(low < high))
        ends: list[Array] = []
        if is_open and (witness := self.witnesses.get(node.outputs[0])) is not None:
            claimed = stairs.unwrap(witness[[candidate.frame for candidate in candidates]].reshape(steps.shape))
            allowed = (low <= claimed) & (claimed <= high) & (claimed % 1 == 0)
            if _is_bipolar(stairs, position):
                allowed &= claimed != 0
            chosen = np.where(allowed, claimed, steps)
            # For the message, a step that is too far keeps the room that it had.
            ends = [np.where(claimed < low, low, np.where(claimed > high, high, chosen))] if self.starts else []
        elif is_open and self.starts:
            ends = [low, high]
        elif is_open:
            cost = 0.1 + sum(
                (stairs.step(position - radius / share) == stairs.step(position + radius / share)) * weight
                for share, weight in ((4, 8.0), (16, 2.0), (64, 0.5), (256, 0.2))
            )
            arrays = np.broadcast_arrays(steps, low, high, cost, position)
            by_frame = np.array(arrays, np.float64).reshape(len(arrays), len(candidates), -1).swapaxes(0, 1)
            is_alike = treats_equals_alike(self.graph, node, self.feeds)
            chosen = np.stack([choose(index, *each, is_alike) for each in zip(candidates, by_frame, strict=True)])
            chosen = chosen.reshape(steps.shape)
        if is_open and np.any(moved := np.nan_to_num(chosen - steps)):
            outward = moved * position
            ways = {"up": moved > 0, "down": moved < 0, "away from zero": outward > 0, "toward zero": outward < 0}
            _note_moves(candidates, ways)
        y = rules.given(stairs.wrap(chosen))
        if not ends:
            return y
        reach = np.fmax.reduce([np.abs(real(stairs.wrap(end)).astype(np.float64) - y.centre) for end in ends])
        return Bounded(y.value, y.radius + reach, y.exact & (reach == 0))

    def _allowed(self, name: str, golden: Bounded, as_codes: bool) -> Array:
        if as_codes and isinstance(golden.value, Quantized):
            return np.floor(golden.radius / np.abs(golden.value.scale)) if self.starts else np.zeros(())
        if not is_float(self.graph.tensors[name].dtype) or not self.terms.tolerance:
            return golden.allowed
        allowed = self.terms.tolerance.around(golden.centre)
        return allowed + golden.radius if self.starts and self.starts.adds_to_tolerance else allowed

    def _compare(self, name: str, golden: Bounded, candidates: Sequence[Candidate]) -> None:
        frames, tensor = [candidate.frame for candidate in candidates], self.graph.tensors[name]
        got = self.observed[name][frames]
        as_codes = name in self.terms.codes and isinstance(golden.value, Quantized)
        expected = golden.value.codes if as_codes and isinstance(golden.value, Quantized) else golden.centre
        expected, allowed = (
            np.broadcast_to(np.broadcast_to(each, expected.shape).reshape(-1, *got.shape[1:]), got.shape)
            for each in (expected, self._allowed(name, golden, as_codes))
        )
        if is_float(tensor.dtype) and not as_codes and not np.isfinite(got).all():
            # What is too large for its type is infinite there.
            farthest = (expected + np.copysign(allowed, expected)).astype(tensor.dtype)
            expected = np.where(same(got, farthest), got, expected)
        if name in self.unjudged:
            expected = np.where(self.unjudged[name][frames].reshape(got.shape), got, expected)
        if (node := self.graph.producers.get(name)) and node.op == "TopK" and name == node.outputs[0]:
            misplaced = out_of_order(node, got.reshape(-1, *self.graph.call_shape(name)))
            allowed = np.where(misplaced.reshape(got.shape), 0, allowed)
        step = tensor.quantized.scale if tensor.quantized and not as_codes else None
        misses = beyond(got, expected, allowed).reshape(len(got), -1).sum(1)
        for row in np.flatnonzero(misses).tolist():
            candidates[row].misses += int(misses[row])
            if candidates[row].difference is None:
                candidates[row].difference = first_difference(
                    self.graph.label(name), got[row], expected[row], allowed[row], step, as_codes
                )
                candidates[row].tensor = name


def _is_bipolar(stairs: Staircase, position: Array) -> bool:
    """Whether it has no step at zero."""
    below, above = (np.asarray(stairs.step(np.full_like(position, x)), np.float64) for x in (-1e-30, 0))
    return bool(np.all((below == -1) & (above == 1)))


def _finite(y: Bounded, kind: Format, candidates: Sequence[Candidate]) -> Bounded:
    """Bounds cannot follow an overflow or a division by nearly zero. Samples can, so such a frame is left to them."""
    if isinstance(y.value, Quantized) or not is_float(y.centre.dtype):
        return y
    if np.all(fits := np.abs(y.centre) + y.radius <= kind.largest):
        return y
    _leave_open(candidates, ~fits)
    return Bounded(y.value, np.where(np.isfinite(y.centre) & np.isfinite(y.radius), y.radius, 0), y.exact)


def _leave_open(candidates: Sequence[Candidate], where: Array) -> None:
    for candidate, is_open in zip(candidates, where.reshape(len(candidates), -1).any(1).tolist(), strict=True):
        candidate.complete &= not is_open


def _note_moves(candidates: Sequence[Candidate], ways: Mapping[str, Array]) -> None:
    for way, moved in ways.items():
        for candidate, count in zip(candidates, moved.reshape(len(candidates), -1).sum(1).tolist(), strict=True):
            if count:
                candidate.moves[way] += count
