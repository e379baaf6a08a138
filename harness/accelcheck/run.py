"""What a run is asked to do and what came of it; and the run of a build that is not simulated."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from accelcheck.checks.throughput import throughput_check
from accelcheck.errors import BadInput, CompilerFailure
from accelcheck.models.base import Frames, Model, Port, Tolerance, compare_arrays
from accelcheck.models.comparison import Comparison
from accelcheck.models.frames import as_frames, by_name, shaped
from accelcheck.result import Check, Evidence
from accelcheck.stimulus.coverage import Coverage, is_vacuous

if TYPE_CHECKING:
    from accelcheck.build import Build

MAX_RUN_ELEMENTS = 1 << 31
DEFAULT_FRAMES = 100
_DEFAULT_ELEMENTS = 1 << 22


@dataclass(frozen=True)
class Request:
    """The arguments of `Build.run`."""

    frames: int | None
    inputs: Any
    expect: Any
    device_outputs: Any
    stall: float | None
    engine: str
    tolerance: Tolerance | None
    layers: bool | None = None

    @property
    def drives_layers(self) -> bool:
        """Given frames, or a run at full rate only, ask for just that."""
        return self.inputs is None and self.stall != 0 if self.layers is None else self.layers

    def __post_init__(self) -> None:
        if self.frames is not None and not (isinstance(self.frames, int | np.integer) and self.frames > 0):
            raise BadInput(f"frames must be a whole number above 0, not {self.frames!r:.40}; arrays go in `inputs`")
        if self.stall is not None and not 0 <= self.stall <= 0.99:
            raise BadInput(f"stall is a chance from 0 to 0.99, not {self.stall}")
        if self.inputs is None and self.expect is not None and not callable(self.expect):
            raise BadInput("expected outputs need the inputs that they belong to (--inputs)")

    def input_frames(self, ports: Sequence[Port], generate: Callable[[int], Frames], default: int) -> Frames:
        elements = sum(math.prod(port.frame_shape) for port in ports)
        if self.inputs is None:
            count = self.frames or max(2, min(default, _DEFAULT_ELEMENTS // elements))
            if count * elements > MAX_RUN_ELEMENTS:
                raise BadInput(f"{count:,} frames hold more than {MAX_RUN_ELEMENTS:,} elements; run fewer at a time")
            return generate(count)
        frames = as_frames(self.inputs, ports, "the inputs")
        if self.frames not in (None, count := frame_count(frames)):
            raise BadInput(f"{self.frames} frames were asked for, but the inputs hold {count}")
        return frames

    def expected_frames(self, ports: Sequence[Port], inputs: Frames) -> Frames | None:
        if self.expect is None:
            return None
        given = self.expect(*(array.copy() for array in inputs.values())) if callable(self.expect) else self.expect
        return _output_frames(given, ports, frame_count(inputs), "the expected outputs")


def frame_count(frames: Frames) -> int:
    return len(next(iter(frames.values())))


def named(given: Any, names: Sequence[str], what: str) -> Any:
    """A tuple holds an array for each name, in order."""
    if isinstance(given, tuple) and len(given) != len(names):
        raise BadInput(f"{what}: there are {len(given)} arrays for {', '.join(names)}")
    return dict(zip(names, given, strict=True)) if isinstance(given, tuple) else given


def _output_frames(given: Any, ports: Sequence[Port], count: int, what: str) -> Frames:
    names = [port.name for port in ports]
    arrays, what = by_name(named(given, names, what), names, what)
    if frame_count(arrays) != count:
        raise BadInput(f"{what}: there are {frame_count(arrays)} frames for {count} input frames")
    return {port.name: shaped(arrays[port.name], port, what) for port in ports}


@dataclass
class Run:
    build: Build
    inputs: Frames
    expected: Frames
    outputs: Frames | None = None
    """What the device produced, in the model's output units. None where nothing ran."""
    checks: dict[str, Check] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    comparison: Comparison | None = None
    why_slow: str = ""
    """Added to a failed throughput check."""
    slow_layer: str = ""
    """Fails the throughput check, whatever the whole design's rate."""
    coverage: Coverage | None = None

    def add(self, check: Check) -> None:
        """Record a check, in place of this run's earlier one of that name."""
        bench = self.build.bench
        bench.checks = [each for each in bench.checks if each is not self.checks.get(check.name)]
        self.checks[check.name] = bench.record(check)

    def measure(self, **metrics: float) -> None:
        self.metrics |= metrics
        self.build.bench.metrics |= metrics

    def judge_outputs(self, comparison: Comparison, evidence: Evidence) -> None:
        self.comparison = comparison
        message, explain = str(comparison), self.build.artifact.explain
        if explain and comparison.first_failure:
            frame = comparison.first_failure[0]
            message = f"{message} {explain({name: x[frame : frame + 1] for name, x in self.inputs.items()})}".strip()
        self.add(Check.of("outputs", not comparison.failed, evidence, message))
        if not comparison.failed and is_vacuous(self.inputs, self.expected):
            reason = f"vacuous: the expected outputs are the same for all {comparison.frames} frames, so a dead design"
            self.add(Check("outputs", "failed", evidence, f"{reason} would pass too. Give inputs that make them vary."))
        counts = comparison.counts
        self.measure(
            frames=comparison.frames, borderline_frames=counts["borderline"], undecided_frames=counts["undecided"]
        )

    def judge_throughput(self, evidence: Evidence, at_least: float = 0.9) -> None:
        check = throughput_check(self.build.metrics | self.metrics, at_least, evidence, self.why_slow)
        if self.slow_layer:
            check = Check("throughput", "failed", evidence, f"{check.message.rstrip('.')}. {self.slow_layer}")
        self.add(check)

    def report_coverage(self, details: Mapping[str, object] | None = None) -> None:
        shares, rows = self.coverage.report() if self.coverage else ({}, {})
        self.measure(**shares)
        if found := {name: each for name, each in {**rows, **(details or {})}.items() if each}:
            self.build.bench.details["coverage"] = found

    def _assert(self, *names: str) -> None:
        __tracebackhide__ = True
        # Right values from a design that broke the protocol or hung are no pass.
        broken = [self.checks[name] for name in ("liveness", "protocol") if name in self.checks and name not in names]
        self.build.bench.assert_passed(
            [check for check in broken if check.status == "failed"] + [self.checks[name] for name in names]
        )

    def assert_matches_golden(self) -> None:
        __tracebackhide__ = True
        self._assert("outputs")

    def assert_throughput(self, at_least: float = 0.9) -> None:
        """Assert that the steady rate is above this share of the estimate."""
        __tracebackhide__ = True
        if "measured_cycles_per_frame" in self.metrics:
            self.judge_throughput(self.checks["throughput"].evidence, at_least)
        self._assert("throughput")

    def assert_passed(self) -> None:
        """Assert that the outputs match, and that no other check of the build or the run failed."""
        __tracebackhide__ = True
        others = [check for check in (self.build.checks | self.checks).values() if check.name != "outputs"]
        self.build.bench.assert_passed([self.checks["outputs"], *(each for each in others if each.status != "skipped")])


