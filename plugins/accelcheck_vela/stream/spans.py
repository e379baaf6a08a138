"""Strided sets of bytes, and whether they meet."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

CONSTANTS, ARENA, CACHE = 0, 1, 2
SHRAM = -1
"""The NPU's own buffer memory, which holds the lookup tables. It has no region number."""

_ANCHOR = np.zeros(1, np.uint8)
_MOST_WORK = 100_000


def region_name(region: int) -> str:
    return "SHRAM" if region == SHRAM else f"region {region}"


class Span:
    """Runs of `length` bytes from `start`, repeated along each of `axes`: a count and a stride, outermost first."""

    __slots__ = ("axes", "high", "length", "low", "region", "start")

    def __init__(self, region: int, start: int, length: int, axes: Iterable[tuple[int, int]] = ()) -> None:
        self.region, self.start, self.length = region, start, length
        self.axes = [axis for axis in axes if axis[0] > 1]
        while self.axes and self.axes[-1][1] == self.length:
            self.length *= self.axes.pop()[0]
        self.low, self.high = start, start + self.length
        for count, stride in self.axes:
            if stride < 0:
                self.low += (count - 1) * stride
            else:
                self.high += (count - 1) * stride

    def __str__(self) -> str:
        return f"{region_name(self.region)} {self.low:#x}..{self.high:#x}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Span) and all(getattr(self, name) == getattr(other, name) for name in self.__slots__)

    @property
    def size(self) -> int:
        return self.length * math.prod(count for count, _ in self.axes)

    def view(self, memory: NDArray[Any]) -> NDArray[Any]:
        """These bytes' entries in an array that has one for each byte of the region."""
        if not self.axes:
            return memory[self.start : self.high]
        step = memory.itemsize
        shape, strides = zip(*self.axes, (self.length, 1), strict=True)
        return np.ndarray(shape, memory.dtype, memory, self.start * step, [each * step for each in strides])

    def address(self, index: int) -> int:
        """The address of an entry of the flattened `view`."""
        address = self.start
        for count, stride in reversed([*self.axes, (self.length, 1)]):
            index, position = divmod(index, count)
            address += position * stride
        return address

    def meets(self, other: Span) -> bool:
        if self.region != other.region or self.low >= other.high or other.low >= self.high:
            return False
        if not self.axes and not other.axes:
            return True
        try:
            return bool(np.shares_memory(self._outline(), other._outline(), max_work=_MOST_WORK))
        except np.exceptions.TooHardError:
            return True

    def _outline(self) -> NDArray[Any]:
        # numpy solves the overlap of two strided arrays exactly, from their addresses. Nothing reads this one.
        shape, strides = zip((2, self.start), *self.axes, (self.length, 1), strict=True)
        return as_strided(_ANCHOR, shape, strides, writeable=False)[1]

    def without_repeats(self) -> Span:
        """The same bytes, less the axes of stride 0, with which a compiler broadcasts."""
        axes = [axis for axis in self.axes if axis[1]]
        return self if axes == self.axes else Span(self.region, self.start, self.length, axes)

    def meets_itself(self) -> bool:
        reach = self.length
        for stride, count in sorted((abs(stride), count) for count, stride in self.axes):
            if stride < reach:
                break
            reach += (count - 1) * stride
        else:
            return False
        if self.size > self.high - self.low:
            return True
        touched = np.zeros(self.high - self.low, np.bool_)
        Span(self.region, self.start - self.low, self.length, self.axes).view(touched)[...] = True
        return int(np.count_nonzero(touched)) < self.size


def first_meeting(these: Iterable[Span], those: Sequence[Span]) -> tuple[Span, Span] | None:
    return next(((one, other) for one in these for other in those if one.meets(other)), None)
