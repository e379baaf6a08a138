"""Operators that need a unit of their own. Each checks that the scales allow it, and returns the new signal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from accelcheck import Unsupported
from accelcheck.ir import Graph, Node
from accelcheck_dataflow import plumbing, products, windows
from accelcheck_dataflow.netlist import Netlist
from accelcheck_dataflow.quantizers import constant, read_weights
from accelcheck_dataflow.signals import Array, Signal, Step, channels_last, in_rows, in_stream_order
from accelcheck_dataflow.thresholds import on_grid
from accelcheck_dataflow.windows import Geometry


@dataclass(frozen=True)
class NodeContext:
    """A node that is being built."""

    net: Netlist
    graph: Graph
    node: Node
    shape: tuple[int, ...]
    """Of its output, for one frame."""

    def arranged(self, signal: Signal, position: NDArray[np.int64]) -> Signal:
        """The signal with its elements sent in another order."""
        if np.array_equal(signal.position, position):
            return signal
        sources = np.empty(position.size, np.int64)
        sources[position] = signal.position
        wire = plumbing.reorder(self.net, f"{self.node.name}_reorder", signal.wire, sources)
        return _following(replace(signal, wire=wire, position=position, label=None), lambda values: values[sources])

    def image(self, signal: Signal) -> Signal:
        if len(signal.position) != 1:
            raise Unsupported("a frame must hold one image")
        return self.arranged(signal, channels_last(signal.position.shape))


def _following(signal: Signal, move: Callable[[Array], Array]) -> Signal:
    """The signal with its constants moved as its elements were."""

    def moved(values: Array) -> Array:
        return values if values.size == 1 else move(values)

    steps = tuple(Step(step.function, tuple(map(moved, step.constants))) for step in signal.steps)
    return replace(signal, steps=steps, grid=signal.grid and replace(signal.grid, scale=moved(signal.grid.scale)))


def _scale(signal: Signal) -> Array:
    """Shaped like the tensor."""
    assert signal.grid is not None
    return np.broadcast_to(signal.grid.scale, signal.position.size)[signal.position]


def _common(rows: Array, what: str) -> Array:
    """The one value of each row."""
    if np.any(rows != rows[:, :1]):
        raise Unsupported(f"{what} differ within one sum, so it cannot be done in integers")
    return rows[:, 0]


def matmul(context: NodeContext, signal: Signal) -> Signal:
    weights, signal = read_weights(context.graph, context.node.inputs[1]), on_grid(context.net, signal)
    if weights.integers.ndim != 2:
        raise Unsupported("its weights are not one matrix")
    columns, rows = weights.integers.shape
    vector, place = np.divmod(signal.position.reshape(-1, columns), columns)
    # Weights can follow any order within a vector, as after an image is flattened, but vectors must not mix.
    if np.any(vector != vector[:, :1]) or np.any(place != place[0]):
        return matmul(context, context.arranged(signal, in_rows(signal.position.shape)))
    scale = _common(_scale(signal).reshape(-1, columns), "its input's scales")
    scale = np.outer(scale, _common(weights.scale.T, "its weights' scales"))
    matrix = weights.integers[np.argsort(place[0])].T
    wire = products.multiply(context.net, context.node.name, signal.wire, matrix[None], weights.dtype, None)
    position = (vector[:, :1] * rows + np.arange(rows)).reshape(context.shape)
    return Signal.of(wire, position, in_stream_order(scale.reshape(context.shape), position))


def conv(context: NodeContext, signal: Signal) -> Signal:
    weights, signal = read_weights(context.graph, context.node.inputs[1]), context.image(on_grid(context.net, signal))
    groups, filters = context.node.attributes.get("group", 1), len(weights.integers)
    shape = Geometry.of(context.node, signal.position.shape[2:], context.shape[2:], weights.integers.shape[2:])
    scale = np.repeat(_common(_scale(signal).reshape(groups, -1), "its input's scales"), filters // groups)
    scale = scale * _common(weights.scale.reshape(filters, -1), "its weights' scales")
    matrices = np.moveaxis(weights.integers, 1, -1).reshape(groups, filters // groups, -1)
    wire = products.multiply(context.net, context.node.name, signal.wire, matrices, weights.dtype, shape)
    return Signal.of(wire, channels_last(context.shape), np.resize(scale, wire.elements))


def _pool_geometry(context: NodeContext, signal: Signal) -> tuple[Geometry, tuple[int, ...]]:
    """The windows, and the output's shape with its spatial axes kept."""
    node, (_, channels, *size) = context.node, signal.position.shape
    if len(node.outputs) > 1:
        raise Unsupported("the indices of a pool are not supported")
    if node.op.startswith("Reduce"):
        axes = constant(context.graph, node.inputs[1]) if len(node.inputs) > 1 else node.attributes.get("axes", [0])
        if sorted(axis % signal.position.ndim for axis in axes) != list(range(2, signal.position.ndim)):
            raise Unsupported("only a reduction over all the spatial axes is supported")
    outputs = context.shape[2:] if "kernel_shape" in node.attributes else [1] * len(size)
    return Geometry.of(node, size, outputs, node.attributes.get("kernel_shape", size)), (1, channels, *outputs)


def _by_channel(values: Array, channels: int) -> Array:
    return _common(values.reshape(-1, channels).T, "its input's scales or offsets")


