"""Runs a hardware build in simulation: at full rate, then under stalls, and again with waves if it failed."""

from __future__ import annotations

import shutil
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from accelcheck.checks import activity
from accelcheck.checks.liveness import hang
from accelcheck.checks.protocol import first_breach
from accelcheck.checks.throughput import interval
from accelcheck.errors import CompilerFailure, ToolError
from accelcheck.progress import log
from accelcheck.result import Check
from accelcheck.run import Request, Run, frame_count
from accelcheck.sim import plan as plans
from accelcheck.sim.engines import ICARUS
from accelcheck.sim.outcome import Outcome
from accelcheck.sim.plan import Plan
from accelcheck.sim.simulator import Simulator
from accelcheck.streams import sideband
from accelcheck.streams.graph import Link, StreamGraph
from accelcheck.streams.pack import Words, pack, unpack
from accelcheck.trial import Sent, Trial

if TYPE_CHECKING:
    from accelcheck.build import Build

STALL_CYCLES = {"native": 1_000_000, "cocotb": 200_000, ICARUS: 20_000}
"""About how many cycles the stall patterns get in all."""
_WAVES_BEFORE, _WAVES_AFTER = 5000, 200


def beats_of(graph: StreamGraph, sent: Sent) -> dict[str, Words]:
    return {
        link.name: sideband.mark(pack(sent[link.name], link.stream, sideband.width(link)), link)
        for link in graph.inputs
    }


def received(outcome: Outcome, links: list[Link]) -> Sent:
    """The integers of the frames that came out whole."""
    return {link.name: unpack(outcome.beats(link), link.stream)[: len(outcome.completions)] for link in links}


def run_hardware(build: Build, request: Request) -> Run:
    try:
        return _Simulation(build, request).run()
    except CompilerFailure as error:
        build.bench.record(Check("compile", "failed", "estimated", str(error)))
        raise


