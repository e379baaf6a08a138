"""A bitstream and its hardware handoff, checked on the host before any board is taken."""

import re
import struct
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from accelcheck import BadInput

LARGEST_FILE = 256 << 20
FRAME_COUNTER = "accelcheck_frames"
"""The GPIO of hw/tcl/zynq_shell.tcl that tells the shell when to send tlast."""
_CLOCK_PORTS = ("FCLK_CLK0", "pl_clk0")


@dataclass(frozen=True)
class Channel:
    dma: str
    """Its path in the block design."""
    bits: int
    most_bytes: int
    """In one transfer."""


@dataclass(frozen=True)
class Overlay:
    bit: Path
    hwh: Path
    clock_mhz: float
    senders: tuple[Channel, ...]
    receivers: tuple[Channel, ...]
    """Both in the order of their names."""
    counts_frames: bool


def read_overlay(bit: Path, part: str) -> Overlay:
    built_for = _part_in_header(_read(bit))
    # The header leaves out the leading letters and the speed grade of a 7-series part.
    if not _plain(part).startswith(_plain(built_for)):
        raise BadInput(f"{bit} is for the part {built_for}, and the target's is {part}")
    beside = (each for each in bit.parent.iterdir() if each.name.lower() == f"{bit.stem}.hwh".lower())
    hwh = next(beside, bit.with_suffix(".hwh"))
    try:
        modules = list(ElementTree.fromstring(_read(hwh)).iter("MODULE"))
        clocks = [
            float(port.attrib["CLKFREQUENCY"]) / 1e6
            for module in modules
            if module.get("MODTYPE") in ("processing_system7", "zynq_ultra_ps_e")
            for port in module.iter("PORT")
            if port.get("NAME") in _CLOCK_PORTS
        ]
        senders, receivers = _channels(modules, "MM2S", "M"), _channels(modules, "S2MM", "S")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadInput(f"{hwh} is not a hardware handoff from Vivado: {type(error).__name__}: {error}") from None
    if not clocks or not 0 < clocks[0] < 10_000:
        raise BadInput(f"{hwh} gives no frequency for the processing system's {' or '.join(_CLOCK_PORTS)}")
    counts_frames = any(module.get("FULLNAME") == f"/{FRAME_COUNTER}" for module in modules)
    return Overlay(bit, hwh, clocks[0], senders, receivers, counts_frames)


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise BadInput(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"unable to read {path}: {error.strerror}") from None


def _plain(part: str) -> str:
    return re.sub(r"^x[acq]|-", "", part.lower())


def _part_in_header(data: bytes) -> str:
    """After 13 fixed bytes come fields of a letter, a length and a value. `b` is the part, and `e` the data."""
    at, fields = 13, {}
    try:
        while data[at : at + 1] in (b"a", b"b", b"c", b"d"):
            key, length = struct.unpack_from(">cH", data, at)
            fields[key] = data[at + 3 : at + 3 + length].rstrip(b"\0")
            at += 3 + length
        if struct.unpack_from(">cI", data, at) == (b"e", len(data) - at - 5) and fields.get(b"b"):
            return fields[b"b"].decode(errors="replace")
    except struct.error:
        pass
    raise BadInput("the overlay is not a whole .bit file from Vivado")


def _channels(modules: list[ElementTree.Element], channel: str, side: str) -> tuple[Channel, ...]:
    found = []
    for module in modules:
        if module.get("MODTYPE") != "axi_dma":
            continue
        given = {each.get("NAME", "").upper(): each.get("VALUE", "") for each in module.iterfind("PARAMETERS/*")}
        name = module.attrib["FULLNAME"].strip("/")
        if int(given[f"C_INCLUDE_{channel}"]):
            if int(given["C_INCLUDE_SG"]) or int(given.get("C_MICRO_DMA", 0)):
                raise BadInput(f"the overlay's {name} uses scatter-gather or micro mode; only simple mode is supported")
            most_bytes = (1 << min(26, int(given["C_SG_LENGTH_WIDTH"]))) - 1
            found.append(Channel(name, int(given[f"C_{side}_AXIS_{channel}_TDATA_WIDTH"]), most_bytes))
    return tuple(sorted(found, key=lambda each: each.dma))
