"""A stream graph in its simulator with its stimulus, on a case's stopwatch."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from accelcheck.errors import ToolError
from accelcheck.progress import log
from accelcheck.sim.engines import ICARUS
from accelcheck.sim.outcome import Outcome
from accelcheck.sim.plan import Plan
from accelcheck.sim.simulator import Simulator
from accelcheck.streams import sideband
from accelcheck.streams.graph import Link, StreamGraph
from accelcheck.streams.pack import Words, pack, unpack
from accelcheck.streams.tensors import Sent

if TYPE_CHECKING:
    from accelcheck.bench import Bench

_WAVES_BEFORE, _WAVES_AFTER = 5000, 200


def beats_of(graph: StreamGraph, sent: Sent) -> dict[str, Words]:
    return {
        link.name: sideband.mark(pack(sent[link.name], link.stream, sideband.width(link)), link)
        for link in graph.inputs
    }


def received(outcome: Outcome, links: Iterable[Link], frames: int | None = None) -> Sent:
    """The integers of the frames that passed whole, up to `frames`."""
    return {link.name: unpack(outcome.beats(link), link.stream)[:frames] for link in links}


class Rig:
    def __init__(
        self, bench: Bench, graph: StreamGraph, rtl: Path, beats: dict[str, Words], engine: str, coverage: bool = False
    ) -> None:
        self.bench, self.graph, self.rtl, self.beats, self.engine = bench, graph, rtl, beats, engine
        self.simulator = self._simulator(engine, coverage=coverage)

    def _simulator(self, engine: str, **flavour: bool) -> Simulator:
        with self.bench.stopwatch.stage("sim_build"):
            simulator = Simulator(self.graph, self.rtl, self.bench.new_folder("run"), engine, **flavour)
        simulator.load(self.beats)
        return simulator

    def run(self, plan: Plan, sent: Sent | None = None) -> Outcome:
        """`sent` takes the place of the rig's own frames, for this pass."""
        log.info("simulating %s%s", f"{plan.frames} frames " * (plan.frames > 1), plan.name)
        with self.bench.stopwatch.stage("run"):
            if sent:
                self.simulator.load(beats_of(self.graph, sent))
            outcome = self.simulator.run(plan)
            if sent:
                self.simulator.load(self.beats)
        return outcome

    def write_waves(self, plan: Plan, cycle: int = 0) -> None:
        """Around `cycle`, unless all were asked for. It takes a second build, so that runs which pass pay nothing."""
        bench = self.bench
        window = (-16, 1 << 62) if bench.waves else (cycle - _WAVES_BEFORE, cycle + _WAVES_AFTER)
        try:
            simulator = self._simulator(ICARUS if self.engine == ICARUS else "native", waves=True)
            with bench.stopwatch.stage("waves"):
                simulator.run(plan if bench.waves else replace(plan, deadline=window[1]), window)
        except ToolError as error:
            if bench.waves:
                raise
            log.warning("no waves of the failure: %s", error)
            return
        if (simulator.folder / "waves.fst").exists():
            bench.files["waves"] = simulator.folder / "waves.fst"

    def close(self) -> None:
        shutil.rmtree(self.simulator.folder, ignore_errors=True)


@dataclass(frozen=True)
class Failure:
    """A failed check, and where it showed."""

    check: str
    message: str
    rig: Rig
    outcome: Outcome
    cycle: int
