"""Where a case starts: a model is compiled, or a user's RTL is read."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from accelcheck.errors import BadInput, CompilerFailure, choose
from accelcheck.flow.build import Build, Resized
from accelcheck.flow.conversion import can_compare
from accelcheck.flow.estimates import hardware_estimates
from accelcheck.flow.options import sorted_options
from accelcheck.flow.settings import BenchSettings, subject_of
from accelcheck.models.axes import spelled
from accelcheck.models.base import Model
from accelcheck.models.edges import refuse_weights_on_host
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.plugin import registry
from accelcheck.plugin.backend import Artifact, Backend, Job
from accelcheck.plugin.loading import load_sharing
from accelcheck.plugin.targets import Target
from accelcheck.results.check import Check
from accelcheck.results.record import Record
from accelcheck.rtl.design import load_design, port_table
from accelcheck.sizing import sized
from accelcheck.streams.config import Config, ConfigSource, read_config
from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.tensors import edge_tensors
from accelcheck.support.progress import log


class Bench(BenchSettings):
    """A target and a backend to build on. The `accel` fixture gives one, and `accelcheck verify` uses one.

    >>> run = Bench("pynq").compile("tfc-w2a2", target_fps=10_000).run(frames=100)
    >>> run.assert_matches_golden()
    """

    def compile(
        self,
        model: Model | str | Path,
        *,
        config: ConfigSource | None = None,
        fifo_sizing: str | None = None,
        **options: Any,
    ) -> Build:
        """Compile a model, a file or a built-in name for this bench's target.

        `config` holds folding and FIFO depths, and `fifo_sizing` names the method for the depths that it leaves open.
        `options` go to the backend. One that only other backends know is dropped, and the result says so.
        """
        if self.target is None or self.backend is None:
            raise BadInput("compiling needs a target; `accelcheck targets` lists them")
        return self.compile_with(self.target, self.backend, model, config=config, fifo_sizing=fifo_sizing, **options)

    def compile_with(
        self,
        target: Target,
        backend: Backend,
        model: Model | str | Path,
        /,
        *,
        config: ConfigSource | None = None,
        fifo_sizing: str | None = None,
        **options: Any,
    ) -> Build:
        """As `compile`, for another target and backend than the bench's own."""
        record = self.open_record(subject_of(target, backend, None))
        model = load_sharing(model, self.dims)
        record.subject = subject_of(target, backend, model)
        if fifo_sizing is not None:
            fifo_sizing = choose("FIFO sizing method", fifo_sizing, registry.SIZING_METHODS)
        settings = read_config(config)
        own, dropped = sorted_options(backend, options)
        log.info("compiling %s with %s for %s", model.name, backend.name, target.name)
        record.add_details({"versions": {backend.name: backend.version()}})
        _note_dims(model, record)
        with self.working_on(record):
            job = Job(model.private_copy(), target, self.new_folder("build"), own, settings.nodes)
            artifact = self._compiled(backend, job, record)
            given = model
            if artifact.model is not None and artifact.model is not job.model:
                model = artifact.model
            is_converted = model is not given
            source = given if is_converted and can_compare(given, model) else None
            if artifact.graph is None:
                dropped += [name for name, value in (("config", config), ("fifo_sizing", fifo_sizing)) if value]
            record.put(_compile_check(backend, given, dropped, record, on_trust=is_converted and not source))
            if artifact.graph:
                if isinstance(model, OnnxModel):
                    refuse_weights_on_host(model.graph, *edge_tensors(artifact.graph))
                artifact = _with_estimates(artifact, self._sized(artifact.graph, fifo_sizing, settings, record), target)
        again = partial(_compile_aside, target, backend, own, self.seed)
        resized = Resized(
            given, partial(self.compile_with, target, backend, config=config, fifo_sizing=fifo_sizing, **options)
        )
        build = Build(
            self,
            model,
            artifact,
            job.folder,
            backend=backend,
            record=record,
            compile_again=again,
            source=source,
            resized=resized,
        )
        if artifact.graph is None and "simulation" in self.require:
            reason = f"simulation is required, but {backend.name} gives no RTL"
            self.assert_passed([self.record(Check("outputs", "failed", "estimated", reason))])
        return build

    def _compiled(self, backend: Backend, job: Job, record: Record) -> Artifact:
        """A backend that crashed was exercised too. One that refused the model was not."""
        try:
            with self.logbook.stopwatch.stage("compile"):
                artifact = backend.compile(job)
        except CompilerFailure:
            record.used.add(backend.name)
            raise
        record.used.add(backend.name)
        return artifact

    def _sized(self, graph: StreamGraph, method: str | None, config: Config, record: Record) -> StreamGraph:
        stopwatch = self.logbook.stopwatch
        with stopwatch.stage("fifo_sizing"):
            graph, report = sized(graph, method, config, self.engine, self.folder, stopwatch)
        if report:
            record.details["fifo_sizing"] = report
        return graph

    def rtl(self, design: str | Path, model: Model | str | Path | None = None, **parameters: int | str) -> Build:
        """Your own RTL, described by a design.toml. `parameters` override those in the file."""
        record = self.open_record(subject_of(self.target, None, None))
        model = None if model is None else load_sharing(model, self.dims)
        record.subject = subject_of(self.target, None, model)
        if model:
            _note_dims(model, record)
        with self.working_on(record), self.logbook.stopwatch.stage("compile"):
            graph = load_design(Path(design), model, parameters, self.target.clock_ns if self.target else None)
        metrics = {"estimated_cycles_per_frame": graph.cycles} if graph.cycles else {}
        artifact = Artifact(graph, metrics=metrics, details={"tables": {"Ports": port_table(graph)}})
        resized = Resized(model, lambda sized: self.rtl(design, sized, **parameters)) if model else None
        return Build(self, model, artifact, self.new_folder("build"), record=record, resized=resized)

    @property
    def checks(self) -> list[Check]:
        """Of every build and run so far."""
        return [check for record in self.records for check in record.checks]

    def assert_passed(self, checks: Iterable[Check]) -> None:
        """Raise CheckFailed, with every failure among `checks`."""
        __tracebackhide__ = True
        self.logbook.assert_passed(checks)

    def assert_fails(self, *names: str, match: str | None = None) -> None:
        """As `Run.assert_fails`, over every build and run so far. It serves where a crash left neither to ask."""
        __tracebackhide__ = True
        self.logbook.assert_fails(self.records, names, match)


