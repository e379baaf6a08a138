"""Runs in a worker process: Vela, imported once, and forked for each model so that no state carries over."""

import ctypes
import os
import sys
import traceback
from pathlib import Path

from ethosu.vela import __version__, architecture_features, errors, vela

_USAGE = 2


def describe() -> dict[str, str]:
    ini = Path(architecture_features.CONFIG_FILES_PATH, "Arm", "vela.ini")
    return {"version": __version__, "ini": ini.read_text(encoding="utf-8")}


def run(arguments: list[str], log: str) -> int:
    """Vela's exit status, or minus the signal that killed it. All that it prints goes to `log`."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 1
    try:
        with Path(log).open("wb") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
        status = _main(arguments)
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
    finally:
        os._exit(status)


def _main(arguments: list[str]) -> int:
    try:
        return int(vela.main(arguments))
    except SystemExit as error:
        return error.code if isinstance(error.code, int) else 1
    except (errors.CliOptionError, errors.ConfigOptionError) as error:
        print(error.data)
        return _USAGE
    except Exception:
        traceback.print_exc(limit=-2, file=sys.stdout)
        return 1
