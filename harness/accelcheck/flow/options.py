"""Sorts the options of `compile` into those that a backend gets and those that it does not know."""

import difflib
from collections.abc import Mapping
from typing import Any

from accelcheck.errors import BadInput, unknown
from accelcheck.plugin import registry
from accelcheck.plugin.backend import Backend

_NEAR_MISS = 0.8
"""As difflib measures likeness. `optimize` is 0.88 of `optimise`, and `precision` 0.67 of `partition`."""


def sorted_options(backend: Backend, options: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The options for `backend`, and the names of those that only other backends know. None stands for not given."""
    known = {name for each in (backend, *registry.backends().values()) for name in each.options}
    foreign = [name for name in options if name not in backend.options]
    # A suite for several backends can give each its own spelling.
    not_given = {name.lower(): name for name in backend.options if name not in options}
    for name in foreign:
        nearest = difflib.get_close_matches(name.lower(), not_given, n=1, cutoff=_NEAR_MISS)
        if nearest and (options[name] is not None or name not in known):
            meant = not_given[nearest[0]]
            mend = f" If {name!r} is for another backend, give {meant}=None too." if name in known else ""
            raise BadInput(f"{backend.name} has no option {name!r}. Did you mean {meant!r}?{mend}")
        if name not in known:
            raise unknown("compile option", name, known)
    given = {name: value for name, value in options.items() if value is not None}
    own = {name: value for name, value in given.items() if name in backend.options}
    return own, [name for name in given if name not in own]
