"""Holds frames to golden's spread, one by one and together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from accelcheck.golden.borderline import BoundedEvaluator, Starts, Terms
from accelcheck.golden.drift import Errors, drift
from accelcheck.golden.evaluation import fed
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.golden.reach import is_step, tail_starts
from accelcheck.golden.roundings import format_of
from accelcheck.golden.search import Candidate
from accelcheck.golden.spread import Samples, Spread
from accelcheck.golden.undefined import undefined_elements
from accelcheck.golden.verdict import Arrays, Verdict, rows_of
from accelcheck.golden.witnesses import witnesses
from accelcheck.ir.comparison import Agreement, Difference, first_difference
from accelcheck.ir.values import Array, is_float, real

# A bound only widens with more samples, so a frame that passes on a few would pass on all.
_SAMPLES = (2, 3, 4, 6, 8, 12, 16, 24, 32)
_MOST_FOR_DRIFT = 16
# Times the farthest of 32 samples: about nine deviations, which a right element passes once in 500 million.
_MARGIN = 4
_MOST_BORROWED = 8


class Sampled:
    """For some feeds, and golden's outputs for them. Methods take frame numbers, and outputs for just those frames."""

    def __init__(self, terms: Terms, feeds: Arrays, expected: Arrays) -> None:
        self.terms, self.graph, self.feeds, names = terms, terms.graph, feeds, list(expected)
        nodes = self.graph.between(feeds, names)
        self.has_steps = any(is_step(self.graph, node) for node in nodes)
        shown = witnesses(self.graph, set(nodes), rows_of(expected, [0]), terms.codes)
        self._tail_starts = tail_starts(self.graph, nodes, names, shown)
        self.spread = Spread(self.graph, feeds, self._tail_starts, names, terms.codes, terms.rounded)
        # A tolerance takes the place of the spread, but not of the steps that may go either way.
        are_floats = all(is_float(array.dtype) for array in expected.values())
        self._counts = (0,) if terms.tolerance and are_floats and not self.has_steps else _SAMPLES

    def verdicts(self, rows: Array, outputs: Arrays) -> list[Verdict]:
        verdicts, left = dict[int, Verdict](), np.arange(len(rows))
        for count in self._counts:
            found = self._within(rows[left], rows_of(outputs, left), count)
            verdicts |= {each.frame: each for each in found}
            if not len(left := left[[each.difference is not None for each in found]]):
                break
            self._find_undefined(rows[left], list(outputs))
        for index in left.tolist():
            samples = self.spread.frames[row := int(rows[index])]
            if samples.is_sparse and not samples.is_provoked:
                self.spread.provoke(row)
            (verdicts[row],) = self._within(rows[[index]], rows_of(outputs, [index]), 0)
            # Once one frame is wrong, the rest only refine a count.
            if verdicts[row].difference and samples.is_provoked:
                break
        return [verdicts[row] for row in rows.tolist()]

    def _find_undefined(self, rows: Array, names: Sequence[str]) -> None:
        """It can take as long as a sample, so it waits for a frame that does not pass at once."""
        new = [row for row in rows.tolist() if not self.spread.frames[row].knows_undefined]
        masks = undefined_elements(self.graph, rows_of(self.feeds, new), names, self.terms.codes) if new else {}
        for index, row in enumerate(new):
            samples = self.spread.frames[row]
            samples.lost |= {name: samples.lost[name] | mask[index] for name, mask in masks.items()}
            samples.knows_undefined = True

    def seldom_turn(self, rows: Array) -> list[bool]:
        """For each frame, whether most samples turn no step that shows."""
        samples = self.spread.draw(rows.tolist(), _MOST_FOR_DRIFT)
        return [bool(self.spread.inner) and 2 * each.turned < each.count for each in samples]

    def is_ever_dead(self, row: int, name: str, is_flat: bool) -> bool:
        """Whether by its samples, a frame could well be flat, or else just what another frame is."""
        (samples,) = self.spread.draw([row], _SAMPLES[-1])
        frames = samples.centre[name].ravel() + np.reshape(samples.deviations[name], (-1, samples.centre[name].size))
        if is_flat:
            # With several times the margin that a frame gets.
            return bool(np.ptp(frames, axis=1).min() <= np.ptp(frames, axis=1).max() / 8)
        apart = np.linalg.norm(np.diff(frames, axis=0), axis=1)
        return bool(apart.min() <= np.linalg.norm(frames[0]) / 100)

    def _within(self, rows: Array, outputs: Arrays, count: int) -> list[Verdict]:
        samples = self.spread.draw(rows.tolist(), count)
        unjudged = {
            name: np.stack([_unjudged(each, name, got) for each, got in zip(samples, frames, strict=True)])
            for name, frames in outputs.items()
        }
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
            is_far = not all(each.is_negligible for each in errors.values())
            is_wide = self.has_steps and (is_far or (candidate.moves and not self.terms.tolerance))
            agreement: Agreement = "wrong" if difference else "spread" if is_wide else "close"
            lost = sum(int(mask[index].sum()) for mask in unjudged.values())
            verdict = Verdict(row, agreement, difference, tensor, is_sampled=True, moves=candidate.moves, unjudged=lost)
            verdicts.append(replace(verdict, is_loose=any(each.is_loose for each in errors.values())))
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
        for name, got in outputs.items():
            tensor, node = self.graph.tensors[name], self.graph.producers.get(name)
            if name in samples.deviations and (is_float(tensor.dtype) or (node and node.op in STEP_OPS)):
                got = real(fed(self.graph, name, got, True)) if name in self.terms.codes else got
                got, centre = (each.astype(np.float64).ravel() for each in (got, samples.centre[name]))
                judged = np.isfinite(got) & np.isfinite(centre) & ~unjudged[name].ravel()
                deviations = np.reshape(samples.deviations[name], (len(samples.deviations[name]), -1))
                got, centre, deviations = (np.where(judged, each, 0) for each in (got, centre, deviations))
                error = got - centre
                if self.terms.tolerance and is_float(tensor.dtype) and name not in self.terms.codes:
                    # Only what the tolerance leaves over is put down to turned steps.
                    error -= error.clip(-(around := self.terms.tolerance.around(centre)), around)
                errors[name] = Errors(centre, error, deviations)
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
        """What is wrong with these frames together, which `verdicts` passed one by one."""
        found = ""
        for count in (each for each in self._counts if each <= _MOST_FOR_DRIFT):
            samples = self.spread.draw(rows.tolist(), count)
            frames = [self._errors(each, rows_of(outputs, [index]), each.lost) for index, each in enumerate(samples)]
            drifts = {name: drift([each[name] for each in frames if name in each]) for name in outputs}
            found = next((f"In {self.graph.label(name)}, {words}." for name, words in drifts.items() if words), "")
            if not found:
                break
        return found


def _unjudged(samples: Samples, name: str, got: Array) -> Array:
    """An overflow on the way excuses what is not a finite number, and no other value."""
    is_finite = np.isfinite(got.astype(np.float64)).reshape(samples.centre[name].shape)
    return samples.lost[name] | (samples.may_overflow.get(name, False) & ~is_finite)


def _evened(farthest: Array) -> Array:
    """Turned steps disturb a layer's elements much alike, so one that happened to move little may borrow."""
    return np.maximum(farthest, np.minimum(_MOST_BORROWED * farthest, np.median(farthest)))
