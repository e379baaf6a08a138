"""A long-lived child process that calls the functions of one script, in any Python environment."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelcheck.errors import AccelcheckError, BadInput, CompilerFailure, MissingTool, ToolError, Unsupported
from accelcheck.support.disk import complaint_in
from accelcheck.support.process import Finished, Group
from accelcheck.worker import serving

_START_LIMIT = 300.0
_KEPT_OUTPUT = 1 << 16
_KINDS: dict[str, type[AccelcheckError]] = {"Unsupported": Unsupported, "BadInput": BadInput, "ToolError": ToolError}


def python_for(name: str) -> str:
    """The Python of the environment in which the user wants a package run: ACCELCHECK_<NAME>_PYTHON, else ours."""
    variable = f"ACCELCHECK_{re.sub(r'[^A-Z0-9]', '_', name.upper())}_PYTHON"
    return str(Path(os.environ.get(variable) or sys.executable).expanduser())


class Worker:
    """Starts on the first call, and again after a crash or a time-out.

    The script imports nothing of accelcheck; it can import the modules beside it only by its own means. Arguments and
    results are JSON values, bytes and numpy arrays, nested in lists and dicts. Nothing is pickled.

    >>> worker = Worker("mine", Path("child.py"), install="pip install my-compiler")
    >>> worker.call("build", model=proto.SerializeToString())
    """

    def __init__(
        self,
        name: str,
        script: Path,
        python: str | Path | None = None,
        *,
        env: Mapping[str, str] | None = None,
        install: str = "",
    ) -> None:
        self.name, self.script, self.python = name, script, str(python or sys.executable)
        self.env, self.install = dict(env or {}), install
        self.starts = 0
        """How many children there have been. When it changes, what the script kept in memory is gone."""
        self.output = ""
        """What the last call printed."""
        self._child: _Child | None = None
        self._missing = ""

    def call(self, function: str, /, *, limit: float = 600.0, **arguments: Any) -> Any:
        """The result of the script's `function`, within `limit` seconds.

        A crash, a time-out or an exception is a CompilerFailure, unless the exception's class is named Unsupported,
        BadInput or ToolError. A script that cannot be imported is a MissingTool.
        """
        self.start()
        return self._exchange({"function": function, "arguments": arguments}, limit)

    def start(self) -> None:
        if self._missing:
            raise MissingTool(self._missing, self.name)
        if self._child and self._child.process.poll() is None:
            return
        self.close()
        try:
            self._child = _Child([self.python, serving.__file__, str(self.script)], self.env)
            self.starts += 1
            self._exchange({"function": None}, _START_LIMIT)
        except (OSError, CompilerFailure) as error:
            self.close()
            cause = str(error.strerror) if isinstance(error, OSError) else str(error).partition("\n")[0]
            if isinstance(error, CompilerFailure) and "ModuleNotFoundError" not in cause:
                raise ToolError(f"{self.name} does not start in {self.python}: {error}") from None
            mend = f" Run: {self.install}" if self.install else ""
            self._missing = f"{self.name} is not installed in {self.python} ({cause.rpartition(': ')[2]}).{mend}"
            raise MissingTool(self._missing, self.name) from None

    def close(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None

    def _exchange(self, request: dict[str, Any], limit: float) -> Any:
        assert self._child is not None
        child, parts = self._child, serving.encode(request)
        try:
            answer = child.exchange(parts, limit)
        except BaseException as error:
            # After Ctrl-C too: the answer that is still to come must not be taken for the next call's.
            timed_out = isinstance(error, TimeoutError)
            if isinstance(error, EOFError | ConnectionError):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.process.wait(5)
            self.output = child.new_output()
            self.close()
            if not isinstance(error, OSError | EOFError | ValueError):
                raise
            ended = Finished(child.process.returncode, self.output, timed_out)
            seconds = f" of {limit:g} s" if timed_out else ""
            raise CompilerFailure(f"{self.name} {ended.ending}{seconds}\n{ended.tail()}".strip()) from None
        self.output = child.new_output()
        if "kind" not in answer:
            return answer["result"]
        if cause := complaint_in(self.output):
            raise ToolError(f"{self.name} could not write its files: {cause}")
        if answer["kind"] in _KINDS:
            raise _KINDS[answer["kind"]](answer["message"])
        raise CompilerFailure(f"{self.name} raised {answer['kind']}: {answer['message']}\n{answer['where']}".strip())


class _Child:
    def __init__(self, command: list[str], env: Mapping[str, str]) -> None:
        with contextlib.ExitStack() as undo:
            self.log = undo.enter_context(tempfile.TemporaryFile(buffering=0))
            self.channel, theirs = socket.socketpair()
            undo.enter_context(self.channel)
            with theirs:
                group = undo.enter_context(contextlib.closing(Group()))
                self.process = group.start([*command, str(theirs.fileno())], self.log, env, pass_fds=[theirs.fileno()])
            self.stop = weakref.finalize(self, undo.pop_all().close)

    def exchange(self, parts: list[bytes], limit: float) -> Any:
        deadline = time.monotonic() + limit

        def receive(buffer: memoryview) -> int:
            self.channel.settimeout(max(1e-3, deadline - time.monotonic()))
            return self.channel.recv_into(buffer)

        self.channel.settimeout(limit)
        for part in parts:
            self.channel.sendall(part)
        return serving.decode(receive)

    def new_output(self) -> str:
        size = os.fstat(self.log.fileno()).st_size
        if not size:
            return ""
        text = os.pread(self.log.fileno(), _KEPT_OUTPUT, max(0, size - _KEPT_OUTPUT))
        self.log.truncate(0)
        self.log.seek(0)
        return text.decode(errors="replace")
