from pathlib import Path

import pytest
from reference import net

DESIGN = Path(__file__).with_name("design.toml")


@pytest.mark.parametrize("lanes", [2, 4])
def test_net(accel_rtl, lanes):
    accel_rtl.rtl(DESIGN, LANES=lanes).run(expect=net).assert_passed()


def test_with_cocotb(accel_rtl, accel_cocotb):
    accel_cocotb(accel_rtl.rtl(DESIGN), "axis_tests.py")
