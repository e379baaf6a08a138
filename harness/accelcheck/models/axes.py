"""The axes of a model's inputs that its file leaves open, and where their sizes come from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import onnx

from accelcheck.errors import BadInput, choose
from accelcheck.ir.frames import Frames

Dims = Mapping[str, int]
"""Sizes by the name of the axis."""
Shape = tuple[int, ...]

# Small first. A convolutional network may need a larger picture, and a table of positions a shorter sequence.
_DEFAULT_SIZES = (8, 16, 28, 32, 64, 128, 224, 256, 4, 2, 1)
_MOST_DEFAULT_ELEMENTS = 1 << 22
_NO_NAME = ("", "?", "-1", "None")


def parse_dims(given: Iterable[str]) -> dict[str, int]:
    """From the values of `--dim`."""
    dims: dict[str, int] = {}
    for text in (part for each in given for part in each.split(",") if part.strip()):
        name, _, size = (word.strip() for word in text.rpartition("="))
        if not name or not size.isdecimal() or len(size) > 18:
            raise BadInput(f"--dim takes NAME=SIZE, with a whole number, not {text.strip()!r:.60}")
        if dims.setdefault(name, int(size)) != int(size):
            raise BadInput(f"--dim gives {name!r} two sizes, {dims[name]} and {int(size)}")
    return dims


def spelled(dims: Dims) -> str:
    return ", ".join(f"{name}={size}" for name, size in dims.items())


def _zeros(info: onnx.ValueInfoProto) -> list[int]:
    dims = info.type.tensor_type.shape.dim
    return [axis for axis, dim in enumerate(dims) if dim.HasField("dim_value") and dim.dim_value == 0]


def _declared(info: onnx.ValueInfoProto, zero_is_size: bool) -> tuple[int | str, ...]:
    if not info.type.HasField("tensor_type"):
        raise BadInput(f"input {info.name!r} is not a tensor")
    if not info.type.tensor_type.HasField("shape"):
        raise BadInput(f"input {info.name!r} has no shape")
    axes: list[int | str] = []
    for axis, dim in enumerate(info.type.tensor_type.shape.dim):
        if dim.dim_value > 0 or (zero_is_size and axis in _zeros(info)):
            axes.append(dim.dim_value)
        else:
            axes.append(f"{info.name}:{axis}" if dim.dim_param in _NO_NAME else str(dim.dim_param))
    return tuple(axes)


@dataclass(frozen=True)
class Axes:
    declared: Mapping[str, tuple[int | str, ...]]
    """For each input, the size or the name of each axis. Axis 2 of `x` is called `x:2` if the file gives no name."""

    @classmethod
    def of(cls, inputs: Sequence[onnx.ValueInfoProto]) -> Axes:
        # Some exporters write 0 for an open axis. That must be meant where it would leave all inputs empty.
        zero_is_size = not all(map(_zeros, inputs))
        return cls({info.name: _declared(info, zero_is_size) for info in inputs})

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(axis for axes in self.declared.values() for axis in axes if isinstance(axis, str)))

    @cached_property
    def batches(self) -> set[str]:
        """The names that stand only for first axes, but not the time of an input such as [time, batch, features]."""
        others: set[int | str] = set()
        for axes in self.declared.values():
            has_later_batch = any("batch" in str(axis).lower() for axis in axes[1:])
            others.update(axes if has_later_batch else axes[1:])
        return set(self.names) - others

    def checked(self, dims: Dims) -> dict[str, int]:
        """With each name spelt as in the file."""
        for name, size in dims.items():
            if isinstance(size, bool) or not isinstance(size, int | np.integer) or size < 0:
                raise BadInput(f"the size of the axis {name!r} must be a whole number, 0 or more, not {size!r:.40}")
        return {choose("symbolic axis", name, self.names): int(size) for name, size in dims.items()}

    def shapes(self, sizes: Dims) -> dict[str, Shape]:
        return {
            name: tuple(sizes[axis] if isinstance(axis, str) else axis for axis in axes)
            for name, axes in self.declared.items()
        }

    def _terms(self, name: str) -> list[str]:
        """Of a name such as `past + sequence`, as the mask of a decoder has. Any other name has none."""
        terms = [term.strip() for term in name.split("+")]
        return terms if len(terms) > 1 and all(term in self.names or term.isdecimal() for term in terms) else []

    def _filled(self, known: Dims, default: int) -> dict[str, int]:
        sizes = {name: known.get(name, 1 if name in self.batches else default) for name in self.names}
        for name in self.names:
            if name not in known and (terms := self._terms(name)):
                sizes[name] = sum(sizes[term] if term in sizes else int(term) for term in terms)
        return sizes

    def candidates(self, known: Dims) -> Iterator[dict[str, int]]:
        """Sizes for every name, to be tried in turn. Those that are `known` stay."""
        first, *others = (self._filled(known, size) for size in _DEFAULT_SIZES)
        yield first
        for sizes in others:
            if sizes != first and sum(map(prod, self.shapes(sizes).values())) <= _MOST_DEFAULT_ELEMENTS:
                yield sizes

    def shown_by(self, frames: Frames, given: Dims, what: str) -> dict[str, int]:
        """The sizes that these frames have, beyond those `given`."""
        sizes, sources = dict(given), dict.fromkeys(given, "--dim")
        for name, array in frames.items():
            for axis, size in self._matched(name, array.shape, given, what):
                if sizes.setdefault(axis, size) != size:
                    both = f"{size} in {name!r}, of shape {array.shape}, but {sizes[axis]} in {sources[axis]}"
                    raise BadInput(f"{what}: the axis {axis!r} has the size {both}")
                sources.setdefault(axis, repr(name))
        return {name: size for name, size in self.fixed(sizes).items() if name not in given}

    def _matched(self, name: str, shape: Shape, given: Dims, what: str) -> list[tuple[str, int]]:
        """A frame is the whole input, or one row of it."""
        axes, frame = self.declared[name], shape[1:]
        if len(frame) == len(axes) - 1:
            first = axes[0]
            frame = (given.get(first, 1) if isinstance(first, str) else first, *frame)
        pairs = list(zip(axes, frame, strict=False))
        if len(frame) == len(axes) and all(isinstance(axis, str) or axis == size for axis, size in pairs):
            return [(axis, size) for axis, size in pairs if isinstance(axis, str)]
        if any(isinstance(axis, str) and axis not in given and axis not in self.batches for axis in axes):
            is_batch = axes[0] == 1 or axes[0] in self.batches
            needed = ", ".join(["frames", *map(str, axes[1:] if is_batch else axes)])
            raise BadInput(f"{what}: shape {shape} does not fit {name!r}, which needs ({needed})")
        return []

    def fixed(self, sizes: Dims) -> dict[str, int]:
        """Without a batch of 1, which is the default and stays open, as a frame is one row of any batch."""
        return {name: size for name, size in sizes.items() if size != 1 or name not in self.batches}

    def fix(self, graph: onnx.GraphProto, sizes: Dims) -> None:
        """Write the sizes into a graph."""
        fixed = self.fixed(sizes)
        for info in (*graph.input, *graph.value_info, *graph.output):
            for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                name = self.declared[info.name][axis] if info.name in self.declared else dim.dim_param
                if isinstance(name, str) and name in fixed:
                    dim.dim_value = fixed[name]
