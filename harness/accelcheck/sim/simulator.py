"""A design in its testbench, on one engine, ready for any number of passes."""

import random
import tempfile
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from accelcheck import cache
from accelcheck.errors import CompilerFailure, ToolError
from accelcheck.sim import engines
from accelcheck.sim.outcome import Outcome, memory_fault
from accelcheck.sim.plan import Plan, full_rate
from accelcheck.sim.testbench import Settings, Testbench
from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.packing import Words, words_for
from accelcheck.streams.stitch import HW, TOP_FILE, stored
from accelcheck.support import process
from accelcheck.support.disk import refuse_full_disk
from accelcheck.support.progress import log

SILENT_SECONDS = {"native": 600.0, "cocotb": 600.0, engines.ICARUS: 60.0}
"""How long a simulator may take for 32,768 cycles, or Icarus for 64. A combinational loop never ends on Icarus."""
_POWER_UP = {"zeros": 0, "ones": 1, "random": 2}


def link_memories(graph: StreamGraph, rtl: Path, folder: Path) -> Path:
    """Returns the folder to run in: one deep enough in `folder` that a path with `..` stays inside."""
    folder = folder.joinpath(*["run"] * max((name.split("/").count("..") for name in graph.memories), default=0))
    folder.mkdir(parents=True, exist_ok=True)
    for name in graph.memories:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(rtl / stored(name))
    return folder


