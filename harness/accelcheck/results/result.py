"""The result of a case. It converts to JSON, so it crosses process boundaries whole."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from accelcheck.results.check import Check, Evidence, Status

FORMAT = 1
_STORED_OF_A_CHECK = ("name", "status", "evidence", "message")


@dataclass(frozen=True)
class Result:
    case: str
    target: str | None
    backend: str
    model: str | None
    seed: int
    checks: tuple[Check, ...]
    metrics: Mapping[str, float] = field(default_factory=dict)
    seconds: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    """Tables and lists for people and reporters, such as `host_nodes` and `nodes`. Builtin types only."""
    again: str = ""
    """The command that repeats the case."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Paths of logs and waves, by label."""
    error: Mapping[str, str] | None = None
    """What stopped the case: its `kind` (the exception's class), `message`, and `blame` (`input` or `lab`)."""
    used: tuple[str, ...] = ()
    """The `--require` words that this case really exercised."""

    def check(self, name: str) -> Check | None:
        """The check of this name. Where a test ran it several times: a failure if any, else the last."""
        named = [each for each in self.checks if each.name == name]
        return next((each for each in named if each.failed), named[-1] if named else None)

    @property
    def failed_checks(self) -> list[str]:
        """Their names, each once."""
        return sorted({each.name for each in self.checks if each.failed})

    @property
    def verdict(self) -> Status:
        if self.error or self.failed_checks:
            return "failed"
        # That a model compiled says nothing about what came out.
        verified = any(each.status == "passed" and each.name != "compile" for each in self.checks)
        return "passed" if verified else "skipped"

    @property
    def evidence(self) -> Evidence:
        outputs = self.check("outputs")
        return outputs.evidence if outputs else "estimated"

    @property
    def waves(self) -> str:
        """Where to look in the waves, or nothing if there are none."""
        at = f" at cycle {self.details['failing_cycle']:,}" if "failing_cycle" in self.details else ""
        return f"Waves: {self.files['waves']}{at}" if "waves" in self.files else ""

    def to_json(self) -> dict[str, Any]:
        metrics = {name: value for name, value in _plain(self.metrics).items() if value is not None}
        checks = [{key: getattr(check, key) for key in _STORED_OF_A_CHECK} for check in self.checks]
        fields = _plain(vars(self) | {"checks": checks, "metrics": metrics})
        return {"format": FORMAT, "verdict": self.verdict, "evidence": self.evidence, **fields}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        stored: dict[str, Any] = {name: data[name] for name in cls.__dataclass_fields__ if name in data}
        stored |= {"checks": tuple(Check(**each) for each in data["checks"]), "used": tuple(data.get("used", ()))}
        return cls(**stored)


def _plain(value: Any) -> Any:
    """Only what strict JSON holds, whatever a backend put in its details."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(each) for each in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
