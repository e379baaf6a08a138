"""Arrays of frames as users give them, checked against what a model or design takes."""

import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput, unknown
from accelcheck.ir.values import float_info, is_float

Frames = Mapping[str, NDArray[Any]]
"""Arrays by tensor name, with one frame for each index of the first axis."""


@dataclass(frozen=True)
class Port:
    """An input or output."""

    name: str
    frame_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    values: DataType | None = None
    """The values that it may hold, where that is narrower than `dtype`."""
    takes_non_finite: bool = False
    """Whether given frames may hold NaN and infinity."""


@dataclass(frozen=True)
class Integers:
    """The integers of the tensors at the edges of a part of a model, as a device took and gave them."""

    fed: Frames
    observed: Frames
    taps: Callable[[NDArray[np.intp]], Frames] | None = None
    """Given frame numbers, the integers of inner tensors in those frames."""


def frame_count(frames: Frames) -> int:
    return len(next(iter(frames.values())))


def leading(frames: Frames, count: int) -> Frames:
    return {name: array[:count] for name, array in frames.items()}


def copied(frames: Frames) -> Frames:
    return {name: np.array(array) for name, array in frames.items()}


def _read_tensor(path: Path) -> NDArray[Any]:
    """One tensor of ONNX's test data."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        tensor = onnx.load_tensor(path, format="protobuf")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise BadInput(f"unable to read {path}: its values are in another file")
        return onnx.numpy_helper.to_array(tensor).copy()
    except DecodeError, ValueError, TypeError, KeyError:
        raise BadInput(f"unable to read {path}: it is not a whole ONNX tensor") from None


def read_arrays(path: Path) -> NDArray[Any] | dict[str, NDArray[Any]]:
    try:
        if path.suffix.lower() == ".pb":
            return _read_tensor(path)
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise BadInput(f"unable to read {path}: {error.strerror or error}") from None
    except BadInput:
        raise
    except MemoryError as error:
        raise BadInput(f"unable to read {path}: it does not fit in memory. {error}") from None
    except Exception as error:  # zipfile, zlib and the parser of the header each have kinds of their own.
        if "'<f1'" in str(error):
            raise BadInput(f"unable to read {path}: numpy cannot read float8_e5m2 back; save it as float32") from None
        raise BadInput(f"unable to read {path}: it is not a whole .npy or .npz file of numbers") from None


def write_arrays(path: Path, arrays: Frames) -> None:
    """An .npz file. np.savez would take a tensor named `file` or `allow_pickle` for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, storable(array), allow_pickle=False)


def storable(array: NDArray[Any]) -> NDArray[Any]:
    """numpy's files cannot name bfloat16, float8 or int4, so these go into a type that holds all their values."""
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.float32 if is_float(array.dtype) else np.int8)


def _is_raw(dtype: np.dtype[Any]) -> bool:
    """The bare bytes that np.save makes of such a type."""
    return issubclass(dtype.type, np.void) and dtype.names is None and dtype.itemsize <= 2


def by_name(given: Any, names: Sequence[str], what: str) -> tuple[dict[str, NDArray[Any]], str]:
    """Arrays for `names` from an array, a dict or a file, and how messages should call their source."""
    if isinstance(given, str | Path) and Path(given).is_dir():
        # ONNX's test data goes by order; the names in it are often missing.
        stem = "input" if "input" in what else "output"
        given, what = {name: read_arrays(Path(given, f"{stem}_{i}.pb")) for i, name in enumerate(names)}, str(given)
    elif isinstance(given, str | Path):
        given, what = read_arrays(Path(given)), str(given)
    if not isinstance(given, Mapping) or len(given) == len(names) == 1:
        if len(names) != 1:
            raise BadInput(f"{what}: give an array for each of {', '.join(names)}, in a dict or an .npz file")
        given = {names[0]: next(iter(given.values())) if isinstance(given, Mapping) else given}
    for name in given:
        if name not in names:
            raise BadInput(f"{what}: {unknown('array', name, names)}")
    arrays = {}
    for name in names:
        if name not in given:
            raise BadInput(f"{what}: there is no array named {name!r}")
        arrays[name] = array = np.asarray(given[name])
        # ml_dtypes' numbers are of the kind V, and so are records.
        if array.dtype.kind not in "fiubV" or (issubclass(array.dtype.type, np.void) and not _is_raw(array.dtype)):
            raise BadInput(f"{what}: {name!r} holds {array.dtype}, not real numbers")
        if array.ndim == 0 or len(array) == 0:
            raise BadInput(f"{what}: {name!r} has shape {array.shape}, which holds no frame")
    if len({len(array) for array in arrays.values()}) > 1:
        raise BadInput(f"{what}: the arrays differ in their number of frames")
    return arrays, what


