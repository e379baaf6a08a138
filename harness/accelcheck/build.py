"""A compiled model or a user's design, ready to run."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelcheck import registry
from accelcheck.checks.estimates import limit_checks
from accelcheck.checks.offload import placement_check
from accelcheck.errors import BadInput, choose
from accelcheck.models.base import Model, Tolerance
from accelcheck.result import Check
from accelcheck.run import Request, Run, run_software

if TYPE_CHECKING:
    from accelcheck.backend import Artifact
    from accelcheck.bench import Bench
    from accelcheck.streams.config import Config
    from accelcheck.streams.graph import StreamGraph


class Build:
    def __init__(self, bench: Bench, model: Model | None, artifact: Artifact, folder: Path) -> None:
        self.bench, self.model, self.artifact, self.folder = bench, model, artifact, folder
        self.checks = {check.name: bench.record(check) for check in artifact.checks}
        self.metrics = dict(artifact.metrics)
        self.options: dict[str, Any] = {}
        """Those that the backend was given."""
        bench.metrics |= artifact.metrics
        bench.details |= artifact.details

    @property
    def graph(self) -> StreamGraph:
        if self.artifact.graph is None:
            raise BadInput("this backend gives no RTL")
        return self.artifact.graph

    @cached_property
    def rtl(self) -> Path:
        """A self-contained folder of the design's RTL, with `files.f`. Every verdict comes from these files."""
        from accelcheck.streams.stitch import write_rtl

        return write_rtl(self.graph, self.folder / "rtl")

    @property
    def fifo_depths(self) -> dict[str, int]:
        return self.graph.depths if self.artifact.graph else {}

    @property
    def config(self) -> dict[str, dict[str, Any]]:
        """Folding and FIFO depths. `compile(model, config=...)` builds the same RTL from it."""
        from accelcheck.streams.config import config_of

        return config_of(self.graph) if self.artifact.graph else {}

    def size_fifos(self, method: str | None, config: Config) -> None:
        """Set the depths that `config` leaves open, then hold the finished design's estimates to the target."""
        from accelcheck.checks.estimates import hardware_estimates
        from accelcheck.sizing import sized

        with self.bench.stopwatch.stage("fifo_sizing"):
            self.artifact = replace(self.artifact, graph=sized(self.graph, method, config, self.bench))
        metrics, checks = hardware_estimates(self.graph, self.bench.target)
        self.metrics |= metrics
        self.bench.metrics |= metrics
        self.checks |= {check.name: self.bench.record(check) for check in checks}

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
        `stall` is 0.
        """
        tolerance = None if atol is None and rtol is None else Tolerance(atol or 0.0, rtol or 0.0)
        engine = choose("engine", engine or self.bench.engine, registry.ENGINES)
        request = Request(frames, inputs, expect, device_outputs, stall, engine, tolerance, layers)
        if self.artifact.graph is None or device_outputs is not None:
            return run_software(self, request)
        from accelcheck.hardware import run_hardware

        return run_hardware(self, request)

    def stage(self, name: str, **options: Any) -> Any:
        """Go on to `synthesis`, `vivado` or `board`, or a stage that a plugin adds."""
        stages = registry.stages()
        name = choose("stage", name, stages)
        with self.bench.stopwatch.stage(name):
            outcome = stages[name](self, **options)
        self.bench.used.add(name)
        return outcome

    def assert_check(self, name: str) -> None:
        """Assert a check that compiling or a stage made, such as `offload` or `resources`."""
        __tracebackhide__ = True
        name = choose("check", name, {*self.checks, "offload", "command-stream", "resources", "timing"})
        missing = Check.skipped(name, "this backend does not make that check")
        self.bench.assert_passed([self.checks.get(name) or self.bench.record(missing)])

    def assert_offloaded(self, *names: str) -> None:
        """Assert that the nodes with these operator types or names, or else all nodes, run on the accelerator."""
        __tracebackhide__ = True
        self.bench.assert_passed([self.bench.record(placement_check(self.artifact.details, names, offloaded=True))])

    def assert_not_offloaded(self, *names: str) -> None:
        """Assert that they fell back to the host."""
        __tracebackhide__ = True
        self.bench.assert_passed([self.bench.record(placement_check(self.artifact.details, names, offloaded=False))])

    def check_limits(self, **limits: float) -> list[Check]:
        return [self.bench.record(check) for check in limit_checks(self.bench.metrics | self.metrics, limits)]

    def assert_limits(self, **limits: float) -> None:
        """Assert that each named metric is at most its limit."""
        __tracebackhide__ = True
        # A model that fell back to the host has no cycles, which is within any limit.
        fell_back = [check for check in self.checks.values() if check.name == "offload" and check.status == "failed"]
        self.bench.assert_passed(fell_back + self.check_limits(**limits))
