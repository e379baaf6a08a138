import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np
import pytest

from accelcheck import CompilerFailure, MissingTool, ToolError, Unsupported
from accelcheck.worker import Worker

SCRIPT = """
import ctypes, os, pathlib, sys, time

class Unsupported(Exception): pass

def echo(**given): print("noise"); os.write(1, b"more"); return given
def pid(): return os.getpid()
def segfault(): ctypes.string_at(0)
def leave(): os._exit(0)
def hang(note): pathlib.Path(note).write_text(str(os.getpid())); time.sleep(600)
def divide(): return 1 / 0
def quit(): sys.exit(0)
def refuse(): raise Unsupported("no such operator")
def unsendable(): return object()
"""


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "my script.py").write_text(SCRIPT)
    return path


@pytest.fixture
def worker(script):
    yield (worker := Worker("toy", script))
    worker.close()


def test_values_cross_whole_and_printing_does_no_harm(worker):
    arrays = [
        np.arange(6, dtype=np.int8).reshape(2, 3).T,
        np.zeros((0, 2)),
        np.ones(1 << 20, np.float32),
        np.array(True),
    ]
    back = worker.call("echo", arrays=arrays, other={"bytes": b"\0\xff", "text": "é\n"})
    for got, sent in zip(back["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(got, sent, strict=True)
    assert back["other"] == {"bytes": b"\0\xff", "text": "é\n"}
    assert "noise" in worker.output


@pytest.mark.parametrize(
    ("function", "kind", "said", "replaced"),
    [
        ("segfault", CompilerFailure, "killed by signal 11", True),
        ("leave", CompilerFailure, "exited with status 0", True),
        ("divide", CompilerFailure, "raised ZeroDivisionError", False),
        ("quit", CompilerFailure, "raised SystemExit", False),
        ("unsendable", CompilerFailure, "cannot be sent", False),
        ("refuse", Unsupported, "no such operator", False),
    ],
)
def test_a_failure_is_one_calls(worker, function, kind, said, replaced):
    first = worker.call("pid")
    with pytest.raises(kind, match=said):
        worker.call(function)
    assert (worker.call("pid") != first) == replaced


def is_gone(pid):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        state = subprocess.run(
            ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False
        ).stdout
        if not state.strip() or "Z" in state:
            return True
        time.sleep(0.05)
    return False


def test_a_hang_is_ended(worker, tmp_path):
    first = worker.call("pid")
    with pytest.raises(CompilerFailure, match=r"passed its time limit of 0\.2 s"):
        worker.call("hang", limit=0.2, note=tmp_path / "note")
    assert is_gone(first)
    assert worker.call("echo", x=1) == {"x": 1}


def test_a_hung_child_dies_with_a_parent_that_is_killed(script, tmp_path):
    note = tmp_path / "note"
    code = "import sys; from accelcheck.worker import Worker; Worker('toy', sys.argv[1]).call('hang', note=sys.argv[2])"
    with subprocess.Popen([sys.executable, "-c", code, script, note]) as parent:
        while parent.poll() is None and not (note.exists() and note.read_text()):
            time.sleep(0.05)
        os.kill(parent.pid, signal.SIGKILL)
    assert is_gone(int(note.read_text()))


def test_another_environment_needs_nothing_installed(script, tmp_path):
    venv.create(tmp_path / "bare")
    python = tmp_path / "bare/bin/python"
    assert Worker("toy", script, python).call("echo", data=b"ab") == {"data": b"ab"}
    script.write_text("import numpy")
    with pytest.raises(MissingTool, match=r"toy is not installed .*numpy.* Run: get toy"):
        Worker("toy", script, python, install="get toy").start()


def test_what_cannot_start_is_the_labs_fault(script):
    with pytest.raises(MissingTool, match="No such file"):
        Worker("toy", script, Path("/no/such/python")).start()
    script.write_text("raise RuntimeError('no licence')")
    with pytest.raises(ToolError, match=r"does not start.*no licence"):
        Worker("toy", script).start()
