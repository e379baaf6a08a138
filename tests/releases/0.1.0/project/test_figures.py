import pytest

import accelcheck


@pytest.mark.vivado
@accelcheck.matrix(model=["tfc"], bits=["w2a2"])
def test_network(accel, model):
    accel.compile(model, target_fps=10_000).run(frames=10, stall=0).assert_passed()


def test_rtl(accel_rtl):
    accel_rtl.rtl("../examples/own-rtl/design.toml", "../written/net.onnx").run(frames=10).assert_passed()
