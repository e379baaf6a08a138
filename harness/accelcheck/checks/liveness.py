"""Explains a pass that did not finish: who waits for whom, and what would most likely mend it."""

import graphlib
from dataclasses import dataclass
from itertools import pairwise

from accelcheck.checks.protocol import Finding
from accelcheck.sim.outcome import Outcome, StreamState
from accelcheck.tables import table

_OUTSIDE = "the testbench"


@dataclass(frozen=True)
class _Hop:
    """A watched stream between two parts of the design, of which a FIFO is one."""

    state: StreamState
    sender: str
    receiver: str
    total: int | None

    @property
    def condition(self) -> str:
        if self.state.valid:
            return "moving" if self.state.ready else "blocked"
        if self.total is not None and self.state.beats >= self.total:
            return "done"
        return "starved" if self.state.ready else "idle"


def _hops(outcome: Outcome) -> list[_Hop]:
    hops = []
    for state in outcome.streams:
        watch = state.watch
        if watch.probe:
            hops.append(_Hop(state, watch.probe.source, watch.probe.sink, None))
        elif watch.link:
            link = watch.link.link
            sender, receiver = (end.unit if end else _OUTSIDE for end in (link.source, link.sink))
            if watch.link.fifo:
                sender, receiver = (link.fifo, receiver) if watch.after_fifo else (sender, link.fifo)
            hops.append(_Hop(state, sender, receiver, outcome.plan.frames * link.stream.beats))
    return hops


def _waits(hops: list[_Hop]) -> dict[str, dict[str, _Hop]]:
    """For each part, the parts that it waits for. One that cannot send is not held up by its input."""
    waits: dict[str, dict[str, _Hop]] = {}
    for hop in (hop for hop in hops if hop.condition == "blocked"):
        waits.setdefault(hop.sender, {})[hop.receiver] = hop
    blocked = set(waits)
    for hop in (hop for hop in hops if hop.condition in ("starved", "idle") and hop.receiver not in blocked):
        waits.setdefault(hop.receiver, {})[hop.sender] = hop
    return waits


def _loop(waits: dict[str, dict[str, _Hop]]) -> list[_Hop]:
    inside = {part: [other for other in others if other != _OUTSIDE] for part, others in waits.items()}
    try:
        graphlib.TopologicalSorter(inside).prepare()
    except graphlib.CycleError as error:
        return [waits[part][other] for part, other in pairwise(error.args[1][::-1])]
    return []


def _culprit(outcome: Outcome, hops: list[_Hop]) -> str:
    waits = _waits(hops)
    if loop := _loop(waits):
        parts = [hop.sender if hop.condition == "blocked" else hop.receiver for hop in loop]
        full = [hop for hop in loop if hop.condition == "blocked"]
        links = list({wires.link.fifo: wires.link for hop in full if (wires := hop.state.watch.link)}.values())
        text = f"Blocked loop, each waiting for the next: {' -> '.join([*parts, parts[0]])}."
        if links:
            link = min(links, key=lambda link: (link.stream.bits / link.stream.lanes, -link.depth))
            return f"{text} Deepen {link.fifo}, which is full at depth {link.depth}."
        return f"{text} Add room on {' or '.join(hop.state.watch.name for hop in full)}." if full else text
    # With no loop, the waiting ends at a part that waits for nothing that it could not have.
    waited_for = {other: hop for others in waits.values() for other, hop in others.items() if other != _OUTSIDE}
    has_parts = any(hop.state.watch.probe for hop in hops)
    for part in sorted(waited_for, key=lambda part: has_parts and waited_for[part].state.watch.probe is None):
        if not waits.get(part):
            hop = waited_for[part]
            fault = "does not take the beat on" if hop.condition == "blocked" else "sends nothing more on"
            return f"Likely culprit: {part}, which {fault} {hop.state.watch.name}."
    return ""


def hang(outcome: Outcome) -> Finding | None:
    if outcome.ending == "finished":
        return None
    if outcome.stop:
        return Finding(outcome.cycles, outcome.stop + (f", in cycle {outcome.cycles:,}" if outcome.streams else ""))
    hops = _hops(outcome)
    rows = [
        (hop.state.watch.name, hop.condition, f"{hop.state.beats:,}", hop.total and f"{hop.total:,}") for hop in hops
    ]
    text = (
        f"hung after {len(outcome.completions)} of {outcome.plan.frames} frames; "
        f"no beat has moved for {outcome.cycles - outcome.moved_at:,} cycles. {_culprit(outcome, hops)}"
    )
    return Finding(outcome.moved_at, f"{text.strip()}\n{table(('stream', 'state', 'beats', 'of'), rows)}")
