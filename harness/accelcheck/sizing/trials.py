"""Runs the design's RTL with FIFO depths that are set at run time: one build for any number of trials."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from accelcheck.results.throughput import interval
from accelcheck.sim.liveness import hang
from accelcheck.sim.outcome import Outcome
from accelcheck.sim.plan import Plan, full_rate
from accelcheck.sim.simulator import Simulator
from accelcheck.streams.config import MAX_DEPTH
from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.stitch import write_rtl

Depths = Mapping[str, int]
_SHORT_RUN = 40_000
"""Cycles that cost about as much as starting the simulator."""


class Broken(Exception):
    """The design does not finish even with unbounded FIFOs."""


@dataclass(frozen=True)
class Pace:
    latency: int
    interval: float


def steady_interval(completions: list[int]) -> float:
    """Over the later half of the frames, and over all: whichever is slower, as buffers that fill can hide a rate."""
    return max(interval(completions) or 0.0, interval(completions[(len(completions) - 1) // 2 :]) or 0.0)


class Trials:
    def __init__(self, graph: StreamGraph, folder: Path, engine: str, fixed: Depths) -> None:
        self.graph, self.fixed = graph, fixed
        self.simulator = Simulator(graph, write_rtl(graph, folder / "rtl"), folder, engine, trial=True)
        self.frames = max(3, min(64, _SHORT_RUN // (graph.cycles or _SHORT_RUN)))
        """Enough for a rate."""
        self.deep = dict.fromkeys(graph.depths, MAX_DEPTH)
        self.problem = ""
        """Where a method could not keep its promise, it says so here."""
        self._loaded = 0

    def plan(self, frames: int) -> Plan:
        return replace(full_rate(self.graph, frames), name="with trial depths", drain=0)

    def run(self, depths: Depths, plan: Plan, **settings: int) -> Outcome:
        if plan.frames > self._loaded:
            self.simulator.load_zeros(plan.frames)
            self._loaded = plan.frames
        inner = [wires for wires in self.simulator.testbench.links if wires.fifo]
        values = {(wires.id, "depth"): depths[wires.link.fifo] for wires in inner}
        return self.simulator.run(replace(plan, trial=values | {("all", name): x for name, x in settings.items()}))

    def run_deep(self, plan: Plan, **settings: int) -> Outcome:
        outcome = self.run(self.deep, plan, watch_inside=1, **settings)
        if finding := hang(outcome):
            raise Broken(f"with FIFOs of {MAX_DEPTH:,} beats, {finding.message}")
        return outcome

    @cached_property
    def unbounded(self) -> Pace:
        # Watching the inner links is slow, and needed only to tell a hang from a long latency.
        outcome = self.run(self.deep, plan := self.plan(self.frames))
        completions = (outcome if outcome.ending == "finished" else self.run_deep(plan)).completions
        return Pace(completions[0], steady_interval(completions))
