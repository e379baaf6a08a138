"""The peers that run under cocotb. CYCLES says for how long, and BEATS names a file of input beats."""

import itertools
import json
import os
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge, Timer
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


async def start(dut):
    Clock(dut.clk, 10, "ns").start()
    dut.rst_n.value = 0
    await ClockCycles(dut.clk, 16)
    dut.rst_n.value = 1
    return json.loads(Path(os.environ["BEATS"]).read_text()), int(os.environ["CYCLES"])


@cocotb.test()
async def with_cocotbext_axi(dut):
    source, sink = (
        kind(AxiStreamBus.from_prefix(dut, prefix), dut.clk, dut.rst_n, reset_active_level=False, byte_lanes=1)
        for kind, prefix in ((AxiStreamSource, "s_axis"), (AxiStreamSink, "m_axis"))
    )
    for port in (source, sink):
        port.log.setLevel("WARNING")
    beats, cycles = await start(dut)
    source.send_nowait(list(itertools.islice(itertools.cycle(beats), cycles)))
    await Timer(10 * cycles, "ns")


@cocotb.test()
async def driven_each_cycle(dut):
    beats, cycles = await start(dut)
    waiting, received, edge = itertools.cycle(beats), 0, RisingEdge(dut.clk)
    dut.s_axis_tdata.value, dut.s_axis_tvalid.value, dut.m_axis_tready.value = next(waiting), 1, 1
    for _ in range(cycles):
        await edge
        if dut.s_axis_tready.value:
            dut.s_axis_tdata.value = next(waiting)
        received += bool(dut.m_axis_tvalid.value)
