"""AMD (Xilinx) FPGAs: their targets, synthesis with Yosys and Vivado, and PYNQ boards."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelcheck import hookimpl

if TYPE_CHECKING:
    from argparse import ArgumentParser, _SubParsersAction
    from collections.abc import Callable

    from accelcheck.plugin import Recipe, Stage


def _when_called(module: str, function: str) -> Callable[..., Any]:
    return lambda *args, **options: getattr(import_module(f"{__name__}.{module}"), function)(*args, **options)


@hookimpl
def accelcheck_targets() -> list[Path]:
    return [Path(__file__).with_name("boards.toml")]


@hookimpl
def accelcheck_tools() -> list[Recipe]:
    from accelcheck_xilinx.programs import YOSYS

    return [YOSYS]


@hookimpl
def accelcheck_stages() -> dict[str, Stage]:
    from accelcheck.plugin import Stage

    overlay = {
        "type": Path,
        "metavar": "FILE.bit",
        "help": "run your own bitstream on a board; its .hwh lies beside it",
    }
    return {
        "synthesis": Stage(_when_called("yosys", "synthesize")),
        "vivado": Stage(_when_called("vivado", "implement"), counted_as="Vivado"),
        "board": Stage(
            _when_called("board", "run_on_board"), runs_frames=True, counted_as="A board", flags={"overlay": overlay}
        ),
    }


@hookimpl
def accelcheck_commands(commands: _SubParsersAction[ArgumentParser]) -> None:
    parser = commands.add_parser("boards", help="list the farm's boards")
    parser.add_argument("--check", action="store_true", help="check each free board, and power-cycle one that is ill")
    parser.set_defaults(run=_when_called("command", "list_boards"))
