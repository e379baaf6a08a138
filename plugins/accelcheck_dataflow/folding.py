"""Chooses each node's parallelism: the user's, or the least that reaches the target."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from accelcheck import BadInput
from accelcheck.plugin import unknown
from accelcheck.streams import Unit, default_values

# FINN's other settings, with the values that are true of every unit: its memories are on the chip, and read only.
_STYLES: dict[str, tuple[Any, ...]] = {
    "mem_mode": ("internal_embedded", "internal_decoupled", "const", "decoupled"),
    "ram_style": ("auto",),
    "resType": ("auto",),
    "runtime_writeable_weights": (0,),
}
_WEIGHT_STYLES = _STYLES | {"ram_style": ("auto", "block", "distributed")}
# Longer dot products would need another pipeline stage to meet timing.
_COMFORTABLE_SIMD = 64


def divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


class Folding:
    def __init__(self, settings: Mapping[str, Mapping[str, Any]], budget: float) -> None:
        self.settings, self.budget = settings, budget
        self.nodes: list[str] = []
        self.set_by_user: set[str] = set()
        if strange := settings.get("Defaults", {}).keys() - {"PE", "SIMD", *_STYLES}:
            key = min(strange)
            raise BadInput(f"Defaults: {unknown('setting', key, ['PE', 'SIMD', 'depth', *_STYLES])}")

    def choose(
        self,
        name: str,
        kind: str,
        sizes: Mapping[str, int],
        cycles: Callable[..., int],
        lanes: int | None = None,
    ) -> dict[str, Any]:
        """The node's settings. PE and SIMD divide their `sizes`, and `cycles` takes them in that order.

        `kind` is FINN's name for such a node, and `lanes` a PE that would need no width converter.
        """
        given = self._given(name, kind, list(sizes))
        candidates = []
        for key, size in sizes.items():
            if key in given and type(given[key]) not in (int, float):
                raise BadInput(f"{name}: {key} = {given[key]!r} is not a number")
            if key in given and given[key] not in divisors(size):
                raise BadInput(f"{name}: {key} = {given[key]!r} does not divide {size}; use one of {divisors(size)}")
            candidates.append([int(given[key])] if key in given else divisors(size))
        if given.keys() & sizes.keys():
            self.set_by_user.add(name)

        def cost(choice: tuple[int, ...]) -> tuple[Any, ...]:
            over = max(cycles(*choice), self.budget)
            return over, choice != (lanes,), math.prod(choice), choice[-1] > _COMFORTABLE_SIMD, choice[0]

        chosen = dict(zip(sizes, min(itertools.product(*candidates), key=cost), strict=True))
        return dict(sorted((given | chosen).items()))

    def _given(self, name: str, kind: str, factors: list[str]) -> dict[str, Any]:
        self.nodes.append(name)
        styles = _WEIGHT_STYLES if kind in ("MVAU", "VVAU") else _STYLES
        keys, defaults = [*factors, *styles], self.settings.get("Defaults", {})
        given = {key: value for key in keys for value in default_values(key, defaults.get(key, []), kind)}
        given |= self.settings.get(name, {})
        for key, value in given.items():
            if key not in keys:
                raise BadInput(f"{name}: {unknown('setting', key, keys)}")
            if key in styles and value not in styles[key]:
                choices = " or ".join(map(repr, styles[key]))
                raise BadInput(f"{name}: {key} = {value!r} is not supported on this {kind} node; use {choices}")
        return given

    def refuse_unknown_nodes(self) -> None:
        for name in self.settings:
            if name not in ("Defaults", *self.nodes):
                raise unknown("node to fold", name, self.nodes)

    def too_slow(self, units: Iterable[Unit]) -> Unit | None:
        """The slowest unit that misses the budget. Where the user has folded a node, that choice stands."""
        late = [unit for unit in units if (unit.cycles or 0) > self.budget]
        if any(unit.name in self.set_by_user for unit in late):
            return None
        return max(late, key=lambda unit: unit.cycles or 0, default=None)
