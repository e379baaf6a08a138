"""A backend may compile another form of the model, which golden then evaluates. That form must compute the same."""

from accelcheck.flow.reference import Reference
from accelcheck.models.base import Model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.results.check import Check


def can_compare(source: Model, converted: Model) -> bool:
    """Another format may lay its frames out in another order, even where the shapes agree."""
    same_format = isinstance(converted, OnnxModel if isinstance(source, OnnxModel) else type(source))
    return same_format and _ports(source) == _ports(converted)


def _ports(model: Model) -> list[tuple[object, ...]]:
    return [(port.name, port.frame_shape, port.dtype) for port in (*model.inputs, *model.outputs)]


def conversion_fault(source: Model, reference: Reference) -> Check | None:
    """On the frames of a run. Outputs that the user gave owe nothing to either model."""
    if not reference.is_golden:
        return None
    inputs = reference.inputs
    comparison = source.compare(inputs, source.evaluate(inputs), reference.expected, reference.tolerance)
    if not comparison.failed:
        return None
    return Check("compile", "failed", "executed", f"the backend's conversion changed the model: {comparison}")
