"""Explains a pass that did not finish: who waits for whom, and what would most likely mend it."""

import graphlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from accelcheck.sim.outcome import Outcome, StreamState
from accelcheck.sim.protocol import Incident
from accelcheck.support.tables import table

_OUTSIDE = "the testbench"


@dataclass(frozen=True)
class _Hop:
    """A watched stream between two parts of the design, of which a FIFO is one."""

    state: StreamState
    sender: str
    receiver: str
    total: int | None
    done: bool
    endless: bool = False

    @property
    def condition(self) -> str:
        if self.state.valid:
            if self.state.ready:
                return "moving"
            return "offered" if self.endless else "blocked"
        if self.done:
            return "done"
        return "starved" if self.state.ready else "idle"


_Waits = dict[str, dict[str, _Hop]]


def _hops(outcome: Outcome) -> list[_Hop]:
    hops, frames = [], outcome.plan.frames
    short = {state.beats for state in outcome.streams if state.beats < (outcome.total(state) or 0)}
    for state in outcome.streams:
        watch, total = state.watch, outcome.total(state)
        if watch.probe:
            # Nothing says how many beats are due inside a unit, but a whole number for each frame is likely all.
            done = outcome.all_taken and state.beats > 0 and state.beats % frames == 0 and state.beats not in short
            hops.append(_Hop(state, watch.probe.source, watch.probe.sink, None, done, outcome.is_endless(state)))
        elif watch.link and total is not None:
            link = watch.link.link
            sender, receiver = ((end.part or end.unit) if end else _OUTSIDE for end in (link.source, link.sink))
            if watch.link.fifo:
                sender, receiver = (link.fifo, receiver) if watch.after_fifo else (sender, link.fifo)
            hops.append(_Hop(state, sender, receiver, total, state.beats >= total))
    return hops


def _waits(hops: list[_Hop]) -> _Waits:
    """For each part, the parts that it waits for. One that cannot send is not held up by its input."""
    waits: _Waits = {}
    for hop in hops:
        if hop.condition == "blocked":
            waits.setdefault(hop.sender, {})[hop.receiver] = hop
    blocked = set(waits)
    for hop in hops:
        if hop.condition in ("starved", "idle") and hop.receiver not in blocked:
            waits.setdefault(hop.receiver, {})[hop.sender] = hop
    return waits


def _loop(waits: _Waits, without: Collection[str]) -> list[_Hop]:
    inside = {part: [other for other in others if other not in without] for part, others in waits.items()}
    try:
        graphlib.TopologicalSorter(inside).prepare()
    except graphlib.CycleError as error:
        return [waits[part][other] for part, other in pairwise(error.args[1][::-1])]
    return []


def _described(loop: list[_Hop]) -> str:
    parts = [hop.sender if hop.condition == "blocked" else hop.receiver for hop in loop]
    text = f"Blocked loop, each waiting for the next: {' -> '.join([*parts, parts[0]])}."
    full = [hop for hop in loop if hop.condition == "blocked"]
    links = [wires.link for hop in full if (wires := hop.state.watch.link) and not wires.edge]
    if links:
        link = min(links, key=lambda link: (link.stream.bits / link.stream.lanes, -link.depth))
        return f"{text} Deepen {link.fifo}, which is full at depth {link.depth}."
    # A part on the full arm can neither take a beat nor give one.
    holders = [hop.sender for hop in full if any(other.receiver == hop.sender for other in full)]
    if holders := [part for part in holders if re.search("fifo|buf|queue", part.rpartition(".")[2], re.I)] or holders:
        return f"{text} Deepen {' or '.join(holders)}, which is full."
    return f"{text} Add a FIFO on {' or '.join(hop.state.watch.name for hop in full)}." if full else text


def _culprit(hops: list[_Hop]) -> str:
    waits, parts = _waits(hops), {part for hop in hops for part in (hop.sender, hop.receiver)}
    # The logic around a module's instances counts as one part, so a loop through it may be no loop.
    units = {hop.state.watch.probe.unit for hop in hops if hop.state.watch.probe and not hop.endless}
    glue = {part for part in parts if part in units or any(other.startswith(f"{part}.") for other in parts)}
    if loop := _loop(waits, {_OUTSIDE, *glue}):
        return _described(loop)
    # With no loop, the waiting ends at a part that waits for nothing that it could not have.
    ends = [(part, hop) for others in waits.values() for part, hop in others.items() if part != _OUTSIDE]
    ends = [(part, hop) for part, hop in ends if not waits.get(part)]
    ends.sort(key=lambda end: (not end[1].endless, end[1].condition != "blocked"))
    loop = _loop(waits, {_OUTSIDE})
    if any(hop.condition == "blocked" for hop in loop) and not any(hop.condition == "blocked" for _, hop in ends):
        return _described(loop)
    if suspects := ends or [(hop.sender, hop) for hop in loop if hop.sender in glue]:
        part, hop = suspects[0]
        fault = "does not take the beat on" if hop.condition == "blocked" else "sends nothing more on"
        return f"Likely culprit: {part}, which {fault} {hop.state.watch.name}."
    return _described(loop) if loop else ""


def hang(outcome: Outcome) -> Incident | None:
    if outcome.ending == "finished":
        return None
    if outcome.stop:
        when = ""
        if outcome.streams:
            when = ", in reset" if outcome.cycles < 0 else f", in cycle {outcome.cycles:,}"
        return Incident(outcome.cycles, outcome.stop + when)
    hops = _hops(outcome)
    rows = [
        (hop.state.watch.name, hop.condition, f"{hop.state.beats:,}", hop.total and f"{hop.total:,}") for hop in hops
    ]
    text = (
        f"hung after {len(outcome.completions)} of {outcome.plan.frames} frames; "
        f"no beat has moved for {outcome.cycles - outcome.moved_at:,} cycles. {_culprit(hops)}"
    )
    if len(outcome.testbench.graph.units) == 1 and not outcome.completions and "Blocked loop" not in text:
        text = f"{text.strip()} If the design is only slow, raise its `patience`."
    return Incident(outcome.moved_at, f"{text.strip()}\n{table(('stream', 'state', 'beats', 'of'), rows)}")
