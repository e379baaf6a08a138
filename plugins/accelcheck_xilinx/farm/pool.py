"""Finds a job a board, and another when that one breaks."""

import contextlib
import random
import time
from collections.abc import Callable, Collection

from accelcheck import MissingTool, ToolError
from accelcheck.plugin import log
from accelcheck_xilinx.farm.desk import Desk
from accelcheck_xilinx.farm.lease import BoardBusy, BoardFault, Lease, LeaseLost, Listing, Source, Unreachable
from accelcheck_xilinx.farm.settings import Farm, farm_file


class Pool:
    def __init__(self, farm: Farm, probe: Callable[[Lease], object]) -> None:
        """`probe` is the health check: it raises BoardFault for a board that is not well."""
        self.limits, self.probe = farm.limits, probe
        self.sources: list[Source] = [Desk(farm)]
        self.faults: list[str] = []
        """What the job has met on its way."""
        if farm.labgrid:
            try:
                from accelcheck_xilinx.farm.places import Coordinator
            except ImportError as error:
                raise ToolError(f"{farm_file()} names a coordinator. Run: pip install labgrid ({error})") from None
            self.sources.append(Coordinator(farm.labgrid, farm.limits.lease_seconds))

    def boards(self, target: str | None = None) -> list[tuple[Source, Listing]]:
        """A coordinator gets the length of a lease to come back from a restart."""
        deadline = time.monotonic() + self.limits.lease_seconds
        while True:
            try:
                listed = [(source, board) for source in self.sources for board in source.boards()]
                return [(source, board) for source, board in listed if target in (None, board.target)]
            except Unreachable:
                if time.monotonic() > deadline:
                    raise
                self._pause()

    def require(self, target: str) -> None:
        if not self.boards(target):
            raise MissingTool(f"there is no {target} board; list one, or a coordinator, in {farm_file()}", "board")

    def run[T](self, target: str, work: Callable[[Lease], T]) -> T:
        """What `work` returns on a board. Only a BoardFault makes it run again, so no result is ever retried."""
        deadline = time.monotonic() + self.limits.wait_seconds
        broken: set[str] = set()
        avoided: set[str] = set()
        failures = 0
        while failures < self.limits.attempts:
            lease, listing = self._wait_for_board(target, broken, avoided, deadline)
            try:
                outcome = work(lease)
            except BoardFault as fault:
                avoided.add(lease.name)
                self._note(f"{lease.name}: {fault}")
                if not isinstance(fault, BoardBusy | LeaseLost):
                    failures += 1
                    # A board that a power cycle did not mend is not worth another for every case.
                    if self.mend(lease, switch=listing.aside is None):
                        broken.add(lease.name)
            else:
                if listing.aside is not None:
                    lease.set_aside(None)
                return outcome
            finally:
                lease.release()
            self._pause()
        raise self._failure(f"no {target} board gave a result in {failures} attempts")

    def _wait_for_board(
        self, target: str, broken: Collection[str], avoided: Collection[str], deadline: float
    ) -> tuple[Lease, Listing]:
        waiting_for = ""
        while True:
            boards = [each for each in self.boards(target) if each[1].name not in broken]
            if not boards:
                raise self._failure(f"no {target} board is well")
            # With none in service, those set aside are tried: one may have been mended.
            boards = [each for each in boards if self._in_service(each[1])] or boards
            random.shuffle(boards)
            states = {board.name: f"{board.name} is held by {board.holder or 'another job'}" for _, board in boards}
            for source, board in sorted(boards, key=lambda each: each[1].name in avoided):
                try:
                    if not board.holder and time.monotonic() < deadline and (lease := source.take(board.name)):
                        return lease, board
                except Unreachable as error:
                    states[board.name] = str(error)
            if not waiting_for:
                log.info("waiting for a %s board", target)
            waiting_for = "; ".join(sorted(states.values()))
            if time.monotonic() > deadline:
                raise self._failure(f"no {target} board came free in {self.limits.wait_seconds:g} s: {waiting_for}")
            self._pause()

    def _in_service(self, board: Listing) -> bool:
        return board.aside is None or board.aside_seconds > self.limits.aside_seconds

    def mend(self, lease: Lease, switch: bool = True) -> str | None:
        """Check the board's health, cycle its power if need be, and else set it aside. Returns why it was."""
        with contextlib.suppress(LeaseLost):
            illness = self._illness(lease)
            if illness and switch:
                lease.check()
                try:
                    lease.power_cycle()
                except BoardFault as fault:
                    illness = f"{illness} (no power cycle: {fault})"
                else:
                    self._note(f"{lease.name} was power-cycled")
                    deadline = time.monotonic() + self.limits.boot_seconds
                    while (illness := self._illness(lease)) and time.monotonic() < deadline:
                        self._pause()
            lease.set_aside(illness)
            if illness:
                self._note(f"{lease.name} is set aside: {illness}")
                return illness
        return None

    def _illness(self, lease: Lease) -> str | None:
        try:
            self.probe(lease)
        except BoardBusy:
            return None
        except LeaseLost:
            raise
        except BoardFault as fault:
            return str(fault)
        return None

    def _note(self, event: str) -> None:
        if event not in self.faults:
            log.warning("%s", event)
            self.faults.append(event)

    def _failure(self, summary: str) -> ToolError:
        return ToolError("\n".join([summary, *self.faults]))

    def _pause(self) -> None:
        time.sleep(random.uniform(0.5, 1.5) * min(1.0, self.limits.lease_seconds / 20))
