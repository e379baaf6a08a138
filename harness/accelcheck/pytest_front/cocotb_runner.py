"""Reports each of a user's own cocotb tests to pytest."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from accelcheck.flow.build import Build
from accelcheck.flow.cocotb_tests import Verdict, run_tests


def _report(verdict: Verdict) -> None:
    if verdict.status == "skipped":
        pytest.skip("skipped by cocotb")
    if verdict.status == "failed":
        pytest.fail(verdict.message, pytrace=False)


@dataclass(frozen=True)
class CocotbRunner:
    """What the `accel_cocotb` fixture gives."""

    folder: Path
    """That of the calling test, from which a module's path starts."""
    subtests: pytest.Subtests

    def __call__(
        self, build: Build, module: str | Path, *, only: str = "", engine: str | None = None, seconds: float = 600
    ) -> list[Verdict]:
        """Each cocotb test becomes a subtest. The calling test fails if one fails, or if none ran."""
        __tracebackhide__ = True
        check, verdicts, log = run_tests(build, self.folder / module, only, engine, seconds)
        for verdict in verdicts:
            with self.subtests.test(verdict.name):
                _report(verdict)
        if check.failed:
            print(log)
        build.bench.logbook.assert_passed([check])
        return verdicts
