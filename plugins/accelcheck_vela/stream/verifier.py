"""Runs every rule on a command stream, and puts its operations and the findings into words."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from accelcheck_vela.stream.accesses import check_accesses
from accelcheck_vela.stream.commands import ForU85, Malformed, Undecodable, unwrap
from accelcheck_vela.stream.dataflow import Trace
from accelcheck_vela.stream.decode import decode
from accelcheck_vela.stream.hazards import check_block_dependencies, check_waits
from accelcheck_vela.stream.operations import Dma, Finding, Kernel, Npu, Operation
from accelcheck_vela.stream.program import Program, SourceOperator
from accelcheck_vela.stream.spans import CONSTANTS, SHRAM

MAX_REGION_BYTES = 1 << 29
_LOOK_AHEAD = 32


@dataclass(frozen=True)
class Verified:
    program: Program
    npu: Npu | None
    operations: list[Operation]
    findings: list[Finding]

    def _named(self, operation: Operation) -> str:
        place = f"{operation.name} at {operation.offset:#06x}"
        if layer := self.program.layers.get(operation.offset):
            return f"{place} in {layer.label}"
        if isinstance(operation, Dma) and (layer := self._served_by(operation)):
            return f"{place} for {layer.label}"
        return place

    def _served_by(self, dma: Dma) -> SourceOperator | None:
        """Vela ties no layer to a transfer of constants, so this finds the kernel that uses them, or else the next."""
        start = bisect_left(self.operations, dma.offset, key=lambda each: each.offset)
        kernels = [each for each in self.operations[start : start + _LOOK_AHEAD] if isinstance(each, Kernel)]
        users = (each for each in kernels if any(span.meets(dma.destination) for span in each.parameters))
        user = next(chain(users, kernels), None)
        return self.program.layers.get(user.offset) if user else None

    def describe(self, finding: Finding) -> str:
        where = f"{self._named(finding.operation)}: " if finding.operation else ""
        nearby = finding.other is not None and finding.other in self.operations
        other = f". The other operation is {self._named(finding.other)}" if finding.other and nearby else ""
        return f"{where}{finding.rule}: {finding.text}{other}."

    def listing(self) -> str:
        sizes = ", ".join(f"region {region} of {size:,} bytes" for region, size in self.program.sizes.items())
        lines = [f"{self.npu or 'unknown NPU'}: {sizes}"]
        for role, buffers in (("input", self.program.inputs), ("output", self.program.outputs)):
            lines += [f"{role} {each.name!r}: {each.span}" for each in buffers]
        for operation in self.operations:
            lines += [self._named(operation), *(f"    {line}" for line in _settings(operation))]
        return "\n".join([*lines, *(f"FINDING {self.describe(each)}" for each in self.findings)]) + "\n"


def _settings(operation: Operation) -> Iterator[str]:
    if isinstance(operation, Dma):
        yield f"{operation.source} to {operation.destination}"
    elif isinstance(operation, Kernel):
        yield from (f"{role:8}{each}" for role, each in (operation.inputs | {"OFM": operation.ofm}).items())
        yield from (f"{role:8}{span}" for role, span in operation.reads if role not in operation.inputs)
        rows, columns = operation.rows, operation.columns
        if operation.kind != "elementwise":
            pads = f"{rows.pad_before}, {columns.pad_before}, {rows.pad_after}, {columns.pad_after}"
            upscale = f", upscale {rows.upscale}" if rows.upscale > 1 else ""
            yield f"kernel  {rows.size}x{columns.size}, stride {rows.stride}x{columns.stride}, pads {pads}{upscale}"
        yield f"block   {operation.block}, dependency {operation.block_dependency}"


def _alone(program: Program, expected_npu: str | None) -> Verified:
    try:
        npu, stream = unwrap(program.payload)
        operations = decode(stream, npu)
    except Malformed as error:
        return Verified(program, None, [], [Finding("malformed", None, str(error))])
    except ForU85:
        if expected_npu is None or "u85" in expected_npu:
            raise
        return Verified(program, None, [], [Finding("wrong NPU", None, f"the stream is for U85, not {expected_npu}")])
    if max(size for region, size in program.sizes.items() if region != CONSTANTS) > MAX_REGION_BYTES:
        raise Undecodable(f"a region of working memory is larger than the limit of {MAX_REGION_BYTES >> 20} MiB")
    findings = list(check_accesses(operations, npu, {**program.sizes, SHRAM: npu.shram_bytes}))
    if expected_npu not in (None, str(npu)):
        findings.append(Finding("wrong NPU", None, f"the stream is for {npu}, not for {expected_npu}"))
    for buffer in (*program.inputs, *program.outputs):
        if buffer.span.low < 0 or buffer.span.high > program.sizes[buffer.span.region]:
            findings.append(Finding("bounds", None, f"{buffer.name!r} is in {buffer.span}, outside the region"))
    return Verified(program, npu, operations, findings)


def verify(programs: Sequence[Program], expected_npu: str | None = None) -> list[Verified]:
    """The streams of one graph, in the order that they run.

    Raises Undecodable for a stream that cannot be judged. One that is damaged gives a finding.
    """
    results = [_alone(each, expected_npu) for each in programs]
    npus = {each.npu for each in results}
    if len(npus - {None}) > 1:
        results[0].findings.append(Finding("wrong NPU", None, "the model's streams are for different NPUs"))
    npu = npus.pop() if len(npus) == 1 else None
    # The other rules mean little once an operation is outside its memory.
    if npu is None or any(each.rule != "alignment" for result in results for each in result.findings):
        return results
    sizes = {region: max(each.sizes[region] for each in programs) for region in programs[0].sizes}
    trace = Trace(npu, sizes | {SHRAM: npu.shram_bytes})
    for result in results:
        result.findings.extend(check_block_dependencies(result.operations, npu))
        result.findings.extend(check_waits(result.operations, npu))
        result.findings.extend(trace.follow(result.operations, result.program))
    homes = {operation: result for result in results for operation in result.operations}
    for finding in trace.unread():
        assert finding.operation is not None
        homes[finding.operation].findings.append(finding)
    return results