class _Simulation:
    def __init__(self, build: Build, request: Request) -> None:
        self.build, self.bench, self.request = build, build.bench, request
        self.trial = Trial(build, request)
        self.graph, self.result = self.trial.graph, self.trial.run
        self.beats = beats_of(self.graph, self.trial.sent)
        self.simulator = self._simulator(request.engine)
        self.bench.details.setdefault("versions", {}).update(self.simulator.program.versions)
        self.failure: tuple[Plan, int] | None = None
        """The pass that failed first, and the cycle at which it showed."""

    def _simulator(self, engine: str, waves: bool = False) -> Simulator:
        with self.bench.stopwatch.stage("sim_build"):
            simulator = Simulator(self.graph, self.build.rtl, self.bench.new_folder("run"), engine, waves=waves)
        simulator.load(self.beats)
        return simulator

    def _pass(self, plan: Plan) -> Outcome:
        log.info("simulating %d frames %s", plan.frames, plan.name)
        with self.bench.stopwatch.stage("run"):
            return self.simulator.run(plan)

    def run(self) -> Run:
        plan = plans.full_rate(self.graph, self.trial.frames, self.bench.seed)
        outcome = self._pass(plan)
        self.bench.used.add("simulation")
        self._judge_handshakes(outcome)
        self._measure(outcome)
        outputs = received(outcome, self.graph.outputs)
        self._judge_outputs(outcome, outputs)
        names = [plan.name]
        for stalled in self._stall_plans(plan):
            if self.failure:
                break
            outcome = self._pass(stalled)
            self._judge_handshakes(outcome)
            self._judge_same(outcome, outputs)
            names.append(stalled.name)
        self.bench.details["passes"] = names
        streams, passes = len(self.graph.links) + len(self.graph.probes), f"{len(names)} pass{'es' * (len(names) > 1)}"
        for name, message in (
            ("protocol", f"{streams} streams kept to it in {passes}"),
            ("liveness", f"{passes} finished"),
        ):
            if name not in self.result.checks:
                self.result.add(Check(name, "passed", "simulated", message))
        if self.failure or self.bench.waves:
            self._write_waves(plan)
        shutil.rmtree(self.simulator.folder, ignore_errors=True)
        return self.result

    def _stall_plans(self, base: Plan) -> list[Plan]:
        if self.failure or self.request.stall == 0:
            return []
        latency = int(self.result.metrics["latency_cycles"])
        base = replace(base, drain=max(base.drain, min(latency, 1 << 16)))
        if self.request.stall:
            return [plans.at_random(base, self.request.stall)]
        pace = self.result.metrics.get("measured_cycles_per_frame", latency)
        return plans.stall_plans(self.graph, base, latency, pace, STALL_CYCLES[self.request.engine])

    def _fail(self, name: str, outcome: Outcome, cycle: int, message: str) -> None:
        self.result.add(Check(name, "failed", "simulated", message))
        if self.failure is None:
            self.failure = outcome.plan, cycle
            self.bench.details["failing_cycle"] = cycle
            if outcome.log.strip():
                self.bench.files["simulator log"] = path = self.bench.new_folder("log") / "simulator.log"
                path.write_text(outcome.log, encoding="utf-8")

    def _judge_handshakes(self, outcome: Outcome) -> None:
        if breach := first_breach(outcome):
            self._fail(
                "protocol", outcome, breach.cycle, f"{outcome.plan.name}, {breach.message} (cycle {breach.cycle:,})"
            )
        if stop := hang(outcome):
            self._fail("liveness", outcome, stop.cycle, f"{outcome.plan.name}, {stop.message}")

    def _measure(self, outcome: Outcome) -> None:
        if outcome.ending != "finished":
            self.result.add(Check("throughput", "failed", "simulated", "the design did not finish; see liveness"))
            return
        completions = outcome.completions
        self.result.measure(latency_cycles=completions[0], total_cycles=completions[-1])
        if (steady := interval(completions)) is not None:
            self.result.measure(measured_cycles_per_frame=steady)
        details = activity.activity(outcome)
        self.bench.details |= details | {
            "tables": self.build.artifact.details.get("tables", {}) | activity.tables(details)
        }
        self.result.why_slow = activity.why_slow(outcome, details)
        self.result.judge_throughput("simulated")

    def _judge_outputs(self, outcome: Outcome, outputs: Sent) -> None:
        completions = outcome.completions
        if completions:
            self.trial.judge(outputs, "simulated", lambda frames: self._taps(frames, outputs))
        comparison = self.result.comparison
        if comparison and comparison.failed:
            frame = comparison.first_failure[0] if comparison.first_failure else 0
            self._fail("outputs", outcome, completions[frame] - 1, self.result.checks["outputs"].message)
        elif len(completions) < self.trial.frames:
            self._fail("outputs", outcome, 0, f"only {len(completions)} of {self.trial.frames} frames came out")

    def _taps(self, frames: NDArray[np.intp], outputs: Sent) -> Sent:
        """Run the chosen frames again, recording the inner links."""
        links = [link for link in self.graph.inner if link.stream.tensor]
        if not links:
            return {}
        self.simulator.load(beats_of(self.graph, {name: rows[frames] for name, rows in self.trial.sent.items()}))
        outcome = self._pass(replace(plans.full_rate(self.graph, len(frames)), name="with taps", record="all"))
        self.simulator.load(self.beats)
        again = received(outcome, self.graph.outputs)
        # If the frames come out differently by themselves, the taps show another run than the one being judged.
        if outcome.ending != "finished" or any(
            not np.array_equal(again[name], outputs[name][frames]) for name in again
        ):
            return {}
        return {name: rows for name, rows in received(outcome, links).items() if len(rows) == len(frames)}

    def _judge_same(self, outcome: Outcome, first: Sent) -> None:
        """Stalls and power-up values must not change a single bit."""
        outputs = received(outcome, self.graph.outputs)
        for link in self.graph.outputs:
            got, right = outputs[link.name], first[link.name][: frame_count(outputs)]
            for frame, element in np.argwhere(got != right)[:1].tolist():
                cycle = int(outcome.times(link)[frame * link.stream.beats + element // link.stream.lanes])
                message = (
                    f"right at full rate, but {outcome.plan.name}, with registers starting as {outcome.plan.power_up}, "
                    f"{(got != right).any(1).sum()} of {len(got)} frames differ. First: frame {frame}, {link.name} "
                    f"element {element}: got {got[frame, element]}, expected {right[frame, element]}."
                )
                self._fail("outputs", outcome, cycle, message)
                return

    def _write_waves(self, whole: Plan) -> None:
        """A second build and a replay, so that runs which pass pay nothing."""
        plan, cycle = self.failure or (whole, 0)
        window = (-16, 1 << 62) if self.bench.waves else (cycle - _WAVES_BEFORE, cycle + _WAVES_AFTER)
        if self.failure:
            plan = replace(plan, deadline=0 if self.bench.waves else window[1], patience=plan.patience)
        try:
            simulator = self._simulator(ICARUS if self.request.engine == ICARUS else "native", waves=True)
            with self.bench.stopwatch.stage("waves"):
                simulator.run(plan, window)
        except ToolError as error:
            if self.bench.waves:
                raise
            log.warning("no waves of the failure: %s", error)
            return
        if (simulator.folder / "waves.fst").exists():
            self.bench.files["waves"] = simulator.folder / "waves.fst"
