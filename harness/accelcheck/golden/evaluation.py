"""Runs a graph, or a part of one, over many frames."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden import operators
from accelcheck.golden.cores import in_parallel
from accelcheck.golden.memory import reuse_freed_memory
from accelcheck.ir.frames import frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, code_type, real

# Tensors of about this many elements stay in the processor's cache, and bound the memory for any number of frames.
_CHUNK_ELEMENTS = 1 << 19


def chunks(graph: Graph, count: int, keeps_all: bool = False) -> Iterator[slice]:
    """`keeps_all` is for a caller that holds every tensor of a chunk at once."""
    reuse_freed_memory()
    sizes = [math.prod(tensor.frame_shape) for tensor in graph.tensors.values()]
    size = max(1, _CHUNK_ELEMENTS // max(1, *sizes, keeps_all * sum(sizes) // 8)) if graph.rowwise else 1
    return (slice(start, start + size) for start in range(0, count, size))


def fed(graph: Graph, name: str, frames: Array, as_codes: bool) -> Value:
    """Frames of one tensor, as the graph's nodes take them."""
    tensor = graph.tensors[name]
    frames = frames.reshape((len(frames), *tensor.frame_shape) if graph.rowwise else tensor.shape)
    if tensor.quantized is None:
        return frames.astype(tensor.dtype, copy=False)
    codes = frames if as_codes else np.rint(frames / tensor.quantized.scale)
    # A faulty device can give codes outside the tensor's range; they must not be rounded into it.
    peak = max(tensor.quantized.peak, int(np.abs(codes).max(initial=0)))
    return Quantized(codes.astype(code_type(peak)), tensor.quantized.scale, -peak, peak, tensor.quantized.zero_point)


def _check_shapes(graph: Graph, node: Node, values: Mapping[str, Value]) -> None:
    """The graph's shapes are those of one sample."""
    first = 1 if graph.rowwise else 0
    for name in node.outputs:
        found, sampled = values[name].shape, graph.tensors[name].shape
        if found[first:] != sampled[first:]:
            raise Unsupported(
                f"{node} gives the shape {sampled} or {found}; "
                "a shape that depends on the input's values is not supported"
            )


def evaluate(
    graph: Graph,
    feeds: Mapping[str, Array],
    wanted: Sequence[str],
    codes: Collection[str] = (),
    fed_codes: Collection[str] | None = None,
) -> dict[str, Array]:
    """Frames of the `wanted` tensors. Those named in `codes`, fed or wanted, are exchanged as their integers.

    `fed_codes` names the fed ones apart, for a tensor that goes in one way and comes out the other.
    """
    fed_codes = codes if fed_codes is None else fed_codes
    nodes = graph.between(feeds, wanted)
    count = frame_count(feeds)
    last_use = {name: node for node in nodes for name in node.inputs if name in graph.tensors and name not in wanted}
    tensors = {name: graph.tensors[name] for name in wanted}
    results = {
        name: np.empty((count, *tensor.frame_shape), tensor.code_dtype if name in codes else tensor.dtype)
        for name, tensor in tensors.items()
    }

    def work(chunk: slice) -> None:
        values = {name: fed(graph, name, frames[chunk], name in fed_codes) for name, frames in feeds.items()}
        for node in nodes:
            inputs = [values.get(name, graph.constants.get(name)) for name in node.inputs]
            try:
                values.update(zip(node.outputs, operators.apply(node, inputs), strict=True))
            except (ValueError, IndexError) as error:
                raise BadInput(f"{node} cannot take these frames ({error}); give inputs that suit it") from None
            _check_shapes(graph, node, values)
            for name in node.inputs:
                if last_use.get(name) is node:
                    values.pop(name, None)
        for name in tensors:
            value = values[name] if name in values else graph.constants[name]
            array = value.codes if name in codes and isinstance(value, Quantized) else real(value)
            results[name][chunk] = array.reshape(results[name][chunk].shape)

    in_parallel(graph, work, list(chunks(graph, count)))
    return results
