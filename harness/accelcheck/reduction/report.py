"""Writes a reduced case, with a script that shows the failure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import jinja2
import numpy as np

from accelcheck.ir.calls import as_calls
from accelcheck.ir.frames import write_arrays
from accelcheck.models.lowering import standard_model
from accelcheck.plugin.backend import Backend
from accelcheck.reduction.search import Reduced
from accelcheck.support.writing import TrackedFolder

FILES = ("model.onnx", "inputs.npz", "expected.npz", "standard.onnx", "calls.npz", "reproduce.py")


@runtime_checkable
class HasDriver(Protocol):
    def standalone_driver(self) -> str:
        """Python source that defines `VERSION`, and `build(model_bytes, **options)`, whose first result runs it."""


def write_report(
    reduced: Reduced, folder: TrackedFolder, backend: Backend, options: Mapping[str, Any], verify: list[str]
) -> None:
    """`verify` holds the arguments of `accelcheck verify` that say how to build."""
    case, graph = reduced.case, reduced.case.model.graph
    expected = case.model.evaluate(case.frames)
    folder.claim("model.onnx").write_bytes(case.proto.SerializeToString())
    write_arrays(folder.claim("inputs.npz"), case.frames)
    write_arrays(folder.claim("expected.npz"), expected)
    values: dict[str, Any] = {"verify": verify}
    # A script with only numpy cannot read bfloat16 or float8.
    is_plain = all(graph.tensors[name].dtype.type.__module__ == "numpy" for name in (*graph.inputs, *graph.outputs))
    if isinstance(backend, HasDriver) and is_plain and reduced.failure.check in ("compile", "outputs"):
        folder.claim("standard.onnx").write_bytes(standard_model(case.model).SerializeToString())
        write_arrays(folder.claim("calls.npz"), {**case.calls, **as_calls(graph, expected)})
        values = {
            "driver": backend.standalone_driver(),
            "options": {name: value for name, value in options.items() if name != "time_limit"},
            "inputs": list(graph.inputs),
            "outputs": list(graph.outputs),
            "atol": _tolerance(reduced, expected),
        }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")), trim_blocks=True
    )
    templates.filters["python"] = ascii
    seen = f"{backend.name} {backend.version()}: {reduced.failure.check}: {reduced.failure.message}"
    script = templates.get_template("reproduce.py.jinja").render(seen=seen.splitlines()[:12], **values)
    folder.claim("reproduce.py").write_text(script + "\n", encoding="utf-8")
    folder.remove_stale(keep=[])


def _tolerance(reduced: Reduced, expected: Mapping[str, Any]) -> float:
    """Well below the error that was seen, and so far above rounding as that leaves it."""
    got = reduced.failure.outputs
    if got is None or reduced.failure.frame is None:
        return 1e-4 * max(float(np.abs(array).max(initial=0)) for array in expected.values())
    errors = [np.abs(got[name].astype(np.float64) - array) for name, array in expected.items()]
    return float(f"{max(float(each[np.isfinite(each)].max(initial=0)) for each in errors) / 4:.2g}") or 1e-6
