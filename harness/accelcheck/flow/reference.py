"""The frames of one run, and what their outputs should be."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accelcheck.errors import BadInput
from accelcheck.flow.request import DEFAULT_FRAMES, Request
from accelcheck.golden.comparing import compare_integers
from accelcheck.ir.comparison import Comparison, Tolerance, compare_arrays
from accelcheck.ir.frames import Frames, Port, by_name, copied, frame_count, leading, shaped
from accelcheck.ir.values import float_info, is_float
from accelcheck.models.base import Model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.plugin.device import Observation
from accelcheck.stimulus.coverage import Coverage
from accelcheck.stimulus.inputs import mixed_values
from accelcheck.stimulus.magnitudes import large_places
from accelcheck.streams.graph import Link, StreamGraph
from accelcheck.streams.host import Host

_DEFAULT_CYCLES = 2_000_000
_EXPECTED = "the expected outputs"


@dataclass(frozen=True)
class Reference:
    inputs: Frames
    expected: Frames
    tolerance: Tolerance | None
    model: Model | None = None
    is_golden: bool = False
    """Whether `expected` is the model's own answer, and not one that the user gave."""
    coverage: Coverage | None = None
    large_frames: Sequence[int] = ()
    """The generated frames of unusual sizes, which a run with a tolerance does not get."""

    def compare(self, observation: Observation, outputs: Frames) -> Comparison:
        """Of a run that stopped early, only the leading frames are compared."""
        comparison = self._compared(observation, outputs)
        # A tolerance would make a fault in those frames pass only by leaving them out.
        is_unusual = comparison.first_failure and comparison.first_failure[0] in self.large_frames
        for frame in list(comparison.errors) if is_unusual else self.large_frames:
            comparison.errors.pop(frame, None)
        return comparison

    def _compared(self, observation: Observation, outputs: Frames) -> Comparison:
        count = frame_count(outputs if observation.stopped_by else self.inputs)
        inputs, expected = leading(self.inputs, count), leading(self.expected, count)
        if self.model is None:
            return compare_arrays(outputs, expected, self.tolerance)
        if not self.is_golden:
            return compare_arrays(outputs, expected, self.tolerance or _last_places(outputs))
        if observation.integers and isinstance(self.model, OnnxModel):
            return compare_integers(self.model.graph, observation.integers)
        taps = observation.taps
        on_a_copy = (lambda frames: taps(copied(frames))) if taps else None
        return self.model.compare(inputs, expected, outputs, self.tolerance, on_a_copy)

    def host_of(self, design: StreamGraph) -> Host:
        shapes = {name: array.shape[1:] for name, array in self.expected.items()}
        if self.model is not None:
            return Host(design, _as_onnx(self.model).graph, shapes)
        # With no model, the arrays tell how long a frame is.
        lengths = {name: math.prod(array.shape[1:]) for name, array in {**self.inputs, **self.expected}.items()}
        links = [replace(link, stream=replace(link.stream, elements=lengths[link.name])) for link in design.links]
        return Host(replace(design, links=tuple(links)), None, shapes)


def _last_places(outputs: Frames) -> Tolerance:
    floats = [array for array in outputs.values() if is_float(array.dtype)]
    return Tolerance(rtol=max((8 * float(float_info(array.dtype).eps) for array in floats), default=0.0))


def _as_onnx(model: Model) -> OnnxModel:
    if not isinstance(model, OnnxModel):
        raise BadInput("RTL is checked against an ONNX or QONNX model")
    return model


def generated(request: Request, model: Model, rng: np.random.Generator, fixed_point: bool) -> Callable[[int], Frames]:
    """A tolerance, a fixed-point device and a user's own reference are all meant for numbers of ordinary size."""
    if isinstance(model, OnnxModel) and _keeps_ordinary(request, fixed_point):
        return lambda count: model.stimulus(count, rng, large=False)
    return lambda count: model.stimulus(count, rng)


def _keeps_ordinary(request: Request, fixed_point: bool) -> bool:
    return fixed_point or request.tolerance is not None or request.expect is not None


