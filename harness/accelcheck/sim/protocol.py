"""The ready/valid protocol, on every stream that the testbench watches."""

from dataclasses import dataclass

from accelcheck.sim.outcome import Outcome, StreamState
from accelcheck.streams import sideband

_BREACHES = {
    1: "valid was withdrawn before the beat was taken",
    2: "the data changed while the beat was waiting",
    3: "valid or ready is unknown (X)",
    4: "a valid beat holds unknown (X) bits",
}


@dataclass(frozen=True, order=True)
class Incident:
    """Something that went wrong in a pass, and when."""

    cycle: int
    message: str


def _named(state: StreamState) -> str:
    watch = state.watch
    if watch.probe:
        return f"the inner link {watch.name} (from {watch.probe.source} to {watch.probe.sink})"
    source = watch.link and watch.link.link.source
    sender = source and (source.part if watch.at_edge else source.unit)
    return f"{watch.name} (from {sender})" if sender and not watch.after_fifo else watch.name


def first_breach(outcome: Outcome) -> Incident | None:
    breaches = [
        Incident(state.fault_cycle, f"{_named(state)}: {_BREACHES[state.fault]}, at beat {state.fault_beat:,}")
        for state in outcome.streams
        if state.fault
    ]
    # A beat that went astray moves every later tlast, so the count is the better clue.
    return min(breaches, default=None) or _miscount(outcome) or _misplaced(outcome)


def _miscount(outcome: Outcome) -> Incident | None:
    if outcome.ending not in ("finished", "hung"):
        return None
    # While a beat waits somewhere, the missing ones are stuck, not lost.
    waiting = [state for state in outcome.streams if state.valid and not state.ready and not outcome.is_endless(state)]
    for state in outcome.streams:
        name, wires, total = _named(state), state.watch.link, outcome.total(state)
        total = state.beats if total is None else total
        ahead = wires.link.stream.beats - 1 if wires and wires.link.stream.runs_ahead else 0
        if state.beats > total + ahead:
            text = f"{name}: {state.beats - total:,} too many beats, after the {total:,} due"
            if wires and len(outcome.testbench.graph.units) == 1 and state.beats - total < wires.link.stream.beats:
                text += "; if it may start a frame before its input comes, set `runs_ahead`"
            return Incident(outcome.moved_at, text)
        if outcome.ending == "finished" and state in waiting and not (ahead and state.beats >= total):
            return Incident(
                outcome.moved_at, f"{name}: beats are left behind after the last frame; {state.beats:,} passed"
            )
        if state.beats < total and outcome.all_taken and not waiting:
            lost = f"{total - state.beats:,} of {total:,} beats never came, though all input was taken"
            return Incident(outcome.moved_at, f"{name}: {lost}")
    return None


def _misplaced(outcome: Outcome) -> Incident | None:
    for link in outcome.testbench.graph.outputs:
        if sideband.payload_bits(link) > link.stream.bits and (
            wrong := sideband.first_misplaced(outcome.beats(link), link)
        ):
            frame, beat = divmod(wrong[0], link.stream.beats)
            where = f"beat {beat} of the {link.stream.beats} in frame {frame}"
            return Incident(int(outcome.times(link)[wrong[0]]), f"{link.name}: {wrong[1]}, on {where}")
    return None
