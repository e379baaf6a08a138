"""`largefifo_rtlsim`: deep FIFOs, a source paced at the bottleneck's rate, and each FIFO's peak."""

import math

from accelcheck.sizing.trials import Depths, Trials

_DOUBLINGS = 4


def peaks(trials: Trials, frames: int) -> Depths:
    outcome = trials.run_deep(trials.plan(frames), period=math.ceil(trials.unbounded.interval))
    return {link.fifo: outcome.state(link).peak for link in trials.graph.inner}


def frames_to_fill(trials: Trials) -> int:
    return trials.frames + math.ceil(trials.unbounded.latency / trials.unbounded.interval)


def largefifo_rtlsim(trials: Trials) -> Depths:
    """Steady means that twice the frames raise no peak."""
    frames = frames_to_fill(trials)
    found = peaks(trials, frames)
    for doubling in range(1, _DOUBLINGS + 1):
        earlier, found = found, peaks(trials, frames << doubling)
        if found == earlier:
            return found
    trials.problem = f"some FIFOs were still filling after {frames << _DOUBLINGS:,} frames"
    return found
