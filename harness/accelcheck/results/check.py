"""One verdict on one property of a build or a run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, get_args

Evidence = Literal["estimated", "executed", "modelled", "simulated", "synthesized", "on-board"]
Status = Literal["passed", "failed", "skipped"]
LIMITS = frozenset({"throughput", "resources", "timing", "offload"})
"""Checks of speed, size and placement. How much is enough is the test's to say, so they fail it only when asserted."""
BUILD_CHECKS = ("offload", "command-stream", "resources", "timing")
"""Those that some builds have and others lack."""


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    evidence: Evidence
    message: str
    follows: str = field(default="", compare=False)
    """The check whose failure caused this one, as a hang causes missing outputs."""
    findings: Sequence[str] = field(default=(), compare=False)
    """Where a failure is several separate faults: each in words, so that a known one cannot hide a new one."""

    def __post_init__(self) -> None:
        if self.status not in get_args(Status):
            raise ValueError(f"the status of a check is one of {', '.join(get_args(Status))}, not {self.status!r}")

    @classmethod
    def of(cls, name: str, passed: bool, evidence: Evidence, message: str) -> Self:
        return cls(name, "passed" if passed else "failed", evidence, message)

    @classmethod
    def skipped(cls, name: str, reason: str) -> Self:
        return cls(name, "skipped", "estimated", reason)

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"


class CheckFailed(AssertionError):
    """A check did not end as the test needs. `checks` holds those that failed."""

    def __init__(self, message: str = "", checks: Iterable[Check] = ()) -> None:
        super().__init__(message)
        self.checks = tuple(checks)
