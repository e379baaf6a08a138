"""Rewrites as backends: to compile is to rewrite, and to run is to evaluate the rewritten model."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import onnx

from accelcheck.errors import BadInput, CompilerFailure, MissingTool, Unsupported
from accelcheck.ir.calls import as_calls, from_calls
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.plugin.backend import Artifact, Backend, Job
from accelcheck.plugin.targets import Target
from accelcheck.results.check import Check
from accelcheck.rewrites import applying
from accelcheck.worker import Worker, python_for

TARGET = Target(name="graph", family="rewrite", backend="rewrite", description="A rewritten graph, evaluated exactly")
REWRITTEN = "rewritten.onnx"
_SCRIPT = Path(applying.__file__)


class Package:
    """A package whose rewrites run in a child process, and so may be in another environment, or crash.

    `name` is its distribution, and its word for `--require` and for known faults. It runs in `python`, else in
    ACCELCHECK_<NAME>_PYTHON, else in ours.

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
        self.name, self.version = name, version or (lambda: _installed_version(self.name, self._worker()))
        self._python, self._given_worker = python, worker

    def _worker(self) -> Worker:
        if self._given_worker:
            return self._given_worker(_SCRIPT)
        return _own_worker(self.name, str(self._python or python_for(self.name)))

    def __call__(self, *names: str, **arguments: Any) -> Rewrite:
        """The Transformation classes or functions with these names, in turn. `arguments` go to the last.

        A name is dotted, or `FILE.py:NAME` for what is not installed in the package's environment.
        """
        steps: list[tuple[str, dict[str, Any]]] = [(name, {}) for name in names[:-1]] + [(names[-1], arguments)]
        return Rewrite(
            self.name, lambda model: self._worker().call("apply_named", model=model, steps=steps), self.version
        )


@cache
def _own_worker(name: str, python: str) -> Worker:
    return Worker(name, _SCRIPT, python, env={"ORT_DISABLE_TELEMETRY": "1"}, install=f"pip install onnx {name}")


@cache
def _installed_version(name: str, worker: Worker) -> str:
    if (found := worker.call("version", distribution=name)) is None:
        raise MissingTool(f"{name} is not installed in {worker.python}. Run: pip install {name}", name)
    return str(found)


class Rewrite(Backend):
    families = (TARGET.family,)
    options = ("in_place",)

    def __init__(self, name: str, apply: Callable[[bytes], Sequence[Any]], version: Callable[[], str]) -> None:
        self.name, self._apply, self._version = name, apply, version

    @classmethod
    def of(cls, rewrite: Any) -> Rewrite:
        """From a function of a ModelProto, a qonnx Transformation, or a list of those, which run in this process."""
        if isinstance(rewrite, Rewrite):
            return rewrite
        steps = list(rewrite) if isinstance(rewrite, list | tuple) else [rewrite]
        for step in steps:
            if isinstance(step, type) or not (callable(step) or hasattr(step, "apply")):
                raise BadInput(
                    f"a rewrite is a function of a model, or an instance of a Transformation, not {step!r:.80}"
                )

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
        checks = (
            ()
            if job.options.get("in_place")
            else (Check.of("input-kept", not touched, "executed", f"the rewrite {said}"),)
        )
        return Artifact(execute=partial(_execute, original, rewritten), files=(path,), checks=checks)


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
    return from_calls(old, renamed, frame_count(frames))
