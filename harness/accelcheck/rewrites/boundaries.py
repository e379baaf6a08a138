"""Input frames that random ones would never be: zeros, extremes, equal neighbours, and both sides of each step."""

import numpy as np

from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.ir.frames import Frames, Port
from accelcheck.ir.values import Array
from accelcheck.models.onnx_model import OnnxModel

_INTERVALS = 32
_MIXED_FRAMES = 8


def with_boundaries(model: OnnxModel, random: Frames, rng: np.random.Generator) -> Frames:
    """`random`, then a frame full of each boundary value, then frames that mix those values."""
    pools = {port.name: _values(model, port, random) for port in model.inputs}
    count = max(map(len, pools.values()))
    frames = {}
    for port in model.inputs:
        pool = pools[port.name]
        mixed = rng.choice(pool, (_MIXED_FRAMES, *port.frame_shape))
        frames[port.name] = np.concatenate([random[port.name], _full(np.resize(pool, count), port), mixed])
    return frames


def _full(values: Array, port: Port) -> Array:
    return np.broadcast_to(values.reshape(-1, *[1] * len(port.frame_shape)), (len(values), *port.frame_shape))


def _values(model: OnnxModel, port: Port, random: Frames) -> Array:
    low, high = random[port.name].min(), random[port.name].max()
    if kind := port.values:
        codes = [-1, 1] if kind.bipolar else [kind.min, kind.max, *range(max(kind.min, -8), min(kind.max, 8))]
        return (np.array(codes) * kind.scale).astype(port.dtype)
    if port.dtype.kind != "f":
        return np.array([low, high, 0], port.dtype)
    reach = 2.0 ** np.ceil(np.log2(max(-float(low), float(high), 1e-3)))
    special = [0.0, -0.0, 1.0, -1.0, reach, -reach, 64 * reach, -64 * reach]
    return np.concatenate([special, *_steps(model, port, random, reach)]).astype(port.dtype)


def _steps(model: OnnxModel, port: Port, random: Frames, reach: float) -> list[Array]:
    """Neighbouring floats between which the first quantizer's output changes, found by bisection."""
    graph = model.graph
    first = next((node.outputs[0] for node in graph.nodes if node.op in STEP_OPS), None)
    if first is None:
        return []

    def levels(points: Array) -> Array:
        others = {name: np.repeat(array[:1], len(points), 0) for name, array in random.items()}
        return evaluate(graph, others | {port.name: _full(points, port)}, [first])[first].reshape(len(points), -1)

    grid = np.linspace(-reach, reach, _INTERVALS + 1).astype(port.dtype)
    at_grid = levels(grid)
    changes = (at_grid[:-1] != at_grid[1:]).any(1)
    below, above, start = grid[:-1][changes], grid[1:][changes], at_grid[:-1][changes]
    # A step at zero would take a thousand halvings; the smallest of these is near enough.
    for _ in range(np.finfo(port.dtype).nmant + 8 if changes.any() else 0):
        middle = (below + above) / 2
        same = (levels(middle) == start).all(1)
        below, above = np.where(same, middle, below), np.where(same, above, middle)
    return [below, above]
