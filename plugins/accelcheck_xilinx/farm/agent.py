"""Runs on the board, with only its stock Python (3.8 or later). Holds the board's lock for as long as the job lives.

Standard input carries one line of JSON with the job, and then an empty line for each beat. The job names the source of
a module whose `work(request, at_exit)` gives the answer. Each beat is answered, and when the beats stop, so
does the work.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, Callable, NoReturn

LOCK = Path(os.environ.get("ACCELCHECK_BOARD_LOCK", "/run/lock/accelcheck-board"))
ANSWER, BEAT = "accelcheck-answer ", "accelcheck-beat\n"
_at_exit: list[Callable[[], object]] = []
_leaving = threading.Lock()


def leave(answer: dict[str, Any]) -> NoReturn:
    with _leaving:
        try:
            for undo in reversed(_at_exit):
                undo()
            print(f"\n{ANSWER}{json.dumps(answer)}", flush=True)
        finally:
            os._exit(0)


def take_lock(silence: float) -> int:
    lock = os.open(LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    # The job before this one may need a moment to notice that it has ended.
    deadline = time.monotonic() + min(2.0, silence / 4)
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                stuck = time.time() - os.fstat(lock).st_mtime > silence
                leave({"fault": "a process that is stuck holds the board's lock"} if stuck else {"busy": True})
            time.sleep(0.05)
        else:
            os.utime(lock)
            return lock


def watch(lock: int, silence: float) -> None:
    heard = threading.Event()

    def listen() -> None:
        while sys.stdin.readline():
            os.utime(lock)
            heard.set()
            with _leaving, contextlib.suppress(OSError):
                os.write(1, BEAT.encode())
        leave({"fault": "the job hung up"})

    threading.Thread(target=listen, daemon=True).start()
    while heard.wait(silence):
        heard.clear()
    leave({"fault": "the job fell silent"})


def main() -> None:
    job = json.loads(sys.stdin.readline())
    try:
        lock = take_lock(job["silence"])
        threading.Thread(target=watch, args=(lock, job["silence"]), daemon=True).start()
        module: dict[str, Any] = {"__name__": "accelcheck_work"}
        exec(compile(job["source"], "accelcheck_work", "exec"), module)
        leave({"result": module["work"](job["request"], _at_exit.append)})
    except Exception as error:
        leave({"fault": "".join(traceback.format_exception_only(type(error), error)).strip()})


if __name__ == "__main__":
    main()
