"""The hosts of xdist's SSH workers. One that cannot be reached makes xdist abort the whole run."""

import copy
import socket
from collections.abc import Sequence
from typing import Any

import pytest
from execnet.gateway_io import ssh_args

from accelcheck.plugin import process


def name(spec: Any) -> str:
    """execnet allows ssh's options before the host."""
    return str(spec.ssh.split()[-1] if spec.ssh else spec.socket or spec.vagrant_ssh or socket.gethostname())


def _problem(spec: Any) -> str | None:
    if not spec.ssh or spec.via:
        return None
    ssh, *options, _ = ssh_args(spec)
    finished = process.run([ssh, "-oBatchMode=yes", *options, "true"], limit=30)
    return None if finished.status == 0 else finished.tail(1) or f"ssh {finished.ending}"


def require_reachable(specs: Sequence[Any]) -> None:
    for spec in {spec.ssh: spec for spec in specs}.values():
        if problem := _problem(spec):
            raise pytest.UsageError(f"unable to reach the worker {name(spec)}: {problem}")


def move_if_unreachable(gateway: Any, specs: Sequence[Any]) -> None:
    """xdist starts a dead worker's replacement from its gateway's spec. If that host is gone, let another stand in."""
    if _problem(gateway.spec):
        living = next((spec for spec in specs if spec.ssh != gateway.spec.ssh and not _problem(spec)), None)
        if living:
            gateway.spec = copy.copy(living)