def start(build: Build, model: Model, request: Request, default_frames: int = DEFAULT_FRAMES) -> tuple[Run, bool]:
    """A run with its inputs and expected outputs, and whether those are the golden model's."""
    rng = np.random.default_rng(build.bench.seed)
    with build.bench.stopwatch.stage("golden"):
        inputs = request.input_frames(model.inputs, lambda count: model.stimulus(count, rng), default_frames)
        golden = model.evaluate(inputs)
        expected = request.expected_frames(model.outputs, inputs)
        # Outputs that another float implementation made stand for golden's, with all its allowance for rounding.
        if expected is None or not model.compare(inputs, golden, expected, request.tolerance).failed:
            return Run(build, inputs, golden, coverage=model.coverage(inputs)), True
    return Run(build, inputs, expected), False


def compare_with_given(run: Run, outputs: Frames, tolerance: Tolerance | None) -> Comparison:
    """Compare with outputs that the user gave in place of golden's. Floats may differ by their last few places."""
    floats = [array for array in outputs.values() if array.dtype.kind == "f"]
    last_places = max((8 * float(np.finfo(array.dtype).eps) for array in floats), default=0.0)
    return compare_arrays(outputs, run.expected, tolerance or Tolerance(rtol=last_places))


def run_software(build: Build, request: Request) -> Run:
    model, artifact, bench = build.model, build.artifact, build.bench
    if model is None:
        raise BadInput("device outputs need a model to be checked against")
    run, is_golden = start(build, model, request)
    evidence = artifact.evidence
    if request.device_outputs is not None:
        run.outputs = _output_frames(request.device_outputs, model.outputs, frame_count(run.inputs), "device outputs")
        evidence = "executed"
    elif artifact.execute:
        try:
            with bench.stopwatch.stage("run"):
                run.outputs = artifact.execute(run.inputs)
        except CompilerFailure as error:
            bench.record(Check("compile", "failed", evidence, str(error)))
            raise
    with bench.stopwatch.stage("compare"):
        if run.outputs is None:
            reason = "outputs were not checked: nothing here runs the compiled model; give --device-outputs"
            run.add(Check.skipped("outputs", reason))
        elif is_golden:
            taps = artifact.taps if request.device_outputs is None else None
            run.judge_outputs(model.compare(run.inputs, run.expected, run.outputs, request.tolerance, taps), evidence)
        else:
            run.judge_outputs(compare_with_given(run, run.outputs, request.tolerance), evidence)
    if run.outputs is not None:
        run.report_coverage()
    if request.layers and artifact.execute and run.checks["outputs"].status == "passed":
        from accelcheck.layers.recompiled import judge_layers

        with bench.stopwatch.stage("layers"):
            run.add(judge_layers(run, request))
    unmeasured = Check.skipped("throughput", "no cycles were measured")
    run.checks["throughput"] = build.checks.get("throughput") or bench.record(unmeasured)
    return run
