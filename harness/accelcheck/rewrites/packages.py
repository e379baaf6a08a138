"""Rewrites as backends: to compile is to rewrite, and to run is to evaluate the rewritten model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import onnx

from accelcheck.backend import Artifact, Backend, Job
from accelcheck.errors import BadInput, CompilerFailure, MissingTool, Unsupported
from accelcheck.models.base import Frames
from accelcheck.models.calls import as_calls, from_calls
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.result import Check
from accelcheck.rewrites import applying
from accelcheck.targets import Target
from accelcheck.worker import Worker

TARGET = Target(name="graph", family="rewrite", backend="rewrite", description="A rewritten graph, evaluated exactly")
REWRITTEN = "rewritten.onnx"


class Package:
    """A package whose rewrites run in a child process, and so may be in another environment, or crash.

    `name` is its distribution, and its word for `--require` and for known faults.

    >>> qonnx = Package("qonnx")
    >>> accel_rewrite(model, qonnx("qonnx.transformation.batchnorm_to_affine.BatchNormToAffine"))
    """

    def __init__(
        self,
        name: str,
        *,
        python: str | Path | None = None,
        worker: Callable[[Path], Worker] | None = None,
        version: Callable[[], str] | None = None,
    ) -> None:
        self.name, self.version = name, version or (lambda: self._installed_version)
        own = Worker(name, Path(applying.__file__), python, env={"ORT_DISABLE_TELEMETRY": "1"})
        self._worker: Callable[[], Worker] = partial(worker, own.script) if worker else lambda: own

    def __call__(self, *names: str, **arguments: Any) -> Rewrite:
        """The Transformation classes or functions with these dotted names, in turn. `arguments` go to the last."""
        steps: list[tuple[str, dict[str, Any]]] = [(name, {}) for name in names[:-1]] + [(names[-1], arguments)]
        return Rewrite(
            self.name, lambda model: self._worker().call("apply_named", model=model, steps=steps), self.version
        )

    @cached_property
    def _installed_version(self) -> str:
        worker = self._worker()
        if (found := worker.call("version", distribution=self.name)) is None:
            raise MissingTool(
                f"{self.name} is not installed in {worker.python}. Run: pip install {self.name}", self.name
            )
        return str(found)


class Rewrite(Backend):
    families = (TARGET.family,)

    def __init__(self, name: str, apply: Callable[[bytes], Sequence[Any]], version: Callable[[], str]) -> None:
        self.name, self._apply, self._version = name, apply, version

    @classmethod
    def of(cls, rewrite: Any) -> Rewrite:
        """From a function of a ModelProto, a qonnx Transformation, or a list of those, which run in this process."""
        if isinstance(rewrite, Rewrite):
            return rewrite
        steps = list(rewrite) if isinstance(rewrite, list | tuple) else [rewrite]
        for step in (
            step for step in steps if isinstance(step, type) or not (callable(step) or hasattr(step, "apply"))
        ):
            raise BadInput(f"a rewrite is a function of a model, or an instance of a Transformation, not {step!r:.80}")

        def apply(model: bytes) -> Sequence[Any]:
            try:
                return applying.apply(model, steps)
            except Exception as error:
                raise CompilerFailure(f"the rewrite raised {type(error).__name__}: {error}") from error

        return cls("rewrite", apply, lambda: "")

    def version(self) -> str:
        return self._version()

    def compile(self, job: Job) -> Artifact:
        if not isinstance(original := job.model, OnnxModel):
            raise Unsupported(f"rewrites take ONNX models, and {original.name} is not one")
        _ = original.graph
        data, touched = self._apply(original.proto.SerializeToString())
        (path := job.folder / REWRITTEN).write_bytes(data)
        rewritten = OnnxModel("the rewritten model", partial(onnx.load_from_string, data))
        try:
            shapes = [
                [model.graph.tensors[name].shape for name in model.graph.inputs] for model in (rewritten, original)
            ]
        except BadInput as error:
            raise error if isinstance(error, Unsupported) else CompilerFailure(str(error)) from None
        if shapes[0] != shapes[1] or len(rewritten.outputs) != len(original.outputs):
            ports = [
                f"{each} and {len(model.outputs)}" for each, model in zip(shapes, (rewritten, original), strict=True)
            ]
            raise CompilerFailure(
                "the rewritten model's input shapes and number of outputs are {}, not {}".format(*ports)
            )
        said = "changed the model that it was given, and not a copy" if touched else "left its input as it was"
        return Artifact(
            execute=partial(_execute, original, rewritten),
            files=(path,),
            checks=(Check.of("input-kept", not touched, "executed", f"the rewrite {said}"),),
        )


def _execute(original: OnnxModel, rewritten: OnnxModel, frames: Frames) -> Frames:
    """A rewrite may rename tensors, so inputs and outputs go by their order."""
    old, new = original.graph, rewritten.graph
    calls = as_calls(old, frames)
    fed = {
        name: calls[own].reshape(-1, *new.tensors[name].frame_shape)
        for name, own in zip(new.inputs, old.inputs, strict=True)
    }
    results = as_calls(new, rewritten.evaluate(fed))
    renamed = {own: results[name] for name, own in zip(new.outputs, old.outputs, strict=True)}
    return from_calls(old, renamed, len(next(iter(frames.values()))))
