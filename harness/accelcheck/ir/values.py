"""The values that flow through a graph: plain arrays, or integers with a scale."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Quantized:
    """The exact value `codes * scale`. Codes are whole numbers, kept as floats so that BLAS can sum them."""

    codes: Array
    scale: Array
    low: int
    high: int
    """Bounds on the codes for any input."""
    zero_point: Array = field(default_factory=lambda: np.zeros(()))
    """Already taken out of `codes`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def peak(self) -> int:
        return max(-self.low, self.high)

    @cached_property
    def real(self) -> Array:
        return np.asarray(np.multiply(self.codes, self.scale, dtype=np.float64))


Value = Array | Quantized


def real(value: Value) -> Array:
    return value.real if isinstance(value, Quantized) else value


def is_float(dtype: np.dtype[Any]) -> bool:
    """bfloat16 and the floats of 8 bits and fewer too, whose `kind` does not say so."""
    return dtype.kind == "f" or (dtype.kind == "V" and "float" in dtype.name)


def float_info(dtype: np.dtype[Any]) -> Any:
    """As `np.finfo`, for every type that `is_float`."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def code_type(peak: int) -> type[np.generic]:
    """The fastest type whose sums are exact up to `peak`."""
    if peak <= 1 << 24:
        return np.float32
    return np.float64 if peak <= 1 << 53 else np.int64


def is_whole(array: Array) -> bool:
    return bool((np.isfinite(array) & (array == np.rint(array))).all())


def compact(array: Array) -> Array:
    """`array` with each axis along which it does not vary cut to length 1."""
    for axis, size in enumerate(array.shape):
        if size > 1 and (array == (first := array.take([0], axis))).all():
            array = first
    return array


def aligned(array: Array, rank: int) -> Array:
    """`array` with leading axes added, as broadcasting would."""
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def along(array: Array, axis: int, rank: int) -> Array:
    """A scalar or vector, shaped to broadcast along one axis."""
    return array.reshape(()) if array.size == 1 else array.reshape((-1,) + (1,) * (rank - 1 - axis % rank))
