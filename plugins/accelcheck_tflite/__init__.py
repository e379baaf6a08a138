"""TFLite files as models, with LiteRT's reference kernels as their golden model."""

from typing import TYPE_CHECKING

from accelcheck import hookimpl

if TYPE_CHECKING:
    from pathlib import Path

    from accelcheck.models import Model


@hookimpl
def accelcheck_load_model(path: Path) -> Model | None:
    if path.suffix.lower() != ".tflite" and not _has_identifier(path):
        return None
    from accelcheck_tflite.model import read_tflite

    return read_tflite(path)


def _has_identifier(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(8)[4:] == b"TFL3"
    except OSError:
        return False
