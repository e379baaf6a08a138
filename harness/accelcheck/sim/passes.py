"""Runs passes of one stimulus through a design's simulator."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from accelcheck.errors import ToolError
from accelcheck.sim.engines import ICARUS
from accelcheck.sim.outcome import Outcome
from accelcheck.sim.plan import Plan
from accelcheck.sim.simulator import Simulator
from accelcheck.streams import sideband
from accelcheck.streams.graph import Link, StreamGraph
from accelcheck.streams.packing import Words, pack, unpack
from accelcheck.streams.tensors import Sent
from accelcheck.support.progress import Stopwatch, log
from accelcheck.support.writing import new_folder

_WAVES_BEFORE, _WAVES_AFTER = 5000, 200


def beats_of(graph: StreamGraph, sent: Sent) -> dict[str, Words]:
    return {
        link.name: sideband.marked(pack(sent[link.name], link.stream, sideband.payload_bits(link)), link)
        for link in graph.inputs
    }


def received(outcome: Outcome, links: Iterable[Link], frames: int | None = None) -> Sent:
    """The integers of the frames that passed whole, up to `frames`."""
    return {link.name: unpack(outcome.beats(link), link.stream)[:frames] for link in links}


@dataclass(frozen=True)
class Conditions:
    """How a design is simulated."""

    folder: Path
    """Where the simulator's own folders are made."""
    stopwatch: Stopwatch
    engine: str = "native"
    seed: int = 0
    stall: float | None = None
    """The chance that a port pauses in a cycle. None tries many patterns."""
    drives_layers: bool = False
    whole_waves: bool = False
    line_coverage: bool = False


class PassRunner:
    def __init__(self, graph: StreamGraph, rtl: Path, beats: dict[str, Words], conditions: Conditions) -> None:
        self.graph, self.rtl, self.beats, self.conditions = graph, rtl, beats, conditions
        self.stopwatch = conditions.stopwatch
        self.simulator = self._simulator(conditions.engine, coverage=conditions.line_coverage)

    def _simulator(self, engine: str, **flavour: bool) -> Simulator:
        with self.stopwatch.stage("sim_build"):
            simulator = Simulator(self.graph, self.rtl, new_folder(self.conditions.folder, "run"), engine, **flavour)
        simulator.load(self.beats)
        return simulator

    def run(self, plan: Plan, sent: Sent | None = None) -> Outcome:
        """`sent` takes the place of the runner's own frames, for this pass."""
        log.info("simulating %s", f"{plan.frames} frames {plan.name}" if plan.frames > 1 else plan.name)
        with self.stopwatch.stage("run"):
            if sent:
                self.simulator.load(beats_of(self.graph, sent))
            outcome = self.simulator.run(plan)
            if sent:
                self.simulator.load(self.beats)
        return outcome

    def write_waves(self, plan: Plan, cycle: int = 0) -> Path | None:
        """Around `cycle`, unless whole waves were asked for. It takes a second build of the simulator."""
        whole = self.conditions.whole_waves
        window = (-16, 1 << 62) if whole else (cycle - _WAVES_BEFORE, cycle + _WAVES_AFTER)
        log.info("writing waves")
        try:
            simulator = self._simulator(ICARUS if self.conditions.engine == ICARUS else "native", waves=True)
            with self.stopwatch.stage("waves"):
                simulator.run(plan if whole else replace(plan, deadline=window[1]), window)
        except (ToolError, OSError) as error:
            if whole:
                raise
            log.warning("no waves of the failure: %s", error)
            return None
        path = simulator.folder / "waves.fst"
        return path if path.exists() else None

    def close(self) -> None:
        shutil.rmtree(self.simulator.folder, ignore_errors=True)


@dataclass(frozen=True)
class FailedPass:
    """A failed check, and where it showed."""

    check: str
    message: str
    runner: PassRunner
    outcome: Outcome
    cycle: int
