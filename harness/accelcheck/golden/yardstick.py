"""The verdict on single frames: by bounds where they reach and borderline values can be settled, else by the spread."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from accelcheck.golden.borderline import Arrays, BoundedEvaluator, Starts, Terms
from accelcheck.golden.drift import Errors, drift
from accelcheck.golden.evaluation import fed
from accelcheck.golden.inner_errors import RECURRENT
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.golden.reach import is_shallow, is_step, tail_starts
from accelcheck.golden.roundings import PRODUCTS, format_of, working_format
from accelcheck.golden.search import MOST_CHOICES, Candidate, search
from accelcheck.golden.spread import Samples, Spread
from accelcheck.golden.undefined import undefined_elements
from accelcheck.golden.witnesses import witnesses
from accelcheck.ir.comparison import Agreement, Difference, first_difference, unequal_frames
from accelcheck.ir.vacuity import Rules
from accelcheck.ir.values import Array, is_float, real

SEARCH_LIMIT = 512
"""Evaluations for one frame of a small model."""
_SEARCH_ELEMENTS = 1 << 23
# Evaluating a node for one frame alone costs as much as this many elements.
_CALL_ELEMENTS = 1 << 12
_FULL_SEARCHES = 3
# A bound only widens with more samples, so a frame that passes on a few would pass on all.
_SAMPLES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_MOST_FOR_DRIFT = 16
# Times the farthest of 32 samples: about nine deviations, which a right element passes once in 500 million.
_MARGIN = 4
_MOST_BORROWED = 8
_LAYERS = PRODUCTS | RECURRENT | {"MatMulInteger", "ConvInteger", "Einsum", "Attention", "DeformConv"}


@dataclass(frozen=True)
class Verdict:
    frame: int
    agreement: Agreement
    difference: Difference | None = None
    tensor: str = ""
    """Where the difference is."""
    is_open: bool = False
    """Bounds neither explain the frame nor rule it out."""
    is_sampled: bool = False
    moves: Counter[str] = field(default_factory=Counter)
    unjudged: int = 0


def _evened(farthest: Array) -> Array:
    """Turned steps disturb a layer's elements much alike, so one that happened to move little may borrow."""
    return np.maximum(farthest, np.minimum(_MOST_BORROWED * farthest, np.median(farthest)))


