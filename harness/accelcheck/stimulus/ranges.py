"""Range analysis: for each element of each tensor, the least and the most that any input can make of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.quantizers import STEP_OPS, integer_span
from accelcheck.ir.frames import Port
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, float_info, is_float, real

Ends = tuple[Array, Array]
FARTHEST = 2.0**24
"""Stands for a float of any size."""
RELABELS = frozenset({"View", "Transpose"})
POINTWISE = RELABELS | {"Add", "Sub", "Mul", "Div", "Neg", "BatchNormalization", "Cast", "DequantizeLinear"}
POINTWISE |= {"Relu", "LeakyRelu", "PRelu", "Clip", "Max", "Min", "Sigmoid", "Tanh"}
"""With constants as their other operands, these rise or fall with their one input."""
_SELECTING = RELABELS | {"MaxPool", "GlobalMaxPool", "ReduceMax"}
_RISING = _SELECTING | {"Add", "Concat", "Pad", "Im2Col", "AveragePool", "GlobalAveragePool", "ReduceMean"}


@dataclass(frozen=True, eq=False)
class Box:
    """Element i of a flattened frame is `unit[i]` times a number from `low[i]` to `high[i]`, in steps of `step`."""

    low: Array
    high: Array
    step: int
    """0 for floats, whose unit is 1."""
    unit: Array

    @classmethod
    def around(cls, ends: Ends, unit: Array | None, step: int = 1) -> Self:
        if unit is None:
            return cls(ends[0].ravel().astype(np.float64), ends[1].ravel().astype(np.float64), 0, np.ones(()))
        unit = np.broadcast_to(unit, ends[0].shape).ravel()
        a, b = (np.rint(end.ravel() / unit).astype(np.int64) for end in ends)
        return cls(np.minimum(a, b), np.maximum(a, b), step, unit)

    @property
    def size(self) -> int:
        return len(self.low)

    def at(self, fractions: Array | float) -> Array:
        """The values nearest to these shares of the way from `low` to `high`."""
        way = (self.high - self.low) * fractions
        return self.low + (np.rint(way / self.step).astype(np.int64) * self.step if self.step else way)

    def fractions(self, values: Array | float) -> Array:
        width = self.high - self.low
        return np.clip((values - self.low) / np.where(width, width, 1), 0, 1)

    def random(self, count: int, rng: np.random.Generator) -> Array:
        if not self.step:
            return self.at(rng.random((count, self.size)))
        steps = rng.integers(0, (self.high - self.low) // self.step, (count, self.size), endpoint=True)
        return self.low + self.step * steps

    def holds(self, values: Array, elements: Array | slice = slice(None)) -> Array:
        low, high = self.low[elements], self.high[elements]
        return (low <= values) & (values <= high) & ((values - low) % self.step == 0)


def _anything(dtype: np.dtype[Any]) -> tuple[float, float]:
    if not is_float(dtype):
        return integer_span(dtype) or (0, 1)
    farthest = min(FARTHEST, float(float_info(dtype).max))
    return -farthest, farthest


def port_span(port: Port) -> tuple[float, float]:
    """All that an input may hold."""
    kind = port.values
    return (kind.min * kind.scale, kind.max * kind.scale) if kind else _anything(port.dtype)


class Ranges:
    """Interval analysis, which is as much as a compiler can know when it sizes a layer from the one before."""

    def __init__(self, graph: Graph, ports: Sequence[Port], spans: Mapping[str, Ends] | None = None) -> None:
        """`spans` narrows inputs, each to a flattened frame of lows and one of highs."""
        self.graph = graph
        self._ends: dict[str, Ends] = {}
        self._steps = {port.name: 2 for port in ports if port.values and port.values.bipolar}
        for port in ports:
            self._ends[port.name] = self._filled(port.name, (spans or {}).get(port.name, port_span(port)))

    def _filled(self, name: str, span: Sequence[Array | float]) -> Ends:
        shape, dtype = self.graph.call_shape(name), self.graph.tensors[name].dtype
        low, high = (np.broadcast_to(end, math.prod(shape)).reshape(shape) for end in span)
        return (
            (low.astype(np.float64), high.astype(np.float64))
            if is_float(dtype)
            else (low.astype(dtype), high.astype(dtype))
        )

    def ends(self, name: str) -> Ends:
        """As real values, shaped as the graph's nodes take them."""
        with np.errstate(all="ignore"):
            for node in self.graph.between(self._ends, [name]):
                self._propagate(node)
        return self._ends[name]

    def box(self, name: str) -> Box:
        tensor, ends = self.graph.tensors[name], self.ends(name)
        if not tensor.is_integer:
            return Box.around(ends, None)
        if tensor.quantized is None:
            return Box.around(ends, np.ones(()))
        scale, low, high = tensor.quantized.scale, tensor.quantized.low, tensor.quantized.high
        limits = np.sort([low * scale, high * scale], axis=0)
        return Box.around((ends[0].clip(*limits), ends[1].clip(*limits)), scale, self._steps.get(name, 1))

    def _propagate(self, node: Node) -> None:
        graph, name, varying = self.graph, node.outputs[0], self.graph.varying(node)
        only_first, is_whole = varying == [node.inputs[0]], name in graph.tensors and graph.tensors[name].is_integer

        def applied(*sides: int) -> Array:
            values = [self._ends[each][side] for each, side in zip(varying, sides * len(varying), strict=False)]
            inputs = [values.pop(0) if each in graph.tensors else graph.constants.get(each) for each in node.inputs]
            return real(operators.apply(node, inputs)[0])

        for each in node.outputs:
            if each in graph.tensors:
                self._ends[each] = self._filled(each, _anything(graph.tensors[each].dtype))
        if node.op in ("MatMul", "Conv") and only_first:
            (low, high), weights = self._ends[node.inputs[0]], real(graph.constants[node.inputs[1]])
            (centre,) = operators.apply_real(node, [(low + high) / 2, weights])
            (radius,) = operators.apply_real(node, [(high - low) / 2, np.abs(weights)])
            ends = centre - radius, centre + radius
        elif node.op == "Sub" and len(varying) == 2:
            ends = applied(0, 1), applied(1, 0)
        elif node.op in _RISING or is_pointwise(graph, node) or (node.op in STEP_OPS and only_first and is_whole):
            ends = applied(0), applied(1)
        else:
            return
        if not (np.any(ends[0] != ends[0]) or np.any(ends[1] != ends[1])):
            self._ends[name] = np.minimum(*ends), np.maximum(*ends)
            self._steps[name] = self._step(node, varying)

    def _step(self, node: Node, varying: list[str]) -> int:
        """Sums of bipolar values are all even or all odd, and a compiler may rely on that."""
        if is_bipolar(self.graph, node):
            return 2
        step = math.gcd(*(self._steps.get(name, 1) for name in varying))
        if node.op in _SELECTING:
            # Beside padding, neighbours may differ in that.
            return step if step > 1 and not np.ptp(self.box(varying[0]).low % step) else 1
        return step if node.op in ("MatMul", "Conv", "Concat") or (node.op == "Add" and len(varying) == 2) else 1


def is_pointwise(graph: Graph, node: Node) -> bool:
    varying = graph.varying(node)
    in_place = varying == [node.inputs[0]] or (len(varying) == 1 and node.op in ("Add", "Sub", "Mul", "Max", "Min"))
    return node.op in POINTWISE and in_place and node.outputs[0] in graph.tensors


def is_bipolar(graph: Graph, node: Node) -> bool:
    if node.op == "Quant" and node.inputs[3] in graph.constants:
        return bool(np.all(real(graph.constants[node.inputs[3]]) == 1) and node.attributes.get("signed", 1))
    return node.op == "BipolarQuant" or (node.op == "MultiThreshold" and node.attributes.get("out_scale") == 2)
