"""The encoding of a command stream: the driver's header, and the commands after it."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from accelcheck_vela.stream.operations import Npu

WIDE = 0x4000
"""Set in the code of a command that has a second word."""
MAX_STREAM_BYTES = 1 << 24

_CONFIG, _STREAM, _NOP = 1, 2, 5
_NPUS = {(0, 5): Npu("u55", 32), (0, 6): Npu("u55", 64), (0, 7): Npu("u55", 128), (0, 8): Npu("u55", 256)}
_NPUS |= {(1, 8): Npu("u65", 256), (1, 9): Npu("u65", 512)}


class Malformed(Exception):
    """The bytes are no valid command stream."""


class Undecodable(Exception):
    """The stream may be valid, but is of a kind that cannot be decoded soundly."""


class ForU85(Undecodable):
    """Its header names an NPU whose instructions are not decoded."""


def _run(first: int, names: str, prefix: str = "") -> dict[int, str]:
    return {first + index: prefix + name for index, name in enumerate(names.split()) if name != "-"}


_ADDRESSES = "BASE0 BASE1 BASE2 BASE3 STRIDE_X STRIDE_Y STRIDE_C"
_FORMAT = "PRECISION - UPSCALE - ZERO_POINT WIDTH0_M1 HEIGHT0_M1 HEIGHT1_M1 IB_END - REGION"
NAMES = {
    **_run(0x000, "STOP IRQ CONV DEPTHWISE - POOL ELEMENTWISE", "OP_"),
    **_run(0x010, "DMA_START DMA_WAIT KERNEL_WAIT PMU_MASK", "OP_"),
    **_run(0x100, f"PAD_TOP PAD_LEFT PAD_RIGHT PAD_BOTTOM DEPTH_M1 {_FORMAT}", "IFM_"),
    **_run(0x111, "WIDTH_M1 HEIGHT_M1 DEPTH_M1 PRECISION BLK_WIDTH_M1 BLK_HEIGHT_M1 BLK_DEPTH_M1 ZERO_POINT", "OFM_"),
    **_run(0x11A, "WIDTH0_M1 HEIGHT0_M1 HEIGHT1_M1 - - REGION", "OFM_"),
    **_run(0x120, "KERNEL_WIDTH_M1 KERNEL_HEIGHT_M1 KERNEL_STRIDE PARALLEL_MODE ACC_FORMAT ACTIVATION"),
    **_run(0x126, "ACTIVATION_MIN ACTIVATION_MAX WEIGHT_REGION SCALE_REGION - - - AB_START - BLOCKDEP"),
    **_run(0x130, "SRC_REGION DST_REGION SIZE0 SIZE1", "DMA0_"),
    **_run(0x180, "BROADCAST SCALAR - - - PRECISION - - - ZERO_POINT", "IFM2_"),
    **_run(0x18A, "WIDTH0_M1 HEIGHT0_M1 HEIGHT1_M1 IB_START - REGION", "IFM2_"),
    **_run(WIDE | 0x00, _ADDRESSES, "IFM_"),
    **_run(WIDE | 0x10, _ADDRESSES, "OFM_"),
    **_run(WIDE | 0x20, "WEIGHT_BASE WEIGHT_LENGTH SCALE_BASE SCALE_LENGTH OFM_SCALE OPA_SCALE OPB_SCALE"),
    **_run(WIDE | 0x30, "SRC DST LEN SKIP0 SKIP1", "DMA0_"),
    **_run(WIDE | 0x80, _ADDRESSES, "IFM2_"),
    **_run(WIDE | 0x90, "WEIGHT1_BASE WEIGHT1_LENGTH SCALE1_BASE SCALE1_LENGTH"),
}


class Command(NamedTuple):
    offset: int
    name: str
    """An operation (`OP_...`), or the register that it sets."""
    value: int


def unwrap(payload: bytes) -> tuple[Npu, bytes]:
    """The NPU that the driver's header names, and the command stream that follows it."""
    if payload[:4] == b"COP2":
        raise Undecodable("the stream has a COP2 header, and only COP1 is decoded")
    if payload[:4] != b"COP1":
        raise Malformed(f"the stream begins with {payload[:4]!r}, not with COP1")
    npu, at = None, 4
    while at + 4 <= len(payload):
        action, high, low = struct.unpack_from("<BBH", payload, at)
        at += 4
        if action == _CONFIG and at + 8 <= len(payload):
            npu = _npu(struct.unpack_from("<I", payload, at)[0])
            at += 8
        elif action == _STREAM and npu:
            length = 4 * (high << 16 | low)
            if length > min(len(payload) - at, MAX_STREAM_BYTES):
                raise Malformed(f"the header promises {length:,} bytes of commands, and {len(payload) - at:,} follow")
            if at % 16:
                raise Malformed(f"the commands start at byte {at}, which is not a multiple of 16")
            return npu, payload[at : at + length]
        elif action != _NOP:
            raise Malformed(f"unexpected driver action {action} at byte {at - 4} of the header")
    raise Malformed("the header ends before any command")


def _npu(config: int) -> Npu:
    product, log_macs = config >> 28, config & 15
    if product == 2:
        raise ForU85("Ethos-U85 has another instruction set, and only those of U55 and U65 are decoded")
    if (product, log_macs) not in _NPUS:
        raise Malformed(f"the header's configuration word, {config:#010x}, names no known NPU")
    return _NPUS[product, log_macs]


def commands(stream: bytes) -> Iterator[Command]:
    words = enumerate(struct.unpack(f"<{len(stream) // 4}I", stream))
    for index, word in words:
        name, value = NAMES.get(word & 0xFFFF), word >> 16
        if name is None:
            raise Malformed(f"unknown command {word & 0xFFFF:#06x} at {4 * index:#06x}")
        if word & WIDE:
            _, second = next(words, (0, None))
            if second is None:
                raise Malformed(f"the stream ends inside {name} at {4 * index:#06x}")
            value = value << 32 | second
        yield Command(4 * index, name, value)
