"""Finds the model's tensors among hls4ml's traces. It fuses layers and moves scales, so only values can tell."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from accelcheck.golden import STEP_OPS, evaluate
from accelcheck.ir import Array, Frames, Graph, Tensor

# A trace stands for a tensor if most of its values are this close, beside the tensor's typical value.
_ALIKE = 0.05
_FLOAT_ROUNDING = 2.0**-20


@dataclass(frozen=True)
class Match:
    tensor: str
    values: Array
    """The trace, in the tensor's layout and units."""
    error: float
    is_lossy: bool
    is_quantizer: bool


def _readings(trace: Array, tensor: Tensor) -> Iterator[Array]:
    count, shape = len(trace), tensor.frame_shape
    layouts = [trace.reshape(count, *shape)]
    if len(shape) > 1:
        layouts.append(np.moveaxis(trace.reshape(count, *shape[1:], shape[0]), -1, 1))
    yield from layouts
    if tensor.quantized:
        yield from (codes * tensor.quantized.scale for codes in layouts)


def _distance(values: Array, golden: Array) -> tuple[float, float]:
    """The median error, then the mean one, which tells a quantizer from an input that is mostly on its steps."""
    # Zeros agree under any scale, so they say nothing.
    errors = np.abs(values - golden)[(golden != 0) | (values != 0)]
    if not np.any(golden):
        return (np.inf, np.inf) if errors.size else (_FLOAT_ROUNDING, 0.0)
    errors = errors / np.mean(np.abs(golden[golden != 0]))
    return max(float(np.median(errors)), _FLOAT_ROUNDING), float(np.mean(errors))


def match(graph: Graph, frames: Frames, traces: Mapping[str, Array]) -> dict[str, Match | None]:
    """For each traced layer in order, the nearest tensor that comes after the last one found."""
    golden = evaluate(graph, frames, list(graph.tensors))
    left = [tensor for tensor in graph.tensors.values() if tensor.name not in graph.inputs]
    found: dict[str, Match | None] = dict.fromkeys(traces)
    for layer, trace in traces.items():
        options = [
            (_distance(values, golden[tensor.name]), index, values)
            for index, tensor in enumerate(left)
            if golden[tensor.name].size == trace.size
            for values in _readings(trace, tensor)
        ]
        (distance, _), index, values = min(options, key=lambda option: option[:2], default=((np.inf, 0), 0, trace))
        if distance <= _ALIKE:
            name, left = left[index].name, left[index:]
            error = float(np.abs(values - golden[name]).max())
            is_lossy = error > _FLOAT_ROUNDING * float(np.abs(golden[name]).max())
            is_quantizer = graph.producers[name].op in STEP_OPS and distance <= _FLOAT_ROUNDING
            found[layer] = Match(name, values, error, is_lossy, is_quantizer)
    return found


def first_loss(graph: Graph, matches: Mapping[str, Match | None], types: Mapping[str, str], input_type: str) -> str:
    """Where precision is lost for good: a quantizer that still takes the right step makes up for any loss before it."""
    layers = list(matches)
    wrong = (index for index, each in enumerate(matches.values()) if each and each.is_quantizer and each.is_lossy)
    layers = layers[: next(wrong, len(layers)) + 1]
    right = [
        index
        for index, name in enumerate(layers)
        if (each := matches[name]) and each.is_quantizer and not each.is_lossy
    ]
    layers = layers[right[-1] + 1 :] if right else layers
    also = "" if right else f" Its input is {input_type}."
    for index, name in enumerate(layers):
        each, lead = matches[name], f"hls4ml first loses precision in its layer {name} ({types[name]})"
        if each and each.is_lossy:
            return f"{lead}: {graph.label(each.tensor)} is off by up to {each.error:.3g}.{also}"
        if not any(matches[later] for later in layers[index:]):
            return f"{lead}: from there on its values are far from the model's, as after an overflow.{also}"
    return ""
