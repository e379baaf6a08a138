"""A TFLite model. Its golden outputs come from LiteRT's reference kernels."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck import BadInput, CompilerFailure, Unsupported
from accelcheck.ir import Comparison, Frames, Port, Tolerance, compare_arrays
from accelcheck.models import Model
from accelcheck.stimulus import Box, mixed_in, patterns
from accelcheck_tflite.graph import Damaged, Graph, Tensor, parse
from accelcheck_tflite.runtime import worker
from accelcheck_tflite.work import terms_per_sum

NPU_OPERATOR = "ethos-u"
MAX_MODEL_BYTES = (1 << 31) - 1
MAX_TENSOR_ELEMENTS = 1 << 28
_ELEMENTS_A_CALL = 1 << 22


class TfliteModel(Model):
    """`source` is called on first use, so that collecting many cases builds no model."""

    def __init__(self, name: str, source: Callable[[], bytes], path: Path | None = None) -> None:
        self.name, self.source, self.path = name, source, path

    @property
    def content(self) -> bytes:
        return _prepared(self)[0]

    @property
    def graphs(self) -> list[Graph]:
        return _prepared(self)[1]

    @property
    def inputs(self) -> list[Port]:
        return self._ports(self.graphs[0].inputs)

    @property
    def outputs(self) -> list[Port]:
        return self._ports(self.graphs[0].outputs)

    def _ports(self, tensors: Sequence[Tensor]) -> list[Port]:
        ports, names = [], [each.name for each in tensors]
        for position, tensor in enumerate(tensors):
            if tensor.dtype is None or not tensor.elements:
                raise Unsupported(f"{self.name}: {tensor.name!r} is {tensor.type} {tensor.shape}, which no array holds")
            name = tensor.name if tensor.name and names.count(tensor.name) == 1 else f"{tensor.name}:{position}"
            batched = len(tensor.shape) > 1 and tensor.shape[0] == 1
            ports.append(Port(name, tensor.shape[batched:], tensor.dtype))
        return ports

    def run(self, frames: Frames, *, reference: bool) -> Frames:
        """In the reference kernels, or else in XNNPACK. Raises CompilerFailure if LiteRT fails.

        A model with variables starts afresh, and carries them from frame to frame, as it does on a device.
        """
        inputs, outputs = self.inputs, self.outputs
        step = max(1, _ELEMENTS_A_CALL // sum(math.prod(port.frame_shape) for port in inputs))
        parts = [
            worker().call(
                "run",
                model=self.content,
                inputs=[frames[port.name][first : first + step] for port in inputs],
                reference=reference,
                resume=first > 0,
            )
            for first in range(0, len(frames[inputs[0].name]), step)
        ]
        results = zip(outputs, map(np.concatenate, zip(*parts, strict=True)), strict=True)
        return {port.name: _as_frames(array, port) for port, array in results}

    def evaluate(self, frames: Frames) -> Frames:
        try:
            return self.run(frames, reference=True)
        except CompilerFailure as error:
            cause = str(error).partition("\n  File ")[0]
            raise Unsupported(f"{self.path or self.name} does not run in LiteRT's reference kernels: {cause}") from None

    def stimulus(self, count: int, rng: np.random.Generator) -> Frames:
        return {port.name: _frames(port, count, rng) for port in self.inputs}

    def compare(
        self,
        frames: Frames,
        expected: Frames,
        observed: Frames,
        tolerance: Tolerance | None = None,
        taps: Callable[[Frames], Frames] | None = None,
    ) -> Comparison:
        return compare_arrays(observed, expected, tolerance or self._float_tolerance(expected))

    def _float_tolerance(self, expected: Frames) -> Tolerance:
        """One rounding for each term of each layer's sums, at the size of the largest output."""
        operators = [each for each in self.graphs[0].operators if each.outputs and each.outputs[0].type[:5] == "FLOAT"]
        roundings = sum(terms_per_sum(each) + 4 for each in operators)
        floats = [array for array in expected.values() if array.dtype.kind == "f"]
        steps = [np.finfo(each.dtype).eps * np.abs(each[np.isfinite(each)]).max(initial=0) for each in floats]
        return Tolerance(atol=roundings * float(max(steps, default=0)))


def _as_frames(array: NDArray[Any], port: Port) -> NDArray[Any]:
    """A tensor whose shape is known only at run time keeps the one that it came out with."""
    return array[:, 0] if array.ndim == len(port.frame_shape) + 2 and array.shape[1] == 1 else array


def _frames(port: Port, count: int, rng: np.random.Generator) -> NDArray[Any]:
    """Random frames, and in turn with them each type's extremes, impulses and patterns."""
    shape, is_float = (count, *port.frame_shape), port.dtype.kind == "f"
    if is_float:
        low, high, frames = -1, 1, rng.random(shape, np.float32) * 2 - 1
    else:
        # Wider integers are indices more often than data, and 0 and 1 are in range of any table.
        is_data = port.dtype.kind != "b" and port.dtype.itemsize <= 2
        low, high = (np.iinfo(port.dtype).min, np.iinfo(port.dtype).max) if is_data else (0, 1)
        frames = rng.integers(low, high, shape, port.dtype if is_data else np.uint8, endpoint=True)
    box = Box.around((np.full(shape[1:], low), np.full(shape[1:], high)), None if is_float else np.ones(()))
    return mixed_in(frames.astype(port.dtype, copy=False), patterns(box, port.frame_shape, rng))


# pytest keeps every case's parameters to the end, so the weights live here, not on the model.
@lru_cache(maxsize=4)
def _prepared(model: TfliteModel) -> tuple[bytes, list[Graph]]:
    content = model.source()
    return content, parse(content)


def read_tflite(path: Path) -> TfliteModel:
    model = read_any_tflite(path)
    if any(each.kind == NPU_OPERATOR for graph in model.graphs for each in graph.operators):
        raise Unsupported(f"{path} is already compiled by Vela; give its source, or check it with `accelcheck stream`")
    return model


def read_any_tflite(path: Path) -> TfliteModel:
    """Also one that Vela wrote, which LiteRT can read but not run."""
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise Damaged("it is larger than the limit of 2 GiB")
        content = path.read_bytes()
        model = TfliteModel(path.stem, lambda: content, path)
        if content[4:8] == b"TFL3":
            _verify(content)
        _check_graphs(model.graphs)
    except OSError as error:
        raise BadInput(f"unable to read {path}: {error.strerror}") from None
    except Damaged as error:
        raise BadInput(f"unable to read {path}: {error}") from None
    return model


def _verify(content: bytes) -> None:
    try:
        worker().call("check", model=content)
    except CompilerFailure as error:
        cause = str(error).partition("\n")[0].removeprefix("litert raised ValueError: ")
        raise Damaged(f"it is damaged or cut short (LiteRT: {cause})") from None


def _check_graphs(graphs: Sequence[Graph]) -> None:
    if not graphs[0].inputs or not graphs[0].outputs:
        raise Damaged("its graph has no input or no output")
    for graph in graphs:
        for tensor in graph.tensors:
            if min(tensor.shape, default=0) < 0 or tensor.elements > MAX_TENSOR_ELEMENTS:
                limit = f"sizes are from 0, and the limit is {MAX_TENSOR_ELEMENTS:,} elements"
                raise Damaged(f"the tensor {tensor.name!r} has shape {tensor.shape}; {limit}")
