"""cocotb tests, written as they would be without accelcheck."""

import itertools

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource
from reference import net


async def start(dut):
    Clock(dut.aclk, 10, "ns").start()
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.aclk, dut.aresetn, False, byte_size=4)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.aclk, dut.aresetn, False, byte_size=16)
    await reset(dut)
    return source, sink


async def reset(dut):
    dut.aresetn.value = 0
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1


@cocotb.test(timeout_time=10, timeout_unit="us")
async def a_frame_passes_a_slow_consumer(dut):
    source, sink = await start(dut)
    sink.set_pause_generator(itertools.cycle([1, 1, 0]))
    frame = np.arange(16) - 8
    await source.send((frame % 16).tolist())
    assert (await sink.recv()).tdata == net(frame).tolist()


@cocotb.test(timeout_time=10, timeout_unit="us")
async def reset_drops_half_a_frame(dut):
    source, sink = await start(dut)
    await source.send([7] * 8)
    await source.wait()
    await reset(dut)
    await source.send([1] * 16)
    assert (await sink.recv()).tdata == net(np.ones(16, int)).tolist()
