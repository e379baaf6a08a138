"""Follows who wrote each byte, to catch an address or a stride that is wrong but stays inside its region."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelcheck_vela.stream.maps import FeatureMap
from accelcheck_vela.stream.operations import Dma, Finding, Kernel, Npu, Operation
from accelcheck_vela.stream.program import Buffer, Program, SourceOperator
from accelcheck_vela.stream.spans import CONSTANTS, Span, first_meeting, region_name

_NOBODY = 0


@dataclass
class _Writer:
    what: str
    spans: Sequence[Span] = ()
    operation: Kernel | Dma | None = None
    layer: SourceOperator | None = None
    constants_shift: int | None = None
    """For a copy of constants: added to an address, gives that of the original."""
    was_read: bool = False


def _distinct(entries: NDArray[Any]) -> list[int]:
    flat = entries.ravel()
    return sorted({int(flat[0]), *flat[1:][flat[1:] != flat[:-1]].tolist()})


def _storage(feature_map: FeatureMap | None) -> str:
    """What the writer and the reader of a tensor must agree on. NHWC is left open, as a reshape reinterprets it."""
    if feature_map is None or feature_map.layout == "NHWC":
        return "NHWC"
    row, _, brick = feature_map.strides
    return f"{8 * feature_map.element_bytes}-bit NHCWB16 with a row stride of {row} and a brick stride of {brick}"


class Trace:
    """Memory through all the streams of a graph: Vela passes tensors from one to a later one without listing them."""

    def __init__(self, npu: Npu, sizes: Mapping[int, int]) -> None:
        self.npu = npu
        self.layers: Mapping[int, SourceOperator] = {}
        self.owners = {region: np.zeros(size, np.uint32) for region, size in sizes.items() if region != CONSTANTS}
        self.begun: set[int] = set()
        """The layers of which a kernel has run."""
        self.writers = [_Writer("nothing")]
        self.constants: dict[tuple[int, int], Kernel] = {}
        """The range of each stream of weights or scales in the constants, and a kernel that uses it."""
        self.constant_maps: dict[tuple[int, int], Kernel] = {}
        """Likewise, of each feature map that is constant."""

    def follow(self, operations: Sequence[Operation], program: Program) -> Iterator[Finding]:
        """Every access must already be known to lie inside its region."""
        self.layers, self.constants, self.constant_maps = program.layers, {}, {}
        for buffer in (*program.from_cpu, *program.kept, *program.inputs):
            self.write(_Writer(f"the tensor {buffer.name!r}", [buffer.span], layer=buffer.layer))
        for operation in operations:
            if isinstance(operation, Dma):
                self.copy(operation)
            elif isinstance(operation, Kernel):
                yield from self.run(operation)
        for buffer in program.kept:
            yield from self.preserved(buffer)
        for output in program.outputs:
            yield from self.delivered(output)
        yield from self.misplaced_constants()

    def write(self, writer: _Writer) -> None:
        for span in writer.spans:
            span.view(self.owners[span.region])[...] = len(self.writers)
        self.writers.append(writer)

    def read(self, span: Span) -> Iterator[tuple[int, _Writer]]:
        if span.region != CONSTANTS:
            for number in _distinct(span.without_repeats().view(self.owners[span.region])):
                self.writers[number].was_read = True
                yield number, self.writers[number]

    def place(self, span: Span, number: int) -> str:
        span = span.without_repeats()
        index = int(np.argmax(span.view(self.owners[span.region]).ravel() == number))
        return f"{region_name(span.region)} {span.address(index):#x}"

    def misread(self, operation: Kernel | None, what: str, span: Span, number: int, why: str = "") -> Finding:
        writer = self.writers[number]
        text = f"{what} {span}, but {self.place(span, number)} "
        if number == _NOBODY:
            return Finding("unwritten data", operation, text + "was never written")
        return Finding("wrong data", operation, f"{text}holds {writer.what}{why}", writer.operation)

    def copy(self, dma: Dma) -> None:
        source, destination = dma.source, dma.destination
        if source.region == CONSTANTS:
            self.write(_Writer("constants", [destination], dma, constants_shift=source.start - destination.start))
            return
        # A copy may carry padding that nothing wrote. Whether that matters shows when a kernel reads it.
        list(self.read(source))
        target = destination.view(self.owners[destination.region])
        target[...] = source.view(self.owners[source.region]).reshape(target.shape)

    def run(self, kernel: Kernel) -> Iterator[Finding]:
        layer = self.layers.get(kernel.offset)
        if layer and layer.starts_at_origin and layer.number not in self.begun:
            self.begun.add(layer.number)
            yield from self.first_read(kernel)
        for role, span in kernel.reads:
            check = self.feature_map if role in kernel.inputs else self.parameters
            if finding := check(kernel, role, span):
                yield finding
        for role, span in kernel.writes(self.npu):
            if role != "OFM":
                span.view(self.owners[span.region])[...] = _NOBODY
        what = f"the result of {layer.label if layer else 'another kernel'}"
        self.write(_Writer(what, kernel.ofm.spans, kernel, layer))

    def first_read(self, kernel: Kernel) -> Iterator[Finding]:
        """A stride can leave the end of a tensor unread, so that an input moved by a pixel still lies inside it."""
        first = Span(kernel.ifm.region, kernel.ifm.spans[0].start, 1)
        for _, writer in self.read(first):
            # A transfer may have moved the tensor since it was written.
            if writer.layer and first_meeting(writer.spans, [first]) and writer.spans[0].start != first.start:
                text = f"its IFM starts at {first.start:#x}, and {writer.what} at {writer.spans[0].start:#x}"
                yield Finding("wrong data", kernel, text, writer.operation)

    def feature_map(self, kernel: Kernel, role: str, span: Span) -> Finding | None:
        storage, layer = _storage(kernel.inputs[role]), self.layers.get(kernel.offset)
        if span.region == CONSTANTS:
            self.constant_maps.setdefault((span.low, span.high), kernel)
        for number, writer in list(self.read(span)):
            if isinstance(writer.operation, Dma) and (shift := writer.constants_shift) is not None:
                copy = writer.operation.source
                self.constant_maps.setdefault(
                    (max(span.low + shift, copy.low), min(span.high + shift, copy.high)), kernel
                )
            if number == _NOBODY or (layer and writer.layer and writer.layer.number not in layer.sources):
                return self.misread(kernel, f"its {role} is", span, number, ", which does not feed this layer")
            written = _storage(writer.operation.ofm if isinstance(writer.operation, Kernel) else None)
            if written != storage and writer.constants_shift is None:
                return self.misread(kernel, f"its {role} is {storage} in", span, number, f" as {written}")
        return None

    def parameters(self, kernel: Kernel, role: str, span: Span) -> Finding | None:
        """Weights, scales and tables are constants, read in place or from one copy."""
        writers, shift = list(self.read(span)), 0
        for number, writer in writers:
            if writer.constants_shift is None:
                return self.misread(kernel, f"its {role} should be in", span, number)
            shift = writer.constants_shift
            if shift != writers[0][1].constants_shift:
                return self.misread(kernel, f"its {role} should be in", span, number, " from another transfer")
        self.constants.setdefault((span.low + shift, span.high + shift), kernel)
        return None

    def misplaced_constants(self) -> Iterator[Finding]:
        streams = sorted(self.constants)
        for (low, high), kernel in self.constant_maps.items():
            before = bisect_left(streams, (high,))
            if low < high and before and (stream := streams[before - 1])[1] > low:
                text = f"it takes the constants from {Span(CONSTANTS, low, high - low)} for a feature map, "
                text += f"and {stream[0]:#x}..{stream[1]:#x} is read as weights, scales or a table"
                yield Finding("wrong data", kernel, text, self.constants[stream])
        for one, other in pairwise(streams):
            if other[0] < one[1]:
                first, second = (Span(CONSTANTS, low, high - low) for low, high in (one, other))
                text = f"two streams of weights, scales or tables partly overlap: {first} and {second}"
                yield Finding("wrong data", self.constants[one], text, self.constants[other])

    def preserved(self, buffer: Buffer) -> Iterator[Finding]:
        for number, writer in self.read(buffer.span):
            if writer.operation:
                yield self.misread(None, f"{buffer.name!r} is needed later from", buffer.span, number)
                return

    def delivered(self, output: Buffer) -> Iterator[Finding]:
        for number, writer in list(self.read(output.span)):
            foreign = output.writers is not None and writer.layer and writer.layer.number not in output.writers
            bricks = isinstance(writer.operation, Kernel) and writer.operation.ofm.layout != "NHWC"
            if number == _NOBODY or foreign or bricks:
                why = " as NHCWB16" if bricks and not foreign else ""
                yield self.misread(None, f"the output {output.name!r} is in", output.span, number, why)
                return

    def unread(self) -> Iterator[Finding]:
        """After the last stream."""
        for writer in self.writers:
            if (
                isinstance(writer.operation, Kernel)
                and not writer.was_read
                and writer.layer
                and writer.layer.fully_used
            ):
                yield Finding("lost result", writer.operation, f"nothing reads its OFM, {writer.operation.ofm}")
