import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "out", "build")
    shutil.copytree(ROOT, folder / "source", ignore=litter)
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, folder / "source"]
    subprocess.run(command, check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def test_the_wheel_has_only_our_names_and_every_file_of_theirs(wheel):
    names = set(wheel.namelist())
    assert all(name.startswith(("accelcheck", "pytest_accelcheck-")) for name in names)
    for root, prefix in (("harness", ""), ("plugins", ""), ("hw", "accelcheck_hw/"), ("suites", "accelcheck_suites/")):
        files = [path.relative_to(ROOT / root) for path in (ROOT / root).rglob("*") if path.is_file()]
        assert {prefix + str(path) for path in files if "__pycache__" not in path.parts} <= names


def test_the_suites_run_from_the_wheel(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    suite = ["--pyargs", "accelcheck_suites", "-m", "vivado", "--target", "pynq", "--model", "tfc-mnist"]
    command = [sys.executable, "-m", "pytest", *suite, "--require", "simulation", "-vv", "-p", "no:labgrid"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    finished = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout
    assert "site/accelcheck_suites/" in finished.stdout
