"""Runs in the compiler's own process, and keeps the last few builds of the driver that ACCELCHECK_DRIVER names."""

from __future__ import annotations

import contextlib
import os
import re
import runpy
from collections.abc import Iterator
from typing import Any

import numpy as np

_KEPT_BUILDS = 4
_CONTEXT = 200
_driver = runpy.run_path(os.environ["ACCELCHECK_DRIVER"])
_builds: dict[str, Any] = {}


class Unsupported(Exception):
    pass


def _around(said: re.Match[str]) -> str:
    """The match in its line, of which a long one loses whole words at each end."""
    before, after = said.string[: said.start()].rpartition("\n")[2], said.string[said.end() :].partition("\n")[0]
    if len(before) > _CONTEXT:
        before = "... " + before[-_CONTEXT:].partition(" ")[2]
    if len(after) > _CONTEXT:
        after = after[:_CONTEXT].rpartition(" ")[0] + " ..."
    return (before + said[0] + after).strip()


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    """A compiler that says what it lacks is not at fault. Any other exception is."""
    try:
        yield
    except Exception as error:
        if said := re.search(_driver["REFUSAL"], f"{type(error).__name__}: {error}"):
            raise Unsupported(_around(said)) from None
        raise


def version() -> str:
    return str(_driver["VERSION"])


def build(key: str, model: bytes, options: dict[str, Any]) -> dict[str, Any]:
    with _refusals():
        function, placements = _driver["build"](model, **options)
    _builds[key] = function
    if len(_builds) > _KEPT_BUILDS:
        del _builds[next(iter(_builds))]
    return {"runs": function is not None, "placements": placements}


def run(key: str, calls: dict[str, Any]) -> list[Any] | None:
    """Each output, stacked over the calls that the inputs' first axis counts. None if the build is gone."""
    if key not in _builds:
        return None
    results = []
    with _refusals():
        for call in range(len(next(iter(calls.values())))):
            # Copies both ways: a runtime may write to its inputs, or reuse its outputs' memory.
            outputs = _builds[key]({name: np.array(array[call]) for name, array in calls.items()})
            results.append([np.array(each) for each in outputs])
    return [np.stack(each) for each in zip(*results, strict=True)]
