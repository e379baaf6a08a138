"""The content-addressed cache, safe across processes."""

import hashlib
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from accelcheck.errors import ToolError

_SEAL = "seal.json"
_LARGEST_SUMMED = 16 << 20


def root() -> Path:
    return Path(os.environ.get("ACCELCHECK_CACHE") or platformdirs.user_cache_dir("accelcheck")).absolute()


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def entry(kind: str, key: object, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills, made once for each `key`: JSON data that holds all that can change the contents.

    The folder appears only when whole, so a build that was killed leaves nothing that is later trusted.
    """
    name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
    folder = root() / kind / name
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_whole(folder):
                _make(folder, make)
    except OSError as error:
        raise ToolError(f"unable to write the cache in {root()} (set ACCELCHECK_CACHE to move it): {error}") from None
    return folder


def _make(folder: Path, make: Callable[[Path], None]) -> None:
    for stale in [folder, *folder.parent.glob(f"{folder.name}.partial-*")]:
        shutil.rmtree(stale, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{folder.name}.partial-", dir=folder.parent) as scratch:
        partial = Path(scratch, "entry")
        partial.mkdir()
        make(partial)
        (partial / _SEAL).write_text(json.dumps(_fingerprints(partial)))
        partial.rename(folder)


def _is_whole(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _SEAL).read_text()) == _fingerprints(folder))
    except (OSError, ValueError):
        return False


def _fingerprints(folder: Path) -> dict[str, list[int]]:
    sizes = {path: path.stat().st_size for path in folder.rglob("*") if path.is_file() and path != folder / _SEAL}
    return {
        str(path.relative_to(folder)): [size, zlib.crc32(path.read_bytes()) if size <= _LARGEST_SUMMED else 0]
        for path, size in sizes.items()
    }
