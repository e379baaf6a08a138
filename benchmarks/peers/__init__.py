"""What accelcheck is timed beside, and the stopwatch for both sides."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from cocotb_tools.runner import get_runner

from accelcheck.support import tools

HERE = Path(__file__).parent
os.environ["PATH"] += os.pathsep + str(tools.find(tools.VERILATOR).path.parent)


def cpu_seconds(work):
    """Of this process and its children."""
    start = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - start


def rate(run, short, long):
    """Cycles a second, with start-up taken out. `run` takes a size and returns the cycles that it simulated."""
    cycles, seconds = {}, {}
    for size in (short, long) * 2:
        taken = cpu_seconds(lambda size=size: cycles.update({size: run(size)}))
        seconds[size] = min(taken, seconds.get(size, taken))
    return (cycles[long] - cycles[short]) / (seconds[long] - seconds[short])


@contextmanager
def no_cached_simulators(folder):
    """Builds start afresh, on the runtime that every design shares."""
    from accelcheck import cache

    (shared := cache.root() / "runtime").mkdir(parents=True, exist_ok=True)
    earlier = os.environ.get("ACCELCHECK_CACHE", "")
    (folder / "runtime").symlink_to(shared)
    os.environ["ACCELCHECK_CACHE"] = str(folder)
    yield
    os.environ["ACCELCHECK_CACHE"] = earlier


class BareLoop:
    """Verilator's own build, with its defaults."""

    def __init__(self, rtl, folder, beats):
        self.rtl, self.folder, self.words = rtl, folder, beats.shape[1]
        beats.tofile(folder / "beats.bin")
        options = ["--cc", "--exe", "--build", "--quiet", "-Wno-fatal", "--top-module", "accel_top", "--Mdir", folder]
        command = ["verilator", *options, "-f", "files.f", HERE / "bare_loop.cpp"]
        subprocess.run(command, cwd=rtl, check=True, capture_output=True)

    def run(self, cycles):
        command = [self.folder / "Vaccel_top", self.folder / "beats.bin", str(self.words), str(cycles)]
        subprocess.run(command, cwd=self.rtl, check=True)
        return cycles


class Cocotb:
    """cocotb's own runner, with its defaults."""

    def __init__(self, rtl, folder, beats):
        self.rtl, self.folder, self.runner = rtl, folder, get_runner("verilator")
        (folder / "beats.json").write_text(
            json.dumps([int.from_bytes(row.tobytes(), "little") for row in beats[:2000]])
        )
        self.build_seconds = cpu_seconds(
            lambda: self.runner.build(
                sources=[rtl / name for name in (rtl / "files.f").read_text().split()],
                hdl_toplevel="accel_top",
                build_args=["-Wno-fatal"],
                build_dir=folder,
                timescale=("1ns", "1ps"),
                log_file=folder / "build.log",
            )
        )

    def run(self, test, cycles):
        results = self.runner.test(
            "peers.cocotb_tests",
            "accel_top",
            test_filter=test,
            test_dir=self.rtl,
            extra_env={"BEATS": str(self.folder / "beats.json"), "CYCLES": str(cycles)},
            log_file=self.folder / "test.log",
        )
        assert "<failure" not in results.read_text(), (self.folder / "test.log").read_text()
        return cycles
