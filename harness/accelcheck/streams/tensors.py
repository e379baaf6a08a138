"""A model tensor's integers as a link carries them, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck.errors import BadInput
from accelcheck.ir.graph import Graph
from accelcheck.streams.graph import Link, StreamGraph
from accelcheck.streams.packing import in_stream_order, in_tensor_order

Sent = Mapping[str, NDArray[Any]]
"""By link name, a row of integers for each frame, in the order that the link carries them."""


def tensor_of(link: Link) -> str:
    assert link.stream.tensor is not None
    return link.stream.tensor


def edge_tensors(design: StreamGraph) -> tuple[list[str], list[str]]:
    """The model's tensors at which the design starts, and those at which it ends."""
    return [tensor_of(link) for link in design.inputs], [tensor_of(link) for link in design.outputs]


def _shifted(model: Graph, link: Link, codes: NDArray[Any], sign: int) -> NDArray[Any]:
    quantized = model.tensors[tensor_of(link)].quantized
    if not link.stream.with_zero_point or quantized is None:
        return codes
    return (codes + sign * quantized.zero_point.astype(np.int64)).reshape(codes.shape)


def onto_link(model: Graph, link: Link, codes: NDArray[Any], clip: bool = False) -> NDArray[Any]:
    """Integers that the link cannot carry are refused, or with `clip` moved to the nearest that it can."""
    kind, codes = link.stream.dtype, _shifted(model, link, codes, 1)
    if clip:
        codes = np.where(codes < 0, -1, 1) if kind.bipolar else codes.clip(kind.min, kind.max)
    if codes.min() < kind.min or codes.max() > kind.max or (kind.bipolar and not codes.all()):
        span = f"{codes.min()} to {codes.max()}"
        raise BadInput(f"{link.name} carries {kind.name}, but {link.stream.tensor!r} holds integers from {span}")
    return in_stream_order(codes, link.stream)


def off_links(model: Graph, links: Iterable[Link], received: Sent) -> dict[str, NDArray[Any]]:
    """The integers of the model's tensors, from those of the links that carry them."""
    tensors = {}
    for link in links:
        if link.name in received and link.stream.tensor:
            codes = in_tensor_order(received[link.name], link.stream, model.tensors[tensor_of(link)].frame_shape)
            tensors[tensor_of(link)] = _shifted(model, link, codes, -1)
    return tensors
