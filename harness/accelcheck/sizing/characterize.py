"""`characterize`: each node's pattern of reads and writes, recorded alone, and the depths that those patterns need."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from accelcheck.sizing.trials import Depths, Trials, steady_interval
from accelcheck.streams.graph import Link

Times = NDArray[np.int64]
_FRAMES = 4


def characterize(trials: Trials) -> Depths:
    graph, plan = trials.graph, replace(trials.plan(_FRAMES), record="all")
    # With every link cut, one run holds all the nodes, and none of them feels another.
    alone = trials.run_deep(plan, cut=1)
    frame_ends = [alone.frame_ends(link) for link in graph.links if link.source]
    period = math.ceil(max(steady_interval(ends.tolist()) for ends in frame_ends))
    paced = trials.run_deep(plan, cut=1, period=period, cut_period=period)
    patterns = {link: (paced.times(link), paced.times(link, after_fifo=True)) for link in graph.inner}
    # Each node starts as early as it can without ever being offered a beat that has not been written.
    starts = dict.fromkeys((unit.name for unit in graph.units), 0)
    for unit in graph.units:
        for link, (writes, reads) in patterns.items():
            if link.source and link.sink and link.sink.unit == unit.name:
                lag = int((writes - _offers(link, reads, period)).max()) + 1
                starts[unit.name] = max(starts[unit.name], starts[link.source.unit] + lag)
    return {
        link.fifo: _room(link, writes + starts[link.source.unit], reads + starts[link.sink.unit], period)
        for link, (writes, reads) in patterns.items()
        if link.source and link.sink
    }


def _offers(link: Link, reads: Times, period: int) -> Times:
    """When each beat was first there. A node may work on a beat before it takes it, as one that splits beats does."""
    due = -(-np.arange(len(reads)) * period // link.stream.beats)
    return np.maximum(due, np.append(0, reads[:-1] + 1))


def _room(link: Link, writes: Times, reads: Times, period: int) -> int:
    """The most beats that the link holds, if both patterns go on repeating their last frame."""
    more = period * np.arange(1, (reads[-1] - writes[-1]) // period + 2)[:, None]
    writes, reads = (np.append(times, times[-link.stream.beats :] + more) for times in (writes, reads))
    return int((np.arange(1, len(writes) + 1) - np.searchsorted(reads, writes)).max())