def rows_of(frames: Arrays, rows: Array | Sequence[int]) -> dict[str, Array]:
    return {name: array[rows] for name, array in frames.items()}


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
        self._bounds_help = self.is_shallow

    @property
    def is_narrow(self) -> bool:
        return any(working_format(self.graph, node).is_narrow for node in self.nodes)

    @property
    def has_layers(self) -> bool:
        return sum(node.op in _LAYERS for node in self.nodes) > 1

    def rules(self, is_spread: bool) -> Rules:
        tensors = (self.graph.tensors[name] for name in self.expected)
        steps = {each.name: each.quantized.scale for each in tensors if each.quantized and is_spread}
        return Rules(self.expected, self.accepts, {name: step for name, step in steps.items() if step.size == 1})

    def accepts(self, rows: Array, outputs: Arrays) -> bool:
        differing = unequal_frames(outputs, rows_of(self.expected, rows))
        rows, outputs = rows[differing], rows_of(outputs, differing)
        verdicts = self.by_bounds(rows, outputs, searches=False)
        if any(each.difference and not each.is_open for each in verdicts):
            return False
        left = np.flatnonzero([each.is_open for each in verdicts])
        rows, outputs = rows[left], rows_of(outputs, left)
        return not any(each.difference for each in self.by_spread(rows, outputs)) and not self.drift(rows, outputs)

    def _undefined(self, rows: Array, names: Sequence[str]) -> dict[str, Array]:
        return undefined_elements(self.graph, rows_of(self.feeds, rows), names, self.terms.codes)

    def by_bounds(self, rows: Array, outputs: Arrays, searches: bool, tapped: Arrays | None = None) -> list[Verdict]:
        """With `tapped`, these inner tensors are judged too, and show which way their borderline values went."""
        if not len(rows) or not (self.is_shallow if tapped else self._bounds_help):
            return [Verdict(row, "wrong", is_open=True) for row in rows.tolist()]
        terms, observed = self.terms, {**(tapped or {}), **outputs}
        terms = replace(terms, codes={*terms.codes, *observed}) if terms.codes else terms
        undefined = self._undefined(rows, list(observed))
        evaluator = BoundedEvaluator(terms, rows_of(self.feeds, rows), observed, undefined)
        evaluator.run(candidates := [Candidate(index) for index in range(len(rows))])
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
            verdicts.append(Verdict(row, "wrong", difference, candidate.tensor, is_open=outcome))
        return verdicts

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
    def _tail_starts(self) -> list[str]:
        shown = witnesses(self.graph, set(self.nodes), rows_of(self.expected, [0]), self.terms.codes)
        return tail_starts(self.graph, self.nodes, list(self.expected), shown)

    @cached_property
    def spread(self) -> Spread:
        terms = self.terms
        return Spread(self.graph, self.feeds, self._tail_starts, list(self.expected), terms.codes, terms.rounded)

    @property
    def _needs_samples(self) -> bool:
        """A tolerance takes the place of the spread, but not of the steps that may go either way."""
        are_floats = all(is_float(array.dtype) for array in self.expected.values())
        return not self.terms.tolerance or self.has_steps or not are_floats

    def by_spread(self, rows: Array, outputs: Arrays) -> list[Verdict]:
        if not len(rows):
            return []
        undefined, verdicts = self._undefined(rows, list(outputs)), dict[int, Verdict]()
        left, drawn = np.arange(len(rows)), min(self.spread.count(row) for row in rows.tolist())
        for count in [each for each in _SAMPLES if each >= min(drawn, _SAMPLES[-1])] if self._needs_samples else [0]:
            found = self._within(rows[left], rows_of(outputs, left), rows_of(undefined, left), count)
            verdicts |= {each.frame: each for each in found}
            if not len(left := left[[each.difference is not None for each in found]]):
                break
        for index in left.tolist():
            samples = self.spread.frames[row := int(rows[index])]
            if samples.is_sparse and not samples.is_provoked:
                self.spread.provoke(row)
                (verdicts[row],) = self._within(
                    rows[[index]], rows_of(outputs, [index]), rows_of(undefined, [index]), 0
                )
            # Once one frame is wrong, the rest only refine a count.
            if verdicts[row].difference:
                break
        return [verdicts[row] for row in rows.tolist()]

    def _within(self, rows: Array, outputs: Arrays, undefined: Arrays, count: int) -> list[Verdict]:
        samples = self.spread.draw(rows.tolist(), count)
        unjudged = {
            name: np.stack([np.broadcast_to(each.lost[name], each.centre[name].shape) for each in samples])
            for name in outputs
        }
        unjudged |= {name: unjudged[name] | mask for name, mask in undefined.items()}
        feeds, candidates = rows_of(self.feeds, rows), [Candidate(index) for index in range(len(rows))]
        starts = self._starts(samples, self._tail_starts)
        BoundedEvaluator(self.terms, feeds, outputs, unjudged, starts).run(candidates)
        # Where bounds could not be carried to the outputs, their own spread stands.
        if again := [Candidate(each.frame) for each in candidates if each.difference and not each.complete]:
            starts = self._starts(samples, [name for name in outputs if name not in self.feeds])
            BoundedEvaluator(self.terms, feeds, outputs, unjudged, starts).run(again)
            candidates = sorted({each.frame: each for each in candidates + again}.values(), key=lambda each: each.frame)
        verdicts = []
        for index, (row, candidate) in enumerate(zip(rows.tolist(), candidates, strict=True)):
            errors = self._errors(samples[index], rows_of(outputs, [index]), rows_of(unjudged, [index]))
            difference, tensor = candidate.difference, candidate.tensor
            for name, each in errors.items():
                if difference is None and each.is_too_large:
                    difference, tensor = self._largest(name, each), name
            is_wide = self.has_steps and (candidate.moves or not all(each.is_negligible for each in errors.values()))
            agreement: Agreement = "wrong" if difference else "spread" if is_wide else "close"
            lost = sum(int(mask[index].sum()) for mask in unjudged.values())
            verdicts.append(Verdict(row, agreement, difference, tensor, is_sampled=True, unjudged=lost))
        return verdicts

    def _starts(self, samples: Sequence[Samples], names: Sequence[str]) -> Starts:
        centres, radii = {}, {}
        for name in names:
            centres[name] = centre = np.stack([each.centre[name] for each in samples])
            farthest = [each.farthest[name] for each in samples]
            radii[name] = _MARGIN * np.stack([_evened(each) for each in farthest] if self.has_steps else farthest)
            if is_float(centre.dtype):
                kind = format_of(self.graph, name)
                radii[name] += kind.ulp * np.nan_to_num(np.abs(centre), posinf=0) + kind.tiny
        return Starts(centres, radii, adds_to_tolerance=self.has_steps)

    def _errors(self, samples: Samples, outputs: Arrays, unjudged: Arrays) -> dict[str, Errors]:
        """For the outputs of one frame that are amounts, and not indices or truths."""
        errors = {}
        for name, got in outputs.items() if not self.terms.tolerance else ():
            tensor, node = self.graph.tensors[name], self.graph.producers.get(name)
            if name in samples.deviations and (is_float(tensor.dtype) or (node and node.op in STEP_OPS)):
                got = real(fed(self.graph, name, got, True)) if name in self.terms.codes else got
                got, centre = (each.astype(np.float64).ravel() for each in (got, samples.centre[name]))
                judged = np.isfinite(got) & np.isfinite(centre) & ~unjudged[name].ravel()
                deviations = np.reshape(samples.deviations[name], (len(samples.deviations[name]), -1))
                got, centre, deviations = (np.where(judged, each, 0) for each in (got, centre, deviations))
                errors[name] = Errors(centre, got - centre, deviations)
        return errors

    def _largest(self, name: str, errors: Errors) -> Difference | None:
        """A frame whose errors are too large together is shown by the largest."""
        shape, sizes = self.graph.tensors[name].frame_shape, np.abs(errors.device)
        got, expected = (each.reshape(shape) for each in (errors.expected + errors.device, errors.expected))
        difference = first_difference(self.graph.label(name), got, expected, np.asarray(sizes.max() * (1 - 1e-6)))
        times = np.linalg.norm(errors.device) / np.linalg.norm(errors.samples, axis=1).mean()
        words = f"The frame's errors are {times:.2g} times as large as those of rounding."
        return difference and replace(difference, allowed=0, mistake=lambda: words)

    def drift(self, rows: Array, outputs: Arrays) -> str:
        """What is wrong with these frames together, which `by_spread` passed one by one."""
        if not len(rows) or self.terms.tolerance:
            return ""
        undefined, found = self._undefined(rows, list(outputs)), ""
        for count in (each for each in _SAMPLES if each <= _MOST_FOR_DRIFT):
            frames = []
            for index, each in enumerate(self.spread.draw(rows.tolist(), count)):
                unjudged = {
                    name: each.lost[name] | (undefined[name][index] if undefined else False) for name in outputs
                }
                frames.append(self._errors(each, rows_of(outputs, [index]), unjudged))
            drifts = {name: drift([each[name] for each in frames if name in each]) for name in outputs}
            found = next((f"In {self.graph.label(name)}, {words}." for name, words in drifts.items() if words), "")
            if not found:
                break
        return found
