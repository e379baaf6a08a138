"""The main job with no simulator built yet: on one worker and on two, and without what looks for boundary faults.

python benchmarks/suite.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from accelcheck.support.tables import table
from peers import cpu_seconds, no_cached_simulators

HERE = Path(__file__).parent
RUNS = {
    "two workers": ["-n", "2"],
    "two workers, random frames through the whole design only": ["-n", "2", "-p", "peers.random_only"],
    "one worker": [],
}


def row(name):
    command = [sys.executable, "-m", "pytest", "-m", "vivado", "--target", "pynq", *RUNS[name]]
    with tempfile.TemporaryDirectory() as folder, no_cached_simulators(Path(folder)):
        settings = {"cwd": HERE.parent, "env": os.environ | {"PYTHONPATH": str(HERE)}, "stdout": subprocess.DEVNULL}
        start = time.perf_counter()
        seconds = cpu_seconds(lambda: subprocess.run(command, check=True, **settings))
        return name, f"{time.perf_counter() - start:.0f}", f"{seconds:.0f}"


if __name__ == "__main__":
    print(table(("the main job on", "seconds", "CPU seconds"), map(row, RUNS)))
