"""Runs a reference's frames on a device and judges what it observed. Every kind of device goes through this code."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from accelcheck.flow.reference import Reference
from accelcheck.flow.run import Run
from accelcheck.flow.settings import BenchSettings
from accelcheck.flow.vacuity import sharpness
from accelcheck.ir.comparison import Comparison
from accelcheck.ir.frames import Frames, copied, frame_count
from accelcheck.ir.values import is_float
from accelcheck.plugin.device import Device, Findings, Judgement, Observation
from accelcheck.results.check import Check
from accelcheck.results.record import Record
from accelcheck.results.throughput import DEFAULT_SHARE, throughput_check

_MOST_MISMATCHES = 5000
_NOTHING_RAN = "outputs were not checked: nothing here runs the compiled model; give --device-outputs"


@dataclass(frozen=True)
class Judge:
    bench: BenchSettings
    record: Record
    """The run's own."""
    build_record: Record
    reference: Reference
    explain: Callable[[Frames], str] | None

    def run(self, device: Device) -> Run:
        reference, record, stopwatch = self.reference, self.record, self.bench.logbook.stopwatch
        # Copies both ways: a device may write to its inputs, or reuse the memory of its outputs.
        with stopwatch.stage("run"):
            observation = device.run(copied(reference.inputs))
        outputs = None if observation.outputs is None else copied(observation.outputs)
        judge_rate = self._judge_rate(observation)
        if judge_rate:
            record.put(judge_rate(DEFAULT_SHARE))
        self._add(observation)
        with stopwatch.stage("compare"):
            comparison = None if outputs is None else self._compare(observation, outputs)
            # Recorded first, so that the failure stands even if its diagnosis breaks.
            verdict = self._outputs_check(observation, comparison)
            if verdict.failed or "outputs" not in record.by_name:
                record.revise(verdict)
            if comparison and comparison.first_failure:
                verdict = replace(verdict, message=self._diagnosis(device, comparison, comparison.first_failure[0]))
                record.revise(verdict)
        findings = device.examine(Judgement(record.by_name["outputs"], comparison, reference.coverage))
        self._add(findings)
        if judge_rate:
            judge_rate = _with_own_verdict(judge_rate, observation, findings)
            record.revise(judge_rate(DEFAULT_SHARE))
        elif "throughput" not in record.by_name | self.build_record.by_name:
            record.put(Check.skipped("throughput", "no cycles were measured"))
        if outputs is not None:
            self._report_coverage()
        return Run(
            self.bench, record, self.build_record, reference.inputs, reference.expected, outputs, comparison, judge_rate
        )

    def _add(self, findings: Findings) -> None:
        """A device can add a failure, or say more about one. It can neither undo one nor vouch for its outputs."""
        record = self.record
        for check in findings.checks:
            earlier = record.by_name.get(check.name)
            if check.failed or not (check.name == "outputs" or (earlier and earlier.failed)):
                record.revise(check)
        record.metrics |= findings.metrics
        record.add_details(findings.details)
        record.files |= findings.files
        record.make_waves = findings.make_waves or record.make_waves

    def _judge_rate(self, observation: Observation) -> Callable[[float], Check] | None:
        evidence, cause, cycles = observation.evidence, observation.stopped_by, observation.cycles_per_frame
        if cause:
            self.record.put(Check("throughput", "failed", evidence, f"the design did not finish; see {cause}", cause))
        if cause or cycles is None:
            return None
        # A board's figure varies from run to run, so baselines and limits must not take it for the exact one.
        name = "board_cycles_per_frame" if evidence == "on-board" else "measured_cycles_per_frame"
        self.record.metrics[name] = cycles
        metrics = self.build_record.metrics | {"measured_cycles_per_frame": cycles}
        return partial(throughput_check, metrics, evidence=evidence, why_slow=observation.why_slow)

    def _compare(self, observation: Observation, outputs: Frames) -> Comparison:
        comparison = self.reference.compare(observation, outputs)
        counts = comparison.counts
        self.record.metrics |= {
            "frames": comparison.frames,
            "borderline_frames": counts["borderline"],
            "undecided_frames": counts["spread"],
        }
        if comparison.first_failure:
            are_integers = not any(is_float(array.dtype) for array in outputs.values())
            # Of floats that a device computed itself, nearly all differ a little.
            if are_integers or observation.integers or self.reference.model is None:
                self._note_mismatches(outputs, comparison.frames)
        return comparison

    def _note_mismatches(self, outputs: Frames, count: int) -> None:
        expected = self.reference.expected
        wrong = np.hstack([(outputs[name] != array[:count]).reshape(count, -1) for name, array in expected.items()])
        places = np.argwhere(wrong)[:_MOST_MISMATCHES].tolist()
        self.record.details |= {"mismatches": places, "output_elements": wrong.shape[1]}

    def _outputs_check(self, observation: Observation, comparison: Comparison | None) -> Check:
        inputs, evidence = self.reference.inputs, observation.evidence
        if comparison and comparison.failed:
            return Check("outputs", "failed", evidence, str(comparison))
        count, total = comparison.frames if comparison else 0, frame_count(inputs)
        if observation.stopped_by and count < total:
            message = f"only {count} of {total} frames came out"
            return Check("outputs", "failed", evidence, message, follows=observation.stopped_by)
        if comparison is None and evidence == "estimated":
            return Check.skipped("outputs", _NOTHING_RAN)
        if comparison is None:
            return Check("outputs", "failed", evidence, f"none of the {total} frames came out")
        found = sharpness(self.reference, comparison)
        # The rules hold samples of whole frames, which a run need not keep.
        comparison.rules = None
        if found.vacuous:
            return Check("outputs", "failed", evidence, f"vacuous: {found.vacuous}")
        if found.smallest_error:
            self.record.metrics["smallest_error_caught"] = found.smallest_error
        return Check("outputs", "passed", evidence, "; ".join([str(comparison), *found.remarks]))

    def _diagnosis(self, device: Device, comparison: Comparison, frame: int) -> str:
        if self.reference.is_golden and (found := device.first_wrong_layer(frame)):
            comparison.first_failure = found
            frame = found[0]
        if self.explain is None:
            return str(comparison)
        wrong = {name: array[frame : frame + 1].copy() for name, array in self.reference.inputs.items()}
        return f"{comparison} {self.explain(wrong)}".strip()

    def _report_coverage(self) -> None:
        coverage = self.reference.coverage
        shares, rows = coverage.report() if coverage else ({}, {})
        self.record.metrics |= shares
        reached = {**rows, **self.record.details.pop("coverage", {})}
        if found := {name: each for name, each in reached.items() if each}:
            self.record.details["coverage"] = found


def _with_own_verdict(
    judge_rate: Callable[[float], Check], observation: Observation, findings: Findings
) -> Callable[[float], Check]:
    """What the device itself knows of its rate holds at any share that a test asks for."""
    own = [check for check in (*observation.checks, *findings.checks) if check.name == "throughput" and check.failed]

    def judged(at_least: float) -> Check:
        check = judge_rate(at_least)
        if own:
            return replace(own[-1], message=f"{check.message.rstrip('.')}. {own[-1].message}")
        if check.failed and observation.rate_limited_by:
            rate = f"{observation.cycles_per_frame:,.1f} cycles a frame"
            return Check.skipped("throughput", f"{rate} says nothing of the design: {observation.rate_limited_by}")
        return check

    return judged