class Simulator:
    def __init__(
        self,
        graph: StreamGraph,
        rtl: Path,
        folder: Path,
        engine: str = "native",
        *,
        trial: bool = False,
        waves: bool = False,
        coverage: bool = False,
    ) -> None:
        self.graph, self.rtl, self.engine, self.waves = graph, rtl, engine, waves
        self.testbench = testbench = Testbench(graph, trial)
        design = engines.Compilation(
            graph,
            rtl,
            files=testbench.design_files if trial else [*testbench.design_files, TOP_FILE],
            top="ac_testbench",
            write_extra=testbench.write_sources,
            extra_key=[testbench.texts, [cache.digest(path) for path in sorted((HW / "tb").iterdir())]],
            public=("clk",),
        )
        self.program = engines.build(design, engine, waves=waves, coverage=coverage)
        self.folder = link_memories(graph, rtl, folder)
        self.frames = 0
        """How many are loaded."""

    def load(self, beats: Mapping[str, Words]) -> None:
        """Set the beats of each input link. A pass sends as many leading frames as it is asked to."""
        for wires in self.testbench.links:
            if wires.edge == "in":
                beats[wires.link.name].tofile(self.folder / f"in{wires.index}.bin")
                self.frames = len(beats[wires.link.name]) // wires.link.stream.beats

    def load_zeros(self, frames: int) -> None:
        shapes = {
            each.link.name: (frames * each.link.stream.beats, words_for(each.payload_bits))
            for each in self.testbench.links
        }
        self.load({link.name: np.zeros(shapes[link.name], np.uint64) for link in self.graph.inputs})

    def run(self, plan: Plan, window: tuple[int, int] = (-16, 1 << 62)) -> Outcome:
        """One pass. Its records stay readable until the next. `window` is the first and last cycle of the waves."""
        outcome = self._pass(plan, self.folder, window)
        if self._lacks_later_frames(outcome):
            outcome = self._pass(replace(plan, frames=self.frames), self.folder, window)
        waiting = (state for state in outcome.streams if state.valid and not state.ready)
        if not self.waves and any(state.watch.probe and state.watch.probe.must_drain for state in waiting):
            outcome.unprompted = self._unprompted
        return outcome

    def _lacks_later_frames(self, outcome: Outcome) -> bool:
        """Whether a pass on leading frames hung only because the design works on several frames at a time."""
        frames, by_itself = outcome.plan.frames, len(self.graph.units) == 1 and not self.testbench.trial
        if not (by_itself and outcome.ending == "hung" and frames < self.frames and outcome.all_taken):
            return False
        return self._aside(full_rate(self.graph, frames)).ending == "hung"

    def _aside(self, plan: Plan) -> Outcome:
        """A pass that leaves the last one's records as they are."""
        folder = link_memories(self.graph, self.rtl, Path(tempfile.mkdtemp(dir=self.folder)))
        for beats in self.folder.glob("in[0-9]*.bin"):
            (folder / beats.name).symlink_to(beats)
        return self._pass(plan, folder, (0, 0))

    @cached_property
    def _unprompted(self) -> frozenset[str]:
        """The streams that offer beats in a pass with no input at all."""
        outcome = self._aside(replace(full_rate(self.graph, 0), name="with no input"))
        return frozenset(state.watch.name for state in outcome.streams if state.valid or state.beats)

    def _pass(self, plan: Plan, folder: Path, window: tuple[int, int]) -> Outcome:
        for stale in [*folder.glob("record*.bin"), folder / "ac_report.txt"]:
            stale.unlink(missing_ok=True)
        self.testbench.write_settings(folder, {**self._settings(plan), ("all", "waves_from"): window[0]})
        arguments = [*map(str, window)] if self.engine == "native" else []
        arguments += [f"+verilator+rand+reset+{_POWER_UP[plan.power_up]}", f"+verilator+seed+{plan.seed % 2**30 + 1}"]
        finished = process.run(
            [*self.program.command, *arguments],
            limit=SILENT_SECONDS[self.engine],
            cwd=folder,
            env=self.program.environment | {"COCOTB_RANDOM_SEED": str(plan.seed)},
            advanced=_Heartbeat(folder / "heartbeat.txt", plan.name),
        )
        refuse_full_disk(folder)
        if fault := memory_fault(finished.output):
            raise CompilerFailure(fault)
        outcome = Outcome(self.testbench, plan, folder, finished)
        whole = finished.status == 0 and len(outcome.streams) == len(self.testbench.watches)
        if not outcome.stop and not (whole and (outcome.ending != "stopped" or self.waves)):
            ending = f"the simulator {finished.ending} {plan.name}, with no verdict"
            raise ToolError(f"{ending}:\n{finished.tail()}" if finished.tail() else ending)
        return outcome

    def _settings(self, plan: Plan) -> Settings:
        settings: dict[tuple[str | int, str], int] = {
            ("all", name): getattr(plan, name) for name in ("patience", "drain", "deadline")
        }
        # Inputs with no ready feed one pipeline, so they pause together, and only if one has a valid to say so.
        in_step = [link for link in self.graph.inputs if not link.outer_pins.ready]
        may_pause = any(link.outer_pins.valid for link in in_step)
        for wires in self.testbench.links:
            stream, pins = wires.link.stream, wires.link.outer_pins
            settings |= {(wires.id, "total"): plan.frames * stream.beats, (wires.id, "frame_beats"): stream.beats}
            gates = {"in": (pins.ready or may_pause) and plan.sources, "out": pins.ready and plan.sinks}
            gate = gates.get(wires.edge or "")
            if gate:
                values = asdict(gate) | {"chance": round(gate.chance * 65536)}
                values["seed"] = random.Random(f"{plan.seed}/{wires.index if pins.ready else -1}").getrandbits(63) | 1
                settings |= {(wires.id, name): value for name, value in values.items()}
            settings[wires.id, "waits_for_valid"] = bool(plan.waits_for_valid and pins.ready)
        for watch in self.testbench.watches:
            inside = plan.record == "all" and (self.testbench.trial or not watch.after_fifo)
            if watch.link and (watch.link.edge == "out" or inside):
                settings[watch.index, "recorded"] = settings[watch.link.id, "total"]
        return settings | dict(plan.trial.items())


class _Heartbeat:
    """Tells whether the simulator has advanced since the last call, and now and then says how far it is."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self.size, self.said_at = path, name, 0, time.monotonic()

    def __call__(self) -> bool:
        earlier, self.size = self.size, self.path.stat().st_size if self.path.exists() else 0
        if self.size and time.monotonic() - self.said_at > 5:
            self.said_at = time.monotonic()
            log.info("simulating %s: cycle %s", self.name, "".join(self.path.read_text().split()[-1:]))
        return self.size != earlier