def max_pool(context: NodeContext, signal: Signal) -> Signal:
    """Pools the integers and keeps the steps for later. A channel whose steps fall takes the minimum instead."""
    if signal.grid and signal.grid.dtype.bits <= signal.wire.dtype.bits:
        signal = on_grid(context.net, signal)
    signal = context.image(signal)
    shape, full = _pool_geometry(context, signal)
    channels, position = full[1], channels_last(full).reshape(context.shape)
    signal = _following(signal, lambda values: np.resize(_by_channel(values, channels), position.size))
    ends = signal.values(np.array([[signal.wire.low], [signal.wire.high]]), lambda values: values[:channels])
    wire = windows.pool(
        context.net, context.node.name, signal.wire, shape, np.broadcast_to(ends[0] > ends[1], channels)
    )
    return replace(signal, wire=wire, position=position, label=None)


def average_pool(context: NodeContext, signal: Signal) -> Signal:
    signal = context.image(on_grid(context.net, signal))
    shape, full = _pool_geometry(context, signal)
    scale = _common(_scale(signal).reshape(full[1], -1), "its input's scales")
    wire = windows.pool(context.net, context.node.name, signal.wire, shape, None)
    sums = Signal.of(wire, channels_last(full), np.resize(scale, wire.elements))
    counts = shape.counts(context.node.attributes.get("count_include_pad", 0)).reshape(full[2:])
    return replace(sums.scaled(np.divide, counts), position=sums.position.reshape(context.shape))


def pad(context: NodeContext, signal: Signal) -> Signal:
    node, rank = context.node, signal.position.ndim
    operands = [constant(context.graph, name) for name in node.inputs[1:] if name]
    pads = np.reshape(operands[0] if operands else node.attributes["pads"], (2, -1))
    value = operands[1] if len(operands) > 1 else node.attributes.get("value", 0)
    is_zeros = node.attributes.get("mode", "constant") == "constant" and not np.any(value) and len(node.inputs) < 4
    if not is_zeros or pads[:, :2].any() or pads.min() < 0:
        raise Unsupported("only zeros around the spatial axes are supported")
    if not pads.any():
        return signal
    signal = context.image(on_grid(context.net, signal))
    as_window = replace(node, attributes={"pads": pads[:, 2:].ravel().tolist()})
    shape = Geometry.of(as_window, signal.position.shape[2:], context.shape[2:], [1] * (rank - 2))
    wire = windows.padded(context.net, node.name, signal.wire, shape)
    scale = _common(_scale(signal).reshape(context.shape[1], -1), "its input's scales")
    return Signal.of(wire, channels_last(context.shape), np.resize(scale, wire.elements))


def add(context: NodeContext, *signals: Signal) -> Signal:
    """Two float scales have an exact ratio, so whole gains bring both inputs to one scale."""
    if any(signal.position.shape != context.shape for signal in signals):
        raise Unsupported("adding streams of different shapes is not supported")
    a, b = (on_grid(context.net, signal) for signal in signals)
    b = context.arranged(b, a.position)
    pairs = np.unique(np.stack([_scale(a).ravel(), _scale(b).ravel()], 1), axis=0).tolist()
    ratios = {Fraction(second) / Fraction(first) for first, second in pairs}
    if len(ratios) > 1:
        raise Unsupported("the ratio of its inputs' scales differs between channels")
    ratio = ratios.pop() * (-1 if context.node.op == "Sub" else 1)
    gains = ratio.denominator, ratio.numerator
    bits = max(abs(gain).bit_length() + signal.wire.dtype.bits for gain, signal in zip(gains, (a, b), strict=True))
    if bits >= products.EXACT_BITS:
        raise Unsupported("its inputs' scales are too unlike to add exactly; quantize both first")
    wire = plumbing.add(context.net, context.node.name, [a.wire, b.wire], gains)
    return Signal.of(wire, a.position, a.spread(_scale(a) / gains[0]))


def concat(context: NodeContext, first: Signal, *others: Signal) -> Signal:
    axis = context.node.attributes["axis"] % len(context.shape)
    layout = channels_last if len(context.shape) > 2 else in_rows
    result = on_grid(context.net, first)
    for other in others:
        parts = [result, on_grid(context.net, other)]
        if np.prod(context.shape) == context.shape[axis]:
            # Whole frames follow one another, so each part may keep its own order.
            position = np.concatenate([parts[0].position, parts[1].position + parts[0].position.size], axis)
            runs = [part.position.size for part in parts]
        else:
            parts = [context.arranged(part, layout(part.position.shape)) for part in parts]
            position = layout(np.concatenate([part.position for part in parts], axis).shape)
            stride = int(position.take(1, axis).flat[0])
            runs = [part.position.shape[axis] * stride for part in parts]
        wire = plumbing.concat(context.net, context.node.name, [part.wire for part in parts], runs)
        scale = np.concatenate([_scale(part) for part in parts], axis)
        result = Signal.of(wire, position, in_stream_order(scale, position))
    return result


def top1(context: NodeContext, signal: Signal) -> Signal:
    """The partition has checked that the steps since the last integers only rise, and treat all elements alike."""
    signal = context.arranged(signal, in_rows(signal.position.shape))
    return Signal.of(plumbing.top1(context.net, context.node.name, signal.wire), in_rows(context.shape), np.ones(1))


LAYERS: dict[str, Callable[..., Signal]] = {
    "MatMul": matmul,
    "Conv": conv,
    **dict.fromkeys(("MaxPool", "GlobalMaxPool", "ReduceMax"), max_pool),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool", "ReduceMean"), average_pool),
    "Pad": pad,
    "Concat": concat,
    "ArgMax": top1,
    "TopK": top1,
}
