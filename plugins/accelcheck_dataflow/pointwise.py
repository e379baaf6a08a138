"""Operators on one element at a time. Each adds a step to a signal, and builds nothing."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from accelcheck import Unsupported
from accelcheck.ir import Graph, Node
from accelcheck_dataflow.quantizers import QUANTIZERS, constant, per_axis, read_quantizer
from accelcheck_dataflow.signals import Array, Grid, Signal

_RISING: dict[str, Callable[[Array], Array]] = {"Sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2), "Tanh": np.tanh}


def apply(graph: Graph, node: Node, signal: Signal) -> Signal:
    """`signal` is the node's one input that is not a constant."""
    if node.op not in (*_RISING, *_RULES):
        raise Unsupported("dataflow has no hardware for this operator")
    is_first = node.inputs[0] in graph.tensors
    if not is_first and node.op not in ("Add", "Sub", "Mul", "Max", "Min"):
        raise Unsupported("only its first input may vary")
    if node.op in _RISING:
        return signal.then(_RISING[node.op])
    operands = [constant(graph, name) if name else None for name in node.inputs if name not in graph.tensors]
    if node.op == "Sub" and not is_first:
        return _shift(signal.scaled(np.multiply, -np.ones(())), constant(graph, node.inputs[0]))
    return _RULES[node.op](node, signal, *operands)


def _shift(signal: Signal, amount: Array) -> Signal:
    grid = signal.grid
    if not np.any(amount):
        return signal
    steps = signal.spread(amount) / grid.scale if grid else np.full((), 0.5)
    if grid is None or np.any(steps % 1):
        return signal.then(np.add, amount)
    return signal.then(np.add, amount, grid=Grid(grid.scale, grid.low + int(steps.min()), grid.high + int(steps.max())))


def _clip(node: Node, signal: Signal, low: Array | None = None, high: Array | None = None) -> Signal:
    get, grid = node.attributes.get, signal.grid
    floor = np.asarray(get("min", -np.inf) if low is None else low, np.float64)
    ceiling = np.asarray(get("max", np.inf) if high is None else high, np.float64)
    if grid is not None:
        ends = np.sort(
            [signal.spread(end) / grid.scale + np.zeros(signal.position.size) for end in (floor, ceiling)], 0
        )
        ends = np.stack([np.clip(bound, ends[0], ends[1]) for bound in (grid.low, grid.high)])
        if np.all(ends == [[grid.low], [grid.high]]):
            return signal
        grid = None if np.any(ends % 1) else Grid(grid.scale, int(ends[0].min()), int(ends[1].max()))
    result = signal.then(lambda x, floor, ceiling: np.minimum(np.maximum(x, floor), ceiling), floor, ceiling, grid=grid)
    return replace(result, quantizer=signal.quantizer or node.name)


def _divide(node: Node, signal: Signal, divisor: Array) -> Signal:
    if not np.all(divisor):
        raise Unsupported("it divides by zero")
    return signal.scaled(np.divide, divisor)


def _leaky_relu(node: Node, signal: Signal, slope: Array | None = None) -> Signal:
    slope = np.asarray(node.attributes.get("alpha", 0.01)) if slope is None else slope
    if np.any(slope < 0):
        raise Unsupported("a negative slope cannot become thresholds")
    return signal.then(lambda x, slope: np.where(x < 0, x * slope, x), slope)


def _batch_norm(node: Node, signal: Signal, *operands: Array) -> Signal:
    shape, epsilon = (-1, *[1] * (signal.position.ndim - 2)), node.attributes.get("epsilon", 1e-5)
    gain, bias, mean, variance = (x.astype(np.float64).reshape(shape) if x.ndim == 1 else x for x in operands)
    deviation = np.sqrt(variance + epsilon)
    return signal.then(lambda x, m, d, g, b: g * ((x - m) / d) + b, mean, deviation, gain, bias)


def _quantize(node: Node, signal: Signal, *operands: Array) -> Signal:
    quantizer = read_quantizer(node, operands, signal.position.ndim)
    result, low, high = signal.then(quantizer.integers, *quantizer.constants), quantizer.low, quantizer.high
    if node.op == "Trunc" and len(operands) == 4:
        ends = result.values(np.array([[signal.wire.low], [signal.wire.high]]), lambda constant: constant)
        low, high = int(ends.min()), int(ends.max())
    result = replace(result, grid=Grid(np.ones(1), low, high, quantizer.bipolar), quantizer=node.name)
    return _shift(result, -quantizer.zero).scaled(np.multiply, quantizer.scale)


def _dequantize(node: Node, signal: Signal, scale: Array, zero: Array | None = None) -> Signal:
    rank = signal.position.ndim
    if zero is not None:
        signal = _shift(signal, -per_axis(zero.astype(np.float64), node, rank))
    return replace(signal.scaled(np.multiply, per_axis(scale, node, rank)), quantizer=signal.quantizer or node.name)


def _multithreshold(node: Node, signal: Signal, thresholds: Array) -> Signal:
    get, rank, count = node.attributes.get, signal.position.ndim, thresholds.shape[1]
    axis = (get("data_layout") or ("NWC" if rank == 3 else "NC")).index("C")
    rows = np.arange(len(thresholds)).reshape(-1, *[1] * (rank - 1 - axis))
    gain, bias = get("out_scale", 1.0), get("out_bias", 0.0)

    def passed(x: Array, row: Array) -> Array:
        return sum((x >= column[row.astype(int)] for column in thresholds.T), np.zeros(())) * gain + bias

    ends = sorted((bias, bias + gain * count))
    grid = Grid(np.ones(1), int(ends[0]), int(ends[1]), bipolar=count == 1 and ends == [-1, 1])
    return replace(signal.then(passed, rows, grid=None if gain % 1 or bias % 1 else grid), quantizer=node.name)


def _cast(node: Node, signal: Signal) -> Signal:
    if node.attributes["to"] not in (1, 11):  # float32 and float64
        raise Unsupported("only a cast to a float type is supported")
    return signal


_RULES: dict[str, Callable[..., Signal]] = {
    "Add": lambda node, signal, amount: _shift(signal, amount),
    "Sub": lambda node, signal, amount: _shift(signal, -amount.astype(np.float64)),
    "Mul": lambda node, signal, factor: signal.scaled(np.multiply, factor),
    "Div": _divide,
    "Neg": lambda node, signal: signal.scaled(np.multiply, -np.ones(())),
    "Relu": lambda node, signal: _clip(node, signal, np.zeros(())),
    "Max": _clip,
    "Min": lambda node, signal, ceiling: _clip(node, signal, None, ceiling),
    "Clip": _clip,
    "LeakyRelu": _leaky_relu,
    "PRelu": _leaky_relu,
    "BatchNormalization": _batch_norm,
    "DequantizeLinear": _dequantize,
    "MultiThreshold": _multithreshold,
    "Cast": _cast,
    **dict.fromkeys(QUANTIZERS, _quantize),
}
