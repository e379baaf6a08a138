"""The cocotb engine's one test. cocotb drives the clock from C++, and Python wakes only when the testbench is done."""

from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import RisingEdge


@cocotb.test()
async def run_testbench(dut: Any) -> None:
    Clock(dut.clk, 10, "ns", impl="gpi").start(start_high=False)
    await RisingEdge(dut.done)
