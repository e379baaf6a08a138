"""The cache's promises, kept by whole runs of the command."""

import os
import subprocess
import sys
import time

import pytest

from accelcheck import cache


@pytest.fixture
def verify(planted, designs, tmp_path):
    """Starts a run on a cache that holds only Verilator's runtime."""
    planted("stage").run(2, expect=lambda x: (x + 1) % 256, stall=0)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "runtime").symlink_to(cache.root() / "runtime")
    (designs / "right.py").write_text("def stage(x):\n    return (x + 1) % 256\n")
    command = [sys.executable, "-m", "accelcheck", "verify", "--rtl", "design.toml", "--expect", "right.py:stage"]
    environment = os.environ | {"ACCELCHECK_CACHE": str(tmp_path / "cache")}
    return lambda: subprocess.Popen(
        command, cwd=designs, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_two_processes_build_a_simulator_once(verify):
    children = [verify(), verify()]
    output = "".join(child.communicate()[0] for child in children)
    assert [child.returncode for child in children] == [0, 0]
    assert output.count("building the simulator") == 1


def test_a_build_that_was_killed_is_made_again(verify, tmp_path):
    child = verify()
    while not any("all.cpp" in files for _, _, files in os.walk(tmp_path / "cache")):
        assert child.poll() is None
        time.sleep(0.01)
    child.kill()
    child.communicate()
    child = verify()
    assert "building the simulator" in child.communicate()[0]
    assert child.returncode == 0
