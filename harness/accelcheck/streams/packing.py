"""Frames of integers to beats, and back. A beat is a row of 64-bit words, low word first."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck.streams.graph import Stream

Words = NDArray[np.uint64]


def words_for(bits: int) -> int:
    return (bits + 63) // 64


def put_field(words: Words, offset: int, bits: int, values: NDArray[Any]) -> None:
    """Write a field of at most 64 bits, which must still be zero, in every beat."""
    field = values.astype(np.uint64) & np.uint64((1 << bits) - 1)
    index, shift = divmod(offset, 64)
    words[:, index] |= field << np.uint64(shift)
    if shift + bits > 64:
        words[:, index + 1] |= field >> np.uint64(64 - shift)


def get_field(words: Words, offset: int, bits: int) -> Words:
    index, shift = divmod(offset, 64)
    field = words[:, index] >> np.uint64(shift)
    if shift + bits > 64:
        field |= words[:, index + 1] << np.uint64(64 - shift)
    return field & np.uint64((1 << bits) - 1)


def pack(frames: NDArray[Any], stream: Stream, width: int = 0) -> Words:
    """`frames` holds each frame's integers in the order that they are sent. `width` pads the beats."""
    flat = frames.reshape(len(frames), stream.elements)
    if stream.dtype.bipolar:
        flat = flat > 0
    if spare := stream.beats * stream.lanes - stream.elements:
        flat = np.pad(flat, [(0, 0), (0, spare)])
    lanes, bits = flat.reshape(-1, stream.lanes), stream.dtype.bits
    words = np.zeros((len(lanes), words_for(max(width, stream.bits))), np.uint64)
    for lane in range(stream.lanes):
        put_field(words, lane * bits, bits, lanes[:, lane])
    return words


def unpack(words: Words, stream: Stream) -> NDArray[Any]:
    """The integers of each whole frame in `words`, in the order that they were sent."""
    frames, kind = len(words) // stream.beats, stream.dtype
    words = words[: frames * stream.beats]
    lanes = np.empty((len(words), stream.lanes), np.min_scalar_type(kind.min if kind.signed else kind.max))
    for lane in range(stream.lanes):
        field = get_field(words, lane * kind.bits, kind.bits)
        if kind.bipolar:
            lanes[:, lane] = field.view(np.int64) * 2 - 1
        elif kind.signed:
            lanes[:, lane] = (field << np.uint64(64 - kind.bits)).view(np.int64) >> (64 - kind.bits)
        else:
            lanes[:, lane] = field
    return lanes.reshape(frames, stream.beats * stream.lanes)[:, : stream.elements]


def in_stream_order(frames: NDArray[Any], stream: Stream) -> NDArray[Any]:
    moved = frames.transpose(0, *(axis + 1 for axis in stream.axes)) if stream.axes else frames
    return moved.reshape(len(frames), stream.elements)


def in_tensor_order(frames: NDArray[Any], stream: Stream, frame_shape: tuple[int, ...]) -> NDArray[Any]:
    axes = stream.axes or range(len(frame_shape))
    sent = frames.reshape(len(frames), *(frame_shape[axis] for axis in axes))
    return sent.transpose(0, *(np.argsort(axes) + 1))
