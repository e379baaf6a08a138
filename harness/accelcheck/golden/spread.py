"""Golden's spread: how far its results move when it is evaluated again under sampled roundings."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.evaluation import chunks, fed
from accelcheck.golden.jitter import Noise, jittered
from accelcheck.golden.roundings import format_of, working_format
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, is_float, real

Step = Callable[[int, Node, list[Value | None]], Sequence[Value]]


@dataclass
class Samples:
    """Of one frame, by tensor."""

    centre: dict[str, Array]
    """In float64."""
    farthest: dict[str, Array]
    """For each element, the farthest that a sample came from the centre."""
    lost: dict[str, Array]
    """Of outputs: the elements that rounding decides to be a finite number or not."""
    deviations: dict[str, list[Array]] = field(default_factory=dict)
    """Of outputs: each sample, less the centre."""
    count: int = 0


class Spread:
    """Samples are drawn as they are asked for, and kept until they are forgotten."""

    def __init__(
        self,
        graph: Graph,
        feeds: Mapping[str, Array],
        inner: Sequence[str],
        outputs: Sequence[str],
        codes: Collection[str],
        rounded: Collection[str],
    ) -> None:
        """The feeds in `rounded` may have been read before they were rounded to their type."""
        self.graph, self.feeds, self.outputs, self.codes, self.rounded = graph, feeds, outputs, codes, rounded
        self.names = list(dict.fromkeys([*inner, *outputs]))
        self.nodes = graph.between(feeds, self.names)
        self.kinds = [working_format(graph, node) for node in self.nodes]
        self.frames: dict[int, Samples] = {}
        has_doubles = any(tensor.dtype == np.float64 for tensor in graph.tensors.values())
        self.working = np.dtype(np.float64 if has_doubles else np.float32)

    def count(self, row: int) -> int:
        return self.frames[row].count if row in self.frames else 0

    def draw(self, rows: Sequence[int], count: int) -> list[Samples]:
        """At least `count` samples of each of these frames."""
        with np.errstate(all="ignore"):
            self._start([row for row in rows if row not in self.frames])
            for sample in range(count):
                due = [row for row in rows if self.frames[row].count == sample]
                for chunk in chunks(self.graph, len(due)):
                    self._add(sample, due[chunk])
        return [self.frames[row] for row in rows]

    def _start(self, rows: Sequence[int]) -> None:
        def exactly(index: int, node: Node, inputs: list[Value | None]) -> list[Value]:
            return [_in_float64(y) for y in operators.apply(node, inputs)]

        for chunk in chunks(self.graph, len(rows)):
            values = {name: _in_float64(value) for name, value in self._fed(rows[chunk]).items()}
            results = self._evaluate(values, self._exact_constants, exactly)
            for index, row in enumerate(rows[chunk]):
                centre = {name: array[index % len(array), ...] for name, array in results.items()}
                farthest = {name: np.zeros(array.shape) for name, array in centre.items()}
                self.frames[row] = Samples(centre, farthest, {name: np.zeros((), bool) for name in self.outputs})

    def _add(self, sample: int, rows: Sequence[int]) -> None:
        for row in rows:
            self.frames[row].count += 1
        values = {name: self._plain(value) for name, value in self._fed(rows).items()}
        for index, (name, x) in enumerate(values.items()):
            if name in self.rounded and not isinstance(x, Quantized) and is_float(x.dtype):
                values[name] = Noise(sample, -1 - index, rows[0]).scaled(x, format_of(self.graph, name).ulp / 2)
        # A sample that moves an index out of its range tells nothing.
        with contextlib.suppress(IndexError):
            results = self._evaluate(values, self._plain_constants, partial(self._jittered, sample, rows[0]))
            for name, array in results.items():
                for index, row in enumerate(rows):
                    self._note(self.frames[row], name, array[index % len(array), ...])

    def _jittered(self, sample: int, frame: int, index: int, node: Node, inputs: list[Value | None]) -> list[Value]:
        kind = self.kinds[index]
        outputs = [self._plain(y) for y in jittered(node, inputs, kind, Noise(sample, index, frame))]
        y = outputs[0]
        if kind.is_narrow and isinstance(y, np.ndarray) and y.dtype.kind == "f" and np.abs(y).max() > kind.largest:
            # A value rounds to infinity only half a step past the largest.
            outputs[0] = np.where(np.abs(y) > kind.largest * (1 + kind.ulp), y * np.inf, y)
        return outputs

    def _note(self, samples: Samples, name: str, value: Array) -> None:
        centre, dtype = samples.centre[name], self.graph.tensors[name].dtype
        deviation = value.astype(np.float64) - centre.astype(np.float64)
        if not np.isfinite(deviation).all():
            deviation = np.nan_to_num(deviation, posinf=0, neginf=0)
            if name in self.outputs:
                finite = [np.isfinite(each.astype(dtype).astype(np.float64)) for each in (value, centre)]
                samples.lost[name] = samples.lost[name] | (finite[0] != finite[1])
        samples.farthest[name] = np.maximum(samples.farthest[name], np.abs(deviation))
        if name in self.outputs:
            samples.deviations.setdefault(name, []).append(deviation)

    def _fed(self, rows: Sequence[int]) -> dict[str, Value]:
        return {name: fed(self.graph, name, array[rows], name in self.codes) for name, array in self.feeds.items()}

    def _plain(self, value: Value) -> Value:
        """Software may sum a quantizer's values as floats. Hardware sums their integers."""
        if isinstance(value, Quantized):
            return value if self.codes else np.multiply(value.codes, value.scale, dtype=self.working)
        return value.astype(self.working, copy=False) if is_float(value.dtype) else value

    def _constants(self, convert: Callable[[Value], Value]) -> dict[str, Value]:
        names = {name for node in self.nodes for name in node.inputs} | set(self.names)
        constants = {name: convert(self.graph.constants[name]) for name in names if name in self.graph.constants}
        for value in constants.values():
            if not isinstance(value, Quantized):
                # Kernels prepare weights once if they cannot change.
                value.setflags(write=False)
        return constants

    @cached_property
    def _exact_constants(self) -> dict[str, Value]:
        return self._constants(_in_float64)

    @cached_property
    def _plain_constants(self) -> dict[str, Value]:
        return self._constants(self._plain)

    @cached_property
    def _last_readers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.inputs if name not in self.names}

    def _evaluate(self, values: dict[str, Value], constants: Mapping[str, Value], step: Step) -> dict[str, Array]:
        for index, node in enumerate(self.nodes):
            inputs = [values.get(name, constants.get(name)) for name in node.inputs]
            values.update(zip(node.outputs, step(index, node, inputs), strict=True))
            for name in node.inputs:
                if self._last_readers.get(name) is node:
                    values.pop(name, None)
        known = {**constants, **values}
        return {name: real(known[name]).reshape(-1, *self.graph.tensors[name].frame_shape) for name in self.names}


def _in_float64(value: Value) -> Any:
    return value if isinstance(value, Quantized) or not is_float(value.dtype) else np.asarray(value, np.float64)
