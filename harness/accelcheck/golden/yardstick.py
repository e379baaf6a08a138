"""The verdict on single frames: by bounds where they reach and borderline values can be settled, else by the spread."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from accelcheck.golden.borderline import BoundedEvaluator, Terms
from accelcheck.golden.inner_errors import RECURRENT
from accelcheck.golden.reach import is_shallow, is_step
from accelcheck.golden.roundings import PRODUCTS, working_format
from accelcheck.golden.sampled import Sampled
from accelcheck.golden.search import MOST_CHOICES, Candidate, search
from accelcheck.golden.undefined import undefined_elements
from accelcheck.golden.verdict import Arrays, Verdict, frames_of, rows_of
from accelcheck.ir.comparison import Agreement, unequal_frames
from accelcheck.ir.vacuity import Rules
from accelcheck.ir.values import Array, is_float

SEARCH_LIMIT = 512
"""Evaluations for one frame of a small model."""
_SEARCH_ELEMENTS, _LONG_SEARCH_ELEMENTS = 1 << 23, 1 << 25
# Evaluating a node for one frame alone costs as much as this many elements.
_CALL_ELEMENTS = 1 << 12
_FULL_SEARCHES = 3
_LARGE_ELEMENTS, _FIRST_STEPS = 1 << 22, 4
_LAYERS = PRODUCTS | RECURRENT | {"MatMulInteger", "ConvInteger", "Einsum", "Attention", "DeformConv"}


class Yardstick:
    """For some feeds, and golden's outputs for them. Methods take frame numbers, and outputs for just those frames."""

    def __init__(self, terms: Terms, feeds: Arrays, expected: Arrays) -> None:
        self.terms, self.graph, self.feeds, self.expected = terms, terms.graph, feeds, expected
        self.nodes = self.graph.between(feeds, list(expected))
        self.is_shallow = is_shallow(self.graph, self.nodes, bool(terms.codes))
        self.has_steps = any(is_step(self.graph, node) for node in self.nodes)
        made = (self.graph.tensors.get(name) for node in self.nodes for name in node.outputs)
        self.elements = max(1, sum(math.prod(tensor.frame_shape) for tensor in made if tensor))
        self._searched = 0
        self._searched_in_vain = False
        self._bounds_help = self.is_shallow

    @property
    def is_narrow(self) -> bool:
        return any(working_format(self.graph, node).is_narrow for node in self.nodes)

    @property
    def has_layers(self) -> bool:
        return sum(node.op in _LAYERS for node in self.nodes) > 1

    @property
    def rules(self) -> Rules:
        tensors = (self.graph.tensors[name] for name in self.expected)
        steps = {each.name: each.quantized.scale for each in tensors if each.quantized}
        return Rules(self.expected, self.accepts, {name: step for name, step in steps.items() if step.size == 1})

    def accepts(self, rows: Array, outputs: Arrays) -> bool:
        differing = unequal_frames(outputs, rows_of(self.expected, rows))
        rows, outputs = rows[differing], rows_of(outputs, differing)
        verdicts = self.by_bounds(rows, outputs, searches=False)
        if any(each.difference and not each.is_open for each in verdicts):
            return False
        left = np.flatnonzero([each.is_open for each in verdicts])
        outputs = rows_of(outputs, left)
        found = self.settle([verdicts[index] for index in left], outputs, searches=False)
        # A run of loose frames is no pass either.
        return not any(each.difference or each.is_loose for each in found) and not self.drift(rows[left], outputs)

    def by_bounds(self, rows: Array, outputs: Arrays, searches: bool, tapped: Arrays | None = None) -> list[Verdict]:
        """With `tapped`, these inner tensors are judged too, and show which way their borderline values went."""
        if len(rows) and self._bounds_help and not tapped and self._is_hopeless:
            self._bounds_help = False
        if not len(rows) or not (self.is_shallow if tapped else self._bounds_help):
            return [Verdict(row, "wrong", is_open=True) for row in rows.tolist()]
        terms, observed = self.terms, {**(tapped or {}), **outputs}
        terms = replace(terms, codes={*terms.codes, *observed}) if terms.codes else terms
        evaluator, candidates = self._evaluated(terms, rows, observed)
        undefined = evaluator.unjudged
        if searches and not tapped and all(each.difference and len(each.open) > MOST_CHOICES for each in candidates):
            self._bounds_help = False
        verdicts = []
        for row, candidate in zip(rows.tolist(), candidates, strict=True):
            outcome = self._settled(evaluator, candidate, searches)
            unjudged = sum(int(undefined[name][candidate.frame].sum()) for name in outputs if undefined)
            if isinstance(outcome, Candidate):
                are_integers = not any(is_float(array.dtype) for array in outputs.values())
                is_borderline = outcome.moves or (are_integers and not unjudged)
                agreement: Agreement = "borderline" if is_borderline else "close"
                verdicts.append(Verdict(row, agreement, moves=outcome.moves, unjudged=unjudged))
                continue
            difference = candidate.difference
            if tapped and difference:
                difference = replace(difference, layer=evaluator.layer(candidate.tensor))
            verdicts.append(Verdict(row, "wrong", difference, candidate.tensor, outcome, candidate.has_few_choices))
        return verdicts

    @cached_property
    def _is_hopeless(self) -> bool:
        """Whether a large network has too many borderline values in its first layers alone, which cost little."""
        if self.elements < _LARGE_ELEMENTS or self.terms.codes:
            return False
        if not (steps := [node.outputs[0] for node in self.nodes if is_step(self.graph, node)][:_FIRST_STEPS]):
            return False
        feeds, last = rows_of(self.feeds, [0]), self.graph.tensors[steps[-1]]
        evaluator = BoundedEvaluator(self.terms, feeds, {last.name: np.zeros((1, *last.frame_shape), last.dtype)}, {})
        evaluator.run([first := Candidate(0)])
        return len(first.open) > MOST_CHOICES

    def _evaluated(self, terms: Terms, rows: Array, observed: Arrays) -> tuple[BoundedEvaluator, list[Candidate]]:
        feeds = rows_of(self.feeds, rows)
        undefined = undefined_elements(self.graph, feeds, list(observed), self.terms.codes)
        evaluator = BoundedEvaluator(terms, feeds, observed, undefined)
        evaluator.run(candidates := [Candidate(index) for index in range(len(rows))])
        return evaluator, candidates

    def _settled(self, evaluator: BoundedEvaluator, candidate: Candidate, searches: bool) -> Candidate | bool:
        """As `search`."""
        if candidate.difference is None:
            return candidate
        if not searches or len(candidate.open) > MOST_CHOICES:
            return bool(candidate.open) or not candidate.complete
        cost = self.elements + (0 if self.graph.rowwise else _CALL_ELEMENTS * len(self.nodes))
        limit = min(SEARCH_LIMIT, max(8, _SEARCH_ELEMENTS // cost))

        def evaluate(candidates: Sequence[Candidate]) -> None:
            self._searched += len(candidates)
            evaluator.run(candidates)

        return search(candidate, evaluate, limit if self._searched < _FULL_SEARCHES * limit else max(1, limit // 16))

    @cached_property
    def sampled(self) -> Sampled:
        return Sampled(self.terms, self.feeds, self.expected)

    def settle(self, verdicts: Sequence[Verdict], outputs: Arrays, searches: bool = True) -> list[Verdict]:
        """Last verdicts on frames that bounds left open.

        Where steps seldom turn, the right results are few, however far apart. A spread would let all between them
        pass, so a search must find the device's among them.
        """
        rows, found = frames_of(verdicts), {}
        few = np.flatnonzero([each.has_few_choices for each in verdicts])
        for index in few[self.sampled.seldom_turn(rows[few])].tolist() if len(few) else ():
            verdict = replace(verdicts[index], is_open=False)
            if searches and not self._searched_in_vain:
                verdict = self._searched_longer(verdict, rows_of(outputs, [index]))
            found[verdict.frame] = verdict
        if len(left := np.flatnonzero([row not in found for row in rows.tolist()])):
            found |= {each.frame: each for each in self.sampled.verdicts(rows[left], rows_of(outputs, left))}
        return [found[row] for row in rows.tolist()]

    def _searched_longer(self, verdict: Verdict, outputs: Arrays) -> Verdict:
        evaluator, (first,) = self._evaluated(self.terms, np.array([verdict.frame]), outputs)
        outcome = search(first, evaluator.run, min(SEARCH_LIMIT, max(32, _LONG_SEARCH_ELEMENTS // self.elements)))
        if isinstance(outcome, Candidate):
            return Verdict(verdict.frame, "borderline", moves=outcome.moves)
        self._searched_in_vain = True
        return verdict

    def drift(self, rows: Array, outputs: Arrays) -> str:
        return self.sampled.drift(rows, outputs) if len(rows) else ""
