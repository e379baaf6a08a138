"""ONNX and QONNX models."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden.comparing import compare
from accelcheck.golden.evaluation import evaluate
from accelcheck.ir.comparison import Comparison, Tolerance, shape_mismatch
from accelcheck.ir.frames import Frames, Port, by_name
from accelcheck.ir.graph import Graph
from accelcheck.models.annotations import annotated_types
from accelcheck.models.axes import Axes, Dims, spelled
from accelcheck.models.base import Model
from accelcheck.models.importer import graph_inputs, import_graph, inlined
from accelcheck.models.inner_shapes import fix_inner_names
from accelcheck.models.validity import InvalidModel, check_declared_type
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
        self._as_written = self
        """The model that the others with other sizes or types were made from."""
        self._given_dims: Dims = {}
        self._dims_of_inputs: Dims = {}
        self._resized: dict[tuple[tuple[str, int], ...], OnnxModel] = {}
        self._private_proto: onnx.ModelProto | None = None

    @property
    def proto(self) -> onnx.ModelProto:
        """The model as it was written. Copy it before changing it."""
        return _written(self._as_written) if self._private_proto is None else self._private_proto

    @property
    def graph(self) -> Graph:
        return _prepared(self._original).graph

    @property
    def inputs(self) -> list[Port]:
        types = _prepared(self._original).input_types
        return [self._port(name, types.get(name)) for name in self.graph.inputs]

    @property
    def outputs(self) -> list[Port]:
        return [self._port(name, None) for name in self.graph.outputs]

    def _port(self, name: str, values: DataType | None) -> Port:
        tensor = self.graph.tensors[name]
        return Port(name, tensor.frame_shape, tensor.dtype, values, takes_non_finite=True)

    def evaluate(self, frames: Frames) -> Frames:
        return evaluate(self.graph, frames, self.graph.outputs)

    def stimulus(self, count: int, rng: np.random.Generator, large: bool = True) -> Frames:
        return mixed_frames(self.graph, self.inputs, count, rng, large)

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

    def private_copy(self) -> OnnxModel:
        private = copy.copy(self)
        private._private_proto = copy.deepcopy(self.proto)
        if self.symbolic_axes:
            self._axes.fix(private._private_proto.graph, self.dims)
            fix_inner_names(private._private_proto.graph, self.graph.inner_tensors, self._axes.fixed(self.dims))
        return private

    def with_input_type(self, dtype: DataType) -> OnnxModel:
        model = self._variant()
        model.input_type = dtype
        return model

    def _variant(self) -> OnnxModel:
        model = copy.copy(self)
        model._original, model._private_proto, model._resized = model, None, {}
        return model

    @property
    def _axes(self) -> Axes:
        with _naming(self):
            return Axes.of(graph_inputs(_written(self._as_written)))

    @property
    def symbolic_axes(self) -> Sequence[str]:
        return self._axes.names

    @property
    def dims(self) -> Dims:
        return _prepared(self._original).dims

    @property
    def default_dims(self) -> Dims:
        chosen = {*self._given_dims, *self._dims_of_inputs, *(self._axes.batches if self.graph.rowwise else ())}
        return {name: size for name, size in self.dims.items() if name not in chosen}

    def with_dims(self, dims: Dims) -> Model:
        if not dims or not self.symbolic_axes:
            return super().with_dims(dims)
        model, axes = self._variant(), self._axes
        with _naming(self):
            model._given_dims = {**self._given_dims, **axes.checked(dims)}
        return model

    def with_shared_dims(self, dims: Dims) -> Model:
        if not dims:
            return self
        left_open = {name.lower() for name in self.symbolic_axes if name not in self._given_dims}
        return self.with_dims({name: size for name, size in dims.items() if name.lower() in left_open})

    def sized_for(self, inputs: Any) -> OnnxModel:
        axes = self._axes
        if inputs is None or not axes.names:
            return self
        frames, what = by_name(inputs, list(axes.declared), "the inputs")
        shown = axes.shown_by(frames, self._given_dims, what)
        if shown == self._dims_of_inputs:
            return self
        key = tuple(shown.items())
        if key not in self._resized:
            self._resized[key] = self._variant()
            self._resized[key]._dims_of_inputs = shown
        return self._resized[key]


@dataclass(frozen=True)
class _Prepared:
    graph: Graph
    input_types: Mapping[str, DataType]
    dims: Dims


@contextmanager
def _naming(model: OnnxModel) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise type(error)(f"{model.path or model.name}: {error}") from None
    except (ValueError, TypeError, KeyError) as error:
        raise BadInput(f"{model.path or model.name}: not a valid ONNX model: {error}") from None


# pytest keeps every case's parameters to the end, so the weights live in these caches, not on the model.
@lru_cache(maxsize=4)
def _written(model: OnnxModel) -> onnx.ModelProto:
    return model.source()


@lru_cache(maxsize=4)
def _prepared(model: OnnxModel) -> _Prepared:
    proto, axes = _written(model._as_written), model._axes
    with _naming(model):
        types = _input_types(proto, model.input_type)
        known = {**model._dims_of_inputs, **model._given_dims}
        prepared = _at_first_size_that_works(inlined(proto), types, axes, known)
        for info in proto.graph.output:
            check_declared_type(info, prepared.graph.tensors[info.name].dtype, "the output")
        return prepared


def _at_first_size_that_works(
    proto: onnx.ModelProto, types: Mapping[str, DataType], axes: Axes, known: Dims
) -> _Prepared:
    problems, with_empty_tensor = [], None
    for dims in axes.candidates(known):
        try:
            prepared = _Prepared(import_graph(proto, types, dims), types, dims)
        except BadInput as error:
            if isinstance(error, Unsupported | InvalidModel) or not dims:
                raise
            problems.append(f"with {spelled(dims)}, {error}")
            continue
        # A window that is larger than its picture leaves nothing, and raises nothing.
        graph = prepared.graph
        if all(math.prod(tensor.shape) for name, tensor in graph.tensors.items() if name not in graph.inputs):
            return prepared
        with_empty_tensor = with_empty_tensor or prepared
    if with_empty_tensor:
        return with_empty_tensor
    others = ". Nor do the other default sizes work; give sizes with --dim NAME=SIZE" if problems[1:] else ""
    raise BadInput(problems[0] + others)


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
    except DecodeError, UnicodeDecodeError:
        raise BadInput(f"unable to read {path}: it is not an ONNX model, or it is cut short") from None
    except (onnx.checker.ValidationError, ValueError) as error:
        raise BadInput(f"unable to read {path}: its external data cannot be loaded: {error}") from None
    # The opset comes after the graph in the file, so a cut between the two still parses.
    if not proto.graph.output or not proto.opset_import:
        raise BadInput(f"unable to read {path}: it is not an ONNX model, or it is cut short")
    return OnnxModel(path.stem, lambda: proto, path)
