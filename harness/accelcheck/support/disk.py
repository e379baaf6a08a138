"""Tells a full disk from other failures. Writes and tools report one with no path, or as an error of their own."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from accelcheck.support.errors import AccelcheckError, ToolError

_NO_SPACE, _NO_QUOTA = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)
_FEWEST_FREE_BYTES = 16 << 10


class DiskFull(ToolError):
    def __init__(self, path: Path, cause: str = _NO_SPACE) -> None:
        super().__init__(f"unable to write to {path}: {cause}")


def _nearest_folder(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if each.is_dir())


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(_nearest_folder(path)).free


def refuse_full_disk(*paths: Path) -> None:
    """For after a program that may have cut its files short without a word."""
    for path in paths:
        # Some file systems report no free space at all times, so only a write settles it.
        if _free_bytes(path) < _FEWEST_FREE_BYTES and not _takes_more(path):
            raise DiskFull(path)


def _takes_more(path: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=_nearest_folder(path)) as file:
            file.write(bytes(_FEWEST_FREE_BYTES))
    except OSError as error:
        return error.errno not in (errno.ENOSPC, errno.EDQUOT)
    return True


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
        for cause in (_NO_SPACE, _NO_QUOTA):
            if cause in str(error):
                # A tool may have removed what it could not finish, so the disk need not be full any more.
                raise DiskFull(min(places, key=lambda place: _free_bytes(place) >> 20), cause) from None
        refuse_full_disk(*places)
        raise
