"""Whole quantized networks compute what their models do, at the rate that the compiler estimated."""

import pytest

import accelcheck

pytestmark = pytest.mark.vivado
TARGET_FPS = {"tfc": 10_000, "sfc": 10_000, "lfc": 1_000, "cnv": 1_000, "resnet": 10_000, "mobilenet": 10_000}


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def compiled(accel, model, speedup=1):
    return accel.compile(model, target_fps=speedup * TARGET_FPS.get(model.name.partition("-")[0], 1_000))


def assert_right_and_fast(run):
    run.assert_matches_golden()
    run.assert_throughput(at_least=0.9)


@accelcheck.matrix(
    model=["tfc", "tfc-mnist", *slow("sfc", "lfc")], bits=["w1a1", "w1a2", "w2a2", "w4a4", *slow("w8a8")]
)
def test_perceptron(accel, model):
    assert_right_and_fast(compiled(accel, model).run(frames=100))


@accelcheck.matrix(model=["tfc", *slow("sfc")], bits=["w1a1", "w2a2", *slow("w3a5")], target_fps=[2_000, 100_000])
def test_folding(accel, model, target_fps):
    assert_right_and_fast(accel.compile(model, target_fps=target_fps).run(frames=30))


@accelcheck.matrix(model=["cnv-w1a1", "resnet-w2a2", "mobilenet-w4a4"])
def test_convolutional(accel, model):
    assert_right_and_fast(compiled(accel, model).run(frames=10))


@pytest.mark.slow
@accelcheck.matrix(model=["cnv", "resnet", "mobilenet"], bits=["w1a1", "w1a2", "w2a2", "w4a4"], speedup=[0.3, 3])
def test_convolutional_folding(accel, model, speedup):
    assert_right_and_fast(compiled(accel, model, speedup).run(frames=10))


@accelcheck.matrix(model=["tfc-w2a2", "sfc-w1a1", "lfc-w1a1", "cnv-w1a1", "resnet-w2a2", "mobilenet-w4a4"])
def test_on_cocotb(accel, model):
    assert_right_and_fast(compiled(accel, model).run(frames=3, engine="cocotb", stall=0.5))
