"""Random input frames that use the whole range of a model's first quantizer."""

import numpy as np

from accelcheck.datatypes import DataType
from accelcheck.golden.evaluate import evaluate
from accelcheck.golden.quantizers import STEP_OPS, integer_span
from accelcheck.golden.values import Array
from accelcheck.models.frames import Port, random_values
from accelcheck.models.graph import Graph

_BEFORE_QUANTIZER = {"View", "Transpose", "Add", "Sub", "Mul", "Div", "BatchNormalization", "Relu", "Clip", "Cast"}
_FARTHEST = 2.0**24


def random_frames(graph: Graph, port: Port, count: int, rng: np.random.Generator) -> Array:
    if port.values is None and port.dtype.kind != "f":
        low, high = integer_span(port.dtype) or (0, 1)
        # Wider integers are indices or counts more often than data, so keep them small.
        values = DataType.holding(low, high) if high < 1 << 16 else DataType.integer(8, low < 0)
        port = Port(port.name, port.frame_shape, port.dtype, values)
    if port.values:
        return random_values(port, count, rng)
    start, end = _useful_range(graph, port)
    frames = rng.random((count, *port.frame_shape), np.float32)
    frames *= end - start
    frames += start
    return frames.astype(port.dtype, copy=False)


def _first_quantizer(graph: Graph, name: str) -> str | None:
    for node in graph.consumers(name):
        if all(each == name or each not in graph.tensors for each in node.inputs):
            if node.op in STEP_OPS:
                return node.outputs[0]
            if node.op in _BEFORE_QUANTIZER:
                return _first_quantizer(graph, node.outputs[0])
    return None


def _useful_range(graph: Graph, port: Port) -> tuple[float, float]:
    """From one step below the quantizer's first step to one above its last."""
    name = _first_quantizer(graph, port.name)
    if name is None:
        return -1.0, 1.0
    while (after := graph.consumers(name)) and after[0].op in ("Clip", "DequantizeLinear"):
        name = after[0].outputs[0]

    def levels(points: Array) -> Array:
        frames = np.broadcast_to(points.reshape(-1, *[1] * len(port.frame_shape)), (len(points), *port.frame_shape))
        return evaluate(graph, {port.name: frames}, [name], [name])[name].reshape(len(points), -1)

    # Bisect both ends at once, on a scale that is logarithmic far from zero.
    ends = levels(np.array([-_FARTHEST, _FARTHEST]))
    outer = np.arcsinh(np.array([-_FARTHEST, _FARTHEST]) * 2.0**20)
    inner = outer[::-1]
    for _ in range(18):
        middle = (outer + inner) / 2
        saturated = (levels(np.sinh(middle) / 2.0**20) == ends).all(1)
        outer, inner = np.where(saturated, middle, outer), np.where(saturated, inner, middle)
    first, last = sorted((np.sinh(outer) / 2.0**20).tolist())
    if last - first > _FARTHEST:
        return -1.0, 1.0
    steps = float(np.abs(ends[1].astype(np.float64) - ends[0]).max())
    one_step = last - first < 0.01 * max(abs(first), 1e-4)
    margin = (abs(first) if abs(first) > 1e-4 else 1.0) if one_step else (last - first) / max(1.0, steps - 1)
    return first - margin, last + margin
