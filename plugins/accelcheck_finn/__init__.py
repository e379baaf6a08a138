"""FINN: its own transformations and RTL layers, with no vendor tool."""

from collections.abc import Callable

from accelcheck import hookimpl


@hookimpl
def accelcheck_installers() -> dict[str, Callable[[], str]]:
    from accelcheck_finn.environment import install

    return {"finn": install}