def reference_for(
    request: Request, model: Model | None, design: StreamGraph | None, seed: int, fixed_point: bool = False
) -> Reference:
    """`design` is given if the frames will run on it. A slow one gets fewer by default."""
    rng, default = np.random.default_rng(seed), DEFAULT_FRAMES
    if design:
        default = max(10, min(DEFAULT_FRAMES, _DEFAULT_CYCLES // (design.cycles or 1)))
    if model is not None:
        return _of_model(request, model, default, rng, fixed_point or design is not None)
    if design is None:
        raise BadInput("device outputs need a model to be checked against")
    return _of_streams(request, design, default, rng)


def _of_model(
    request: Request, model: Model, default_frames: int, rng: np.random.Generator, fixed_point: bool
) -> Reference:
    tolerance = request.tolerance
    inputs = request.input_frames(model.inputs, generated(request, model, rng, fixed_point), default_frames)
    golden = model.evaluate(inputs)
    if request.expect is not None:
        given = output_frames(request.given_outputs(inputs), model.outputs, frame_count(inputs), _EXPECTED)
        # Outputs that another float implementation made stand for golden's, with all its allowance for rounding.
        comparison = model.compare(inputs, golden, given, tolerance)
        # A spread can be wide, and a fixed-point device would be held to golden alone.
        if comparison.failed or (fixed_point and comparison.counts["spread"]):
            return Reference(inputs, given, tolerance, model)
    has_large = request.inputs is None and isinstance(model, OnnxModel) and not _keeps_ordinary(request, fixed_point)
    large = list(large_places(frame_count(inputs))) if has_large else []
    return Reference(inputs, golden, tolerance, model, True, model.coverage(inputs), large)


def _of_streams(request: Request, design: StreamGraph, default_frames: int, rng: np.random.Generator) -> Reference:
    """With no model, frames are the streams' own values."""
    if request.expect is None:
        raise BadInput("there is nothing to check the design against: give a model, or expected outputs (--expect)")
    ports = _ports(design.inputs, request.inputs, "the inputs")
    inputs = request.input_frames(
        ports, lambda count: {port.name: mixed_values(port, count, rng) for port in ports}, default_frames
    )
    given = _named(request.given_outputs(inputs), [link.name for link in design.outputs], _EXPECTED)
    expected = output_frames(given, _ports(design.outputs, given, _EXPECTED), frame_count(inputs), _EXPECTED)
    return Reference(inputs, expected, request.tolerance)


def _ports(links: list[Link], given: Any, what: str) -> list[Port]:
    arrays = {} if given is None else by_name(given, [link.name for link in links], what)[0]
    ports = []
    for link in links:
        kind, elements = link.stream.dtype, link.stream.elements
        shape = arrays[link.name].shape[1:] if arrays else (elements,)
        if not arrays and not elements:
            raise BadInput(f"to generate inputs, set `elements` (a frame's length) for the stream {link.name}")
        if elements and np.prod(shape) != elements:
            raise BadInput(f"{what}: frames of shape {shape} do not hold the {elements} elements of {link.name}")
        integers = np.uint64 if kind.max >= 1 << 63 else np.int64
        ports.append(Port(link.name, shape, np.dtype(integers if kind.scale == 1 else np.float64), kind))
    return ports


def _named(given: Any, names: Sequence[str], what: str) -> Any:
    """A tuple holds an array for each name, in order."""
    if not isinstance(given, tuple):
        return given
    if len(given) != len(names):
        raise BadInput(f"{what}: there are {len(given)} arrays for {', '.join(names)}")
    return dict(zip(names, given, strict=True))


def output_frames(given: Any, ports: Sequence[Port], count: int, what: str) -> Frames:
    names = [port.name for port in ports]
    arrays, what = by_name(_named(given, names, what), names, what)
    if frame_count(arrays) != count:
        raise BadInput(f"{what}: there are {frame_count(arrays)} frames for {count} input frames")
    return {port.name: shaped(arrays[port.name], port, what) for port in ports}
