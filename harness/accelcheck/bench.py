"""One case: a target, a backend, and all that is learnt while a model is compiled and run on them."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelcheck import registry
from accelcheck.backend import Backend, Job
from accelcheck.build import Build
from accelcheck.errors import BadInput, CheckFailed, CompilerFailure, choose, unknown
from accelcheck.models.base import Model
from accelcheck.models.catalog import load
from accelcheck.progress import Stopwatch, log
from accelcheck.result import Check, Result
from accelcheck.targets import Target

if TYPE_CHECKING:
    from accelcheck.streams.config import ConfigSource


def _refuse_skipped(check: Check) -> None:
    raise CheckFailed(f"{check.name} was not checked: {check.message}")


class Bench:
    """What the `accel` fixture gives, and what `accelcheck verify` uses.

    >>> run = Bench("pynq").compile("tfc-w2a2", target_fps=10_000).run(frames=100)
    >>> run.assert_matches_golden()
    """

    def __init__(
        self,
        target: str | Target | None = None,
        backend: str | Backend | None = None,
        *,
        engine: str = "native",
        seed: int = 0,
        require: Iterable[str] = (),
        waves: bool = False,
        line_coverage: bool = False,
        folder: Path | None = None,
    ) -> None:
        self.target = registry.target(target) if isinstance(target, str) else target
        backend = backend or (self.target.backend if self.target else None)
        self.backend = registry.backend(backend) if isinstance(backend, str) else backend
        if self.target and self.backend and not self.backend.fits(self.target):
            families = f"whose family is {self.target.family!r}, not {' or '.join(map(repr, self.backend.families))}"
            misfit = f"the backend {self.backend.name} does not compile for the target {self.target.name}"
            raise BadInput(f"{misfit}, {families}")
        if seed < 0:
            raise BadInput(f"the seed must not be negative, and is {seed}")
        self.engine, self.seed, self.waves = choose("engine", engine, registry.ENGINES), seed, waves
        self.line_coverage, self.failure_waves = line_coverage, True
        self.require = registry.requirements(require)
        self._folder = folder
        self.model: Model | None = None
        self.checks: list[Check] = []
        self.metrics: dict[str, float] = {}
        self.details: dict[str, Any] = {}
        self.files: dict[str, Path] = {}
        self.used: set[str] = set()
        self.stopwatch = Stopwatch()
        self.asserted: list[Check] = []
        self.on_skipped: Callable[[Check], None] = _refuse_skipped
        """Called when a check that could not run is asserted. pytest reports a skip; a script must not pass."""

    @cached_property
    def folder(self) -> Path:
        """Where builds, logs and waves go. Unless one was given, it is removed with the bench."""
        if self._folder is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="accelcheck-")
            return Path(self._scratch.name)
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder.absolute()

    def new_folder(self, purpose: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.folder))

    def compile(
        self,
        model: Model | str | Path,
        *,
        config: ConfigSource | None = None,
        fifo_sizing: str | None = None,
        **options: Any,
    ) -> Build:
        """Compile for this bench's target. `options` go to the backend; one that only others know is left out."""
        if self.target is None or self.backend is None:
            raise BadInput("compiling needs a target; `accelcheck targets` lists them")
        self.model = model = model if isinstance(model, Model) else load(model)
        if fifo_sizing is not None:
            fifo_sizing = choose("FIFO sizing method", fifo_sizing, registry.SIZING_METHODS)
        from accelcheck.streams.config import read_config

        settings = read_config(config)
        job = Job(model, self.target, self.new_folder("build"), self._options(self.backend, options), settings.nodes)
        log.info("compiling %s with %s for %s", model.name, self.backend.name, self.target.name)
        version = self.backend.version()
        self.details.setdefault("versions", {})[self.backend.name] = version
        try:
            with self.stopwatch.stage("compile"):
                artifact = self.backend.compile(job)
        except CompilerFailure as error:
            self.used.add(self.backend.name)
            self.record(Check("compile", "failed", "estimated", str(error)))
            raise
        self.used.add(self.backend.name)
        self.record(Check("compile", "passed", "estimated", f"{self.backend.name} {version}"))
        build = Build(self, artifact.model or model, artifact, job.folder)
        build.options |= job.options
        if artifact.graph:
            build.size_fifos(fifo_sizing, settings)
        elif "simulation" in self.require:
            reason = f"simulation is required, but {self.backend.name} gives no RTL"
            self.assert_passed([self.record(Check("outputs", "failed", "estimated", reason))])
        return build

    @staticmethod
    def _options(backend: Backend, options: Mapping[str, Any]) -> dict[str, Any]:
        known = {name for each in (backend, *registry.backends().values()) for name in each.options}
        for name in options.keys() - known:
            raise unknown("compile option", name, known)
        return {name: value for name, value in options.items() if name in backend.options and value is not None}

    def rtl(self, design: str | Path, model: Model | str | Path | None = None, **parameters: int | str) -> Build:
        """Your own RTL, described by a design.toml. `parameters` override those in the file."""
        from accelcheck.rtl.design import load_design

        self.model = load(model) if isinstance(model, str | Path) else model
        self.backend = None
        folder = self.new_folder("build")
        with self.stopwatch.stage("compile"):
            artifact = load_design(Path(design), self.model, parameters, self.target)
        return Build(self, self.model, artifact, folder)

    def record(self, check: Check) -> Check:
        self.checks.append(check)
        return check

    def assert_passed(self, checks: Iterable[Check]) -> None:
        """Raise CheckFailed, with every failure among `checks`."""
        __tracebackhide__ = True
        checks = list(checks)
        self.asserted += checks
        if failed := [str(check) for check in checks if check.status == "failed"]:
            raise CheckFailed("\n".join(failed))
        for check in (check for check in checks if check.status == "skipped"):
            self.on_skipped(check)

    def result(self, case: str = "", again: str = "", error: Exception | None = None) -> Result:
        return Result(
            case=case or (self.model.name if self.model else "design"),
            target=self.target.name if self.target else None,
            backend=self.backend.name if self.backend else "rtl",
            model=self.model.name if self.model else None,
            seed=self.seed,
            checks=tuple(self.checks),
            metrics=dict(self.metrics),
            seconds={stage: round(seconds, 4) for stage, seconds in self.stopwatch.seconds.items()},
            details=dict(self.details),
            again=again,
            files={label: str(path) for label, path in self.files.items()},
            error={"kind": type(error).__name__, "message": str(error)} if error else None,
            used=tuple(sorted(self.used)),
        )
