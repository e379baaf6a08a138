"""A tensor as the compiler sees it: integers on a wire, and the steps that would turn them into its real values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from accelcheck.ir import BIPOLAR, DataType
from accelcheck_dataflow.netlist import Label, Wire

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Step:
    """A function that is monotone in its first argument. Each constant is one value, or one for each element sent."""

    function: Callable[..., Array]
    constants: tuple[Array, ...] = ()


@dataclass(frozen=True, eq=False)
class Grid:
    """The values are `scale` times an integer from `low` to `high`."""

    scale: Array
    low: int
    high: int
    bipolar: bool = False

    @property
    def dtype(self) -> DataType:
        return BIPOLAR if self.bipolar else DataType.holding(self.low, self.high)


@dataclass(frozen=True, eq=False)
class Signal:
    """Steps are gathered, not built: whatever lies between two layers becomes one thresholding unit."""

    wire: Wire
    position: NDArray[np.int64]
    """Shaped like the tensor: where in the stream each element is."""
    steps: tuple[Step, ...]
    grid: Grid | None
    direct: bool
    """Whether the wire holds the grid's integers already."""
    label: Label | None = None
    """The model tensor that holds the grid's integers."""
    quantizer: str = ""
    """The node that made the grid."""

    @classmethod
    def of(cls, wire: Wire, position: NDArray[np.int64], scale: Array, label: Label | None = None) -> Self:
        grid = Grid(scale, wire.low, wire.high, wire.dtype.bipolar)
        return cls(replace(wire, label=label), position, (Step(np.multiply, (scale,)),), grid, True, label)

    def spread(self, constant: Array) -> Array:
        """A constant that broadcasts over the tensor, in the order of the stream."""
        return in_stream_order(constant, self.position)

    def then(self, function: Callable[..., Array], *constants: Array, grid: Grid | None = None) -> Self:
        step = Step(function, tuple(map(self.spread, constants)))
        return replace(self, steps=(*self.steps, step), grid=grid, direct=False, label=None)

    def scaled(self, function: Callable[..., Array], factor: Array) -> Self:
        """Multiplying or dividing leaves the integers as they are."""
        result = self.then(function, factor)
        if self.grid is None or not np.all(factor):
            return result
        grid = replace(self.grid, scale=function(self.grid.scale, self.spread(factor)))
        return replace(result, grid=grid, direct=self.direct, label=self.label)

    def values(self, integers: Array, pick: Callable[[Array], Array]) -> Array:
        """The real values for integers on the wire. `pick` shapes each constant to match them."""
        x = integers.astype(np.float64)
        with np.errstate(all="ignore"):
            for step in self.steps:
                x = step.function(x, *map(pick, step.constants))
        return x


def in_stream_order(constant: Array, position: NDArray[np.int64]) -> Array:
    values = np.asarray(constant, np.float64)
    if np.all(values == values.flat[0]):
        return values.ravel()[:1]
    flat = np.empty(position.size)
    flat[position] = values[0] if values.ndim == position.ndim and len(position) == 1 else values
    return flat


def in_rows(shape: tuple[int, ...]) -> NDArray[np.int64]:
    return np.arange(int(np.prod(shape))).reshape(shape)


def channels_last(shape: tuple[int, ...]) -> NDArray[np.int64]:
    return np.moveaxis(in_rows((shape[0], *shape[2:], shape[1])), -1, 1)


def axis_order(position: NDArray[np.int64]) -> tuple[int, ...] | None:
    """The order of axes in which the elements are sent, if there is one."""
    strides = [int(position.take(min(1, size - 1), axis).flat[0]) for axis, size in enumerate(position.shape)]
    axes = tuple(sorted(range(position.ndim), key=lambda axis: -strides[axis]))
    return axes if np.array_equal(position.transpose(axes).ravel(), np.arange(position.size)) else None
