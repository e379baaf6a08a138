"""The means to write one node as several."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from accelcheck.errors import Unsupported
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Value, real


@dataclass(frozen=True)
class Parts:
    node: Node
    values: dict[str, Value]
    """A sample of each tensor so far. The caller evaluates each part into this before it asks for the next."""
    dtype: Callable[[str], np.dtype[Any]]
    varying: Container[str]

    def name(self, label: str) -> str:
        return f"{self.node.outputs[0]}/{label}" if label else self.node.outputs[0]

    def part(self, op: str, inputs: Sequence[str], label: str = "", **attributes: Any) -> Node:
        """With no label, it makes the node's own output."""
        return replace(self.node, op=op, inputs=tuple(inputs), outputs=(self.name(label),), attributes=attributes)

    def constant(self, label: str, value: Any, dtype: Any = None) -> str:
        """Of the first input's type, unless another is given."""
        self.values[self.name(label)] = np.asarray(value, dtype or self.dtype(self.node.inputs[0]))
        return self.name(label)

    def rank(self, index: int) -> int:
        return len(self.values[self.node.inputs[index]].shape)

    def operand(self, name: str, trailing: int) -> Node:
        return self.part("View", [name], "operand", shape=self.values[name].shape + (1,) * trailing)

    def chain(self, source: str, steps: Sequence[tuple[str, str]]) -> Iterator[Node]:
        for i, (op, operand) in enumerate(steps, 1):
            yield (part := self.part(op, [source, operand] if operand else [source], "" if i == len(steps) else op))
            source = part.outputs[0]

    def cast(self, name: str, dtype: np.dtype[Any], label: str = "") -> Node:
        return self.part("Cast", [name], label, to=onnx.helper.np_dtype_to_tensor_dtype(dtype))

    def inputs(self, count: int, optional: Container[int]) -> list[str]:
        """With an empty name for each that is left out, as those at the `optional` places may be."""
        if len(self.node.inputs) > count:
            raise ValueError(f"it takes at most {count} inputs")
        names = [*self.node.inputs, *[""] * (count - len(self.node.inputs))]
        if missing := [index for index, name in enumerate(names) if not name and index not in optional]:
            raise ValueError(f"it lacks input {missing[0]}, which is not optional")
        return names

    def fixed(self, name: str) -> Array:
        if name in self.varying:
            raise Unsupported(f"{self.node}: {name!r} must be a constant")
        return real(self.values[name])
