"""The frames of one run on hardware: the integers that go in, and the verdict on those that come out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from accelcheck.errors import BadInput
from accelcheck.golden.compare import compare
from accelcheck.golden.evaluate import evaluate
from accelcheck.models.base import Frames, Port, compare_arrays
from accelcheck.models.comparison import Comparison
from accelcheck.models.frames import by_name, random_values
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.result import Evidence
from accelcheck.run import DEFAULT_FRAMES, Request, Run, compare_with_given, frame_count, start
from accelcheck.streams.graph import Link, StreamGraph
from accelcheck.streams.pack import in_stream_order, in_tensor_order

if TYPE_CHECKING:
    from accelcheck.build import Build

Sent = Mapping[str, NDArray[Any]]
"""By link name, a row of integers for each frame, in the order that the link carries them."""
_DEFAULT_CYCLES = 2_000_000
_MOST_MISMATCHES = 5000


class Trial:
    """Give `sent` to a simulator or a board, and what comes back to `judge`."""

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
        names = [self._tensor(link) for link in self.graph.inputs]
        with build.bench.stopwatch.stage("golden"):
            self.feeds = evaluate(self._onnx.graph, self.run.inputs, names, names, fed_codes=())
        self.sent = {link.name: self._onto_link(self.feeds[self._tensor(link)], link) for link in self.graph.inputs}

    @property
    def frames(self) -> int:
        return frame_count(self.run.inputs)

    @property
    def _onnx(self) -> OnnxModel:
        if not isinstance(self.model, OnnxModel):
            raise BadInput("RTL is checked against an ONNX or QONNX model")
        return self.model

    @staticmethod
    def _tensor(link: Link) -> str:
        assert link.stream.tensor is not None
        return link.stream.tensor

    def _zero_point(self, link: Link) -> NDArray[np.int64] | None:
        quantized = self._onnx.graph.tensors[self._tensor(link)].quantized
        return quantized.zero_point.astype(np.int64) if link.stream.with_zero_point and quantized else None

    def _onto_link(self, codes: NDArray[Any], link: Link) -> NDArray[Any]:
        kind, zero_point = link.stream.dtype, self._zero_point(link)
        codes = codes if zero_point is None else (codes + zero_point).reshape(codes.shape)
        if codes.min() < kind.min or codes.max() > kind.max or (kind.bipolar and not codes.all()):
            span = f"{codes.min()} to {codes.max()}"
            raise BadInput(f"{link.name} carries {kind.name}, but {link.stream.tensor!r} holds integers from {span}")
        return in_stream_order(codes, link.stream)

    def off_links(self, received: Sent) -> dict[str, NDArray[Any]]:
        """The integers of the model's tensors, from those of the links that carry them."""
        tensors = {}
        for link in (link for link in self.graph.links if link.name in received and link.stream.tensor):
            shape, zero_point = self._onnx.graph.tensors[self._tensor(link)].frame_shape, self._zero_point(link)
            codes = in_tensor_order(received[link.name], link.stream, shape)
            tensors[self._tensor(link)] = codes if zero_point is None else (codes - zero_point).reshape(codes.shape)
        return tensors

    def _start_without_model(self, build: Build, default_frames: int) -> None:
        """Frames are the streams' own values, and the arrays tell how long a frame is."""
        request, graph = self.request, self.graph
        if request.expect is None:
            raise BadInput("there is nothing to check the design against: give a model, or expected outputs (--expect)")
        ports = self._ports(graph.inputs, request.inputs, "the inputs")
        rng = np.random.default_rng(build.bench.seed)
        inputs = request.input_frames(
            ports, lambda count: {port.name: random_values(port, count, rng) for port in ports}, default_frames
        )
        given = request.expect(*(x.copy() for x in inputs.values())) if callable(request.expect) else request.expect
        if isinstance(given, tuple):
            given = dict(zip((link.name for link in graph.outputs), given, strict=False))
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

    def judge(self, received: Sent, evidence: Evidence, taps: Callable[[NDArray[np.intp]], Sent] | None = None) -> None:
        """Check the leading frames that came back. `taps` gives the inner links' integers for chosen frames."""
        with self.run.build.bench.stopwatch.stage("compare"):
            self.run.outputs, comparison = self.compare(received, taps)
        self.run.judge_outputs(comparison, evidence)
        if comparison.failed:
            self._note_mismatches(self.run.outputs)

    def compare(
        self, received: Sent, taps: Callable[[NDArray[np.intp]], Sent] | None = None
    ) -> tuple[Frames, Comparison]:
        """The outputs in the model's units, and how they compare."""
        count, tolerance = frame_count(received), self.request.tolerance
        expected = {name: array[:count] for name, array in self.run.expected.items()}
        if self.model is None:
            scales = {link.name: link.stream.dtype.scale for link in self.graph.outputs}
            outputs = {
                name: (x if scales[name] == 1 else x * scales[name]).reshape(expected[name].shape)
                for name, x in received.items()
            }
            return outputs, compare_arrays(outputs, expected, tolerance)
        graph, observed = self._onnx.graph, self.off_links(received)
        feeds = {name: codes[:count] for name, codes in self.feeds.items()}
        host = {name: array[:count] for name, array in self.run.inputs.items()}
        outputs = evaluate(graph, host | observed, graph.outputs, fed_codes=observed)
        if not self.is_golden:
            return outputs, compare_with_given(replace(self.run, expected=expected), outputs, tolerance)

        def tapped(frames: NDArray[np.intp]) -> Frames:
            inner = self.off_links(taps(frames)) if taps else {}
            return {name: codes for name, codes in inner.items() if name not in feeds and name not in observed}

        codes = {*feeds, *observed}
        golden = evaluate(graph, feeds, list(observed), codes)
        return outputs, compare(graph, feeds, golden, observed, codes=codes, taps=tapped)

    def _note_mismatches(self, outputs: Frames) -> None:
        got, expected = (
            np.hstack([array[: frame_count(outputs)].reshape(frame_count(outputs), -1) for array in frames.values()])
            for frames in (outputs, {name: self.run.expected[name] for name in outputs})
        )
        places = np.argwhere(got != expected)[:_MOST_MISMATCHES].tolist()
        self.run.build.bench.details |= {"mismatches": places, "output_elements": got.shape[1]}
