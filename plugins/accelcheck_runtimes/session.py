"""A model that is compiled in a worker, and its runs on frames."""

import math
import uuid
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import onnx

from accelcheck import Artifact, BadInput, CompilerFailure, Job, Unsupported
from accelcheck.ir import Array, Frames, Graph, as_calls, frame_count, from_calls
from accelcheck.models import OnnxModel, standard_model
from accelcheck.plugin import Placement, offload_check, offload_details
from accelcheck.worker import Worker
from accelcheck_runtimes.taps import with_inner_outputs

_MESSAGE_ELEMENTS = 1 << 23


def _in_transit(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Floats that numpy lacks travel as their bits."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.name.startswith(("bfloat", "float8")) else dtype


class _Session:
    def __init__(
        self, worker: Worker, graph: Graph, proto: onnx.ModelProto, options: Mapping[str, Any], limit: float
    ) -> None:
        self.worker, self.graph, self.options, self.limit = worker, graph, options, limit
        self.key, self.model = uuid.uuid4().hex, proto.SerializeToString()
        self.outputs = [each.name for each in proto.graph.output]
        self.report = self._build()

    def _build(self) -> dict[str, Any]:
        return self.worker.call("build", limit=self.limit, key=self.key, model=self.model, options=self.options)

    def _run(self, calls: Frames) -> list[Any]:
        results = self.worker.call("run", limit=self.limit, key=self.key, calls=calls)
        if results is None:
            self._build()
            results = self.worker.call("run", limit=self.limit, key=self.key, calls=calls)
        if len(results) != len(self.outputs):
            raise CompilerFailure(f"{self.worker.name} gave {len(results)} outputs for {len(self.outputs)}")
        return results

    def __call__(self, frames: Frames) -> Frames:
        calls = as_calls(self.graph, {name: self._sent(name, frames[name]) for name in self.graph.inputs})
        elements = sum(math.prod(self.graph.tensors[name].shape) for name in (*calls, *self.outputs))
        step, total = max(1, _MESSAGE_ELEMENTS // elements), frame_count(calls)
        parts = [
            self._run({name: array[start : start + step] for name, array in calls.items()})
            for start in range(0, total, step)
        ]
        results = dict(zip(self.outputs, map(np.concatenate, zip(*parts, strict=True)), strict=True))
        typed = {name: self._received(name, array) for name, array in results.items()}
        return from_calls(self.graph, typed, frame_count(frames))

    def _sent(self, name: str, array: Array) -> Array:
        dtype = self.graph.tensors[name].dtype
        return array.astype(dtype, copy=False).view(_in_transit(dtype))

    def _received(self, name: str, array: Array) -> Array:
        dtype = self.graph.tensors[name].dtype
        if array.dtype == _in_transit(dtype):
            return array.view(dtype)
        if name in self.graph.outputs:
            raise CompilerFailure(f"{self.worker.name} gave {name!r} as {array.dtype}, and the model's type is {dtype}")
        return array


def _refuse_wrong_types(proto: onnx.ModelProto, compiler: str) -> None:
    """The golden model takes types that an operator's opset does not allow, and a compiler need not."""
    try:
        onnx.shape_inference.infer_shapes(proto, check_type=True)
    except onnx.shape_inference.InferenceError as error:
        # onnx's other complaints may be its own mistakes, which must not hide a compiler's.
        if "has unsupported type" in (said := str(error).strip()):
            raise BadInput(f"{compiler} cannot compile the model, which is not valid ONNX: {said}") from None


def compile_job(worker: Worker, job: Job, options: Mapping[str, Any], limit: float) -> Artifact:
    if not isinstance(job.model, OnnxModel):
        raise Unsupported(f"{worker.name} takes ONNX models, and {job.model.name} is not one")
    for port in (*job.model.inputs, *job.model.outputs):
        if _in_transit(port.dtype).kind not in "fiub":
            raise Unsupported(f"{port.name!r} holds {port.dtype}, which cannot be passed to {worker.name}")
    graph, proto = job.model.graph, standard_model(job.model)
    try:
        session = _Session(worker, graph, proto, options, limit)
    except CompilerFailure:
        _refuse_wrong_types(job.model.proto, worker.name)
        raise
    (given := job.folder / "compiler_input.onnx").write_bytes(session.model)

    @cache
    def tapped() -> _Session:
        return _Session(worker, graph, with_inner_outputs(proto, graph), options, limit)

    def taps(frames: Frames) -> Frames:
        # Only a diagnosis: the verdict stands without it.
        try:
            return tapped()(frames)
        except CompilerFailure, Unsupported:
            return {}

    placements = [Placement(*each) for each in session.report["placements"] or ()]
    return Artifact(
        execute=session if session.report["runs"] else None,
        taps=taps,
        files=(given,),
        checks=(offload_check(placements),) if placements else (),
        details=offload_details(placements) if placements else {},
    )
