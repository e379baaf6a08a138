"""Writes small command streams, so that each of the verifier's rules can be broken alone."""

import struct

from accelcheck_vela.stream.commands import NAMES, WIDE
from accelcheck_vela.stream.program import Buffer, Program
from accelcheck_vela.stream.spans import ARENA, Span

CODES = {name: code for code, name in NAMES.items()}
CONFIGS = {"u55-32": 5, "u55-128": 7, "u65-256": 1 << 28 | 8, "u65-512": 1 << 28 | 9, "u85-256": 2 << 28 | 8}
SHRAM = 0x103
SIDE, DEPTH = 8, 16
BYTES = SIDE * SIDE * DEPTH


def feature_map(name, address):
    """8x8x16 int8 NHWC, in the arena."""
    values = {"REGION": 1, "PRECISION": 1, "HEIGHT0_M1": SIDE - 1, "HEIGHT1_M1": SIDE - 1, "WIDTH0_M1": SIDE - 1}
    values |= {"BASE0": address, "BASE1": 0, "BASE2": 0, "BASE3": 0, "STRIDE_Y": SIDE * DEPTH, "STRIDE_X": DEPTH}
    return {f"{name}_{key}": value for key, value in (values | {"STRIDE_C": 1}).items()}


def kernel(source, result, op=("OP_CONV", 0), **changes):
    """1x1, in four blocks of two rows."""
    registers = feature_map("IFM", source) | feature_map("OFM", result)
    registers |= {f"IFM_PAD_{side}": 0 for side in ("TOP", "LEFT", "BOTTOM", "RIGHT")}
    registers |= {"OFM_HEIGHT_M1": SIDE - 1, "OFM_WIDTH_M1": SIDE - 1, "OFM_DEPTH_M1": DEPTH - 1}
    registers |= {"OFM_BLK_HEIGHT_M1": 1, "OFM_BLK_WIDTH_M1": SIDE - 1, "OFM_BLK_DEPTH_M1": DEPTH - 1}
    registers |= {"IFM_DEPTH_M1": DEPTH - 1, "IFM_UPSCALE": 0, "ACTIVATION": 0, "BLOCKDEP": 0}
    registers |= {"KERNEL_HEIGHT_M1": 0, "KERNEL_WIDTH_M1": 0, "KERNEL_STRIDE": 0}
    registers |= {"WEIGHT_REGION": 0, "WEIGHT_BASE": 160, "WEIGHT_LENGTH": 256}
    registers |= {"SCALE_REGION": 0, "SCALE_BASE": 0, "SCALE_LENGTH": 160}
    return [*(registers | changes).items(), op]


def dma(source, destination, length, regions=(0, 1), **further):
    registers = {"SRC_REGION": regions[0], "DST_REGION": regions[1], "SRC": source, "DST": destination, "LEN": length}
    return [*((f"DMA0_{name}", value) for name, value in (registers | further).items()), ("OP_DMA_START", 0)]


def wait(queue, unfinished=0):
    return [(f"OP_{queue}_WAIT", unfinished)]


def payload(*parts, npu="u55-128", end=(("OP_STOP", 0xFFFF),)):
    stream = b""
    for name, value in (command for part in (*parts, end) for command in part):
        if CODES[name] & WIDE:
            stream += struct.pack("<HHI", CODES[name], value >> 32 & 0xFFFF, value & 0xFFFFFFFF)
        else:
            stream += struct.pack("<HH", CODES[name], value)
    return b"COP1" + struct.pack("<7I", 1, CONFIGS[npu], 0, 5, 5, 5, len(stream) // 4 << 16 | 2) + stream


def tensor(name, address, **further):
    return Buffer(name, Span(ARENA, address, BYTES), **further)


def program(*parts, npu="u55-128", **further):
    """With its input at 0."""
    return Program(payload(*parts, npu=npu), {0: 4096, 1: 8192, 2: 1024}, **{"inputs": (tensor("x", 0),)} | further)
