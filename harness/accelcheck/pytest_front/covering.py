"""Chooses the rows of a matrix. A row holds, for each axis, the index of a value."""

import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from accelcheck.cache import entry
from accelcheck.errors import BadInput

MAX_CASES = 1_000_000
MAX_COMBINATIONS = 50_000
"""Of n values, for a covering array. The time to make one grows with the square of this."""
Row = tuple[int, ...]


@dataclass(frozen=True)
class Constraint:
    scope: tuple[str, ...]
    allows: Callable[..., bool]
    """Takes an index for each axis of `scope`."""


def raised(own: int | None, asked: str | None) -> int | None:
    """A matrix's strength under `--strength`. None is exhaustive."""
    if own is not None and not (isinstance(own, int) and own > 0):
        raise BadInput(f"strength is a whole number above 0, not {own!r}")
    if asked and asked.lower() == "exhaustive":
        return None
    if asked and not (asked.isdecimal() and int(asked) > 0):
        raise BadInput(f"--strength takes a whole number above 0, or `exhaustive`, not {asked!r}")
    return own and max(own, int(asked or 0))


def chosen_rows(sizes: Mapping[str, int], strength: int | None, constraints: Sequence[Constraint]) -> list[Row]:
    """Rows that meet the constraints, and hold every combination of `strength` values that any such row can hold."""
    if strength is None or strength >= sum(size > 1 for size in sizes.values()):
        return _all_rows(sizes, constraints, "the matrix has {:,} cases")
    totals = itertools.accumulate(map(math.prod, itertools.combinations(sizes.values(), strength)))
    if any(total > MAX_COMBINATIONS for total in totals):
        raise BadInput(f"a strength of {strength} needs more than {MAX_COMBINATIONS:,} combinations; lower it")
    groups = []
    for axes in _tied_axes(constraints):
        own = {axis: size for axis, size in sizes.items() if axis in axes}
        rules = [each for each in constraints if axes.issuperset(each.scope)]
        groups.append((list(own), _all_rows(own, rules, "the axes that constraints tie together have {:,} cases")))
    if not all(valid for _, valid in groups):
        return []

    def make(folder: Path) -> None:
        (folder / "rows.json").write_text(json.dumps(_covering(sizes, strength, groups)))

    # It takes the library seconds, which every worker of every run would pay at collection.
    folder = entry("rows", [1, version("covertable"), list(sizes.items()), strength, groups], make)
    return [tuple(row) for row in json.loads((folder / "rows.json").read_text())]


def _all_rows(sizes: Mapping[str, int], constraints: Sequence[Constraint], too_many: str) -> list[Row]:
    if (count := math.prod(sizes.values())) > MAX_CASES:
        raise BadInput(f"{too_many.format(count)}, and the limit is {MAX_CASES:,}")
    columns = [(cache(each.allows), [list(sizes).index(axis) for axis in each.scope]) for each in constraints]
    return [
        row
        for row in itertools.product(*map(range, sizes.values()))
        if all(allows(*(row[column] for column in scope)) for allows, scope in columns)
    ]


def _tied_axes(constraints: Sequence[Constraint]) -> list[set[str]]:
    groups: list[set[str]] = []
    for constraint in constraints:
        scope = set(constraint.scope)
        joined = scope.union(*(each for each in groups if each & scope))
        groups = [each for each in groups if not each & scope] + [joined]
    return groups


def _covering(sizes: Mapping[str, int], strength: int, groups: Sequence[tuple[list[str], list[Row]]]) -> list[Row]:
    import covertable

    # The library alone learns of a dead end only in a whole row, and spends minutes on combinations that no row
    # can hold. So each group of tied axes tells it at once whether a part of a row can be completed.
    def condition(axes: list[str], valid: list[Row]) -> dict[str, object]:
        holding = [
            [int("".join("1" if row[column] == value else "0" for row in valid), 2) for value in range(sizes[axis])]
            for column, axis in enumerate(axes)
        ]

        def possible(part: Mapping[str, int]) -> bool | None:
            left = -1
            for axis, masks in zip(axes, holding, strict=True):
                left &= masks[part[axis]] if axis in part else -1
            return None if left else False

        return {"operator": "fn", "requires": (), "evaluate": possible}

    factors = {axis: list(range(size)) for axis, size in sizes.items()}
    made = covertable.make(factors, strength=strength, constraints=[condition(*group) for group in groups])
    return sorted({tuple(row[axis] for axis in sizes) for row in made})
