"""The kernel of a Loop whose number of turns depends on the input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from accelcheck.golden import operators
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Value, is_float, real

MOST_TURNS = 10_000


@dataclass(frozen=True)
class Body:
    """The node's operands are the trip count, the condition, the carried values, and then those `captured`."""

    nodes: Sequence[Node]
    constants: Mapping[str, Value]
    inputs: Sequence[str]
    """The number of the turn, the condition, and the carried values."""
    outputs: Sequence[str]
    """The condition and the carried values for the next turn."""
    captured: Sequence[str]
    """The outer tensors that it reads and that depend on an input."""
    first_turn: int
    """The turns before it were unrolled."""

    def run(self, operands: Sequence[Array | None]) -> list[Array]:
        trips, *others = (each for each in operands if each is not None)
        state, outer = others[: len(self.outputs)], others[len(self.outputs) :]
        is_wide = any(each.dtype == np.float64 for each in others)
        shapes, turn = [each.shape for each in state[1:]], self.first_turn
        while turn < trips.item() and state[0].item():
            if turn >= MOST_TURNS:
                raise ValueError(f"it has not ended after {MOST_TURNS:,} turns")
            given = [np.array(turn), *state, *outer]
            if is_wide:
                given = [each.astype(np.float64, copy=False) if is_float(each.dtype) else each for each in given]
            state, turn = self._turn(given), turn + 1
            if [each.shape for each in state[1:]] != shapes:
                raise ValueError("a value that it carries changes its shape")
        return [each.astype(np.float64) if is_wide and is_float(each.dtype) else each for each in state[1:]]

    def _turn(self, given: Sequence[Array]) -> list[Array]:
        values = {**self.constants, **dict(zip([*self.inputs, *self.captured], given, strict=True))}
        for node in self.nodes:
            results = operators.apply(node, [values[name] if name else None for name in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        return [real(values[name]) for name in self.outputs]
