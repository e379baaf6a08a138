"""AMD (Xilinx) FPGAs: their targets, synthesis with Yosys and Vivado, and PYNQ boards."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelcheck import hookimpl

if TYPE_CHECKING:
    from argparse import ArgumentParser, _SubParsersAction
    from collections.abc import Callable


def _when_called(module: str, function: str) -> Callable[..., Any]:
    return lambda *args, **options: getattr(import_module(f"{__name__}.{module}"), function)(*args, **options)


@hookimpl
def accelcheck_targets() -> list[Path]:
    return [Path(__file__).with_name("boards.toml")]


@hookimpl
def accelcheck_stages() -> dict[str, Callable[..., Any]]:
    return {
        "synthesis": _when_called("yosys", "synthesize"),
        "vivado": _when_called("vivado", "implement"),
        "board": _when_called("board", "run_on_board"),
    }


@hookimpl
def accelcheck_commands(commands: _SubParsersAction[ArgumentParser]) -> None:
    parser = commands.add_parser("boards", help="list the farm's boards")
    parser.add_argument("--check", action="store_true", help="check each free board, and power-cycle one that is ill")
    parser.set_defaults(run=_when_called("command", "list_boards"))
