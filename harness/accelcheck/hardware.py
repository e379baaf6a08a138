"""Runs a hardware build in simulation: at full rate, under stalls, and each layer alone. Then explains a failure."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from accelcheck.checks import activity
from accelcheck.checks.lines import LineCoverage
from accelcheck.checks.liveness import hang
from accelcheck.checks.protocol import first_breach
from accelcheck.checks.throughput import interval
from accelcheck.errors import BadInput, CompilerFailure
from accelcheck.layers.alone import Alone
from accelcheck.layers.split import Layer, layers_of
from accelcheck.models.comparison import Difference
from accelcheck.result import Check
from accelcheck.rig import Failure, Rig, beats_of, received
from accelcheck.run import Request, Run, frame_count
from accelcheck.sim import plan as plans
from accelcheck.sim.engines import ICARUS
from accelcheck.sim.outcome import Outcome
from accelcheck.sim.plan import Plan
from accelcheck.streams.tensors import Sent
from accelcheck.trial import Trial

if TYPE_CHECKING:
    from accelcheck.build import Build

STALL_CYCLES = {"native": 1_000_000, "cocotb": 200_000, ICARUS: 20_000}
"""About how many cycles the stall patterns get in all."""
_MOST_TAPPED_BEATS = 1 << 24


def run_hardware(build: Build, request: Request) -> Run:
    try:
        return _Simulation(build, request).run()
    except CompilerFailure as error:
        # With no compiler to blame, RTL that does not build is the user's own input.
        if build.bench.backend is None:
            raise BadInput(str(error)) from None
        build.bench.record(Check("compile", "failed", "estimated", str(error)))
        raise


class _Simulation:
    def __init__(self, build: Build, request: Request) -> None:
        self.build, self.bench, self.request = build, build.bench, request
        if self.bench.line_coverage and request.engine == ICARUS:
            raise BadInput("line coverage is Verilator's, and Icarus has none")
        self.trial = trial = Trial(build, request)
        self.graph, self.result = trial.graph, trial.run
        self.layers = layers_of(self.graph, trial.onnx.graph) if trial.is_golden else []
        self.lines = LineCoverage([*self.graph.sources, *self.graph.headers]) if self.bench.line_coverage else None
        beats = beats_of(self.graph, trial.sent)
        self.rig = Rig(self.bench, self.graph, build.rtl, beats, request.engine, coverage=bool(self.lines))
        self.bench.details.setdefault("versions", {}).update(self.rig.simulator.program.versions)
        self.bench.details.pop("wrong_layer", None)
        self.failure: Failure | None = None
        """The first, which the waves show."""
        self.fifos = {link.fifo: {"full": False, "empty": False} for link in self.graph.inner if link.depth}

    def run(self) -> Run:
        plan = plans.full_rate(self.graph, self.trial.frames, self.bench.seed)
        outcome = self._pass(plan)
        self.bench.used.add("simulation")
        self._measure(outcome)
        outputs = received(outcome, self.graph.outputs, len(outcome.completions))
        self._judge_outputs(outcome, outputs)
        names = [plan.name]
        for stalled in self._stall_plans(plan):
            if self.failure:
                break
            self._judge_same(self._pass(stalled), outputs)
            names.append(stalled.name)
        self.bench.details["passes"] = names
        self._judge_layers()
        streams, passes = len(self.graph.links) + len(self.graph.probes), f"{len(names)} pass{'es' * (len(names) > 1)}"
        for name, message in (
            ("protocol", f"{streams} streams kept to it in {passes}"),
            ("liveness", f"{passes} finished"),
        ):
            if name not in self.result.checks:
                self.result.add(Check(name, "passed", "simulated", message))
        self._report_coverage()
        if self.failure and (self.bench.failure_waves or self.bench.waves):
            self.failure.rig.write_waves(self.failure.outcome.plan, self.failure.cycle)
        elif self.bench.waves:
            self.rig.write_waves(plan)
        self.rig.close()
        return self.result

    def _pass(self, plan: Plan) -> Outcome:
        """A pass whose handshakes are judged, and whose coverage counts."""
        outcome = self.rig.run(plan)
        if breach := first_breach(outcome):
            self._fail("protocol", outcome, breach.cycle, f"{plan.name}, {breach.message} (cycle {breach.cycle:,})")
            self._blame_sender(outcome)
        if stop := hang(outcome):
            self._fail("liveness", outcome, stop.cycle, f"{plan.name}, {stop.message}")
        if self.lines:
            self.lines.add(outcome.folder)
        for link in (link for link in self.graph.inner if link.depth and outcome.ending == "finished"):
            self.fifos[link.fifo]["full"] |= outcome.state(link).peak == link.depth
            self.fifos[link.fifo]["empty"] |= not outcome.state(link, after_fifo=True).valid
        return outcome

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
        self._record(Failure(name, message, self.rig, outcome, cycle))

    def _record(self, failure: Failure) -> None:
        self.result.add(Check(failure.check, "failed", "simulated", failure.message))
        if self.failure is None:
            self.failure, self.bench.details["failing_cycle"] = failure, failure.cycle
            if failure.outcome.log.strip():
                self.bench.files["simulator log"] = path = self.bench.new_folder("log") / "simulator.log"
                path.write_text(failure.outcome.log, encoding="utf-8")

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
        if completions := outcome.completions:
            comparison = self.trial.compare(outputs, lambda frames: self._taps(frames, outputs))
            frame = comparison.first_failure[0] if comparison.first_failure else 0
            if comparison.failed and (found := self._first_wrong_layer(outcome.plan, frame)):
                comparison.first["wrong"] = found
            self.result.judge_outputs(comparison, "simulated")
            if comparison.failed:
                self._fail("outputs", outcome, completions[frame] - 1, self.result.checks["outputs"].message)
                return
        if len(completions) < self.trial.frames:
            self._fail("outputs", outcome, 0, f"only {len(completions)} of {self.trial.frames} frames came out")

    def _taps(self, frames: NDArray[np.intp], outputs: Sent) -> Sent:
        """Run the chosen frames again, recording the inner links."""
        links = [link for link in self.graph.inner if link.stream.tensor]
        if not links:
            return {}
        plan = replace(plans.full_rate(self.graph, len(frames)), name="with taps", record="all")
        outcome = self.rig.run(plan, {name: rows[frames] for name, rows in self.trial.sent.items()})
        again = received(outcome, self.graph.outputs)
        # If the frames come out differently by themselves, the taps show another run than the one being judged.
        if outcome.ending != "finished" or any(
            not np.array_equal(again[name], outputs[name][frames]) for name in again
        ):
            return {}
        return {name: rows for name, rows in received(outcome, links).items() if len(rows) == len(frames)}

    def _first_wrong_layer(self, plan: Plan, frame: int) -> tuple[int, Difference] | None:
        """Replay a pass past a wrong frame, and give each layer's golden model the inputs that the layer really had."""
        if len(self.layers) < 2:
            return None
        first = max(0, frame + 1 - max(1, _MOST_TAPPED_BEATS // sum(link.stream.beats for link in self.graph.links)))
        sent = {name: rows[first : min(frame + 2, plan.frames)] for name, rows in self.trial.sent.items()}
        replay = replace(plan, name=f"{plan.name} with taps", frames=frame_count(sent), record="all")
        tapped = [link for link in self.graph.links if link.source and link.stream.tensor]
        rows = {**sent, **received(self.rig.run(replay, sent), tapped)}
        with self.bench.stopwatch.stage("compare"):
            for layer in self.layers:
                if (comparison := layer.first_wrong(rows)) and comparison.first_failure:
                    self._blame(layer)
                    return first + comparison.first_failure[0], comparison.first_failure[1]
        return None

    def _blame_sender(self, outcome: Outcome) -> None:
        """A unit that withdraws or changes a waiting beat is at fault, whatever the others did."""
        state = outcome.first_fault
        if state and state.watch.link and not state.watch.after_fifo and len(self.layers) > 1:
            for layer in (layer for layer in self.layers if state.watch.link.link in (*layer.inner, *layer.outputs)):
                self._blame(layer)

    def _blame(self, layer: Layer, only_alone: bool = False) -> None:
        self.bench.details["wrong_layer"] = layer.details | {"only_alone": only_alone}

    def _judge_same(self, outcome: Outcome, first: Sent) -> None:
        """Stalls and power-up values must not change a single bit."""
        outputs = received(outcome, self.graph.outputs, len(outcome.completions))
        for link in self.graph.outputs:
            got, right = outputs[link.name], first[link.name][: frame_count(outputs)]
            for frame, element in np.argwhere(got != right)[:1].tolist():
                cycle = int(outcome.times(link)[frame * link.stream.beats + element // link.stream.lanes])
                place = f"First: frame {frame}, {link.name} element {element}: "
                place += f"got {got[frame, element]}, expected {right[frame, element]}."
                if found := self._first_wrong_layer(outcome.plan, frame):
                    place = found[1].in_frame(found[0])
                message = (
                    f"right at full rate, but {outcome.plan.name}, with registers starting as {outcome.plan.power_up}, "
                    f"{(got != right).any(1).sum()} of {len(got)} frames differ. {place}"
                )
                self._fail("outputs", outcome, cycle, message)
                return

    def _judge_layers(self) -> None:
        """Look for faults that the whole design hides, or for the layer behind a failure that no tap explains."""
        coverage = self.result.coverage
        if not self.request.drives_layers or len(self.layers) < 2 or not coverage:
            if self.request.layers:
                self.result.add(Check.skipped("layers", "it takes a golden model, and links that carry its tensors"))
            return
        if self.failure and self.bench.details.get("wrong_layer"):
            return
        alone = Alone(self.build, self.layers, coverage.ranges)
        layer, failure = alone.run(coverage) or (None, None)
        if layer:
            self._blame(layer, all(check.status != "failed" for check in self.result.checks.values()))
        if failure is None:
            frames = sum(alone.frames.values())
            message = f"{len(self.layers)} layers are right when driven alone, on {frames:,} frames in all"
            driven = {unit.name for layer in self.layers for unit in layer.units}
            if others := [unit.name for unit in self.graph.units if unit.name not in driven]:
                message += f"; these could not be: {', '.join(others)}"
            self.result.add(Check("layers", "passed", "simulated", message))
        elif self.failure:
            self._record(replace(self.failure, message=f"{self.failure.message}\n{failure.message}"))
        elif failure.check == "throughput":
            self.result.slow_layer = failure.message
            self.result.judge_throughput("simulated")
        else:
            self._record(
                replace(failure, message=f"the whole design passed, but one of its layers is wrong. {failure.message}")
            )
        alone.rig.close()

    def _report_coverage(self) -> None:
        details: dict[str, object] = {"fifos": [{"name": name, **seen} for name, seen in self.fifos.items()]}
        if self.fifos:
            both = sum(all(seen.values()) for seen in self.fifos.values())
            self.result.measure(fifo_coverage=round(both / len(self.fifos), 4))
        if self.lines:
            shares, missed = self.lines.report()
            self.result.measure(**shares)
            details |= missed
            self.bench.files["coverage"] = self.bench.new_folder("coverage") / "coverage.dat"
            self.lines.write(self.bench.files["coverage"])
        self.result.report_coverage(details)
