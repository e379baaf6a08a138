"""Races between operations that run at once: kernel against kernel, and kernel against DMA."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from accelcheck_vela.stream.maps import Box, Shape
from accelcheck_vela.stream.operations import Dma, Finding, Kernel, Npu, Operation, Wait
from accelcheck_vela.stream.spans import Span, first_meeting

MAX_BLOCK_DEPENDENCY = 3
# The NPU reads a large window piece by piece. What lies beyond this many rows and columns is taken to be read late.
_EARLY_ROWS, _EARLY_COLUMNS = 32, 64


def _blocks(shape: Shape, block: Shape, backwards: bool = False) -> Iterator[Box]:
    order = -1 if backwards else 1
    for row in range(0, shape.height, block.height)[::order]:
        for column in range(0, shape.width, block.width)[::order]:
            for channel in range(0, shape.depth, block.depth)[::order]:
                corner = zip((row, column, channel), block, shape, strict=True)
                yield Box(*(range(start, min(start + size, end)) for start, size, end in corner))


def _jobs(kernel: Kernel) -> Iterator[Box]:
    """The part of the input that each job reads. A kernel that sums over channels takes several jobs a block."""
    depth = kernel.ifm.shape.depth
    step = min(16 if kernel.part_kernel_first else 32, 32 // kernel.ifm.element_bytes)
    down = kernel.rows._replace(size=min(kernel.rows.size, _EARLY_ROWS))
    across = kernel.columns._replace(size=min(kernel.columns.size, _EARLY_COLUMNS))
    for block in _blocks(kernel.ofm.shape, kernel.block):
        rows, columns = down.inputs(block.rows), across.inputs(block.columns)
        if kernel.kind == "conv" or kernel.mode == "REDUCE_SUM":
            yield from (Box(rows, columns, range(first, first + step)) for first in range(0, depth, step))
        else:
            yield Box(rows, columns, block.channels)


def _read_by_job(kernel: Kernel, box: Box) -> list[Span]:
    spans = [*kernel.ifm.spans_of(box), *kernel.weights, *kernel.scales]
    if kernel.ifm2:
        broadcast = (range(1) if size == 1 else part for size, part in zip(kernel.ifm2.shape, box, strict=True))
        spans += kernel.ifm2.spans_of(Box(*broadcast))
    return spans


def _first_clash(npu: Npu, previous: Kernel, kernel: Kernel, below: int) -> tuple[int, str] | None:
    """The largest safe block dependency, if that is under `below`, and what goes wrong above it.

    Under a dependency of n, job i of a kernel may start while the last n - i blocks of the one before are unwritten.
    """
    if below and previous.table and not kernel.table and not npu.reserves_tables:
        return 0, f"its buffers overwrite the table in {previous.table} while that is in use"
    if not below or not first_meeting((span for _, span in kernel.reads), previous.ofm.spans):
        return None
    last_blocks = islice(_blocks(previous.ofm.shape, previous.block, backwards=True), below)
    written = [previous.ofm.spans_of(box) for box in last_blocks]
    read = [_read_by_job(kernel, box) for box in islice(_jobs(kernel), below)]
    for distance in range(below):
        for job in range(max(0, distance - len(written) + 1), min(distance + 1, len(read))):
            if met := first_meeting(read[job], written[distance - job]):
                return distance, f"job {job} reads {met[0]} while {met[1]} may be unwritten"
    return None


def safe_block_dependency(npu: Npu, previous: Kernel, kernel: Kernel) -> int:
    """The largest block dependency with which `kernel` may follow `previous`."""
    clash = _first_clash(npu, previous, kernel, MAX_BLOCK_DEPENDENCY)
    return clash[0] if clash else MAX_BLOCK_DEPENDENCY


def check_block_dependencies(operations: Sequence[Operation], npu: Npu) -> Iterator[Finding]:
    working = [each for each in operations if not isinstance(each, Dma)]
    working = [each for each in working if isinstance(each, Kernel) or (each.queue, each.unfinished) == ("kernel", 0)]
    for previous, kernel in pairwise([None, *working]):
        if not isinstance(kernel, Kernel):
            continue
        given = kernel.block_dependency
        if given > MAX_BLOCK_DEPENDENCY:
            yield Finding("block dependency", kernel, f"it is {given}, and the most is {MAX_BLOCK_DEPENDENCY}")
        elif isinstance(previous, Kernel) and (clash := _first_clash(npu, previous, kernel, given)):
            text = f"it is {given}, and at most {clash[0]} is safe: {clash[1]}"
            yield Finding("block dependency", kernel, text, previous)


def _race(operation: Kernel | Dma, earlier: Kernel | Dma, npu: Npu) -> str | None:
    writes, earlier_writes = operation.writes(npu), earlier.writes(npu)
    for verb, mine, earlier_verb, theirs in (
        ("reads", operation.reads, "writing", earlier_writes),
        ("writes", writes, "reading", earlier.reads),
        ("writes", writes, "writing", earlier_writes),
    ):
        for role, span in mine:
            for earlier_role, other in theirs:
                if span.meets(other):
                    return (
                        f"it {verb} {span} ({role}) while the {earlier.name} before it may still be "
                        f"{earlier_verb} {other} ({earlier_role})"
                    )
    return None


def check_waits(operations: Sequence[Operation], npu: Npu) -> Iterator[Finding]:
    """Kernels finish in order, and so do DMA transfers, but only a wait orders one kind against the other."""
    running: dict[str, deque[Kernel | Dma]] = {name: deque(maxlen=size) for name, size in npu.queues.items()}
    for operation in operations:
        if isinstance(operation, Wait):
            while len(running[operation.queue]) > operation.unfinished:
                running[operation.queue].popleft()
            continue
        own, other = ("DMA", "kernel") if isinstance(operation, Dma) else ("kernel", "DMA")
        for earlier in reversed(running[other]):
            if race := _race(operation, earlier, npu):
                yield Finding("missing wait", operation, race, earlier)
                break
        running[own].append(operation)
