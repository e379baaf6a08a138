"""Between frames and calls. A call takes each tensor in the model's own shape, which may hold several frames."""

import numpy as np

from accelcheck.errors import CompilerFailure
from accelcheck.ir.frames import Frames
from accelcheck.ir.graph import Graph
from accelcheck.ir.values import Array


def as_calls(graph: Graph, frames: Frames) -> dict[str, Array]:
    """Arrays whose first axis counts calls. A last batch that is not full repeats the first frames."""
    calls = {}
    for name, array in frames.items():
        shape = graph.tensors[name].shape
        if graph.rowwise and len(array) % shape[0]:
            array = np.resize(array, (len(array) + -len(array) % shape[0], *array.shape[1:]))
        calls[name] = array.reshape(len(array) // shape[0] if graph.rowwise else len(array), *shape)
    return calls


def from_calls(graph: Graph, calls: Frames, count: int) -> dict[str, Array]:
    """The first `count` frames. A wrong shape stays wrong, for the comparison to report."""
    frames = {}
    for name, array in calls.items():
        tensor, shape = graph.tensors[name], array.shape[1:]
        if tensor.shape == tensor.frame_shape:
            frames[name] = array
        elif shape[:1] == tensor.shape[:1]:
            frames[name] = array.reshape(len(array) * shape[0], *shape[1:])[:count]
        elif array.shape != (count, *tensor.frame_shape):
            frames[name] = array
        else:
            raise CompilerFailure(f"{name!r} has shape {shape}, not {tensor.shape}")
    return frames
