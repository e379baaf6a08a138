"""Runs Vela on one model."""

import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from accelcheck import BadInput, CompilerFailure
from accelcheck.plugin import Finished
from accelcheck.worker import Worker, python_for
from accelcheck_tflite.runtime import INSTALL
from accelcheck_vela.settings import Settings

REPORTS = ("--verbose-performance", "--enable-debug-db")
_USAGE = 2
_OUTPUT, _LOG = "output", "vela.log"


@dataclass(frozen=True)
class Installed:
    version: str
    ini: str
    """The text of Vela's own Arm/vela.ini."""


@dataclass(frozen=True)
class Outputs:
    model: Path
    summary: Path
    layers: Path
    debug_database: Path
    log: Path

    @classmethod
    def find(cls, folder: Path) -> Self:
        """What a compile left in the folder of its build."""
        patterns = ("*_vela.tflite", "*_summary_*.csv", "*_per-layer.csv", "*_debug.xml")
        model, summary, layers, debug_database = (_written(folder / _OUTPUT, pattern) for pattern in patterns)
        return cls(model, summary, layers, debug_database, folder / _LOG)


@cache
def _worker() -> Worker:
    script, python = Path(__file__).with_name("vela_script.py"), python_for("vela")
    # The worker forks, so numpy must start no threads in it.
    return Worker("vela", script, python, env={"OPENBLAS_NUM_THREADS": "1", "PYTHONUTF8": "1"}, install=INSTALL)


@cache
def installed() -> Installed:
    return Installed(**_worker().call("describe"))


def run_vela(content: bytes, stem: str, settings: Settings, folder: Path) -> Outputs:
    """Compile the model `content` in the empty `folder`. The files' names begin with `stem`."""
    source, ini, out, log = (folder / name for name in (f"{stem}.tflite", "vela.ini", _OUTPUT, _LOG))
    text = installed().ini if (own := settings.own_ini()) is None else own
    arguments = [str(source), *settings.arguments(ini, text), *REPORTS, f"--output-dir={out}"]
    source.write_bytes(content)
    ini.write_text(text, encoding="utf-8")
    try:
        status = _worker().call("run", arguments=arguments, log=log, limit=settings.time_limit)
        if status:
            raise _failure(Finished(status, read_output(log), timed_out=False))
        return Outputs.find(folder)
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)
        raise


def read_output(path: Path) -> str:
    """Vela copies tensors' names into its files, and they need not be valid text."""
    return path.read_text(encoding="utf-8", errors="replace")


def _failure(finished: Finished) -> Exception:
    if finished.status == _USAGE:
        return BadInput(f"Vela refused its options: {finished.tail(1)}")
    return CompilerFailure(f"Vela {finished.ending}:\n{finished.tail(12)}")


def _written(folder: Path, pattern: str) -> Path:
    if path := next(folder.glob(pattern), None):
        return path
    raise CompilerFailure(f"Vela reported success, but wrote no {pattern}")
