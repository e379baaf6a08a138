"""Holds today's code to what earlier releases promised.

A release's folder holds its examples, the blocks of its manual, programs written from that manual, and files that it
wrote. All of them work on that release. When a test here fails, mend the source and leave the folder as it is.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

collect_ignore = ["0.1.0"]
RELEASE = Path(__file__).with_name("0.1.0")


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A copy of the release's folder, as the working folder."""
    copy = shutil.copytree(RELEASE, tmp_path / "lab", symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(copy)
    # Other projects' plugins are slow to import.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:pytest_embedded -p no:labgrid", prepend=" ")
    return copy


@pytest.fixture(scope="session")
def block():
    """A block of the release's manual, by its page, its language, and its place among those."""
    _, *parts = re.split(r"^## (.*)\n", (RELEASE / "blocks.md").read_text(encoding="utf-8"), flags=re.MULTILINE)
    pages = dict(zip(parts[::2], parts[1::2], strict=True))

    def find(page, language="python", index=0):
        return re.findall(f"^```{language}\n(.*?)^```", pages[page], re.DOTALL | re.MULTILINE)[index]

    return find


@pytest.fixture
def python():
    """Runs Python in a process of its own, expects an exit status, and returns all that it printed."""

    def run(*arguments, status=0):
        done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def outcomes(python):
    """Runs pytest, and returns each case's outcome by its name."""

    def run(*arguments, status=0):
        printed = python("-m", "pytest", "-v", "-rN", "--tb=short", "--color=no", *arguments, status=status)
        print(printed)
        found = re.findall(r"^\S+\.py::(.+?) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b", printed, re.MULTILINE)
        return {name: outcome.lower() for name, outcome in found}

    return run


@pytest.fixture
def install(monkeypatch):
    """Makes a package and its entry points visible to child processes, as an editable install does."""

    def run(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        info = folder / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        points = "".join(f"{name} = {module}\n" for name, module in project["entry-points"]["accelcheck"].items())
        (info / "entry_points.txt").write_text(f"[accelcheck]\n{points}")
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return run
