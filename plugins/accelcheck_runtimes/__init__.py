"""Compilers and runtimes for CPUs: onnxruntime, TVM, IREE, OpenVINO and Core ML."""

from pathlib import Path
from typing import TYPE_CHECKING

from accelcheck import hookimpl

if TYPE_CHECKING:
    from accelcheck import Backend


@hookimpl
def accelcheck_targets() -> list[Path]:
    return [Path(__file__).with_name("targets.toml")]


@hookimpl
def accelcheck_backends() -> list[Backend]:
    from accelcheck_runtimes.backend import COMPILERS, Runtime

    return [Runtime(name) for name in COMPILERS]
