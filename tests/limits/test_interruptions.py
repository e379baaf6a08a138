"""A run that is stopped, or whose disk fills, leaves no process and no verdict."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from accelcheck import Bench, ToolError
from accelcheck.sim import verilator
from accelcheck.support import process

VERIFY = ["verify", "tfc-w2a2", "--target", "pynq", "--target-fps", "10000"]


def members(session):
    """The name of each living process of a session, by its id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(folder.name)) == session:
                name, _, rest = (folder / "stat").read_text().partition("(")[2].rpartition(") ")
                found |= {} if rest.startswith("Z") else {int(folder.name): name}
    return found


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def start(tmp_path):
    started = []

    def run(*arguments, **env):
        (tmp_path / "tmp").mkdir()
        # A shell's background job ignores SIGINT, and so would this child.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        with (tmp_path / "log").open("wb") as log:
            env = os.environ | {"TMPDIR": str(tmp_path / "tmp")} | env
            command = [sys.executable, *arguments]
            started.append(subprocess.Popen(command, cwd=tmp_path, env=env, stderr=log, start_new_session=True))
        signal.signal(signal.SIGINT, earlier)
        return started[-1]

    yield run
    for child in started:
        for pid in members(child.pid):
            os.kill(pid, signal.SIGKILL)
        child.wait()


def interrupt(child, folder, when):
    wait_until(lambda: child.poll() is not None or when(), 600)
    # To the whole foreground group, as a terminal does.
    os.killpg(child.pid, signal.SIGINT)
    assert child.wait(60) == 130, (folder / "log").read_text()
    wait_until(lambda: not members(child.pid), 10)
    assert (folder / "log").read_text().endswith("accelcheck: interrupted\n")
    assert not (folder / "out" / "result.json").exists()
    assert not list((folder / "tmp").glob("accelcheck-*"))


def test_ctrl_c_during_a_build(start, tmp_path):
    child = start("-m", "accelcheck", *VERIFY, "--out", "out", ACCELCHECK_CACHE=str(tmp_path / "cache"))
    interrupt(
        child, tmp_path, lambda: any(tmp_path.glob("cache/*/*.partial-*")) and "cc1plus" in members(child.pid).values()
    )
    assert not list(tmp_path.glob("cache/*/*.partial-*"))


def test_ctrl_c_during_a_simulation(start, tmp_path):
    child = start("-m", "accelcheck", *VERIFY, "--out", "out", "--frames", "2000")
    log = tmp_path / "log"
    interrupt(child, tmp_path, lambda: "simulating 2000" in log.read_text() and len(members(child.pid)) > 2)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_a_tool_dies_with_a_run_that_cannot_clean_up(start, number):
    code = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL); from accelcheck.support import process"
    child = start("-c", f"{code}; process.run(['sh', '-c', 'sleep 600 & wait'], limit=600)")
    wait_until(lambda: "sleep" in members(child.pid).values(), 60)
    child.send_signal(number)
    assert child.wait(60) == -number
    wait_until(lambda: not members(child.pid), 10)


def test_a_tool_that_leaves_its_group_is_still_ended():
    code = "import os, time; os.setsid(); time.sleep(600)"
    assert process.run([sys.executable, "-S", "-c", code], limit=0.5).timed_out


def test_a_build_that_passes_its_time_limit_blames_no_design(tmp_path, monkeypatch):
    verilator.toolchain()
    monkeypatch.setenv("ACCELCHECK_CACHE", str(tmp_path))
    monkeypatch.setattr(verilator, "BUILD_SECONDS", 0.001)

    with pytest.raises(ToolError, match="passed its time limit"):
        Bench("pynq").compile("tfc-w2a2", target_fps=10_000).run(frames=2)


@pytest.mark.parametrize("pattern", ["record*.bin", "ac_report.txt"])
def test_a_disk_that_fills_during_a_simulation_blames_no_design(cli, tmp_path, monkeypatch, pattern):
    real = process.run

    def run_on_a_full_disk(command, *, cwd=None, **options):
        finished = real(command, cwd=cwd, **options)
        if cwd and any(cwd.glob("in*.bin")):
            for path in list(cwd.glob(pattern)):
                path.unlink()
                path.symlink_to("/dev/full")
            finished = real(command, cwd=cwd, **options)
            # What was written is empty, whereas the device reads as endless zeros.
            for path in list(cwd.glob(pattern)):
                path.unlink()
                path.touch()
        return finished

    monkeypatch.setattr(process, "run", run_on_a_full_disk)
    status, output = cli(*VERIFY, "--frames", 2, "--out", tmp_path)
    assert status == 3, output
    assert not (tmp_path / "result.json").exists()


def test_a_disk_that_fills_under_out_leaves_no_verdict_old_or_new(verify, monkeypatch):
    assert verify("--out", "out")[0] == 0
    monkeypatch.setattr("numpy.save", lambda *_: Path("/dev/full").write_bytes(b"0"))
    status, output = verify("--out", "out")
    assert (status, "unable to write to out/inputs.npy: No space left on device" in output) == (3, True)
    assert not Path("out/result.json").exists()
