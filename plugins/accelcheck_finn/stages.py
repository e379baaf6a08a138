"""Holds the model that each of FINN's stages leaves to golden, and finds golden's tensors among FINN's streams."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from accelcheck import CompilerFailure, Unsupported
from accelcheck.golden import STEP_OPS, compare, evaluate
from accelcheck.ir import Array, Frames, Graph, Tensor, shape_mismatch
from accelcheck_finn import environment
from accelcheck_finn.cut import edges

CHILD = Path(__file__).with_name("child.py")
Axes = tuple[int, ...] | None
Place = dict[str, Any]
"""The `tensor` and `axes` of a Stream."""


def arranged(seen: Array, golden: Array) -> tuple[Array, Axes]:
    """`seen` in golden's shape, and the order of its axes. FINN has channels last, unless the model had them so."""
    rank = golden.ndim - 1
    options: list[tuple[Array, Axes]] = [(seen.reshape(golden.shape), None)]
    if rank > 1:
        moved = np.moveaxis(seen.reshape(np.moveaxis(golden, 1, -1).shape), -1, 1)
        options.insert(0, (moved, (*range(1, rank), 0)))
    return max(options, key=lambda option: int(np.sum(option[0] == golden)))


class Stages:
    """The stages of one build, on some input frames of the model."""

    def __init__(self, graph: Graph, folder: Path, frames: Frames) -> None:
        self.graph, self.folder, (self.first, self.last) = graph, folder, edges(graph)
        nodes = graph.between([self.first.name], [self.last.name])
        self.quantizers, self.sums = (
            [graph.tensors[node.outputs[0]] for node in nodes if node.op in ops]
            for ops in (STEP_OPS, ("MatMul", "Conv"))
        )
        names = [each.name for each in (self.first, *self.quantizers, *self.sums) if each.quantized]
        self.codes = evaluate(graph, frames, names, codes=names)
        self.sent = self.codes[self.first.name].astype(np.float32)
        self.feeds = {self.first.name: self.sent * _scale(self.first)}
        self.expected = evaluate(graph, self.feeds, [self.last.name])
        self._executed: dict[str, Any] = {}

    def _execute(self, stage: str) -> Any:
        if stage not in self._executed:
            try:
                path = self.folder / f"{stage}.onnx"
                self._executed[stage] = environment.worker(CHILD).call("execute", path=path, frames=self.sent)
            except CompilerFailure as error:
                raise CompilerFailure(f"FINN cannot execute the model that its stage {stage} left: {error}") from None
        return self._executed[stage]

    def first_broken(self, stages: Sequence[str]) -> str:
        """What the first stage that changed the model's results did to them. Empty if none did."""
        for stage in stages:
            if fault := self._fault(self._execute(stage)):
                return f"FINN's stage {stage} broke the model: {fault}"
        return ""

    def _fault(self, executed: Mapping[str, Any]) -> str:
        observed = {self.last.name: executed["output"]}
        if mismatch := shape_mismatch(observed, self.expected):
            return str(mismatch)
        taps = self._quantized(executed["shares"])
        arguments = (self.graph, self.feeds, self.expected, observed)
        tapped = compare(*arguments, taps=lambda rows: {name: values[rows] for name, values in taps.items()})
        # Taps settle borderline values and name the layer, but only a wrong output condemns a stage.
        if not tapped.failed or not compare(*arguments).failed:
            return ""
        # The user's tolerance is for the host's float tail, and cannot excuse a stage.
        return str(replace(tapped, errors={}))

    def _quantized(self, shares: Sequence[Array]) -> dict[str, Array]:
        """The value of each quantizer. FINN keeps them in order, but moves their offsets and scales elsewhere."""
        if [share[0].size for share in shares] != [np.prod(each.frame_shape) for each in self.quantizers]:
            return {}
        values = {}
        for share, tensor in zip(shares, self.quantizers, strict=True):
            if kind := tensor.quantized:
                codes, _ = arranged(np.rint(kind.low + share * (kind.high - kind.low)), self.codes[tensor.name])
                values[tensor.name] = codes * kind.scale
        return values

    def places(self, stage: str, operators: Sequence[str]) -> list[Place]:
        """Golden's tensor, or nothing, for the design's input and for each layer's output."""
        executed = self._execute(stage)
        streams = executed["streams"]
        found: list[Place] = [{} for _ in streams]
        for tensors, kinds in ((self.quantizers, ("Thresholding",)), (self.sums, ("MVAU", "VVAU"))):
            indices = [index for index, op in enumerate(operators, 1) if op.startswith(kinds)]
            if len(indices) == len(tensors):
                for index, tensor in zip(indices, tensors, strict=True):
                    found[index] = self._inner(streams[index], tensor, is_sum=tensors is self.sums)
        found[0] = _edge(streams[0], self.sent, self.first.name)
        # FINN's own output, not golden's, so that a borderline value cannot hide the match.
        found[-1] = _edge(streams[-1], np.rint(executed["output"] / _scale(self.last)), self.last.name)
        return [{} if place.get("tensor") == self.last.name else place for place in found[:-1]] + found[-1:]

    def _inner(self, stream: Array, tensor: Tensor, is_sum: bool) -> Place:
        golden = self.codes.get(tensor.name)
        if golden is None or golden.size != stream.size:
            return {}
        seen, axes = arranged(stream, golden)
        if is_sum:
            # FINN moves the sign of a negative gain into the weights, and a sum of zero would not show that.
            same = np.all(seen == golden, axis=tuple(range(1, golden.ndim)))
            carried = bool(np.all(np.any(stream[same].reshape(-1, stream.shape[-1]), axis=0)))
        else:
            carried = np.mean(seen == golden) > 0.9
        return {"tensor": tensor.name, "axes": axes} if carried else {}


def _edge(stream: Array, codes: Array, name: str) -> Place:
    if stream.size == codes.size:
        seen, axes = arranged(stream, codes)
        # Beyond 2^22, FINN's float32 tail no longer tells neighbouring integers apart.
        if np.allclose(seen, codes, rtol=2.0**-22, atol=0):
            return {"tensor": name, "axes": axes}
    raise Unsupported(
        f"FINN's design does not start or end at the integers of {name!r}: it leaves the host a step more"
    )


def _scale(tensor: Tensor) -> Array:
    assert tensor.quantized is not None
    return tensor.quantized.scale
