"""A disk that really fills: a small file system, mounted where only the command sees it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

VERIFY = [sys.executable, "-m", "accelcheck", "verify", "tfc-w2a2", "--target", "pynq", "--target-fps", "10000"]

EXAMPLE = Path(__file__).parents[2] / "examples/own-rtl"
OWN_RTL = [*VERIFY[:4], "--rtl", EXAMPLE / "design.toml", "--expect"]


@pytest.fixture
def on_small_disk(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this system does not let a user mount a file system")

    def run(kilobytes, *arguments, verify=VERIFY, **variables):
        mounted = f'mount -t tmpfs -o size={kilobytes}k none "$0" && exec "$@"'
        command = ["unshare", "-rm", "sh", "-c", mounted, tmp_path, *verify, *arguments]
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


@pytest.mark.parametrize("kilobytes", [4, 16])
def test_while_rtl_is_read(on_small_disk, tmp_path, kilobytes):
    finished = on_small_disk(kilobytes, f"{EXAMPLE}/reference.py:net", verify=OWN_RTL, TMPDIR=str(tmp_path))
    assert_named(finished, tmp_path)


def test_an_outside_compiler_is_not_blamed(on_small_disk, tmp_path, tmp_path_factory):
    pytest.importorskip("hls4ml")
    verify = [*VERIFY[:4], "tfc-mnist", "--target", "pynq", "--backend", "hls4ml"]
    cache = tmp_path_factory.mktemp("cache")
    assert_named(on_small_disk(100, verify=verify, TMPDIR=str(tmp_path), ACCELCHECK_CACHE=str(cache)), tmp_path)


def test_a_full_out_folder_hides_no_wrong_output(on_small_disk, tmp_path, tmp_path_factory):
    (wrong := tmp_path_factory.mktemp("wrong") / "wrong.py").write_text(
        f"import runpy\nright = runpy.run_path('{EXAMPLE}/reference.py')['net']\ndef net(x): return right(x)[::-1]"
    )
    finished = on_small_disk(16, f"{wrong}:net", "--out", tmp_path / "out", verify=OWN_RTL)
    assert finished.returncode == 1, finished.stderr
    assert "failed  outputs:" in finished.stdout
    assert f"unable to write to {tmp_path}/out" in finished.stderr
