"""A model with its inputs, and the edits that make one smaller. An edit may give an invalid model."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from accelcheck.datatypes import DataType
from accelcheck.golden.evaluation import evaluate
from accelcheck.ir.calls import as_calls
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.ir.values import Array, real
from accelcheck.models.cutting import extract, whole_number_types
from accelcheck.models.importer import inlined
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.writer import value_info

_MOST_AXIS_SETS = 64


@dataclass(frozen=True, eq=False)
class Case:
    proto: onnx.ModelProto
    calls: Mapping[str, Array]
    """For each input, an array in the input's own shape for each call."""

    @classmethod
    def of(cls, model: OnnxModel, frames: Frames) -> Case:
        types = {port.name: port.values for port in model.inputs if port.values}
        return cls(inlined(model.proto), as_calls(model.graph, frames))._with(types=types)

    @cached_property
    def model(self) -> OnnxModel:
        proto = self.proto
        return OnnxModel("reduced", lambda: proto)

    @property
    def frames(self) -> Frames:
        graph = self.model.graph
        count = self.count * (graph.tensors[graph.inputs[0]].shape[0] if graph.rowwise else 1)
        return {name: array.reshape(count, *graph.tensors[name].frame_shape) for name, array in self.calls.items()}

    @property
    def count(self) -> int:
        return frame_count(self.calls)

    @property
    def inner(self) -> list[str]:
        """The file's tensors that depend on an input, in order."""
        return [name for node in self.proto.graph.node for name in node.output if name in self.model.graph.tensors]

    @property
    def size(self) -> tuple[int, int, int]:
        """Nodes, elements and calls. Every edit that is kept makes this smaller."""
        shapes = [tensor.dims for tensor in self.proto.graph.initializer] + [x.shape[1:] for x in self.calls.values()]
        return len(self.proto.graph.node), sum(map(math.prod, shapes)), self.count

    def only_calls(self, chosen: slice) -> Case:
        return Case(self.proto, {name: array[chosen] for name, array in self.calls.items()})

    def ending_at(self, name: str) -> Case:
        return self._with(outputs=[name])

    def starting_at(self, names: Sequence[str]) -> Case:
        """These tensors become inputs, which carry the golden model's values."""
        graph = self.model.graph
        calls = as_calls(graph, evaluate(graph, self.frames, names))
        return self._with(calls={**self.calls, **calls}, types=whole_number_types(graph, names))

    def starting_after(self, index: int) -> Case:
        """Without the nodes that make `inner[: index + 1]`."""
        made, nodes = self.inner[: index + 1], self.proto.graph.node
        read = {name for node in nodes if set(node.output).isdisjoint(made) for name in node.input}
        return self.starting_at([name for name in made if name in read])

    def bypasses(self) -> Iterator[Case]:
        """Each node in turn left out, its readers taking one of its inputs."""
        tensors, outputs = self.model.graph.tensors, [each.name for each in self.proto.graph.output]
        for node in self.proto.graph.node:
            if node.output[0] not in tensors or node.output[0] in outputs:
                continue
            for source in node.input:
                if source not in tensors:
                    continue
                nodes = [_copy(each) for each in self.proto.graph.node]
                for each in nodes:
                    each.input[:] = [source if name == node.output[0] else name for name in each.input]
                yield self._with(nodes=nodes)

    def foldings(self) -> Iterator[Case]:
        """Constant expressions replaced by their values: all at once, then each."""
        graph = self.model.graph
        folded = {
            name: real(value).astype(np.float32 if value is not real(value) else real(value).dtype)
            for node in self.proto.graph.node
            for name in node.output
            if (value := graph.constants.get(name)) is not None
        }
        for chosen in [folded, *({name: value} for name, value in folded.items())]:
            yield self._with(constants=chosen)

    def narrowings(self) -> Iterator[Case]:
        """Axes of one length cut short together. Which of them belong together is left to trial."""
        constants = {each.name: onnx.numpy_helper.to_array(each) for each in self.proto.graph.initializer}
        shapes = {name: array.shape[1:] for name, array in self.calls.items()}
        shapes |= {name: array.shape for name, array in constants.items() if array.dtype != np.int64}
        for length in sorted({size for shape in shapes.values() for size in shape if size > 1}, reverse=True):
            axes = [
                (name, i - len(shape)) for name, shape in shapes.items() for i, n in enumerate(shape) if n == length
            ]
            counts = sorted(range(1, len(axes) + 1), key=lambda count: min(count, len(axes) - count))
            subsets = itertools.chain.from_iterable(itertools.combinations(axes, count) for count in counts)
            half = (length + 1) // 2
            spans = dict.fromkeys([(0, 1), (0, half), (length - half, length), (0, length - 1), (1, length)])
            for (start, stop), chosen in itertools.product(spans, list(itertools.islice(subsets, _MOST_AXIS_SETS))):
                arrays = {**self.calls, **constants}
                for name, axis in chosen:
                    arrays[name] = arrays[name].take(range(start, stop), axis)
                yield self._with(
                    nodes=[_refitted(node, arrays) for node in self.proto.graph.node],
                    calls={name: arrays[name] for name in self.calls},
                    constants={name: arrays[name] for name, _ in chosen if name in constants},
                    groups=(length, stop - start) if len(chosen) == len(axes) else None,
                )

    def _with(
        self,
        *,
        nodes: Sequence[onnx.NodeProto] | None = None,
        outputs: Sequence[str] | None = None,
        calls: Mapping[str, Array] | None = None,
        constants: Mapping[str, Array] | None = None,
        types: Mapping[str, DataType] | None = None,
        groups: tuple[int, int] | None = None,
    ) -> Case:
        """A copy with these changes, and without whatever its outputs do not need."""
        calls = calls or self.calls
        inputs = [value_info(name, array.shape[1:], array.dtype) for name, array in calls.items()]
        ends = [onnx.ValueInfoProto(name=name) for name in outputs or [each.name for each in self.proto.graph.output]]
        proto = extract(self.proto, inputs, ends, nodes=nodes, constants=constants, types=types)
        proto.graph.name = "reduced"
        for node in proto.graph.node:
            for attribute in node.attribute:
                if groups and attribute.name == "group" and attribute.i == groups[0]:
                    attribute.i = groups[1]
        return Case(proto, {each.name: calls[each.name] for each in proto.graph.input})

    def declare_outputs(self) -> None:
        """Raises BadInput if the model is not valid."""
        for info in self.proto.graph.output:
            tensor = self.model.graph.tensors[info.name]
            info.CopyFrom(value_info(info.name, tensor.shape, tensor.dtype))


def _copy(node: onnx.NodeProto) -> onnx.NodeProto:
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    return copy


def _refitted(node: onnx.NodeProto, arrays: Mapping[str, Array]) -> onnx.NodeProto:
    """A convolution states its kernel's shape twice."""
    node = _copy(node)
    if node.op_type in ("Conv", "ConvTranspose") and node.input[1] in arrays:
        for attribute in node.attribute:
            if attribute.name == "kernel_shape":
                attribute.ints[:] = arrays[node.input[1]].shape[-len(attribute.ints) :]
    return node
