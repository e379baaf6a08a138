"""`minimal`: few FIFO bits that keep 99% of the unbounded rate, such that no single FIFO can be any shallower."""

import math
from dataclasses import replace

from accelcheck.sim.plan import at_random
from accelcheck.sizing.largefifo import frames_to_fill, largefifo_rtlsim, peaks
from accelcheck.sizing.trials import Depths, Trials, steady_interval

KEPT_RATE = 0.99
_ATTEMPTS, _GUESSES = 3, 3
_HARDLY_USED = 4


class _Search:
    def __init__(self, trials: Trials, frames: int) -> None:
        self.trials, self.pace = trials, trials.unbounded
        self.limit = self.pace.interval / KEPT_RATE
        # Shallow FIFOs may add to the latency, which is allowed. A trial that takes much longer is cut short.
        patience = 3 * max(self.pace.latency, math.ceil(self.limit)) + 256
        self.plan = replace(
            trials.plan(frames), patience=patience, deadline=patience + math.ceil(2 * frames * self.limit)
        )
        self.known: dict[tuple[int, ...], float] = {}

    def interval(self, depths: Depths) -> float:
        key = tuple(depths.values())
        if key not in self.known:
            outcome = self.trials.run(depths, self.plan)
            self.known[key] = steady_interval(outcome.completions) if outcome.ending == "finished" else math.inf
        return self.known[key]

    def holds(self, depths: Depths) -> bool:
        return self.interval(depths) <= self.limit

    def least(self, depths: Depths, fifo: str) -> int:
        """The least depth from 2 up that holds: one beat runs at half rate, and is left for `descend` to try.

        The interval falls about linearly with depth, which guides the search.
        """
        good, bad, guesses, just_guessed = depths[fifo], 1, _GUESSES, False
        failures = [(0, math.inf), (0, self.interval({**depths, fifo: 0}))]
        while good - bad > 1:
            (before, slower), (last, slow) = failures[-2:]
            guessing = not just_guessed and guesses > 0 and slow < slower < math.inf
            if just_guessed:
                depth = good - 1
            elif guessing:
                depth, guesses = last + math.ceil((slow - self.limit) * (last - before) / (slower - slow)), guesses - 1
            else:
                # Most FIFOs need far less than their peak, so halve the ratio of the bounds, not their difference.
                depth = round(math.sqrt(bad * good)) if good > 4 * bad else (bad + good) // 2
            depth = max(bad + 1, min(depth, good - 1))
            if self.holds({**depths, fifo: depth}):
                good, just_guessed = depth, guessing
            else:
                bad, just_guessed = depth, False
                failures.append((depth, self.interval({**depths, fifo: depth})))
        return good

    def shrink(self, depths: dict[str, int], fifos: list[str]) -> None:
        """Most FIFOs can be wires, so try them in groups."""
        wires = dict.fromkeys(fifos, 0)
        if not fifos or self.holds(depths | wires):
            depths |= wires
        elif len(fifos) == 1:
            depths[fifos[0]] = self.least(depths, fifos[0])
        else:
            self.shrink(depths, fifos[: len(fifos) // 2])
            self.shrink(depths, fifos[len(fifos) // 2 :])

    def descend(self, start: Depths, fifos: list[str]) -> Depths:
        depths = dict(start)
        # Where a beat hardly ever waited, a wire will almost surely do: one trial settles all of those.
        self.shrink(depths, [fifo for fifo in fifos if start[fifo] <= _HARDLY_USED])
        self.shrink(depths, [fifo for fifo in fifos if start[fifo] > _HARDLY_USED])
        # A FIFO that became a wire shortens a path, which can let an earlier one shrink further.
        while loose := [x for x in fifos if depths[x] and self.holds(depths | {x: depths[x] - 1})]:
            depths[loose[0]] -= 1
            for fifo in loose:
                self.shrink(depths, [fifo])
        return depths

    def confirms(self, depths: Depths) -> bool:
        stalled = at_random(self.trials.plan(self.trials.frames), 0.5)
        return self.holds(depths) and self.trials.run(depths, stalled).ending == "finished"


def minimal(trials: Trials) -> Depths:
    # Slack costs least where the fewest bits pass in a frame, so the costliest links shrink first.
    links = sorted(trials.graph.inner, key=lambda link: -link.stream.elements * link.stream.dtype.bits)
    fifos = [link.fifo for link in links if link.fifo not in trials.fixed]
    start = {name: max(2, 2 * peak) for name, peak in peaks(trials, trials.frames).items()}
    start |= trials.fixed
    frames = trials.frames
    for _ in range(_ATTEMPTS):
        search = _Search(trials, frames)
        if (trials.fixed or frames > trials.frames) and not search.holds(start):
            break
        depths = search.descend(start, fifos)
        # A slow loop can hide until every buffer is full, so confirm on a run that is long enough to fill them.
        frames = max(2 * frames, frames_to_fill(trials))
        if _Search(trials, frames).confirms(depths):
            return depths
    trials.problem = f"no depths were found that keep {KEPT_RATE:.0%} of the rate, so these are largefifo_rtlsim's"
    return largefifo_rtlsim(trials)
