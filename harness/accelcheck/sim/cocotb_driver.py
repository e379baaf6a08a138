"""The cocotb engine's one test. cocotb drives the clock from C++, and Python wakes only when the testbench is done."""

from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.regression import SimFailure
from cocotb.triggers import Event, RisingEdge

# Verilator reads a watched signal several times an edge, which costs more than a small design. There the testbench
# ends the simulation itself. The verdict is in its report either way.
_ENDS_ITSELF = getattr(cocotb, "SIM_NAME", "") == "Verilator"


@cocotb.test(expect_error=(SimFailure,) if _ENDS_ITSELF else ())
async def run_testbench(dut: Any) -> None:
    Clock(dut.clk, 10, "ns", impl="gpi").start(start_high=False)
    await (Event().wait() if _ENDS_ITSELF else RisingEdge(dut.done))
