"""The part of a bench that its builds see: how the case is to be run, and where its records and files go."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from accelcheck.errors import BadInput, CompilerFailure, choose
from accelcheck.flow.logbook import Logbook
from accelcheck.models.base import Model
from accelcheck.plugin import registry
from accelcheck.plugin.backend import Backend
from accelcheck.plugin.targets import Target
from accelcheck.results.check import Check
from accelcheck.results.record import NO_BACKEND, Record, Subject
from accelcheck.results.result import Result
from accelcheck.support.disk import naming_full_disk
from accelcheck.support.writing import new_folder


def subject_of(target: Target | None, backend: Backend | None, model: Model | None) -> Subject:
    return Subject(
        target=target.name if target else None,
        backend=backend.name if backend else NO_BACKEND,
        model=model.name if model else None,
        model_is_built_in=model is not None and model.path is None,
    )


class BenchSettings:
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
        dims: Mapping[str, int] | None = None,
        folder: Path | None = None,
        logbook: Logbook | None = None,
    ) -> None:
        """The arguments are the command line's options. Benches that share a `logbook` have one result."""
        self.target = registry.find_target(target) if isinstance(target, str) else target
        backend = backend or (self.target.backend if self.target else None)
        self.backend = registry.find_backend(backend) if isinstance(backend, str) else backend
        if self.target and self.backend and not self.backend.fits(self.target):
            families = f"whose family is {self.target.family!r}, not {' or '.join(map(repr, self.backend.families))}"
            misfit = f"the backend {self.backend.name} does not compile for the target {self.target.name}"
            raise BadInput(f"{misfit}, {families}")
        if seed < 0:
            raise BadInput(f"the seed must not be negative, and is {seed}")
        self.engine = choose("engine", engine, registry.ENGINES)
        self.seed = seed
        self.require = registry.requirements(require)
        self.waves = waves
        self.line_coverage = line_coverage
        self.dims = dict(dims or {})
        """Sizes of symbolic axes. Each model takes those that it has."""
        self.logbook = logbook or Logbook()
        self.records: list[Record] = []
        """Those of the logbook that are this bench's own."""
        self._folder = folder

    @cached_property
    def folder(self) -> Path:
        """Where builds, logs and waves go. Unless one was given, it is removed with the bench."""
        if self._folder is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="accelcheck-")
            return Path(self._scratch.name)
        self._folder.mkdir(parents=True, exist_ok=True)
        return self._folder.absolute()

    def new_folder(self, purpose: str) -> Path:
        return new_folder(self.folder, purpose)

    def open_record(self, subject: Subject) -> Record:
        self.records.append(self.logbook.open(subject))
        return self.records[-1]

    @property
    def subject(self) -> Subject:
        """Of the latest build."""
        return self.records[-1].subject if self.records else subject_of(self.target, self.backend, None)

    @contextmanager
    def working_on(self, record: Record) -> Iterator[None]:
        """A compiler that breaks meanwhile fails the record's `compile` check, unless a full disk is to blame."""
        try:
            with naming_full_disk(self.folder):
                yield
        except CompilerFailure as error:
            record.put(Check("compile", "failed", "estimated", str(error)))
            raise

    def record(self, check: Check) -> Check:
        """Add a check that no build or run made, in a record of its own."""
        self.open_record(self.subject).put(check)
        return check

    def result(self, case: str = "", again: str = "") -> Result:
        """All that has been found so far. `again` is the command that repeats the case."""
        return self.logbook.result(self.subject, self.seed, case, again)
