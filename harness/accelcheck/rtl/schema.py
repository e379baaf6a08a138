"""The keys of design.toml."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, StrictBool, StrictInt

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput
from accelcheck.support.userfiles import Schema, error_at


def _count(value: Any) -> int | str:
    if isinstance(value, str) or (type(value) is int and value >= 0):
        return value
    raise ValueError(f"give a whole number or the name of a parameter, not {value!r}")


def _scalar(value: Any) -> int | float | str:
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(f"give a number or a string, not {value!r}")


def _dtype(value: Any) -> DataType:
    try:
        return DataType.parse(str(value))
    except BadInput as error:
        raise ValueError(str(error)) from None


_Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]
Count = Annotated[int | str, PlainValidator(_count)]
Scalar = Annotated[int | float | str, PlainValidator(_scalar)]


class StreamKeys(Schema):
    dtype: Annotated[DataType, PlainValidator(_dtype)]
    lanes: Count | None = None
    padded: StrictBool = False
    elements: Count | None = None
    direction: Annotated[Literal["in", "out"], _Lowered] | None = None
    data: str | None = None
    valid: str | None = None
    ready: str | None = None
    last: str | None = None
    keep: str | None = None
    tensor: str | None = None
    layout: Annotated[Literal["nchw", "nhwc"], _Lowered] | None = None
    axes: tuple[StrictInt, ...] | None = None
    zero_point: StrictBool = True
    runs_ahead: StrictBool = False


class DesignKeys(Schema):
    top: str | None = None
    sources: Annotated[Names, Field(min_length=1)]
    include_folders: Names = ()
    defines: dict[str, Scalar] = Field(default_factory=dict)
    parameters: dict[str, Scalar] = Field(default_factory=dict)
    memories: Names = ()
    clock: Names | None = None
    reset: Names | None = None
    reset_active: Annotated[Literal["high", "low"], _Lowered] | None = None
    ties: dict[str, int] = Field(default_factory=dict)
    latency: Count | None = None
    cycles_per_frame: Count | None = None
    patience: Annotated[int, Field(gt=0, lt=1 << 62)] | None = None
    clock_ns: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    unwatched: Names = ()
    endless: Names = ()
    streams: dict[str, StreamKeys] = Field(default_factory=dict)


class Placed(BadInput):
    """An error that already names its file and line."""


@contextmanager
def about(path: Path, *keys: str) -> Iterator[None]:
    """Gives each BadInput that is raised within the line of these keys."""
    try:
        yield
    except Placed:
        raise
    except BadInput as error:
        raise Placed(str(error_at(path, keys, str(error)))) from None
