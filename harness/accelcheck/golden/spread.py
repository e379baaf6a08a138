"""Golden's spread: how far its results move when it is evaluated again under sampled roundings."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.cores import in_parallel
from accelcheck.golden.drift import NEGLIGIBLE
from accelcheck.golden.evaluation import chunks, fed
from accelcheck.golden.jitter import Noise, jittered
from accelcheck.golden.reach import can_be_pushed, is_step, meets_itself
from accelcheck.golden.roundings import format_of, working_format
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, is_float, real

# To provoke rare steps: how many samples find them, how far past those to push, how often, and in how many samples.
_WATCHED, _PUSH, _PUSHED_SHARE, _PROVOKED = 16, 3, 0.4, 32
# Provoked samples are extremes already, and get half the margin of the others.
_PROVOKED_WEIGHT = 0.5
_LOUDNESS = 2.5

Step = Callable[[int, Node, list[Value | None]], Sequence[Value]]


@dataclass
class Samples:
    """Of one frame, by tensor."""

    centre: dict[str, Array]
    """In float64."""
    farthest: dict[str, Array]
    """For each element, the farthest that a sample came from the centre."""
    lost: dict[str, Array]
    """Of outputs: the elements that have no value to be held to."""
    may_overflow: dict[str, Array] = field(default_factory=dict)
    """Of outputs: the elements that are finite, but not in every sample."""
    deviations: dict[str, list[Array]] = field(default_factory=dict)
    """Of outputs: each sample, less the centre."""
    count: int = 0
    is_sparse: bool = False
    """Whether some sample left most elements as they were. A turned step is then a rare event, which all may miss."""
    turned: int = 0
    """How many samples show a turned step."""
    is_provoked: bool = False
    knows_undefined: bool = False
    """Whether `lost` holds the elements that ONNX leaves undefined too."""


@dataclass(frozen=True)
class Provoked:
    """How samples differ from ordinary ones."""

    pushes: Mapping[Node, Array] = field(default_factory=dict)
    """How far each step's input may be pushed."""
    loudness: float = 1
    weight: float = 1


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
        self.inner = inner if any(is_step(graph, node) for node in graph.between(feeds, inner)) else ()
        """Those that lie after a step."""
        self.nodes = graph.between(feeds, self.names)
        self.kinds = [working_format(graph, node) for node in self.nodes]
        self.frames: dict[int, Samples] = {}
        has_doubles = any(tensor.dtype == np.float64 for tensor in graph.tensors.values())
        self.working = np.dtype(np.float64 if has_doubles else np.float32)

    def count(self, row: int) -> int:
        return self.frames[row].count if row in self.frames else 0

    def draw(self, rows: Sequence[int], count: int) -> list[Samples]:
        """At least `count` samples of each of these frames."""
        self._start([row for row in rows if row not in self.frames])
        draws = []
        for sample in range(count):
            due = [row for row in rows if self.frames[row].count <= sample]
            draws += [(sample, due[chunk]) for chunk in chunks(self.graph, len(due))]
        self._add(draws, Provoked())
        return [self.frames[row] for row in rows]

    def provoke(self, row: int) -> None:
        """Add samples that often turn the steps which ordinary samples only came near."""
        samples = self.frames[row]
        # Where a tensor meets its own maximum, neither side can be pushed alone. Only louder roundings reach further.
        is_loud = any(meets_itself(self.graph, node) for node in self.nodes)
        provoked = Provoked(self._pushes(row), _LOUDNESS if is_loud else 1, _PROVOKED_WEIGHT)
        self._add([(samples.count + extra, [row]) for extra in range(_PROVOKED)], provoked)
        samples.is_provoked = True

    def _pushes(self, row: int) -> dict[Node, Array]:
        steps = [node for node in self.nodes if can_be_pushed(self.graph, node)]
        if not steps:
            return {}
        watcher = copy.copy(self)
        watcher.names = [name for node in steps for name in (node.inputs[0], node.outputs[0])]
        watcher.inner, watcher.outputs, watcher.frames = (), (), {}
        (seen,) = watcher.draw([row], _WATCHED)
        pushes = {}
        for node in steps:
            x, y = node.inputs[0], node.outputs[0]
            never_turned = seen.farthest[y] <= NEGLIGIBLE * np.abs(seen.centre[y].astype(np.float64))
            pushes[node] = (_PUSH * seen.farthest[x] * never_turned).reshape(self.graph.call_shape(x))
        return pushes

    def _start(self, rows: Sequence[int]) -> None:
        constants = self._exact_constants

        def exactly(index: int, node: Node, inputs: list[Value | None]) -> list[Value]:
            return [_in_float64(y) for y in operators.apply(node, inputs)]

        def centres(rows: Sequence[int]) -> dict[str, Array]:
            return self._evaluate({name: _in_float64(x) for name, x in self._fed(rows).items()}, constants, exactly)

        parts = [rows[chunk] for chunk in chunks(self.graph, len(rows))]
        for part, results in zip(parts, in_parallel(self.graph, centres, parts), strict=True):
            for index, row in enumerate(part):
                centre = {name: array[index % len(array), ...] for name, array in results.items()}
                farthest = {name: np.zeros(array.shape) for name, array in centre.items()}
                self.frames[row] = Samples(centre, farthest, {name: np.zeros((), bool) for name in self.outputs})

    def _add(self, draws: Sequence[tuple[int, Sequence[int]]], provoked: Provoked) -> None:
        """Each draw is the number of a sample, and a chunk of frames."""
        constants = self._plain_constants

        def sampled(draw: tuple[int, Sequence[int]]) -> dict[str, Array]:
            sample, rows = draw
            values = {name: self._plain(value) for name, value in self._fed(rows).items()}
            for index, (name, x) in enumerate(values.items()):
                if name in self.rounded and not isinstance(x, Quantized) and is_float(x.dtype):
                    values[name] = Noise(sample, -1 - index, rows[0]).scaled(x, format_of(self.graph, name).ulp / 2)
            try:
                return self._evaluate(values, constants, partial(self._jittered, sample, rows[0], provoked))
            except IndexError, ValueError:  # A sample that moves an index out of its range tells nothing.
                return {}

        for (_, rows), results in zip(draws, in_parallel(self.graph, sampled, draws), strict=True):
            for index, row in enumerate(rows):
                self.frames[row].count += 1
                frame = {name: array[index % len(array), ...] for name, array in results.items()}
                moved = [self._note(self.frames[row], name, value, provoked.weight) for name, value in frame.items()]
                self.frames[row].turned += any(moved)

    def _jittered(
        self, sample: int, frame: int, provoked: Provoked, index: int, node: Node, inputs: list[Value | None]
    ) -> list[Value]:
        kind, noise, pushes = self.kinds[index], Noise(sample, index, frame), provoked.pushes
        if node in pushes and (x := inputs[0]) is not None:
            chance = noise.like(real(x))
            inputs = [real(x) + pushes[node] * np.sign(chance) * (np.abs(chance) < _PUSHED_SHARE), *inputs[1:]]
        noise.loudness = provoked.loudness
        outputs = [self._plain(y) for y in jittered(node, inputs, kind, noise)]
        # A device may compute in a wider type, so only every second sample overflows.
        if kind.is_narrow and sample % 2 and isinstance(y := outputs[0], np.ndarray) and y.dtype.kind == "f":
            # A value rounds to infinity only half a step past the largest.
            too_large = np.abs(y) > kind.largest * (1 + kind.ulp)
            outputs[0] = np.where(too_large, y * np.inf, y) if too_large.any() else y
        return outputs

    @np.errstate(all="ignore")
    def _note(self, samples: Samples, name: str, value: Array, weight: float) -> bool:
        """Returns whether the tensor shows a turned step."""
        centre, dtype = samples.centre[name], self.graph.tensors[name].dtype
        deviation = weight * (value.astype(np.float64) - centre.astype(np.float64))
        if not np.isfinite(deviation).all():
            deviation = np.nan_to_num(deviation, posinf=0, neginf=0)
            if name in self.outputs:
                finite = [np.isfinite(each.astype(dtype).astype(np.float64)) for each in (value, centre)]
                samples.lost[name] = samples.lost[name] | (finite[0] & ~finite[1])
                samples.may_overflow[name] = samples.may_overflow.get(name, False) | (finite[1] & ~finite[0])
        sizes = np.abs(deviation)
        samples.farthest[name] = np.maximum(samples.farthest[name], sizes)
        if name in self.outputs:
            samples.deviations.setdefault(name, []).append(deviation)
        if name not in self.inner:
            return False
        moved = np.count_nonzero(sizes > NEGLIGIBLE * np.abs(centre).mean())
        samples.is_sparse |= bool(2 * moved < sizes.size)
        return bool(moved)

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

    def _evaluate(self, values: dict[str, Value], constants: Mapping[str, Value], step: Step) -> dict[str, Array]:
        kept = set(self.names)
        last_readers = {name: node for node in self.nodes for name in node.inputs if name not in kept}
        for index, node in enumerate(self.nodes):
            inputs = [values.get(name, constants.get(name)) for name in node.inputs]
            values.update(zip(node.outputs, step(index, node, inputs), strict=True))
            for name in node.inputs:
                if last_readers.get(name) is node:
                    values.pop(name, None)
        known = {**constants, **values}
        return {name: real(known[name]).reshape(-1, *self.graph.tensors[name].frame_shape) for name in self.names}


def _in_float64(value: Value) -> Any:
    return value if isinstance(value, Quantized) or not is_float(value.dtype) else np.asarray(value, np.float64)
