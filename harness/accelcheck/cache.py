"""The content-addressed cache, safe across processes."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from accelcheck.errors import BadInput, ToolError
from accelcheck.support.disk import naming_full_disk, refuse_full_disk

_SEAL = "seal.json"
# Part of every key. Releases that share a cache would else remove each other's entries as damaged, while in use.
_SEAL_FORMAT = 2
_CHUNK_BYTES = 1 << 20
_IN_USE_SECONDS = 6 * 3600


def root() -> Path:
    return Path(os.environ.get("ACCELCHECK_CACHE") or platformdirs.user_cache_dir("accelcheck")).absolute()


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def entry(kind: str, key: object, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills, made once for each `key`: JSON data that holds all that can change the contents.

    The folder appears only when whole, so a build that was killed leaves nothing that is later trusted.
    """
    name = hashlib.sha256(json.dumps([_SEAL_FORMAT, key], sort_keys=True).encode()).hexdigest()[:32]
    folder = root() / kind / name
    if _is_whole(folder):
        with contextlib.suppress(OSError):  # A cache that is read-only still serves.
            (folder / _SEAL).touch()
        return folder
    most = _most_bytes()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_whole(folder):
                _make(folder, make)
                _trim(most)
    except OSError as error:
        raise ToolError(f"unable to write the cache in {root()} (set ACCELCHECK_CACHE to move it): {error}") from None
    return folder


def _make(folder: Path, make: Callable[[Path], None]) -> None:
    for stale in [folder, *folder.parent.glob(f"{folder.name}.partial-*")]:
        shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{folder.name}.partial-", dir=folder.parent) as scratch:
        partial = Path(scratch, "entry")
        partial.mkdir()
        with naming_full_disk(root()):
            make(partial)
            # A tool may have cut a file short, and said nothing.
            refuse_full_disk(root())
            (partial / _SEAL).write_text(json.dumps(_fingerprints(partial)))
        partial.rename(folder)


def _most_bytes() -> float:
    given = os.environ.get("ACCELCHECK_CACHE_GB") or "10"
    if not re.fullmatch(r"\d+(\.\d*)?", given):
        raise BadInput(f"ACCELCHECK_CACHE_GB is a number of gigabytes, such as 10, not {given!r}")
    return float(given) * 1e9


def _trim(most: float) -> None:
    """Remove the entries that were used longest ago, until the rest fit. Recent ones may be in use, and stay."""
    entries = []
    for seal in root().glob(f"*/{'[0-9a-f]' * 32}/{_SEAL}"):
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            size = sum(size for size, *_ in json.loads(seal.read_text()).values())
            entries.append((seal.stat().st_mtime, size, seal.parent))
    total = sum(size for _, size, _ in entries)
    for used_at, size, folder in sorted(entries):
        if total <= most or time.time() - used_at < _IN_USE_SECONDS:
            break
        shutil.rmtree(folder, ignore_errors=True)
        total -= size


def _is_whole(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _SEAL).read_text()) == _fingerprints(folder))
    except OSError, ValueError:
        return False


def _fingerprints(folder: Path) -> dict[str, list[int]]:
    files = [path for path in folder.rglob("*") if path.is_file() and path != folder / _SEAL]
    return {str(path.relative_to(folder)): _fingerprint(path) for path in files}


def _fingerprint(path: Path) -> list[int]:
    """Its size, its checksum, and whether it can be run."""
    status, checksum = path.stat(), 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return [status.st_size, checksum, status.st_mode & stat.S_IXUSR]
