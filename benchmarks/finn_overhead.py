"""What the finn backend adds to FINN's own flow, and what a cached compile costs."""

import os
import tempfile
import time
from pathlib import Path

import accelcheck
from accelcheck.support.tables import table
from accelcheck_finn import environment, specimens
from accelcheck_finn.cut import cut
from accelcheck_finn.stages import CHILD

ROUNDS = 5
TARGET = accelcheck.Bench("pynq").target
SETTINGS = {"part": TARGET.part, "clock_ns": 10, "cycles": 10_000, "folding": {}, "fifo_depth": 0}


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def one_round(model, scratch):
    """FINN alone, then the backend with an empty cache, then again."""
    os.environ["ACCELCHECK_CACHE"] = tempfile.mkdtemp(dir=scratch)
    proto, folder = cut(model).SerializeToString(), tempfile.mkdtemp(dir=scratch)
    times = [seconds(environment.worker(CHILD).call, "build", proto=proto, folder=folder, **SETTINGS)]
    for _ in range(2):
        job = accelcheck.Job(model, TARGET, Path(tempfile.mkdtemp(dir=scratch)), {"target_fps": 10_000})
        times.append(seconds(accelcheck.Bench("pynq", "finn").backend.compile, job))
    return times


def main():
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for model in (accelcheck.load("tfc-w2a2"), specimens.convnet("w2a2")):
            alone, checked, cached = map(min, zip(*(one_round(model, scratch) for _ in range(ROUNDS)), strict=True))
            rows.append((model.name, f"{alone:.2f}", f"{checked:.2f}", f"{checked / alone - 1:.0%}", f"{cached:.3f}"))
    print(table(("model", "FINN alone (s)", "with stage checks (s)", "overhead", "cached (s)"), rows))


if __name__ == "__main__":
    main()
