"""Tells whether a remote worker has the same tests, and the same accelcheck, as the controller."""

import fnmatch
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata, util
from pathlib import Path

import pytest

_CODE = (".py", ".sv", ".svh", ".v", ".vh", ".cpp", ".h", ".tcl", ".j2", ".toml", ".ini", ".cfg", ".yaml")
_DATA = (".json", ".npy", ".npz", ".onnx", ".tflite", ".pb", ".mem", ".hex", ".dat", ".bit", ".hwh")
_NOT_SOURCES = ("pyvenv.cfg", "conda-meta", ".accelcheck-files", ".accelcheck-night")
"""A folder that holds one of these is an environment, or holds the results of a run."""
_COPIED_BY_XDIST = ("pytest", "_pytest")
_LARGEST_READ = 256 << 20


def _files(root: Path, left_out: Sequence[str]) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        if Path(folder) != root and {*names, *folders}.intersection(_NOT_SOURCES):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not any(fnmatch.fnmatch(name, each) for each in left_out)]
        paths = (Path(folder, name) for name in names if name.lower().endswith(_CODE + _DATA))
        yield from (path for path in paths if path.is_file() and os.access(path, os.R_OK))


def _digests(root: Path, left_out: Sequence[str], prefix: str = "") -> dict[str, str]:
    return {prefix + path.relative_to(root).as_posix(): _digest(path) for path in _files(root, left_out)}


def _digest(path: Path) -> str:
    if (size := path.stat().st_size) > _LARGEST_READ:
        return f"{size} bytes"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def manifest(config: pytest.Config) -> dict[str, str]:
    """A digest of each source and data file under pytest's root, and in accelcheck's packages and plugins."""
    found = _digests(config.rootpath, [*config.getini("norecursedirs"), *_COPIED_BY_XDIST])
    plugins = {entry.module.partition(".")[0] for entry in metadata.entry_points(group="accelcheck")}
    for package in sorted({"accelcheck", "accelcheck_hw", "accelcheck_suites", *plugins}):
        spec = util.find_spec(package)
        for folder in (spec and spec.submodule_search_locations) or ():
            found |= _digests(Path(folder), ["__pycache__"], f"(installed) {package}/")
    return found


def differences(controller: Mapping[str, str], worker: Mapping[str, str]) -> list[str]:
    """Only Python must be on both sides. Any other file may be a report, and a test that misses one says so itself."""
    found = [f"{name} differs" for name in controller.keys() & worker.keys() if controller[name] != worker[name]]
    found += [f"{name} is missing" for name in controller.keys() - worker.keys() if name.endswith(".py")]
    found += [f"{name} is only there" for name in worker.keys() - controller.keys() if name.endswith(".py")]
    return sorted(found)
