"""ONNX and QONNX models."""

import copy
import math
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput
from accelcheck.golden.comparing import compare
from accelcheck.golden.evaluation import evaluate
from accelcheck.ir.comparison import Comparison, Tolerance, shape_mismatch
from accelcheck.ir.frames import Frames, Port
from accelcheck.ir.graph import Graph
from accelcheck.models.annotations import annotated_types
from accelcheck.models.base import Model
from accelcheck.models.importer import graph_inputs, import_graph, inlined
from accelcheck.stimulus.coverage import Coverage
from accelcheck.stimulus.inputs import mixed_frames
from accelcheck.stimulus.ranges import Ranges

MAX_MODEL_BYTES = 2 << 30
MAX_WEIGHTS = 500_000_000


class OnnxModel(Model):
    """`source` is called on first use, so that collecting many cases builds no model."""

    def __init__(
        self,
        name: str,
        source: Callable[[], onnx.ModelProto],
        path: Path | None = None,
        input_type: DataType | None = None,
    ) -> None:
        self.name, self.source, self.path, self.input_type = name, source, path, input_type
        self._original = self
        self._private_proto: onnx.ModelProto | None = None

    @property
    def proto(self) -> onnx.ModelProto:
        """The model as it was written. Copy it before changing it."""
        return _prepared(self)[0] if self._private_proto is None else self._private_proto

    @property
    def graph(self) -> Graph:
        return _prepared(self._original)[1]

    @property
    def inputs(self) -> list[Port]:
        types = _prepared(self._original)[2]
        return [self._port(name, types.get(name)) for name in self.graph.inputs]

    @property
    def outputs(self) -> list[Port]:
        return [self._port(name, None) for name in self.graph.outputs]

    def _port(self, name: str, values: DataType | None) -> Port:
        tensor = self.graph.tensors[name]
        return Port(name, tensor.frame_shape, tensor.dtype, values)

    def evaluate(self, frames: Frames) -> Frames:
        return evaluate(self.graph, frames, self.graph.outputs)

    def stimulus(self, count: int, rng: np.random.Generator) -> Frames:
        return mixed_frames(self.graph, self.inputs, count, rng)

    def compare(
        self,
        frames: Frames,
        expected: Frames,
        observed: Frames,
        tolerance: Tolerance | None = None,
        taps: Callable[[Frames], Frames] | None = None,
    ) -> Comparison:
        if mismatch := shape_mismatch(observed, expected):
            return mismatch

        def tapped(rows: NDArray[np.intp]) -> Frames:
            return taps({name: array[rows] for name, array in frames.items()}) if taps else {}

        outputs = {name: observed[name] for name in expected}
        return compare(self.graph, frames, expected, outputs, tolerance=tolerance, taps=tapped)

    def coverage(self, frames: Frames) -> Coverage:
        coverage = Coverage(Ranges(self.graph, self.inputs))
        coverage.add_inputs(frames)
        return coverage

    def private_copy(self) -> "OnnxModel":
        private = copy.copy(self)
        private._private_proto = copy.deepcopy(self.proto)
        return private

    def with_input_type(self, dtype: DataType) -> "OnnxModel":
        return type(self)(self.name, self.source, self.path, dtype)


# pytest keeps every case's parameters to the end, so the weights live here, not on the model.
@lru_cache(maxsize=4)
def _prepared(model: OnnxModel) -> tuple[onnx.ModelProto, Graph, dict[str, DataType]]:
    proto = model.source()
    try:
        types = _input_types(proto, model.input_type)
        return proto, import_graph(inlined(proto), types), types
    except BadInput as error:
        raise type(error)(f"{model.path or model.name}: {error}") from None
    except (ValueError, TypeError, KeyError) as error:
        raise BadInput(f"{model.path or model.name}: not a valid ONNX model: {error}") from None


def _input_types(proto: onnx.ModelProto, given: DataType | None) -> dict[str, DataType]:
    names = [each.name for each in graph_inputs(proto)]
    if given:
        return dict.fromkeys(names, given)
    return {name: DataType.parse(kind) for name, kind in annotated_types(proto.graph).items() if name in names}


def read_onnx(path: Path) -> OnnxModel:
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise BadInput(f"{path} is larger than {MAX_MODEL_BYTES >> 30} GiB, the most that an ONNX file can hold")
        proto = onnx.load(path, format="protobuf", load_external_data=False)
        if sum(math.prod(tensor.dims) for tensor in proto.graph.initializer) > MAX_WEIGHTS:
            raise BadInput(f"{path} has more than {MAX_WEIGHTS:,} weights")
        onnx.load_external_data_for_model(proto, str(path.absolute().parent))
    except OSError as error:
        raise BadInput(f"unable to read {path}: {error.strerror or error}") from None
    except (DecodeError, UnicodeDecodeError):
        raise BadInput(f"unable to read {path}: it is not an ONNX model, or it is cut short") from None
    except (onnx.checker.ValidationError, ValueError) as error:
        raise BadInput(f"unable to read {path}: its external data cannot be loaded: {error}") from None
    # The opset comes after the graph in the file, so a cut between the two still parses.
    if not proto.graph.output or not proto.opset_import:
        raise BadInput(f"unable to read {path}: it is not an ONNX model, or it is cut short")
    model = OnnxModel(path.stem, lambda: proto, path)
    _prepared(model)
    return model
