"""Stream graphs: what a hardware backend returns, and how one becomes RTL."""

from accelcheck.streams.config import MAX_DEPTH, default_values
from accelcheck.streams.graph import End, Link, Pins, Probe, Stream, StreamGraph, Unit
from accelcheck.streams.host import Host
from accelcheck.streams.memory import LUTRAM_DEPTH, ram_resources, rom_resources
from accelcheck.streams.packing import Words, in_stream_order, pack, unpack, words_for
from accelcheck.streams.reports import DEFAULT_CLOCK_NS
from accelcheck.streams.sideband import first_misplaced, marked, payload_bits
from accelcheck.streams.stitch import HW, TOP_FILE, hdl_files, render
from accelcheck.streams.wiring import wire_up

__all__ = [
    "DEFAULT_CLOCK_NS",
    "HW",
    "LUTRAM_DEPTH",
    "MAX_DEPTH",
    "TOP_FILE",
    "End",
    "Host",
    "Link",
    "Pins",
    "Probe",
    "Stream",
    "StreamGraph",
    "Unit",
    "Words",
    "default_values",
    "first_misplaced",
    "hdl_files",
    "in_stream_order",
    "marked",
    "pack",
    "payload_bits",
    "ram_resources",
    "render",
    "rom_resources",
    "unpack",
    "wire_up",
    "words_for",
]
