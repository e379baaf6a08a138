"""The structure of a TFLite file, as plain values."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck_tflite.runtime import schema

_NUMPY_TYPES = {"BOOL", "FLOAT16", "FLOAT32", "FLOAT64", *(f"{u}INT{8 << n}" for u in ("", "U") for n in range(4))}


@cache
def _names(enumeration: str) -> dict[int, str]:
    return {value: name for name, value in vars(getattr(schema(), enumeration)).items() if name.isupper()}


class Damaged(Exception):
    """The bytes are no TFLite model."""


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    shape: tuple[int, ...]
    type: str
    """As the schema names it, such as INT8."""
    data: memoryview | None
    """Of a constant."""
    is_variable: bool
    arena_offset: int | None
    """Where a compiler placed it for TensorFlow Lite Micro."""
    quantization: Any
    """The schema's QuantizationParameters, or None."""

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return np.dtype(self.type.lower()) if self.type in _NUMPY_TYPES else None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> int:
        """In bytes; 0 for a type that numpy lacks."""
        return self.elements * self.dtype.itemsize if self.dtype is not None else 0

    def _scale(self) -> NDArray[Any] | None:
        if self.quantization is None or self.quantization.scale is None:
            return None
        axis = self.quantization.quantizedDimension
        return np.reshape(self.quantization.scale, [-1 if each == axis else 1 for each in range(len(self.shape))])

    def quantize(self, values: NDArray[Any]) -> NDArray[Any]:
        """Real values as this tensor holds them."""
        if (scale := self._scale()) is None:
            return values
        span = np.iinfo(self.type.lower())
        codes = np.rint(values / scale).astype(np.float64) + self.quantization.zeroPoint[0]
        return np.clip(codes, span.min, span.max).astype(self.dtype)

    def dequantize(self, codes: NDArray[Any]) -> NDArray[Any]:
        scale = self._scale()
        return codes if scale is None else (codes - self.quantization.zeroPoint[0]).astype(np.float32) * scale


@dataclass(frozen=True, eq=False)
class Operator:
    index: int
    kind: str
    """Such as CONV_2D, or a custom operator's own name."""
    inputs: tuple[Tensor, ...]
    """Without optional ones that are absent."""
    outputs: tuple[Tensor, ...]
    options: Any
    """The schema's table for this kind, or None."""

    @property
    def name(self) -> str:
        """Operators have no names, so tools use that of the first output."""
        return self.outputs[0].name if self.outputs else ""

    @property
    def node(self) -> str:
        return short_name(self.name) or f"operator {self.index}"

    @property
    def label(self) -> str:
        return f"{self.kind} {short_name(self.name)!r} (operator {self.index})"


def short_name(name: str) -> str:
    """TensorFlow's converter joins the names of all that it fused with semicolons."""
    return name.partition(";")[0]


@dataclass(frozen=True, eq=False)
class Graph:
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]

    @cached_property
    def producers(self) -> Mapping[Tensor, Operator]:
        return {tensor: each for each in self.operators for tensor in each.outputs}

    @cached_property
    def consumers(self) -> Mapping[Tensor, list[Operator]]:
        found: dict[Tensor, list[Operator]] = {tensor: [] for tensor in self.tensors}
        for operator in self.operators:
            for tensor in operator.inputs:
                found[tensor].append(operator)
        return found


def parse(content: bytes) -> list[Graph]:
    """Every subgraph; the first is the model itself. The file must be one that LiteRT or Vela has accepted."""
    if content[4:8] != b"TFL3":
        raise Damaged("it is not a TFLite model")
    try:
        model = schema().ModelT.InitFromPackedBuf(content, 0)
        buffers = [_data(each, content) for each in model.buffers or ()]
        offsets = iter(_arena_offsets(model, buffers))
        graphs = [_graph(model, each, buffers, offsets) for each in model.subgraphs]
    except struct.error, LookupError, TypeError, ValueError, OverflowError:
        raise Damaged("it is damaged or cut short") from None
    if not graphs:
        raise Damaged("it holds no graph")
    return graphs


def _data(buffer: Any, content: bytes) -> memoryview | None:
    # Large models keep their constants after the flatbuffer, and give an offset above 1.
    if buffer.offset > 1:
        return memoryview(content)[buffer.offset : buffer.offset + buffer.size]
    return None if buffer.data is None or not len(buffer.data) else memoryview(buffer.data)


def _arena_offsets(model: Any, buffers: list[memoryview | None]) -> list[int]:
    for entry in model.metadata or ():
        if entry.name == b"OfflineMemoryAllocation":
            # A version, a subgraph count and a tensor count come first.
            return np.frombuffer(buffers[entry.buffer] or b"", "<i4")[3:].tolist()
    return []


def _listed(numbers: Any) -> list[int]:
    return [] if numbers is None else [int(each) for each in numbers]


def _graph(model: Any, graph: Any, buffers: list[memoryview | None], offsets: Any) -> Graph:
    tensors = tuple(
        Tensor(
            index,
            (each.name or b"").decode(errors="replace"),
            tuple(_listed(each.shape)),
            _names("TensorType")[each.type],
            buffers[each.buffer] if each.buffer else None,
            bool(each.isVariable),
            offset if (offset := next(offsets, -1)) >= 0 else None,
            each.quantization,
        )
        for index, each in enumerate(graph.tensors or ())
    )

    def present(numbers: Any) -> tuple[Tensor, ...]:
        return tuple(tensors[number] for number in _listed(numbers) if number >= 0)

    operators = tuple(
        Operator(
            index,
            _kind(model.operatorCodes[each.opcodeIndex]),
            present(each.inputs),
            present(each.outputs),
            each.builtinOptions,
        )
        for index, each in enumerate(graph.operators or ())
    )
    return Graph(tensors, operators, present(graph.inputs), present(graph.outputs))


def _kind(code: Any) -> str:
    # Old files have only the 8-bit field, and new ones hold 127 there for any later operator.
    kind = _names("BuiltinOperator")[max(code.builtinCode, code.deprecatedBuiltinCode)]
    return code.customCode.decode(errors="replace") if kind == "CUSTOM" and code.customCode else kind
