"""A disk that really fills: a small file system, mounted where only the command sees it."""

import os
import shutil
import subprocess
import sys

import pytest

VERIFY = [sys.executable, "-m", "accelcheck", "verify", "tfc-w2a2", "--target", "pynq", "--target-fps", "10000"]


@pytest.fixture
def on_small_disk(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this system does not let a user mount a file system")

    def run(kilobytes, *arguments, **variables):
        mounted = f'mount -t tmpfs -o size={kilobytes}k none "$0" && exec "$@"'
        command = ["unshare", "-rm", "sh", "-c", mounted, tmp_path, *VERIFY, *arguments]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    return run


def assert_named(finished, path):
    assert (finished.returncode, finished.stdout) == (3, ""), finished.stderr
    last = finished.stderr.splitlines()[-1]
    assert last.startswith(f"accelcheck: unable to write to {path}")
    assert last.endswith(": No space left on device")


@pytest.mark.parametrize("kilobytes", [64, 400, 1200])
def test_the_temporary_folder(on_small_disk, tmp_path, kilobytes):
    assert_named(on_small_disk(kilobytes, "--frames", "1000", TMPDIR=str(tmp_path)), tmp_path)


def test_the_cache(on_small_disk, tmp_path):
    assert_named(on_small_disk(200, ACCELCHECK_CACHE=str(tmp_path)), tmp_path)


@pytest.mark.parametrize("kilobytes", [16, 200])
def test_the_out_folder(on_small_disk, tmp_path, kilobytes):
    assert_named(on_small_disk(kilobytes, "--out", tmp_path / "out"), tmp_path / "out")


def test_a_file_system_that_never_reports_free_space_is_not_taken_for_full(cli, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert cli(*VERIFY[3:], "--frames", 2, "--stall", 0)[0] == 0