def _note_dims(model: Model, record: Record) -> None:
    if model.symbolic_axes:
        record.details["dims"] = dict(model.dims)


def _compile_check(backend: Backend, model: Model, dropped: list[str], record: Record, *, on_trust: bool) -> Check:
    message = f"{backend.name} {record.details['versions'][backend.name]}"
    if model.symbolic_axes:
        defaults = model.default_dims
        if chosen := {name: size for name, size in model.dims.items() if name not in defaults and size > 1}:
            message += f"; {spelled(chosen)}"
        if defaults:
            message += f"; by default {spelled(defaults)} (--dim or --inputs gives other sizes)"
    if dropped:
        record.details["dropped_options"] = dropped
        message += f"; dropped, as it has no such option: {', '.join(dropped)}"
        log.warning("%s has no such option, so it is dropped: %s", backend.name, ", ".join(dropped))
    if on_trust:
        message += "; its conversion of the model is taken on trust"
    return Check("compile", "passed", "estimated", message)


def _with_estimates(artifact: Artifact, graph: StreamGraph, target: Target) -> Artifact:
    metrics, checks = hardware_estimates(graph, target)
    return replace(artifact, graph=graph, metrics={**artifact.metrics, **metrics}, checks=(*artifact.checks, *checks))


def _compile_aside(target: Target, backend: Backend, options: dict[str, Any], seed: int, model: Model) -> Build:
    """On a bench of its own, so that nothing of it reaches the case's result unasked."""
    return Bench(target, backend, seed=seed).compile(model, **options)
