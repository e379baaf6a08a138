"""A compiled model or a user's design, ready to run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from accelcheck.devices.simulation import Simulation
from accelcheck.devices.software import Software
from accelcheck.errors import BadInput, CompilerFailure, choose
from accelcheck.flow.conversion import conversion_fault
from accelcheck.flow.estimates import limit_checks
from accelcheck.flow.judge import Judge
from accelcheck.flow.recompiled import judge_layers
from accelcheck.flow.reference import output_frames, reference_for
from accelcheck.flow.request import Request
from accelcheck.flow.run import Run
from accelcheck.flow.settings import BenchSettings, subject_of
from accelcheck.ir.frames import frame_count
from accelcheck.models.base import Model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.plugin import registry
from accelcheck.plugin.backend import Artifact, Backend
from accelcheck.plugin.device import Device
from accelcheck.plugin.placement import offload_details, placement_check, placements_between
from accelcheck.results.check import BUILD_CHECKS, Check
from accelcheck.results.record import Record
from accelcheck.sim.passes import Conditions
from accelcheck.streams.config import config_of
from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.host import Host
from accelcheck.streams.stitch import write_rtl
from accelcheck.streams.tensors import edge_tensors


class Resized:
    """Builds of one model for other sizes of its symbolic axes, each made when frames first need it."""

    def __init__(self, model: Model, build: Callable[[Model], Build]) -> None:
        self._model, self._build = model, cache(build)

    def build_for(self, inputs: Any) -> Build | None:
        """None if the first build takes these frames."""
        sized = self._model.sized_for(inputs)
        return None if sized is self._model or sized.dims == self._model.dims else self._build(sized)


class Build:
    """What `Bench.compile` and `Bench.rtl` return. It can be run many times, and each run has its own record.

    A plugin that has found hardware elsewhere makes one from the first four arguments. `folder` is an empty one.
    """

    def __init__(
        self,
        bench: BenchSettings,
        model: Model | None,
        artifact: Artifact,
        folder: Path,
        *,
        backend: Backend | None = None,
        record: Record | None = None,
        compile_again: Callable[[Model], Build] | None = None,
        source: Model | None = None,
        resized: Resized | None = None,
    ) -> None:
        self.bench, self.model, self.artifact, self.folder, self.backend = bench, model, artifact, folder, backend
        self.record = record or bench.open_record(subject_of(bench.target, backend, model))
        self.record.checks += artifact.checks
        self.record.metrics |= artifact.metrics
        self.record.add_details(artifact.details)
        if artifact.graph and isinstance(model, OnnxModel):
            self.record.add_details(offload_details(placements_between(model.graph, *edge_tensors(artifact.graph))))
        self._compile_again = compile_again
        self._source = source
        """The user's model, where `model` is the backend's conversion of it."""
        self._resized = resized
        self._run_records: list[Record] = []

    def variant(self, artifact: Artifact, bench: BenchSettings | None = None) -> Build:
        """A build of the same model with another artifact, such as its netlist."""
        bench = bench or self.bench
        return Build(bench, self.model, artifact, bench.new_folder("build"), backend=self.backend)

    @property
    def checks(self) -> dict[str, Check]:
        """What compiling and the stages found, by name."""
        return self.record.by_name

    @property
    def metrics(self) -> dict[str, float]:
        return self.record.metrics

    @property
    def highest_metrics(self) -> dict[str, float]:
        """Of each metric, the highest that it or any of its runs so far has."""
        highest = dict(self.metrics)
        for record in self._run_records:
            highest |= {name: max(value, highest.get(name, value)) for name, value in record.metrics.items()}
        return highest

    @property
    def details(self) -> dict[str, Any]:
        return self.record.details

    @property
    def graph(self) -> StreamGraph:
        if self.artifact.graph is None:
            raise BadInput("this backend gives no RTL")
        return self.artifact.graph

    @cached_property
    def rtl(self) -> Path:
        """A self-contained folder of the design's RTL, with `files.f`. Every verdict comes from these files."""
        return write_rtl(self.graph, self.folder / "rtl")

    @property
    def fifo_depths(self) -> dict[str, int]:
        return self.graph.depths if self.artifact.graph else {}

    @property
    def config(self) -> dict[str, dict[str, Any]]:
        """Folding and FIFO depths. `compile(model, config=...)` builds the same RTL from it."""
        return config_of(self.graph) if self.artifact.graph else {}

    def run(
        self,
        frames: int | None = None,
        *,
        inputs: Any = None,
        expect: Any = None,
        device_outputs: Any = None,
        stall: float | None = None,
        layers: bool | None = None,
        engine: str | None = None,
        atol: float | None = None,
        rtol: float | None = None,
    ) -> Run:
        """Run `frames` generated frames, or `inputs`, and check what comes out. A failed check does not raise here.

        `inputs`, `expect` and `device_outputs` are arrays, dicts of arrays or files, with a frame for each index of
        the first axis. `expect` replaces the golden model, and may be a function of the input arrays.
        `stall` is the chance that a port pauses in a cycle: 0 runs only at full rate, and None tries many patterns.
        `layers` says whether each layer is also driven alone: by default for hardware, unless `inputs` are given or
        `stall` is 0. `atol` and `rtol` replace the derived bound on float outputs.
        If `inputs` have other sizes on symbolic axes than this build, the model is compiled again for them.
        """
        request = Request(frames, inputs, expect, atol, rtol)
        engine = choose("engine", engine or self.bench.engine, registry.ENGINES)
        if stall is not None and not 0 <= stall <= 0.99:
            raise BadInput(f"stall is a chance from 0 to 0.99, not {stall}")
        build = self._that_takes(inputs)
        if device_outputs is not None:
            return build._judge_given(request, device_outputs)
        if build.artifact.graph is None:
            return build._execute(request, bool(layers))
        return build._simulate(request, engine, stall, layers)

    def _that_takes(self, inputs: Any) -> Build:
        other = self._resized.build_for(inputs) if self._resized else None
        if other is None:
            return self
        # Its runs count as this build's, so that limits hold for them too.
        other._run_records = self._run_records
        return other

    def run_on(self, device_for: Callable[[Host], Device], **request: Any) -> Run:
        """Run the design somewhere else than in the simulator, as a stage does on a board.

        `request` may hold the `frames`, `inputs`, `expect`, `atol` and `rtol` of `run`.
        """
        with self._judging(Request(**request), self.graph) as judge:
            return judge.run(device_for(judge.reference.host_of(self.graph)))

    @contextmanager
    def _judging(self, request: Request, design: StreamGraph | None = None) -> Iterator[Judge]:
        record = self.bench.open_record(self.record.subject)
        self._run_records.append(record)
        request = replace(request, fixed_point=bool(self.artifact.graph or (self.backend and self.backend.fixed_point)))
        with self.bench.working_on(record):
            with self.bench.logbook.stopwatch.stage("golden"):
                reference = reference_for(request, self.model, design, self.bench.seed, request.fixed_point)
                if self._source and (fault := conversion_fault(self._source, reference)):
                    record.put(fault)
            yield Judge(self.bench, record, self.record, reference, self.artifact.explain)

    def _judge_given(self, request: Request, device_outputs: Any) -> Run:
        with self._judging(request) as judge:
            assert self.model is not None
            count = frame_count(judge.reference.inputs)
            outputs = output_frames(device_outputs, self.model.outputs, count, "device outputs")
            return judge.run(Software(lambda frames: outputs))

    def _execute(self, request: Request, layers: bool) -> Run:
        artifact, compile_again = self.artifact, self._compile_again
        with self._judging(request) as judge:
            run = judge.run(artifact.device or Software(artifact.execute, artifact.evidence, artifact.taps))
            if layers and compile_again and run.checks["outputs"].status == "passed":

                def run_alone(layer: Model) -> Run:
                    return compile_again(layer).run(request.frames, atol=request.atol, rtol=request.rtol)

                with self.bench.logbook.stopwatch.stage("layers"):
                    judge_layers(self.model, run_alone, run.record)
        return run

    def _simulate(self, request: Request, engine: str, stall: float | None, layers: bool | None) -> Run:
        bench = self.bench
        by_default = request.inputs is None and stall != 0
        conditions = Conditions(
            bench.folder,
            bench.logbook.stopwatch,
            engine=engine,
            seed=bench.seed,
            stall=stall,
            drives_layers=by_default if layers is None else layers,
            whole_waves=bench.waves,
            line_coverage=bench.line_coverage,
        )
        with self._judging(request, self.graph) as judge:
            try:
                run = judge.run(Simulation(judge.reference.host_of(self.graph), self.rtl, conditions))
            except CompilerFailure as error:
                # With no compiler to blame, RTL that does not build is the user's own input.
                raise (error if self.backend else BadInput(str(error))) from None
            run.record.used.add("simulation")
            if layers and "layers" not in run.checks and "wrong_layer" not in run.details:
                run.record.put(Check.skipped("layers", "it takes a golden model, and links that carry its tensors"))
            if bench.waves:
                run.write_waves()
        return run

    def stage(self, name: str, **options: Any) -> Any:
        """Go on to a stage that a plugin offers, such as synthesis or a board. What it returns is the stage's own."""
        stages = registry.stages()
        name = choose("stage", name, stages)
        self.bench.logbook.require_open()
        with self.bench.working_on(self.record), self.bench.logbook.stopwatch.stage(name):
            outcome = stages[name].work(self, **options)
        self.record.used.add(name)
        return outcome

    def _assert_new(self, check: Check) -> None:
        __tracebackhide__ = True
        self.bench.logbook.assert_passed([self._recorded(check)])

    def _recorded(self, check: Check) -> Check:
        """A check that the test asked for says nothing of the build to its other assertions."""
        self.bench.open_record(self.record.subject).put(check)
        return check

    def assert_passed(self) -> None:
        """Assert that no check of compiling or of a stage failed."""
        __tracebackhide__ = True
        self.bench.logbook.assert_passed(self.record.verdicts)

    def assert_fails(self, *names: str, match: str | None = None) -> None:
        """As `Run.assert_fails`, for a check that compiling or a stage made."""
        __tracebackhide__ = True
        self.bench.logbook.assert_fails([self.record], names, match)

    def assert_check(self, name: str) -> None:
        """Assert a check that compiling or a stage made, such as `offload` or `resources`."""
        __tracebackhide__ = True
        name = choose("check", name, {*self.checks, *BUILD_CHECKS})
        if name in self.checks:
            self.bench.logbook.assert_passed([self.checks[name]])
        else:
            self._assert_new(Check.skipped(name, "this backend does not make that check"))

    def assert_offloaded(self, *names: str) -> None:
        """Assert that the nodes with these operator types or names, or else all nodes, run on the accelerator."""
        __tracebackhide__ = True
        self._assert_new(placement_check(self.details, names, offloaded=True))

    def assert_not_offloaded(self, *names: str) -> None:
        """Assert that they fell back to the host."""
        __tracebackhide__ = True
        self._assert_new(placement_check(self.details, names, offloaded=False))

    def check_limits(self, **limits: float) -> list[Check]:
        """Hold `highest_metrics` to limits by name. A failed check does not raise here."""
        return [self._recorded(check) for check in limit_checks(self.highest_metrics, limits)]

    def assert_limits(self, **limits: float) -> None:
        """Assert that each named metric is at most its limit, in this build and in every run of it so far."""
        __tracebackhide__ = True
        # A model that fell back to the host has no cycles, which is within any limit.
        fell_back = [check for check in self.record.checks if check.name == "offload" and check.failed]
        self.bench.logbook.assert_passed(fell_back + self.check_limits(**limits))
