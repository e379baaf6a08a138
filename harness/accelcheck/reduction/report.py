"""Writes a reduced case, with a script that shows the failure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import jinja2

from accelcheck.ir.calls import as_calls
from accelcheck.ir.comparison import Tolerance, shape_mismatch
from accelcheck.ir.frames import Frames, write_arrays
from accelcheck.models.lowering import standard_model
from accelcheck.plugin.backend import Backend
from accelcheck.reduction import allowance
from accelcheck.reduction.search import Reduced
from accelcheck.support.writing import TrackedFolder

FILES = ("model.onnx", "inputs.npz", "expected.npz", "standard.onnx", "calls.npz", "allowed.npz", "reproduce.py")


@runtime_checkable
class HasDriver(Protocol):
    def standalone_driver(self) -> str:
        """Python source that defines `VERSION`, and `build(model_bytes, **options)`, whose first result runs it."""


def write_report(
    reduced: Reduced,
    folder: TrackedFolder,
    backend: Backend,
    options: Mapping[str, Any],
    verify: list[str],
    tolerance: Tolerance | None = None,
) -> None:
    """`verify` holds the arguments of `accelcheck verify` that say how to build."""
    case, graph = reduced.case, reduced.case.model.graph
    expected = case.model.evaluate(case.frames)
    folder.claim("model.onnx").write_bytes(case.proto.SerializeToString())
    write_arrays(folder.claim("inputs.npz"), case.frames)
    write_arrays(folder.claim("expected.npz"), expected)
    values: dict[str, Any] = {"verify": verify}
    if isinstance(backend, HasDriver) and (allowed := _allowed(reduced, expected, tolerance)):
        folder.claim("standard.onnx").write_bytes(standard_model(case.model).SerializeToString())
        write_arrays(folder.claim("calls.npz"), {**case.calls, **as_calls(graph, expected)})
        write_arrays(folder.claim("allowed.npz"), as_calls(graph, allowed))
        values = {
            "driver": backend.standalone_driver(),
            "options": {name: value for name, value in options.items() if name != "time_limit"},
            "inputs": list(graph.inputs),
            "outputs": list(graph.outputs),
        }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")), trim_blocks=True
    )
    templates.filters["python"] = ascii
    seen = f"{backend.name} {backend.version()}: {reduced.failure.check}: {reduced.failure.message}"
    script = templates.get_template("reproduce.py.jinja").render(seen=seen.splitlines()[:12], **values)
    folder.claim("reproduce.py").write_text(script + "\n", encoding="utf-8")
    folder.remove_stale(keep=[])


def _allowed(reduced: Reduced, expected: Frames, tolerance: Tolerance | None) -> Frames | None:
    """How far each element may be off. None if a script with only numpy and the compiler cannot show the failure."""
    case, failure, graph = reduced.case, reduced.failure, reduced.case.model.graph
    # numpy cannot read bfloat16 or float8.
    is_plain = all(graph.tensors[name].dtype.type.__module__ == "numpy" for name in (*graph.inputs, *graph.outputs))
    if not is_plain or failure.check not in ("compile", "outputs"):
        return None
    if failure.is_drift or failure.kind == ("outputs", "vacuous"):
        return None
    rounding = allowance.for_rounding(graph, case.frames, expected, tolerance)
    if failure.outputs is None or shape_mismatch(failure.outputs, expected):
        return rounding
    return allowance.that_shows(failure.outputs, expected, rounding)
