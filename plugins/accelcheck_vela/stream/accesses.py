"""Rules for one operation alone: bounds, alignment, read-only memory, and maps that lie on top of each other."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from accelcheck_vela.stream.maps import FeatureMap
from accelcheck_vela.stream.operations import Dma, Finding, Kernel, Npu, Operation, Wait
from accelcheck_vela.stream.spans import CONSTANTS, SHRAM, first_meeting, region_name

_QUANTUM = 16
Multiples = Iterator[tuple[str, int, int]]
"""What a number is, the number, and what it must be a multiple of."""


def check_accesses(operations: Sequence[Operation], npu: Npu, sizes: Mapping[int, int]) -> Iterator[Finding]:
    """`sizes` holds the bytes of each region that exists."""
    for operation in operations:
        if isinstance(operation, Wait):
            continue
        outside = list(_outside(operation, npu, sizes))
        yield from outside
        multiples = _dma_multiples(operation, npu) if isinstance(operation, Dma) else _kernel_multiples(operation)
        for what, number, multiple in multiples:
            if number % multiple:
                yield Finding("alignment", operation, f"its {what}, {number:#x}, is not a multiple of {multiple}")
        if not outside:
            yield from (Finding("overlap", operation, text) for text in _overlaps(operation, npu))


def _outside(operation: Kernel | Dma, npu: Npu, sizes: Mapping[int, int]) -> Iterator[Finding]:
    for verb, accesses in (("reads", operation.reads), ("writes", operation.writes(npu))):
        for role, span in accesses:
            size = sizes.get(span.region)
            if size is None or span.low < 0 or span.high > size:
                room = "does not exist" if size is None else f"ends at {size:#x}"
                yield Finding("bounds", operation, f"it {verb} {span} ({role}), and {region_name(span.region)} {room}")
            elif verb == "writes" and span.region == CONSTANTS:
                yield Finding("constants", operation, f"it writes {span} ({role}), which holds the constants")


def _map_multiples(role: str, feature_map: FeatureMap) -> Multiples:
    bricks = feature_map.layout == "NHCWB16"
    multiple = _QUANTUM if bricks else feature_map.element_bytes
    row, column, brick = feature_map.strides
    if not math.gcd(row, brick if bricks else column, *feature_map.tiles.addresses) % multiple:
        return
    for tile in feature_map.tiles_in_use:
        yield f"{role} address", feature_map.tiles.addresses[tile], multiple
    yield f"{role} row stride", row, multiple
    yield (f"{role} brick stride", brick, multiple) if bricks else (f"{role} column stride", column, multiple)


def _kernel_multiples(kernel: Kernel) -> Multiples:
    for role, feature_map in (kernel.inputs | {"OFM": kernel.ofm}).items():
        yield from _map_multiples(role, feature_map)
    for span in kernel.weights:
        yield "weights' address", span.start, _QUANTUM
        yield "weights' length", span.length, _QUANTUM
    for span in kernel.scales:
        yield "scales' length", span.length, _QUANTUM


def _dma_multiples(dma: Dma, npu: Npu) -> Multiples:
    # U65 moves single bytes, except to and from SHRAM.
    for role, span in (("source", dma.source), ("destination", dma.destination)):
        if npu.product == "u55" or span.region == SHRAM:
            yield f"{role} address", span.start, _QUANTUM
    if npu.product == "u55" or dma.destination.region == SHRAM:
        yield "length", dma.destination.length, _QUANTUM


def _overlaps(operation: Kernel | Dma, npu: Npu) -> Iterator[str]:
    strided = [(role, span.without_repeats()) for role, span in operation.reads if span.axes]
    for role, span in strided + operation.writes(npu):
        if span.axes and span.meets_itself():
            yield f"its strides put two elements of its {role} at one address, in {span}"
            return
    if isinstance(operation, Dma):
        if operation.source.start != operation.destination.start and operation.source.meets(operation.destination):
            yield f"it writes {operation.destination} over its own source, {operation.source}"
        return
    for one, other in combinations(operation.ofm.spans, 2):
        if one.meets(other):
            yield f"two parts of its OFM overlap: {one} and {other}"
            return
    for role, span in operation.reads:
        met = first_meeting(operation.ofm.spans, [span]) if span.region == operation.ofm.region else None
        if met and not (role in operation.inputs and _in_place(operation, operation.inputs[role])):
            yield f"it writes {met[0]} over its own {role}, {span}"
            return


def _in_place(kernel: Kernel, source: FeatureMap) -> bool:
    """Whether each output element replaces the one input element that it is made from."""
    if kernel.kind == "conv" or any(window[:2] != (1, 1) for window in (kernel.rows, kernel.columns)):
        return False
    return source.shape == kernel.ofm.shape and source.spans == kernel.ofm.spans
