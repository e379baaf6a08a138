"""LiteRT: its worker process, and its classes for the file format. Neither loads until it is used."""

from functools import cache
from pathlib import Path
from typing import Any

from accelcheck import MissingTool
from accelcheck.worker import Worker

INSTALL = "pip install 'pytest-accelcheck[litert]'"


@cache
def worker() -> Worker:
    return Worker("litert", Path(__file__).with_name("litert_script.py"), install=INSTALL)


@cache
def version() -> str:
    return str(worker().call("version"))


@cache
def schema() -> Any:
    try:
        from ai_edge_litert import schema_py_generated
    except ModuleNotFoundError:
        raise MissingTool(f"TFLite models need ai-edge-litert. Run: {INSTALL}", "litert") from None
    return schema_py_generated
