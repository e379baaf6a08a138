"""LiteRT's worker process."""

from functools import cache
from pathlib import Path

from accelcheck.worker import Worker

INSTALL = "pip install 'pytest-accelcheck[vela]'"


@cache
def worker() -> Worker:
    return Worker("litert", Path(__file__).with_name("litert_script.py"), install=INSTALL)


@cache
def version() -> str:
    return str(worker().call("version"))
