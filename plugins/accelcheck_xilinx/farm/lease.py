"""What a source of boards offers, and the faults after which a case may move to another board."""

from dataclasses import dataclass
from typing import Protocol

from accelcheck import ToolError
from accelcheck_xilinx.farm.settings import Address


class BoardFault(ToolError):
    """The board, or the way to it, broke before there was a result."""


class BoardBusy(BoardFault):
    """Another living job holds the lock on the board itself."""


class LeaseLost(BoardFault):
    """The board is no longer this job's."""


class Unreachable(ToolError):
    """A source of boards does not answer just now."""


@dataclass(frozen=True)
class Listing:
    name: str
    target: str
    holder: str | None = None
    aside: str | None = None
    """Why the board was set aside."""
    aside_seconds: float = 0.0
    """For how long it has been."""


class Lease(Protocol):
    name: str
    address: Address

    def check(self) -> None:
        """Raises LeaseLost once the board is no longer this job's."""

    def power_cycle(self) -> None:
        """Raises BoardFault where the board has no switch, or the switch fails."""

    def set_aside(self, reason: str | None) -> None:
        """None puts the board back in service."""

    def release(self) -> None: ...


class Source(Protocol):
    def boards(self) -> list[Listing]: ...

    def take(self, name: str) -> Lease | None:
        """None if the board is not free."""
