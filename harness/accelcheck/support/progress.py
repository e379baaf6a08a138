"""Times the stages of a case, and says what a long one is doing."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("accelcheck")


class Stopwatch:
    """Seconds by stage. Time in an inner stage does not count for the one around it."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.running: str | None = None

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start, counted = time.perf_counter(), sum(self.seconds.values())
        outer, self.running = self.running, name
        try:
            yield
        finally:
            self.running = outer
            inner = sum(self.seconds.values()) - counted
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start - inner


@contextmanager
def heartbeat(doing: Callable[[], str | None], every: float = 10.0) -> Iterator[None]:
    """Log what long work is doing, every so many seconds."""
    done, start = threading.Event(), time.monotonic()

    def beat() -> None:
        while not done.wait(every):
            log.info("%s, after %.0f s", doing() or "working", time.monotonic() - start)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
