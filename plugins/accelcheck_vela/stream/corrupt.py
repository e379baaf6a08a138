"""Plants one fault at a time in a command stream, to measure what the verifier catches."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from accelcheck_vela.stream.commands import NAMES, WIDE, Command, commands, unwrap
from accelcheck_vela.stream.decode import decode
from accelcheck_vela.stream.hazards import MAX_BLOCK_DEPENDENCY
from accelcheck_vela.stream.operations import Kernel, Npu, Operation, Wait
from accelcheck_vela.stream.program import Program

_CODES = {name: code for code, name in NAMES.items()}
_STEP = 16
"""Keeps every alignment, so that only the harder rules can notice."""


@dataclass(frozen=True)
class Corruption:
    kind: str
    command: Command
    """As it was."""
    program: Program


def rewritten(program: Program, command: Command) -> Program:
    """The program with `command` in place of the one at its offset, which must have as many words."""
    payload, code = bytearray(program.payload), _CODES[command.name]
    at = payload.index(unwrap(program.payload)[1]) + command.offset
    if code & WIDE:
        struct.pack_into("<HHI", payload, at, code, command.value >> 32 & 0xFFFF, command.value & 0xFFFFFFFF)
    else:
        struct.pack_into("<HH", payload, at, code, command.value)
    return replace(program, payload=bytes(payload))


def _faults(command: Command) -> Iterator[tuple[str, Command]]:
    name, value = command.name, command.value
    if name == "BLOCKDEP" and value < MAX_BLOCK_DEPENDENCY:
        yield "raised block dependency", command._replace(value=MAX_BLOCK_DEPENDENCY)
    elif name.endswith("_WAIT"):
        yield "dropped wait", Command(command.offset, "OP_PMU_MASK", 0)
    elif "_BASE" in name or name in ("DMA0_SRC", "DMA0_DST"):
        yield "moved base address", command._replace(value=value + _STEP)
    elif "_STRIDE_" in name:
        yield "wrong stride", command._replace(value=value + _STEP)


def _accesses(operations: Sequence[Operation], npu: Npu) -> list[object]:
    return [[*each.reads, *each.writes(npu)] for each in operations if not isinstance(each, Wait)]


def corruptions(program: Program) -> Iterator[Corruption]:
    """Leaves out what nothing uses. A wait or a dependency that Vela did not need may be harmless to loosen."""
    npu, stream = unwrap(program.payload)
    before = _accesses(operations := decode(stream, npu), npu)
    first_kernel = next((each.offset for each in operations if isinstance(each, Kernel)), 0)
    for command in commands(stream):
        for kind, wrong in _faults(command):
            changed = rewritten(program, wrong)
            if command.name == "BLOCKDEP":
                used = command.offset > first_kernel
            else:
                used = kind == "dropped wait" or _accesses(decode(unwrap(changed.payload)[1], npu), npu) != before
            if used:
                yield Corruption(kind, command, changed)
