"""DynamicQuantizeLSTM, unrolled, so that each of its roundings has borderline values like any quantizer's.

The inputs of all steps are quantized together, and the hidden state anew at each step.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from accelcheck.errors import Unsupported
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array
from accelcheck.models.parts import Parts

MOST_STEPS = 512
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_ACTIVATIONS = [b"Sigmoid", b"Tanh", b"Tanh"]

Making = Generator[Node, None, str]
"""Yields nodes, and returns the name of the last one's result."""


class _Unrolling:
    def __init__(self, p: Parts) -> None:
        self.p, self._count = p, 0
        inputs = p.inputs(12, optional=range(3, 8))
        self.x, w, r, self.bias, self.lengths, *self.initial, self.peepholes = inputs[:8]
        self.w, self.r = (w, *inputs[8:10]), (r, *inputs[10:])
        """Each is codes, scales and zero points."""
        if (direction := p.node.attributes.get("direction", "forward")) not in _BACKWARDS:
            raise ValueError(f"it has no direction {direction!r}")
        self.backwards, self.size = _BACKWARDS[direction], p.node.attributes["hidden_size"]
        if p.rank(0) != 3:
            raise ValueError(f"its input must have 3 axes, and has {p.rank(0)}")
        self.steps, self.batch = map(int, p.values[self.x].shape[:2])
        if p.values[r].shape != (len(self.backwards), self.size, 4 * self.size):
            raise ValueError(f"weights of shape {p.values[r].shape} do not fit its direction and hidden size")

    def _refuse_what_is_not_covered(self) -> None:
        get, usual = self.p.node.attributes.get, _ACTIVATIONS * len(self.backwards)
        refused = {
            "a batch above 1, whose rows share scales in a way that is left to the runtime,": self.batch > 1,
            f"a sequence of more than {MOST_STEPS} steps": self.steps > MOST_STEPS,
            "the input sequence_lens": self.lengths,
            "the input P": self.peepholes,
            "input_forget": get("input_forget"),
            "a choice of activations": get("activations", usual) != usual,
        }
        for what, is_used in refused.items():
            if is_used:
                raise Unsupported(f"{self.p.node}: {what} is not supported")

    def _label(self, kind: str) -> str:
        self._count += 1
        return f"{kind}{self._count}"

    def _constant(self, value: Array) -> str:
        return self.p.constant(self._label("constant"), value, value.dtype)

    def _op(self, op: str, *inputs: str, **attributes: Any) -> Making:
        yield (part := self.p.part(op, inputs, self._label(op), **attributes))
        return part.outputs[0]

    def _row(self, name: str, index: int) -> Making:
        return self._op("Gather", name, self._constant(np.array([index], np.int64)), axis=0)

    def _direction(self, index: int) -> Generator[Node, None, tuple[str, str, str]]:
        """Gives the hidden states of all steps, the last hidden state and the last cell."""
        p, size = self.p, self.size
        w, r = ([self._constant(p.fixed(name)[index]) for name in names] for names in (self.w, self.r))
        bias = [self._constant(p.fixed(self.bias)[index].reshape(2, -1).sum(0))] if self.bias else []
        x = yield from self._op("View", self.x, shape=(self.steps, p.values[self.x].shape[2]))
        fed = yield from self._op("DynamicQuantizeMatMul", x, *w, *bias)
        states = []
        for name in self.initial:
            state = (yield from self._row(name, index)) if name else self._constant(np.zeros(size, np.float32))
            states.append((yield from self._op("View", state, shape=(1, size))))
        hidden, cell = states
        rows = [""] * self.steps
        for step in reversed(range(self.steps)) if self.backwards[index] else range(self.steps):
            recalled = yield from self._op("DynamicQuantizeMatMul", hidden, *r)
            sums = yield from self._op("Add", (yield from self._row(fed, step)), recalled)
            hidden, cell = yield from self._cell((yield from self._op("View", sums, shape=(4, size))), cell)
            rows[step] = hidden
        return (yield from self._op("Concat", *rows, axis=0)), hidden, cell

    def _cell(self, sums: str, cell: str) -> Generator[Node, None, tuple[str, str]]:
        gates = []
        for index, function in enumerate(("Sigmoid", "Sigmoid", "Sigmoid", "Tanh")):
            gates.append((yield from self._op(function, (yield from self._row(sums, index)))))
        enter, leave, forget, candidate = gates
        kept = yield from self._op("Mul", forget, cell)
        cell = yield from self._op("Add", kept, (yield from self._op("Mul", enter, candidate)))
        return (yield from self._op("Mul", leave, (yield from self._op("Tanh", cell)))), cell

    def _output(self, name: str, by_direction: Sequence[str], shape: tuple[int, ...]) -> Iterator[Node]:
        joined = yield from self._op("Concat", *by_direction, axis=1)
        yield replace(self.p.part("View", [joined], shape=shape), outputs=(name,))

    def parts(self) -> Iterator[Node]:
        self._refuse_what_is_not_covered()
        results = []
        for index in range(len(self.backwards)):
            results.append((yield from self._direction(index)))
        state = (len(self.backwards), 1, self.size)
        shapes = ((self.steps, *state), state, state)
        for name, by_direction, shape in zip(self.p.node.outputs, zip(*results, strict=True), shapes, strict=False):
            yield from self._output(name, by_direction, shape)


def dynamic_lstm(p: Parts) -> Iterator[Node]:
    return _Unrolling(p).parts()
