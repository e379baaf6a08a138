"""Arm Ethos-U through Vela, and TFLite models through LiteRT."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from accelcheck import hookimpl

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace, _SubParsersAction

    from accelcheck.backend import Backend
    from accelcheck.models.base import Model
    from accelcheck.models.catalog import BuiltIn


@hookimpl
def accelcheck_targets() -> list[Path]:
    return [Path(__file__).with_name("targets.toml")]


@hookimpl
def accelcheck_backends() -> list[Backend]:
    from accelcheck_vela.backends import LiteRt, Vela

    return [Vela(), LiteRt()]


@hookimpl
def accelcheck_models() -> list[BuiltIn]:
    from accelcheck.models.catalog import Bits, BuiltIn

    def make(name: str, bits: Bits) -> Model:
        from accelcheck_vela.tflite.zoo import built_in

        return built_in(name)

    return [BuiltIn(name, partial(make, name), Bits(8, 8)) for name in ("ds-cnn", "inverted-residual")]


@hookimpl
def accelcheck_load_model(path: Path) -> Model | None:
    if path.suffix.lower() != ".tflite" and not _has_identifier(path):
        return None
    from accelcheck_vela.tflite.model import read_tflite

    return read_tflite(path)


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


def _has_identifier(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(8)[4:] == b"TFL3"
    except OSError:
        return False
