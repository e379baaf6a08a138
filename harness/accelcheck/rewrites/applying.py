"""Applies a rewrite, in our process or as a Worker's script in another environment. It imports no accelcheck."""

from __future__ import annotations

import importlib.metadata
import pkgutil
import runpy
from collections.abc import Sequence
from typing import Any

import onnx


class BadInput(Exception):
    pass


def apply(model: bytes, steps: Sequence[Any]) -> tuple[bytes, bool]:
    """The result of the steps, and whether any of them changed the model that it was given."""
    proto, touched = onnx.load_from_string(model), False
    for step in steps:
        wrapper = _wrapped(proto) if hasattr(step, "apply") else None
        given = wrapper.model if wrapper else proto
        before = given.SerializeToString(deterministic=True)
        result = wrapper.transform(step) if wrapper else step(given)
        touched |= given.SerializeToString(deterministic=True) != before
        proto = given if result is None else getattr(result, "model", result)
        if not isinstance(proto, onnx.ModelProto):
            raise TypeError(f"the rewrite returned a {type(result).__name__}, not a model")
    return proto.SerializeToString(), touched


def _wrapped(proto: onnx.ModelProto) -> Any:
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.transformation.infer_data_layouts import InferDataLayouts
    from qonnx.transformation.infer_datatypes import InferDataTypes
    from qonnx.transformation.infer_shapes import InferShapes

    # Transformations take these annotations for granted, and quietly do nothing without them.
    return ModelWrapper(proto).transform(InferShapes()).transform(InferDataTypes()).transform(InferDataLayouts())


def apply_named(model: bytes, steps: Sequence[tuple[str, dict[str, Any]]]) -> tuple[bytes, bool]:
    return apply(model, [_named(name, arguments) for name, arguments in steps])


def _named(name: str, arguments: dict[str, Any]) -> Any:
    script, _, defined = name.rpartition(":")
    try:
        found = runpy.run_path(script)[defined] if script.endswith(".py") else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, KeyError, OSError) as error:
        raise BadInput(f"unable to find the rewrite {name}: {error}") from None
    return found(**arguments) if isinstance(found, type) else lambda proto: found(proto, **arguments)


def version(distribution: str) -> str | None:
    return next((each.version for each in importlib.metadata.distributions(name=distribution)), None)
