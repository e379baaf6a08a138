"""Arm Ethos-U through Vela."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from accelcheck import hookimpl

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace, _SubParsersAction

    from accelcheck import Backend
    from accelcheck.models import BuiltIn, Model


@hookimpl
def accelcheck_targets() -> list[Path]:
    return [Path(__file__).with_name("targets.toml")]


@hookimpl
def accelcheck_backends() -> list[Backend]:
    from accelcheck_vela.backend import Vela

    return [Vela()]


@hookimpl
def accelcheck_models() -> list[BuiltIn]:
    from accelcheck.models import Bits, BuiltIn

    def make(name: str, bits: Bits) -> Model:
        from accelcheck_vela.tflite.zoo import built_in

        return built_in(name)

    return [BuiltIn(name, partial(make, name), Bits(8, 8)) for name in ("ds-cnn", "inverted-residual")]


@hookimpl
def accelcheck_commands(commands: _SubParsersAction[ArgumentParser]) -> None:
    def run(options: Namespace) -> int:
        from accelcheck_vela.command import check_compiled

        return check_compiled(options.compiled, options.source)

    parser = commands.add_parser("stream", help="list and verify the command stream of a model that Vela compiled")
    parser.add_argument("compiled", type=Path, metavar="NAME_vela.tflite")
    parser.add_argument(
        "--source", type=Path, metavar="MODEL", help="the model before Vela; with NAME_debug.xml, gives the layers"
    )
    parser.set_defaults(run=run)
