"""Times the stages of a case, and says what a long one is doing."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("accelcheck")


class Stopwatch:
    """Seconds by stage. Time in an inner stage does not count for the one around it."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start, counted = time.perf_counter(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - counted
            self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start - inner
