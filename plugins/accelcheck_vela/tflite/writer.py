"""Writes TFLite files without TensorFlow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from accelcheck_tflite.runtime import schema

_LAST_OLD_CODE = 127


def pack(model: Any) -> bytes:
    import flatbuffers

    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class Writer:
    """One graph. Tensors are known by their numbers.

    >>> writer = Writer()
    >>> x = writer.input("x", (1, 8), np.int8, scale=0.1)
    >>> y = writer.operator("RELU", [x], writer.tensor("y", (1, 8), np.int8, scale=0.1))
    >>> content = writer.finish([y])
    """

    def __init__(self) -> None:
        self._graph = schema().SubGraphT(tensors=[], inputs=[], operators=[], name="main")
        self._model = schema().ModelT(
            version=3, operatorCodes=[], subgraphs=[self._graph], buffers=[schema().BufferT()]
        )
        self._codes: dict[str, int] = {}

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        dtype: DTypeLike,
        scale: ArrayLike | None = None,
        zero_point: int = 0,
        axis: int = 0,
    ) -> int:
        """A vector of scales lies along `axis`."""
        tensor = schema().TensorT(list(shape), getattr(schema().TensorType, np.dtype(dtype).name.upper()), name=name)
        if scale is not None:
            scales = np.ravel(np.asarray(scale, np.float32))
            tensor.quantization = schema().QuantizationParametersT(
                scale=scales, zeroPoint=np.full(len(scales), zero_point, np.int64), quantizedDimension=axis
            )
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def input(self, name: str, shape: Sequence[int], dtype: DTypeLike, **quantization: Any) -> int:
        self._graph.inputs.append(number := self.tensor(name, shape, dtype, **quantization))
        return number

    def constant(self, name: str, values: NDArray[Any], **quantization: Any) -> int:
        number = self.tensor(name, values.shape, values.dtype, **quantization)
        self._graph.tensors[number].buffer = len(self._model.buffers)
        self._model.buffers.append(schema().BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        return number

    def operator(self, kind: str, inputs: Sequence[int], output: int, options: str = "", /, **values: Any) -> int:
        """Returns `output`. `options` names a table of the schema, such as Conv2DOptions, and `values` its fields."""
        if kind not in self._codes:
            self._codes[kind], code = len(self._codes), getattr(schema().BuiltinOperator, kind)
            self._model.operatorCodes.append(schema().OperatorCodeT(min(code, _LAST_OLD_CODE), builtinCode=code))
        operator = schema().OperatorT(self._codes[kind], list(inputs), [output])
        if options:
            operator.builtinOptionsType = getattr(schema().BuiltinOptions, options)
            operator.builtinOptions = getattr(schema(), f"{options}T")(**values)
        self._graph.operators.append(operator)
        return output

    def finish(self, outputs: Sequence[int]) -> bytes:
        self._graph.outputs = list(outputs)
        return pack(self._model)
