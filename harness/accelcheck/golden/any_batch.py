"""Forms of a node that leave the batch size out of its constants. They are guesses, which a probe then checks."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Value

_TO_THE_END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Form:
    node: Node
    constants: Mapping[str, Array] = field(default_factory=dict)
    """Those that only this form reads."""

    def with_operand(self, place: int, value: Any) -> Form:
        name, inputs = f"{self.node.outputs[0]}/any batch {place}", list(self.node.inputs)
        inputs[place] = name
        return Form(replace(self.node, inputs=tuple(inputs)), {**self.constants, name: np.array(value)})

    def with_attributes(self, opset: int = 0, **attributes: Any) -> Form:
        node = replace(self.node, attributes={**self.node.attributes, **attributes}, opset=max(opset, self.node.opset))
        return Form(node, self.constants)


def forms(node: Node, values: Mapping[str, Value], varying: Container[str]) -> Iterator[Form]:
    """The plainest first. A node that would fail only with more rows than a probe has gets none."""
    form, shape = Form(node), values[node.outputs[0]].shape
    constants = {
        place: value
        for place, name in enumerate(node.inputs)
        if name and name not in varying and isinstance(value := values[name], np.ndarray)
    }
    if _counts_rows(node, len(shape), varying):
        return
    if node.op == "View":
        yield form.with_attributes(shape=(-1, *shape[1:]))
    elif node.op == "Expand" and 1 in constants and len(constants[1]) == len(shape):
        yield form if constants[1][0] == 1 else form.with_operand(1, [1, *constants[1][1:]])
    elif node.op == "Slice":
        yield from _sliced(form, constants, len(shape))
    elif node.op == "Resize" and 3 in constants and constants[3].size:
        yield from _resized(form, constants, len(shape))
    else:
        yield form
        for place, value in constants.items():
            if value.ndim == len(shape) and len(value) == shape[0] > 1 and np.all(value == value[:1]):
                form = form.with_operand(place, value[:1])
        if form.constants:
            yield form


def _counts_rows(node: Node, rank: int, varying: Container[str]) -> bool:
    """Whether it treats a row by its number, which may show only in a far row, or only for rare values."""
    if node.op.startswith("Scatter"):
        return node.op == "ScatterND" or node.inputs[1] not in varying or node.attributes.get("axis", 0) % rank == 0
    if node.attributes.get("block_size"):
        return bool(node.attributes.get("axis", 1) % rank == 0)
    return node.op in ("Trilu", "EyeLike") and rank <= 2


def _sliced(form: Form, constants: Mapping[int, Array], rank: int) -> Iterator[Form]:
    node, get = form.node, form.node.attributes.get
    if any(name and place not in constants for place, name in enumerate(node.inputs) if place):
        return
    starts, ends = (list(constants.get(place, get(name, ()))) for place, name in ((1, "starts"), (2, "ends")))
    axes = [axis % rank for axis in constants.get(3, get("axes", range(len(starts))))]
    if 0 not in axes:
        yield form
        return
    at = axes.index(0)
    if 4 in constants and constants[4][at] != 1:
        return
    # The result has as many rows as the operand, so the slice takes them all.
    starts[at], ends[at] = 0, _TO_THE_END
    if 1 in constants:
        yield form.with_operand(1, np.array(starts, np.int64)).with_operand(2, np.array(ends, np.int64))
    else:
        yield form.with_attributes(starts=starts, ends=ends)


def _resized(form: Form, constants: Mapping[int, Array], rank: int) -> Iterator[Form]:
    axes = [axis % rank for axis in form.node.attributes.get("axes", range(rank))]
    kept = [index for index, axis in enumerate(axes) if axis]
    if len(kept) < len(axes):
        form = form.with_operand(3, constants[3][kept]).with_attributes(18, axes=[axes[index] for index in kept])
        if 1 in constants and constants[1].size == 2 * len(axes):
            form = form.with_operand(1, constants[1].reshape(2, -1)[:, kept].ravel())
    yield form
