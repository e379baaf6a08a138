"""Keeps what was worked out from a constant for as long as that constant lives."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any

_MOST_FOR_ONE = 8
_KEPT: dict[int, dict[Hashable, Any]] = {}


def remembered[T](owner: object, key: Hashable, make: Callable[[], T]) -> T:
    """`owner` must never change. What `make` gives must not refer to it, or neither would be freed."""
    if id(owner) not in _KEPT:
        _KEPT.setdefault(id(owner), {})
        weakref.finalize(owner, _KEPT.pop, id(owner), None)
    kept = _KEPT[id(owner)]
    try:
        return kept[key]
    except KeyError:
        result = make()
    if len(kept) >= _MOST_FOR_ONE:
        kept.clear()
    kept[key] = result
    return result
