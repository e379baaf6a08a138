"""What came of running frames on a build, and what a test can assert about it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelcheck.flow.logbook import Logbook
from accelcheck.flow.settings import BenchSettings
from accelcheck.ir.comparison import Comparison
from accelcheck.ir.frames import Frames
from accelcheck.results.check import Check
from accelcheck.results.record import Record
from accelcheck.results.throughput import DEFAULT_SHARE


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `Build.run` returns. Frames are dicts of arrays by tensor name, with a frame for each first index."""

    bench: BenchSettings
    record: Record
    build_record: Record
    inputs: Frames
    expected: Frames
    outputs: Frames | None
    """What the device produced, in the model's output units. None where nothing ran."""
    comparison: Comparison | None
    judge_rate: Callable[[float], Check] | None
    """Gives `throughput` for a share of the estimated rate. None where no rate was measured."""

    @property
    def checks(self) -> dict[str, Check]:
        """By name. Where no rate was measured, `throughput` is the build's, if that has one."""
        checks = self.record.by_name
        if "throughput" not in checks:
            checks["throughput"] = self.build_record.by_name["throughput"]
        return checks

    @property
    def metrics(self) -> dict[str, float]:
        return self.record.metrics

    @property
    def details(self) -> dict[str, Any]:
        return self.record.details

    @property
    def _logbook(self) -> Logbook:
        return self.bench.logbook

    def write_waves(self) -> Path | None:
        """The waves of a failed simulation, which last as long as the bench. pytest and `--out` ask for them."""
        return self.record.write_waves()

    def assert_matches_golden(self) -> None:
        """Assert that the outputs are right, and that the design neither hung nor broke the protocol."""
        __tracebackhide__ = True
        self._assert_with_faults("outputs")

    def assert_throughput(self, at_least: float = DEFAULT_SHARE) -> None:
        """Assert that the steady rate is above this share of the estimate."""
        __tracebackhide__ = True
        if self.judge_rate:
            self.record.revise(self.judge_rate(at_least))
        self._assert_with_faults("throughput")

    def _assert_with_faults(self, name: str) -> None:
        __tracebackhide__ = True
        # Wrong values leave a rate meaningful, and a test may be about to expect them.
        faults = [check for check in self.record.faults if check.name not in (name, "outputs")]
        self._logbook.assert_passed([*faults, self.checks[name]])

    def assert_passed(self) -> None:
        """Assert that the outputs match, and that no other check of the build or the run failed."""
        __tracebackhide__ = True
        outputs = self.checks["outputs"]
        others = [check for check in self.build_record.verdicts + self.record.verdicts if check is not outputs]
        self._logbook.assert_passed([outputs, *others])

    def assert_fails(self, *names: str, match: str | None = None) -> None:
        """Assert that each named check of the run or its build failed, so that the failure does not fail the test.

        `match` is a regular expression that each message must hold.

        >>> run.assert_fails("outputs", match="First wrong layer: MatMul_2")
        """
        __tracebackhide__ = True
        self._logbook.assert_fails([self.build_record, self.record], names, match)
