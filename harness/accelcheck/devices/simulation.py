"""A stream graph in its simulator: at full rate, and if that is right, under stalls and with each layer alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck.errors import BadInput
from accelcheck.ir.comparison import Difference
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.plugin.device import Device, Findings, Judgement, Observation
from accelcheck.results.check import Check
from accelcheck.results.throughput import interval, throughput_check
from accelcheck.sim import activity
from accelcheck.sim import plan as plans
from accelcheck.sim.alone import Alone
from accelcheck.sim.engines import ICARUS
from accelcheck.sim.line_coverage import LineCoverage
from accelcheck.sim.liveness import hang
from accelcheck.sim.outcome import Outcome
from accelcheck.sim.passes import Conditions, FailedPass, PassRunner, beats_of, received
from accelcheck.sim.plan import Plan
from accelcheck.sim.protocol import first_breach
from accelcheck.stimulus.coverage import Coverage
from accelcheck.streams.host import Host
from accelcheck.streams.layers import Layer, layers_of
from accelcheck.streams.tensors import Sent
from accelcheck.support.tables import counted
from accelcheck.support.writing import new_folder

STALL_CYCLES = {"native": 1_000_000, "cocotb": 200_000, ICARUS: 20_000}
"""About how many cycles the stall patterns get in all."""
_MOST_TAPPED_BEATS = 1 << 24


class Simulation(Device):
    """It serves one run."""

    def __init__(self, host: Host, rtl: Path, conditions: Conditions) -> None:
        if conditions.line_coverage and conditions.engine == ICARUS:
            raise BadInput("line coverage is Verilator's, and Icarus has none")
        self.host, self.graph, self.rtl, self.conditions = host, host.design, rtl, conditions
        self.layers = layers_of(self.graph, host.model) if host.model else []
        self.lines = LineCoverage([*self.graph.sources, *self.graph.headers]) if conditions.line_coverage else None
        self.fifos = {link.fifo: {"full": False, "empty": False} for link in self.graph.inner if link.depth}
        self.checks: dict[str, Check] = {}
        self.details: dict[str, Any] = {}
        self.failure: FailedPass | None = None
        """The first, which the waves show."""

    def run(self, frames: Frames) -> Observation:
        with self.conditions.stopwatch.stage("golden"):
            self.sent = self.host.send(frames)
        self.runner = PassRunner(self.graph, self.rtl, beats_of(self.graph, self.sent), self.conditions)
        self.full_rate = outcome = self._pass(plans.full_rate(self.graph, frame_count(frames), self.conditions.seed))
        self.received = received(outcome, self.graph.outputs, len(outcome.completions))
        observation = Observation(
            self.host.outputs(frames, self.received) if outcome.completions else None,
            "simulated",
            integers=self.host.integers(self.sent, self.received, self._taps) if outcome.completions else None,
            checks=list(self.checks.values()),
            details={"versions": self.runner.simulator.program.versions},
        )
        if outcome.ending != "finished":
            return replace(observation, stopped_by="liveness")
        metrics = {"latency_cycles": outcome.completions[0], "total_cycles": outcome.completions[-1]}
        steady, shares = interval(outcome.completions), activity.activity(outcome)
        if steady is None:
            observation = replace(observation, checks=[*observation.checks, throughput_check(metrics, 1, "simulated")])
        return replace(
            observation,
            cycles_per_frame=steady,
            why_slow=activity.why_slow(outcome, shares),
            metrics=metrics,
            details={**observation.details, **shares, "tables": activity.tables(shares)},
        )

    def first_wrong_layer(self, frame: int) -> tuple[int, Difference] | None:
        return self._first_wrong_layer(self.full_rate.plan, frame)

    def examine(self, judgement: Judgement) -> Findings:
        comparison, first = judgement.comparison, self.full_rate
        if comparison and comparison.failed and self.failure is None:
            frame = comparison.first_failure[0] if comparison.first_failure else 0
            self._fail("outputs", first, first.completions[frame] - 1, judgement.check.message)
        passes = self._stalled_passes(has_golden=judgement.coverage is not None)
        if self.conditions.drives_layers and judgement.coverage and len(self.layers) > 1:
            self._drive_layers(judgement.coverage)
        streams, in_all = len(self.graph.links) + len(self.graph.probes), counted(len(passes), "pass", "passes")
        kept = f"{streams} streams kept to the ready/valid rules in {in_all}"
        self.checks.setdefault("protocol", Check("protocol", "passed", "simulated", kept))
        self.checks.setdefault("liveness", Check("liveness", "passed", "simulated", f"{in_all} finished"))
        self.runner.close()
        return self._findings(passes)

    def _pass(self, plan: Plan) -> Outcome:
        """A pass whose handshakes are judged, and whose coverage counts."""
        outcome = self.runner.run(plan)
        if breach := first_breach(outcome):
            self._fail("protocol", outcome, breach.cycle, f"{plan.name}, {breach.message} (cycle {breach.cycle:,})")
            self._blame_sender(outcome)
        if stop := hang(outcome):
            self._fail("liveness", outcome, stop.cycle, f"{plan.name}, {stop.message}")
        if self.lines:
            self.lines.add(outcome.folder)
        for link in self.graph.inner:
            if link.depth and outcome.ending == "finished":
                self.fifos[link.fifo]["full"] |= outcome.state(link).peak == link.depth
                self.fifos[link.fifo]["empty"] |= not outcome.state(link, after_fifo=True).valid
        return outcome

    def _stalled_passes(self, has_golden: bool) -> list[str]:
        """Runs them until one fails. Returns the names of all passes so far."""
        names = [self.full_rate.plan.name]
        for plan in self._stall_plans():
            self._require_same_outputs(self._pass(plan), has_golden)
            names.append(plan.name)
            if self.failure:
                break
        return names

    def _stall_plans(self) -> list[Plan]:
        if self.failure or self.conditions.stall == 0:
            return []
        base, completions = self.full_rate.plan, self.full_rate.completions
        latency = completions[0]
        base = replace(base, drain=max(base.drain, min(latency, 1 << 16)))
        if self.conditions.stall:
            return [plans.at_random(base, self.conditions.stall)]
        pace = interval(completions) or latency
        return plans.stall_plans(self.graph, base, latency, pace, STALL_CYCLES[self.conditions.engine])

    def _require_same_outputs(self, outcome: Outcome, has_golden: bool) -> None:
        """Stalls and power-up values must not change a single bit."""
        outputs = received(outcome, self.graph.outputs, len(outcome.completions))
        for link in self.graph.outputs:
            got, right = outputs[link.name], self.received[link.name][: frame_count(outputs)]
            if np.array_equal(got, right):
                continue
            frame, element = np.argwhere(got != right)[0].tolist()
            cycle = int(outcome.times(link)[frame * link.stream.beats + element // link.stream.lanes])
            place = f"First: frame {frame}, {link.name} element {element}: "
            place += f"got {got[frame, element]}, expected {right[frame, element]}."
            if has_golden and (found := self._first_wrong_layer(outcome.plan, frame)):
                place = found[1].in_frame(found[0])
            message = (
                f"right at full rate, but {outcome.plan.name}, with registers starting as {outcome.plan.power_up}, "
                f"{(got != right).any(1).sum()} of {len(got)} frames differ. {place}"
            )
            self._fail("outputs", outcome, cycle, message)
            return

    def _fail(self, name: str, outcome: Outcome, cycle: int, message: str) -> None:
        self._note(FailedPass(name, message, self.runner, outcome, cycle))

    def _note(self, failure: FailedPass) -> None:
        self.checks[failure.check] = Check(failure.check, "failed", "simulated", failure.message)
        self.failure = self.failure or failure

    def _taps(self, frames: NDArray[np.intp]) -> Sent:
        """Run the chosen frames again, recording the inner links."""
        links = [link for link in self.graph.inner if link.stream.tensor]
        if not links:
            return {}
        plan = replace(plans.full_rate(self.graph, len(frames)), name="with taps", record="all")
        outcome = self.runner.run(plan, {name: rows[frames] for name, rows in self.sent.items()})
        again = received(outcome, self.graph.outputs)
        # If the frames come out differently by themselves, the taps show another run than the one being judged.
        same = all(np.array_equal(rows, self.received[name][frames]) for name, rows in again.items())
        if outcome.ending != "finished" or not same:
            return {}
        return {name: rows for name, rows in received(outcome, links).items() if len(rows) == len(frames)}

    def _first_wrong_layer(self, plan: Plan, frame: int) -> tuple[int, Difference] | None:
        """Replay a pass past a wrong frame, and give each layer's golden model the inputs that the layer really had."""
        if len(self.layers) < 2:
            return None
        first = max(0, frame + 1 - max(1, _MOST_TAPPED_BEATS // sum(link.stream.beats for link in self.graph.links)))
        sent = {name: rows[first : min(frame + 2, plan.frames)] for name, rows in self.sent.items()}
        replay = replace(plan, name=f"{plan.name} with taps", frames=frame_count(sent), record="all")
        tapped = [link for link in self.graph.links if link.source and link.stream.tensor]
        rows = {**sent, **received(self.runner.run(replay, sent), tapped)}
        with self.conditions.stopwatch.stage("compare"):
            for layer in self.layers:
                if (comparison := layer.first_wrong(rows)) and comparison.first_failure:
                    self._blame(layer)
                    return first + comparison.first_failure[0], comparison.first_failure[1]
        return None

    def _blame_sender(self, outcome: Outcome) -> None:
        """A unit that withdraws or changes a waiting beat is at fault, whatever the others did."""
        state = outcome.first_fault
        if state and state.watch.link and not state.watch.after_fifo and len(self.layers) > 1:
            for layer in self.layers:
                if state.watch.link.link in (*layer.inner, *layer.outputs):
                    self._blame(layer)

    def _blame(self, layer: Layer, only_alone: bool = False) -> None:
        self.details["wrong_layer"] = layer.details | {"only_alone": only_alone}

    def _drive_layers(self, coverage: Coverage) -> None:
        """Look for faults that the whole design hides, or for the layer behind a failure that no tap explains."""
        if self.failure and "wrong_layer" in self.details:
            return
        alone = Alone(self.graph, self.rtl, self.layers, coverage.ranges, self.conditions)
        layer, failure = alone.run(coverage) or (None, None)
        alone.runner.close()
        if layer:
            self._blame(layer, only_alone=self.failure is None)
        if failure is None:
            frames = sum(alone.frames.values())
            message = f"{len(self.layers)} layers are right when driven alone, on {frames:,} frames in all"
            driven = {unit.name for layer in self.layers for unit in layer.units}
            if others := [unit.name for unit in self.graph.units if unit.name not in driven]:
                message += f"; these could not be: {', '.join(others)}"
            self.checks["layers"] = Check("layers", "passed", "simulated", message)
        elif self.failure:
            self._note(replace(self.failure, message=f"{self.failure.message}\n{failure.message}"))
        elif failure.check == "throughput":
            self.checks["throughput"] = Check("throughput", "failed", "simulated", failure.message)
        else:
            lead = "the whole design passed, but one of its layers is wrong."
            self._note(replace(failure, message=f"{lead} {failure.message}"))

    def _findings(self, passes: list[str]) -> Findings:
        metrics: dict[str, float] = {}
        reached: dict[str, Any] = {"fifos": [{"name": name, **seen} for name, seen in self.fifos.items()]}
        details, files, make_waves = {**self.details, "passes": passes, "coverage": reached}, {}, None
        if self.fifos:
            both = sum(all(seen.values()) for seen in self.fifos.values())
            metrics["fifo_coverage"] = round(both / len(self.fifos), 4)
        if self.lines:
            shares, missed = self.lines.report()
            metrics |= shares
            reached |= missed
            files["coverage"] = new_folder(self.conditions.folder, "coverage") / "coverage.dat"
            self.lines.write(files["coverage"])
        if failure := self.failure:
            details["failing_cycle"] = failure.cycle
            make_waves = partial(failure.runner.write_waves, failure.outcome.plan, failure.cycle)
            if failure.outcome.log.strip():
                files["simulator log"] = new_folder(self.conditions.folder, "log") / "simulator.log"
                files["simulator log"].write_text(failure.outcome.log, encoding="utf-8")
        elif self.conditions.whole_waves:
            make_waves = partial(self.runner.write_waves, self.full_rate.plan)
        checks = list(self.checks.values())
        return Findings(checks=checks, metrics=metrics, details=details, files=files, make_waves=make_waves)
