"""What the testbench reports after one pass."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from accelcheck.sim.plan import Plan
from accelcheck.sim.testbench import Testbench, Watch
from accelcheck.streams.graph import Link
from accelcheck.streams.packing import Words, words_for
from accelcheck.support.process import Finished

Ending = Literal["finished", "hung", "late", "stopped"]
"""`stopped` is an end that the design brought about itself."""
_ENDINGS: tuple[Ending, ...] = ("stopped", "finished", "hung", "late")

_RESET_HAS_ACTED = "\naccelcheck: reset has acted\n"
"""Printed by hw/sim/stops.h."""
_PLACE = r"(?:[^:\n]*/)?([^/:\n]+:[1-9]\d*)"
_STOPS = (
    (r"%Error.*(?:did not converge|DIDNOTCONVERGE)", "a combinational loop does not settle"),
    (rf"(?:%Error|%Fatal): {_PLACE}: Verilog \$stop", "the design called $stop at {}"),
    (rf"(?:%Error|%Fatal|^FATAL|^ERROR): {_PLACE}: (.*(?:\n +Time: .*)?)", "the design failed at {}: {}"),
    (rf"^(?:- )?{_PLACE}: (?:Verilog \$finish|\$finish called)", "the design called $finish at {}"),
    (rf"^{_PLACE}: \$stop called", "the design called $stop at {}"),
)


def design_stop(output: str) -> str | None:
    """In words, why the design ended the simulation, if the simulator's output says that it did."""
    stops = [(found, words) for pattern, words in _STOPS if (found := re.search(pattern, output, re.MULTILINE))]
    if not stops:
        return None
    found, words = min(stops, key=lambda stop: stop[0].start())
    text = words.format(*(" ".join(group.split()) for group in found.groups()))
    return re.sub(r"(?:TOP\.)?ac_testbench\.dut\.u\d+_", "", text)


def memory_fault(output: str) -> str | None:
    """What is wrong with a file that $readmemh reads. Of a missing one simulators only warn, and go on without it."""
    if found := re.search(
        r"%Warning: (.+):0: \$readmem file not found|\$readmem[hb]: Unable to open (.+) for ", output
    ):
        return f"the design reads the file {found[1] or found[2]!r}, which is not among its `memories`"
    found = re.search(r"%Error: (.+):\d+: \$readmem file (.*)", output)
    return f"the memory file {found[1]!r} does not fit its memory: {found[2]}" if found else None


@dataclass(frozen=True)
class StreamState:
    """A stream when the pass ended."""

    watch: Watch
    beats: int
    valid: int
    ready: int
    peak: int
    fault: int
    fault_cycle: int
    fault_beat: int


class Outcome:
    def __init__(self, testbench: Testbench, plan: Plan, folder: Path, finished: Finished) -> None:
        self.testbench, self.plan, self.folder = testbench, plan, folder
        self.log = finished.output.split(_RESET_HAS_ACTED, 1)[-1]
        self.streams: list[StreamState] = []
        self.activity: dict[str, tuple[int, int]] = {}
        """Busy and blocked cycles, by unit."""
        self.peaks: dict[str, int] = {}
        """The most beats held by each instance that passes one stream through. 0 for any other."""
        self.unprompted: frozenset[str] = frozenset()
        """The streams that offer beats even when the design gets no input."""
        self.ending: Ending = "stopped"
        self.cycles = self.moved_at = 0
        report = folder / "ac_report.txt"
        for kind, *fields in map(str.split, report.read_text().splitlines() if report.exists() else []):
            first, *rest = map(int, fields)
            if kind == "stream":
                self.streams.append(StreamState(testbench.watches[first], *rest))
            elif kind == "unit":
                self.activity[testbench.nodes[first]] = (rest[0], rest[1])
                self.peaks[testbench.nodes[first]] = rest[2]
            else:
                self.ending, (self.cycles, self.moved_at) = _ENDINGS[first], rest
        self.streams.sort(key=lambda state: state.watch.index)
        self.stop = design_stop(self.log)
        if finished.timed_out:
            self.stop = self.stop or "simulated time stopped advancing, as it does in a combinational loop"
        if self.stop:
            self.ending = "stopped"

    @cached_property
    def _watches(self) -> dict[tuple[str, bool], Watch]:
        return {(each.link.link.name, each.after_fifo): each for each in self.testbench.watches if each.link}

    def state(self, link: Link, after_fifo: bool = False) -> StreamState:
        return self.streams[self._watches.get((link.name, after_fifo), self._watches[link.name, False]).index]

    def total(self, state: StreamState) -> int | None:
        """How many beats were due. That is not known of a stream inside a unit."""
        return self.plan.frames * state.watch.link.link.stream.beats if state.watch.link else None

    @property
    def first_fault(self) -> StreamState | None:
        """The stream that first withdrew or changed a beat."""
        return min((state for state in self.streams if state.fault), key=lambda state: state.fault_cycle, default=None)

    @property
    def all_taken(self) -> bool:
        return all(self.state(link).beats == self.total(self.state(link)) for link in self.testbench.graph.inputs)

    def is_endless(self, state: StreamState) -> bool:
        """Whether a stream may rightly offer beats that nothing wants yet, as one of weights does."""
        probe = state.watch.probe
        return probe is not None and (not probe.must_drain or probe.name in self.unprompted)

    def _record(self, link: Link, after_fifo: bool) -> Words:
        watch = self._watches[link.name, after_fifo]
        path, columns = self.folder / f"record{watch.index}.bin", 1 + words_for(watch.bits)
        words = np.fromfile(path, np.uint64) if path.exists() else np.zeros(0, np.uint64)
        return words[: len(words) // columns * columns].reshape(-1, columns)

    def beats(self, link: Link) -> Words:
        return self._record(link, False)[:, 1:]

    def times(self, link: Link, after_fifo: bool = False) -> NDArray[np.int64]:
        """The cycle of each recorded beat."""
        return self._record(link, after_fifo)[:, 0].astype(np.int64)

    def frame_ends(self, link: Link) -> NDArray[np.int64]:
        """The cycle of each frame's last beat."""
        return self.times(link)[link.stream.beats - 1 :: link.stream.beats]

    @cached_property
    def completions(self) -> list[int]:
        """For each frame that came out whole, the cycles from the end of reset to its last beat."""
        ends = [self.frame_ends(link) for link in self.testbench.graph.outputs]
        whole = min(map(len, ends))
        return (np.max([each[:whole] for each in ends], axis=0) + 1).tolist()
