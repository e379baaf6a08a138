"""The frames of one run on hardware: the integers that go in, and the verdict on those that come out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from accelcheck.errors import BadInput
from accelcheck.golden.compare import compare
from accelcheck.golden.evaluate import evaluate
from accelcheck.models.base import Frames, Port, compare_arrays
from accelcheck.models.comparison import Comparison
from accelcheck.models.frames import by_name
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.run import DEFAULT_FRAMES, Request, Run, compare_with_given, frame_count, named, start
from accelcheck.stimulus.inputs import mixed_values
from accelcheck.streams.graph import Link, StreamGraph
from accelcheck.streams.tensors import Sent, off_links, onto_link, tensor_of

if TYPE_CHECKING:
    from accelcheck.build import Build

_DEFAULT_CYCLES = 2_000_000
_MOST_MISMATCHES = 5000


class Trial:
    """Give `sent` to a simulator or a board, and what comes back to `compare`."""

    run: Run
    graph: StreamGraph
    sent: Sent

    def __init__(self, build: Build, request: Request) -> None:
        self.request, self.model = request, build.model
        self.graph, self.is_golden = build.graph, False
        frames = max(10, min(DEFAULT_FRAMES, _DEFAULT_CYCLES // (build.graph.cycles or 1)))
        if self.model is None:
            self._start_without_model(build, frames)
            return
        self.run, self.is_golden = start(build, self.model, request, frames)
        names = [tensor_of(link) for link in self.graph.inputs]
        with build.bench.stopwatch.stage("golden"):
            self.feeds = evaluate(self.onnx.graph, self.run.inputs, names, names, fed_codes=())
        self.sent = {
            link.name: onto_link(self.onnx.graph, link, self.feeds[tensor_of(link)]) for link in self.graph.inputs
        }

    @property
    def frames(self) -> int:
        return frame_count(self.run.inputs)

    @property
    def onnx(self) -> OnnxModel:
        if not isinstance(self.model, OnnxModel):
            raise BadInput("RTL is checked against an ONNX or QONNX model")
        return self.model

    def _start_without_model(self, build: Build, default_frames: int) -> None:
        """Frames are the streams' own values, and the arrays tell how long a frame is."""
        request, graph = self.request, self.graph
        if request.expect is None:
            raise BadInput("there is nothing to check the design against: give a model, or expected outputs (--expect)")
        ports = self._ports(graph.inputs, request.inputs, "the inputs")
        rng = np.random.default_rng(build.bench.seed)
        inputs = request.input_frames(
            ports, lambda count: {port.name: mixed_values(port, count, rng) for port in ports}, default_frames
        )
        given = request.expect(*(x.copy() for x in inputs.values())) if callable(request.expect) else request.expect
        given = named(given, [link.name for link in graph.outputs], "the expected outputs")
        out_ports = self._ports(graph.outputs, given, "the expected outputs")
        expected = replace(request, inputs=inputs, expect=given).expected_frames(out_ports, inputs)
        assert expected is not None
        self.run = Run(build, inputs, expected)
        lengths = {port.name: int(np.prod(port.frame_shape)) for port in (*ports, *out_ports)}
        links = [replace(link, stream=replace(link.stream, elements=lengths[link.name])) for link in graph.links]
        self.graph = replace(graph, links=tuple(links))
        scales = {link.name: link.stream.dtype.scale for link in links}
        self.sent = {
            name: (x if x.dtype.kind != "f" else (x / scales[name]).astype(np.int64)).reshape(len(x), -1)
            for name, x in inputs.items()
        }

    @staticmethod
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
            dtype = np.float64 if kind.scale != 1 else np.uint64 if kind.max >= 1 << 63 else np.int64
            ports.append(Port(link.name, shape, np.dtype(dtype), kind))
        return ports

    def compare(self, received: Sent, taps: Callable[[NDArray[np.intp]], Sent] | None = None) -> Comparison:
        """Compare the leading frames that came back. `taps` gives the inner links' integers for chosen frames."""
        with self.run.build.bench.stopwatch.stage("compare"):
            self.run.outputs = self.outputs(received)
            comparison = self._compare(received, self.run.outputs, taps)
        if comparison.failed:
            self._note_mismatches(self.run.outputs)
        return comparison

    def outputs(self, received: Sent) -> Frames:
        """In the model's units."""
        count = frame_count(received)
        if self.model is None:
            scales = {link.name: link.stream.dtype.scale for link in self.graph.outputs}
            return {
                name: (x if scales[name] == 1 else x * scales[name]).reshape(self.run.expected[name][:count].shape)
                for name, x in received.items()
            }
        graph, observed = self.onnx.graph, off_links(self.onnx.graph, self.graph.links, received)
        host = {name: array[:count] for name, array in self.run.inputs.items()}
        return evaluate(graph, host | observed, graph.outputs, fed_codes=observed)

    def _compare(self, received: Sent, outputs: Frames, taps: Callable[[NDArray[np.intp]], Sent] | None) -> Comparison:
        count, tolerance = frame_count(received), self.request.tolerance
        expected = {name: array[:count] for name, array in self.run.expected.items()}
        if self.model is None:
            return compare_arrays(outputs, expected, tolerance)
        if not self.is_golden:
            return compare_with_given(replace(self.run, expected=expected), outputs, tolerance)
        graph, observed = self.onnx.graph, off_links(self.onnx.graph, self.graph.links, received)
        feeds = {name: codes[:count] for name, codes in self.feeds.items()}

        def tapped(frames: NDArray[np.intp]) -> Frames:
            inner = off_links(graph, self.graph.links, taps(frames)) if taps else {}
            return {name: codes for name, codes in inner.items() if name not in feeds and name not in observed}

        codes = {*feeds, *observed}
        golden = evaluate(graph, feeds, list(observed), codes)
        return compare(graph, feeds, golden, observed, codes=codes, taps=tapped)

    def _note_mismatches(self, outputs: Frames) -> None:
        got, expected = (
            np.hstack([array[: frame_count(outputs)].reshape(frame_count(outputs), -1) for array in frames.values()])
            for frames in (outputs, {name: self.run.expected[name] for name in outputs})
        )
        places = np.argwhere(got != expected)[:_MOST_MISMATCHES].tolist()
        self.run.build.bench.details |= {"mismatches": places, "output_elements": got.shape[1]}
