"""Boards listed in farm.toml, each behind a file lock, which the system frees when its holder dies."""

import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import BaseFileLock, FileLock, Timeout

from accelcheck import BadInput
from accelcheck.plugin import error_at, find_target
from accelcheck_xilinx.farm.lease import BoardFault, Listing
from accelcheck_xilinx.farm.settings import Address, Farm, farm_file


def try_lock(path: Path) -> BaseFileLock | None:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        return None
    return lock


@dataclass
class DeskLease:
    name: str
    address: Address
    lock: BaseFileLock
    aside_file: Path

    def check(self) -> None:
        """Nobody can take a file lock away."""

    def power_cycle(self) -> None:
        raise BoardFault("only labgrid can switch a board's power")

    def set_aside(self, reason: str | None) -> None:
        if reason is None:
            self.aside_file.unlink(missing_ok=True)
        else:
            self.aside_file.write_text(reason, encoding="utf-8")

    def release(self) -> None:
        self.lock.release()


class Desk:
    def __init__(self, farm: Farm) -> None:
        self.farm = farm
        self.targets = {}
        for name, board in farm.boards.items():
            try:
                self.targets[name] = find_target(board.target).name
            except BadInput as error:
                raise error_at(farm_file(), ("boards", name, "target"), str(error)) from None

    def _file(self, name: str, suffix: str) -> Path:
        # By address, so that two names for one board share a lock.
        board = self.farm.boards[name]
        return self.farm.state_folder / "boards" / f"{quote(board.host.lower())}-{board.port or 22}.{suffix}"

    def boards(self) -> list[Listing]:
        return [self._listing(name) for name in self.farm.boards]

    def _listing(self, name: str) -> Listing:
        if lock := try_lock(self._file(name, "lock")):
            lock.release()
        holder, aside = None if lock else "a job on this host", self._file(name, "aside")
        try:
            seconds = time.time() - aside.stat().st_mtime
            return Listing(name, self.targets[name], holder, aside.read_text(encoding="utf-8"), seconds)
        except FileNotFoundError:
            return Listing(name, self.targets[name], holder)

    def take(self, name: str) -> DeskLease | None:
        lock = try_lock(self._file(name, "lock"))
        return DeskLease(name, self.farm.boards[name], lock, self._file(name, "aside")) if lock else None
