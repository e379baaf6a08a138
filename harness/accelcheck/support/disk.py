"""Tells a full disk from other failures. Writes and tools report one with no path, or as an error of their own."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from accelcheck.errors import AccelcheckError, BadInput, MissingTool, ToolError

_NO_SPACE, _NO_QUOTA = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)
_FEWEST_FREE_BYTES = 16 << 10
_FEWEST_FOR_A_TOOL = 1 << 20
"""A tool that fails removes its own scratch files, and so leaves a little room."""


class DiskFull(ToolError):
    def __init__(self, path: Path, cause: str = _NO_SPACE) -> None:
        super().__init__(f"unable to write to {path}: {cause}")


def _nearest_folder(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.is_dir())


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(_nearest_folder(path)).free


def refuse_full_disk(*paths: Path, room: int = _FEWEST_FREE_BYTES) -> None:
    """For after a program that may have cut its files short without a word."""
    for path in paths:
        # Some file systems report no free space at all times, so only a write settles it.
        if _free_bytes(path) < room and not _takes(path, room):
            raise DiskFull(path)


def _takes(path: Path, size: int) -> bool:
    try:
        with tempfile.TemporaryFile(dir=_nearest_folder(path)) as file:
            file.write(bytes(size))
    except OSError as error:
        return error.errno not in (errno.ENOSPC, errno.EDQUOT)
    return True


def complaint_in(text: str) -> str:
    """The system's words for a full disk, if a message or a log has them."""
    return next((cause for cause in (_NO_SPACE, _NO_QUOTA) if cause in text), "")


@contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """Turns a failure of work that writes to `path` into DiskFull, if that is its cause.

    Tools and their logs also write to the temporary folder.
    """
    try:
        yield
    except DiskFull:
        raise
    except (OSError, AccelcheckError) as error:
        places = (path, Path(tempfile.gettempdir()))
        if cause := complaint_in(str(error)):
            # A tool may have removed what it could not finish, so the disk need not be full any more.
            raise DiskFull(min(places, key=lambda place: _free_bytes(place) >> 20), cause) from None
        if not isinstance(error, BadInput | MissingTool):
            refuse_full_disk(*places, room=_FEWEST_FOR_A_TOOL)
        raise
