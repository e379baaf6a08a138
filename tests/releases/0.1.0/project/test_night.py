"""Three nights of a lab. The variable NIGHT says which one this is."""

import os

import pytest

from accelcheck.operators import dense

NIGHT = int(os.environ["NIGHT"]) - 1
FAULTS = {
    "mended": (None, "wrong", "none"),
    "breaks": (None, "none", "wrong"),
    "stays": (None, "wrong", "wrong"),
    "worsens": (None, "wrong", "crash"),
    "refused": (None, "none", "unsupported"),
    "removed": (None, "none", None),
    "returns": ("wrong", None, "none"),
}


@pytest.mark.parametrize("name", [name for name, faults in FAULTS.items() if faults[NIGHT]])
def test_dense(accel, name):
    accel.compile(dense(), planted=FAULTS[name][NIGHT]).run(frames=2).assert_passed()


@pytest.mark.parametrize("name", ["steady", "slows"])
def test_rtl(accel_rtl, name):
    lanes = 2 if (name, NIGHT) == ("slows", 2) else 4
    accel_rtl.rtl("../examples/own-rtl/design.toml", "../written/net.onnx", LANES=lanes).run(frames=10).assert_passed()
