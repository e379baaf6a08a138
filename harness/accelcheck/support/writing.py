"""Writes among the user's files without harming them."""

import contextlib
import filecmp
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from accelcheck.errors import BadInput
from accelcheck.support.disk import naming_full_disk

_MANIFEST = ".accelcheck-files"


def new_folder(parent: Path, purpose: str) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=parent))


def write_atomically(path: Path, text: str) -> None:
    """A reader, or a run that is killed, finds the old text or the new, and never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with naming_full_disk(path):
            partial.write_text(text, encoding="utf-8", errors="backslashreplace")
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


class TrackedFolder:
    """Keeps a list of what it wrote, so that a later run replaces or removes those files and no others."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with naming_full_disk(path):
                path.mkdir(parents=True, exist_ok=True)
                (path / _MANIFEST).touch()
            self.earlier = set((path / _MANIFEST).read_text(encoding="utf-8", errors="replace").splitlines())
        except OSError as error:
            raise BadInput(f"unable to write to {path}: {error.strerror}") from None
        self.written: set[str] = set()

    def refuse_foreign(self, name: str) -> None:
        if name not in self.earlier and name not in self.written and os.path.lexists(self.path / name):
            raise BadInput(f"{self.path / name} exists, and accelcheck did not write it; choose another --out")

    def claim(self, name: str) -> Path:
        """The path at which to write a file. It is listed first, so that half a file is still known as ours."""
        self.refuse_foreign(name)
        self.written.add(name)
        target = self.path / name
        with naming_full_disk(target):
            with (self.path / _MANIFEST).open("a", encoding="utf-8") as manifest:
                manifest.write(f"{name}\n")
            target.parent.mkdir(parents=True, exist_ok=True)
        # Writing through a link would change the file at its other end.
        target.unlink(missing_ok=True)
        return target

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """As `claim`, for a write whose own error would not say which file did not fit on the disk."""
        with naming_full_disk(self.path / name):
            yield self.claim(name)

    def copy(self, source: Path, name: str) -> Path:
        target = self.path / name
        if source.is_dir():
            for each in sorted(source.iterdir()):
                self.copy(each, Path(name, each.name).as_posix())
        elif not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
            with self.writing(name) as path:
                shutil.copyfile(source, path)
        elif name in self.earlier:
            self.written.add(name)
        return target

    def remove_stale(self, keep: Collection[Path] = ()) -> None:
        """Remove what an earlier run wrote and this one did not, except the files in `keep`."""
        root, kept = self.path.resolve(), {path.resolve() for path in keep}
        for stale in (root / name for name in self.earlier - self.written):
            if stale.is_file() and stale.resolve().is_relative_to(root) and stale.resolve() not in kept:
                stale.unlink()
                with contextlib.suppress(OSError):
                    # It stops at the first folder that holds anything, and the root holds the list.
                    os.removedirs(stale.parent)
        self.earlier = {name for name in self.earlier if (root / name).is_file()}
        write_atomically(root / _MANIFEST, "".join(f"{name}\n" for name in sorted(self.earlier | self.written)))
