"""Allure reports and nightly runs."""

from typing import TYPE_CHECKING

from accelcheck import hookimpl

if TYPE_CHECKING:
    from argparse import ArgumentParser, _SubParsersAction
    from collections.abc import Callable


@hookimpl
def accelcheck_commands(commands: _SubParsersAction[ArgumentParser]) -> None:
    from accelcheck_allure.commands import add_commands

    add_commands(commands)


@hookimpl
def accelcheck_installers() -> dict[str, Callable[[], str]]:
    from accelcheck_allure.generator import install

    return {"allure": install}
