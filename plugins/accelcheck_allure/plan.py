"""nightly.toml."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from accelcheck.plugin import Schema

_MOST_CRASHES = 25


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_workers(value: Any) -> Any:
    text = str(value).strip().lower()
    if text != "auto" and not (text.isdecimal() and 1 <= int(text) <= 1024):
        raise ValueError(f'give a number from 1 to 1024, or "auto", not {value!r}')
    return text if text == "auto" else int(text)


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class Plan(Schema):
    format: Literal[1] = 1
    name: str = "Nightly"
    suites: Names = ()
    """Paths or packages. With none, pytest's own `testpaths`."""
    targets: Names = ()
    backends: Names = ()
    markers: str = ""
    slow: bool = True
    require: Names = ()
    dims: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    """Sizes of symbolic axes."""
    seed: int = 0
    baseline: str | None = None
    workers: Annotated[int | Literal["auto"], BeforeValidator(_as_workers)] = "auto"
    hosts: Names = ()
    """xdist's `--tx` specifications, in place of local workers."""
    budget_minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    pytest_args: Names = ()
    folder: str = "nightly-runs"
    keep_runs: Annotated[int, Field(ge=1)] = 14
    single_file: bool = True

    def command(self, night: Path) -> list[str]:
        """To be run in the plan's folder. Even one worker is its own process, so that its death is one result."""
        words = [sys.executable, "-m", "pytest", "--color=no", f"--accel-seed={self.seed}"]
        words += [f"--alluredir={night / 'allure-results'}", f"--junitxml={night / 'junit.xml'}"]
        words += ["-d", *(f"--tx={host}" for host in self.hosts)] if self.hosts else [f"--numprocesses={self.workers}"]
        words.append(f"--max-worker-restart={_MOST_CRASHES}")
        for name, values in (("target", self.targets), ("backend", self.backends), ("require", self.require)):
            words += [f"--accel-{name}={value}" for value in values]
        words += [f"--accel-dim={name}={size}" for name, size in self.dims.items()]
        words += [f"--accel-baseline={self.baseline}"] if self.baseline else []
        # Slow cases run only when the expression names them.
        terms = [self.markers, "slow or not slow" if self.slow else "not slow"]
        words += ["-m", " and ".join(f"({term})" for term in terms if term.strip()), *self.pytest_args]
        if self.suites and self.hosts:
            # With remote workers, xdist refuses an argument that is a local path. testpaths counts only in the root.
            return [*words, "--pyargs", "--rootdir=.", f"--override-ini=testpaths={shlex.join(self.suites)}"]
        return [*words, "--pyargs", *self.suites] if self.suites else words
