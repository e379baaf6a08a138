"""Runs an outside program under a time limit, and leaves no child behind."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from accelcheck.errors import ToolError

_KEPT_OUTPUT = 1 << 20


@dataclass(frozen=True)
class Finished:
    status: int
    output: str
    """Both output streams; of a long output, the start and the end."""
    timed_out: bool

    @property
    def ending(self) -> str:
        if self.timed_out:
            return "passed its time limit"
        if self.status < 0:
            return f"was killed by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"

    def tail(self, lines: int = 20) -> str:
        return "\n".join(self.output.strip().splitlines()[-lines:])


def run(
    command: Sequence[str | Path],
    *,
    limit: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    advanced: Callable[[], bool] | None = None,
) -> Finished:
    """Run `command` for at most `limit` seconds. `advanced` is polled each second; True starts the limit afresh."""
    with tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        except OSError as error:
            raise ToolError(f"unable to start {command[0]}: {error.strerror}") from None
        # Popen.wait with a timeout polls, which adds up to 50 ms to every short run.
        waiter = threading.Thread(target=child.wait, daemon=True)
        deadline = time.monotonic() + limit
        try:
            waiter.start()
            while waiter.is_alive() and time.monotonic() < deadline:
                waiter.join(min(1.0, limit))
                if waiter.is_alive() and advanced and advanced():
                    deadline = time.monotonic() + limit
            timed_out = waiter.is_alive()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        size = log.tell()
        log.seek(0)
        output = log.read(_KEPT_OUTPUT)
        log.seek(max(log.tell(), size - _KEPT_OUTPUT))
        return Finished(child.returncode, (output + log.read()).decode(errors="replace"), timed_out)


def run_tool(command: Sequence[str | Path], *, limit: float, cwd: Path | None = None) -> str:
    """The output of a program that has no good reason to fail."""
    finished = run(command, limit=limit, cwd=cwd)
    if finished.status != 0:
        raise ToolError(f"{Path(command[0]).name} {finished.ending}:\n{finished.tail()}")
    return finished.output
