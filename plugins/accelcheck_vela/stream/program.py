"""One command stream, with the memory that the model gives it and the layers that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from accelcheck_vela.stream.spans import Span


@dataclass(frozen=True)
class SourceOperator:
    """An operator of the source model, or one of its inputs."""

    number: int
    label: str
    sources: frozenset[int] = frozenset()
    """The layers whose results its operations may read, itself included."""
    fully_used: bool = False
    """Whether later layers read all of its result, as they do unless one slices it or strides over it."""
    starts_at_origin: bool = False
    """Whether its first kernel reads from the first element of a tensor, as an unsliced convolution's does."""


@dataclass(frozen=True)
class Buffer:
    """A tensor that the runtime keeps in the arena."""

    name: str
    span: Span
    layer: SourceOperator | None = None
    """What produced it, where that is known."""
    writers: frozenset[int] | None = None
    """The layers whose operations may write it."""


@dataclass(frozen=True)
class Program:
    payload: bytes
    """The driver's header and the commands."""
    sizes: Mapping[int, int]
    """The bytes of each region."""
    inputs: tuple[Buffer, ...] = ()
    outputs: tuple[Buffer, ...] = ()
    kept: tuple[Buffer, ...] = ()
    """Tensors from before the stream that something after it still needs."""
    from_cpu: tuple[Buffer, ...] = ()
    """What the CPU has written since the stream before this one, in order."""
    layers: Mapping[int, SourceOperator] = field(default_factory=dict)
    """By the offset of an operation's command."""
