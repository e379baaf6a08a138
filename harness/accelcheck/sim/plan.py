"""What one pass of the simulator is asked to do, and the stall patterns that a run tries."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from accelcheck.streams.graph import StreamGraph

_LONGEST_PAUSE = 4096
_LEAST_PATIENCE, _MOST_PATIENCE = 1_000_000, 20_000_000


@dataclass(frozen=True)
class Gate:
    """When a port may move: in open spans of 1 to `longest_open` cycles, less random pauses."""

    chance: float = 0.0
    longest_open: int = 1
    shortest_closed: int = 0
    longest_closed: int = 0


@dataclass(frozen=True)
class Plan:
    name: str
    frames: int
    sources: Gate | None = None
    sinks: Gate | None = None
    waits_for_valid: bool = False
    power_up: Literal["zeros", "ones", "random"] = "zeros"
    seed: int = 0
    patience: int = _LEAST_PATIENCE
    drain: int = 0
    deadline: int = 0
    record: Literal["edges", "all"] = "edges"
    trial: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Further settings, which only a trial testbench reads."""


def patience(graph: StreamGraph) -> int:
    """The estimate can lengthen the wait for a beat, up to a bound, and never shortens it."""
    return graph.patience or max(_LEAST_PATIENCE, min(4 * (graph.cycles or 0), _MOST_PATIENCE))


def full_rate(graph: StreamGraph, frames: int, seed: int = 0) -> Plan:
    return Plan("at full rate", frames, seed=seed, patience=patience(graph), drain=1024)


def at_random(base: Plan, chance: float) -> Plan:
    return replace(base, name="under random stalls", sources=Gate(chance), sinks=Gate(chance), power_up="random")


def stall_plans(graph: StreamGraph, base: Plan, latency: int, interval: float, budget: int) -> list[Plan]:
    """The patterns, each on as many leading frames as its share of `budget` cycles allows. The first two always run.

    A design that works at its own pace barely feels a pause of a few cycles, so pauses are scaled to that pace.
    """
    beats_in = max(link.stream.beats for link in graph.inputs)
    beats_out = max(link.stream.beats for link in graph.outputs)

    def slow(beats: int) -> Gate:
        pause = min(max(16, round(2 * interval / beats)), 16 * _LONGEST_PAUSE)
        return Gate(shortest_closed=pause - 1, longest_closed=pause + pause // 2)

    span = min(max(64, round(interval), latency // 2), 16 * _LONGEST_PAUSE)
    bursts = Gate(longest_open=span, shortest_closed=1, longest_closed=2 * span)
    base = replace(base, patience=base.patience + 64 * _LONGEST_PAUSE)
    producer, consumer = slow(beats_in), slow(beats_out)
    # Each pattern, and about how many cycles it takes for a frame.
    patterns = [
        (at_random(base, 0.5), max(interval, 3 * beats_in, 3 * beats_out)),
        (
            replace(base, name="behind a slow consumer", sinks=consumer, power_up="ones"),
            consumer.longest_closed * beats_out,
        ),
        (replace(base, name="behind a slow producer", sources=producer), producer.longest_closed * beats_in),
        (replace(base, name="under long bursts", sources=bursts, sinks=bursts, power_up="random"), 4 * interval),
        (replace(base, name="with a ready that waits for valid", waits_for_valid=True), max(interval, 2 * beats_out)),
    ]
    plans, spent = [], 0.0
    for index, (plan, frame_cycles) in enumerate(patterns):
        frames = min(base.frames, max(2, int((budget / len(patterns) - latency) // max(1.0, frame_cycles))))
        spent += latency + frames * frame_cycles
        if index < 2 or spent <= 1.5 * budget:
            plans.append(replace(plan, frames=frames, seed=base.seed + index + 1))
    return plans
