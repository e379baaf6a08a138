"""Repairs the frames on which a node deep in the model has no defined and finite result."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from accelcheck.ir.frames import Frames, frame_count, leading
from accelcheck.ir.values import Array, is_float
from accelcheck.stimulus.ranges import Ends
from accelcheck.stimulus.trials import Trials

# Of a large model only the first frames are tried, unless one of them does not fit.
_FIRST_WORK = 1e8
_REPAIR_WORK = 4e9
_SHARES = (1 / 2, 1 / 4, 1 / 8, 1 / 32, 1 / 256, 1 / 4096)
_CANDIDATES, _GENERATIONS = 48, 150


def _rows(frames: Frames, rows: Array) -> dict[str, Array]:
    return {name: array[rows] for name, array in frames.items()}


def _typed(values: Array, like: Array) -> Array:
    if is_float(like.dtype):
        return values.astype(like.dtype)
    return np.rint(values).clip(np.iinfo(like.dtype).min, np.iinfo(like.dtype).max).astype(like.dtype)


def _between(start: Frames, share: float, name: str, values: Array) -> Array:
    return start[name] + share * (values - start[name])


class _Repair:
    def __init__(self, trials: Trials, frames: Frames, spans: Mapping[str, Ends], rng: np.random.Generator) -> None:
        self.trials, self.frames, self.spans, self.rng = trials, frames, spans, rng
        self.fits = trials(frames).fits
        self.trials_left = trials.affordable(_REPAIR_WORK)

    def _afford(self, count: int) -> bool:
        if count > self.trials_left:
            return False
        self.trials_left -= count
        return True

    def attempt(self, change: Callable[[str, Array], Array]) -> None:
        """Changes each input of the frames that do not fit, and keeps the frames that then do."""
        rows = np.flatnonzero(~self.fits)
        if not len(rows) or not self._afford(len(rows)):
            return
        changed = _rows(self.frames, rows)
        for name in self.spans:
            changed[name] = _typed(change(name, changed[name].astype(np.float64)), changed[name])
        self.fits[rows] = fits = self.trials(changed).fits
        for name in self.spans:
            self.frames[name][rows[fits]] = changed[name][fits]

    def draw_toward(self, anchor: Frames) -> None:
        """No further than each frame must."""
        start = {name: anchor[name].astype(np.float64) for name in self.spans}
        for share in _SHARES:
            self.attempt(partial(_between, start, share))

    def origin(self) -> Frames:
        """As near to zero as the inputs' own domains allow, where nothing overflows."""
        shapes = {name: self.frames[name].shape[1:] for name in self.spans}
        nearest = {name: np.clip(np.zeros(self.frames[name][0].size), *span) for name, span in self.spans.items()}
        return {name: each.reshape(shapes[name]) for name, each in nearest.items()}

    def search(self) -> Frames | None:
        """A frame that fits with room around it. Each generation tries random changes to the best frame so far."""
        candidates = _rows(self.frames, np.arange(_CANDIDATES) % frame_count(self.frames))
        best, least = None, (True, np.inf)
        for _ in range(_GENERATIONS):
            if least == (False, 0) or not self._afford(_CANDIDATES):
                break
            trial = self.trials(candidates)
            first = np.lexsort((trial.distance, ~trial.fits))[0]
            if (score := (not trial.fits[first], trial.distance[first])) < least or best is None:
                best, least = _rows(candidates, np.array([first])), score
            candidates = self._changed(best)
        return None if least[0] else best

    def _changed(self, frame: Frames) -> dict[str, Array]:
        """Copies with noise of many strengths, some in every element and some in a few."""
        copies = _rows(frame, np.zeros(_CANDIDATES, int))
        for name, (low, high) in self.spans.items():
            flat = copies[name].reshape(_CANDIDATES, -1).astype(np.float64)
            strength = (high - low) * 2 ** self.rng.uniform(-7, 0, (_CANDIDATES, 1))
            is_changed = self.rng.random(flat.shape) < 2 ** self.rng.uniform(-3, 1, (_CANDIDATES, 1))
            flat += self.rng.normal(size=flat.shape) * strength * is_changed
            copies[name] = _typed(flat, copies[name]).reshape(copies[name].shape)
        return copies


def repair(trials: Trials, frames: Frames, spans: Mapping[str, Ends], rng: np.random.Generator) -> None:
    """Changes the inputs that have `spans`, in place. A frame for which nothing is found stays as it is."""
    if not spans or trials(leading(frames, max(1, trials.affordable(_FIRST_WORK)))).fits.all():
        return
    work = _Repair(trials, frames, spans, rng)
    work.draw_toward(work.origin())
    # Sums of positive terms, the usual reason for a logarithm, need operands of one sign.
    work.attempt(lambda name, values: np.abs(values))
    if not work.fits.all() and (anchor := work.search()) is not None:
        work.draw_toward(anchor)