def as_frames(given: Any, ports: Sequence[Port], what: str) -> dict[str, NDArray[Any]]:
    arrays, what = by_name(given, [port.name for port in ports], what)
    return {port.name: converted(shaped(arrays[port.name], port, what), port, what) for port in ports}


def shaped(array: NDArray[Any], port: Port, what: str) -> NDArray[Any]:
    """Frames may be flattened, or have more or fewer axes of length 1. Any other shape could be a wrong layout."""
    if _is_raw(array.dtype):
        if port.dtype.kind != "V" or port.dtype.itemsize != array.dtype.itemsize:
            raise BadInput(f"{what}: {port.name!r} holds bare bytes, not real numbers; save it as float32")
        array = array.view(port.dtype)
    given, wanted = ([size for size in shape if size != 1] for shape in (array.shape[1:], port.frame_shape))
    if given not in (wanted, [math.prod(wanted)]):
        needed = ", ".join(["frames", *map(str, port.frame_shape)])
        raise BadInput(f"{what}: shape {array.shape} does not fit {port.name!r}, which needs ({needed})")
    return array.reshape(len(array), *port.frame_shape)


def converted(array: NDArray[Any], port: Port, what: str) -> NDArray[Any]:
    def refuse(wrong: NDArray[np.bool_], reason: str) -> None:
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0])
            raise BadInput(f"{what}: frame {at[0]} holds {array[at]}, {reason}")

    array = array if array.dtype == port.dtype else storable(array)
    with np.errstate(all="ignore"):
        result = array.astype(port.dtype, copy=False)
    is_finite = np.isfinite(storable(array))
    if port.values or not (port.takes_non_finite and is_float(port.dtype)):
        refuse(~is_finite, f"but {port.name!r} takes only finite numbers here")
    if result is not array and is_float(port.dtype):
        kept, limits = storable(result), float_info(port.dtype)
        # The narrowest types have no infinity, or no NaN either, and saturate.
        overflows = ~np.isfinite(kept) | (
            np.abs(array.astype(np.float64)) / (1 + float(limits.eps) / 2) > float(limits.max)
        )
        is_lost = np.where(is_finite, overflows, (kept != array) & ~(np.isnan(kept) & np.isnan(array)))
        refuse(is_lost, f"which {port.name!r} ({port.dtype}) cannot hold")
    elif result is not array:
        refuse(
            storable(result) != array,
            f"which is not a value of {port.name!r} ({port.values.name if port.values else port.dtype})",
        )
    if kind := port.values:
        codes = result if kind.scale == 1 else result / kind.scale
        wrong = (codes < kind.min) | (codes > kind.max) | (codes % 1 != 0) | (kind.bipolar & (codes == 0))
        refuse(wrong, f"which is not a value of {port.name!r} ({kind.name})")
    return result


def random_values(port: Port, count: int, rng: np.random.Generator) -> NDArray[Any]:
    """Uniform frames over the port's `values`."""
    kind, shape = port.values, (count, *port.frame_shape)
    assert kind is not None
    if kind.bipolar:
        return (rng.integers(0, 2, shape, np.int8) * 2 - 1).astype(port.dtype)
    codes = rng.integers(kind.min, kind.max, shape, np.int64 if kind.signed else np.uint64, endpoint=True)
    return (codes if kind.scale == 1 else codes * kind.scale).astype(port.dtype)
