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
from typing import IO, Any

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


class Group:
    """Programs that end together, with all that they started: on `close`, or when this process dies in any way."""

    def __init__(self) -> None:
        # Only we hold its stdin open, so it reads the end of that even after a SIGKILL, which no handler would see.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' INT; read line; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._children: list[subprocess.Popen[bytes]] = []

    def start(
        self, command: Sequence[str | Path], log: IO[bytes], env: Mapping[str, str] | None = None, **options: Any
    ) -> subprocess.Popen[bytes]:
        """`log` takes both output streams, and `env` is added to ours."""
        child = subprocess.Popen(
            command,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=self._guard.pid,
            **options,
        )
        self._children.append(child)
        return child

    def send(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, number)

    def close(self) -> None:
        self.send(signal.SIGKILL)
        self._guard.communicate()
        for child in self._children:
            # One that made a group of its own has left ours.
            if child.poll() is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.kill()
            child.wait()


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
        with contextlib.closing(Group()) as group:
            try:
                child = group.start(command, log, env, cwd=cwd)
            except OSError as error:
                raise ToolError(f"unable to start {command[0]}: {error.strerror}") from None
            # Popen.wait with a timeout polls, which adds up to 50 ms to every short run.
            waiter = threading.Thread(target=child.wait, daemon=True)
            deadline = time.monotonic() + limit
            waiter.start()
            while waiter.is_alive() and time.monotonic() < deadline:
                waiter.join(min(1.0, limit))
                if waiter.is_alive() and advanced and advanced():
                    deadline = time.monotonic() + limit
            timed_out = waiter.is_alive()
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
