"""FIFOs sized by any method keep the estimated rate, and the configuration that comes out builds the same RTL."""

import pytest

import accelcheck
from accelcheck.streams.reports import estimate_report, simulation_report

pytestmark = pytest.mark.vivado
TARGET_FPS = {"tfc": 10_000, "cnv": 1_000, "resnet": 10_000}
MODELS = ["tfc-w2a2", "resnet-w2a2", "cnv-w1a1", pytest.param("cnv-w2a2", marks=pytest.mark.slow)]
METHODS = ["minimal", "characterize", "largefifo_rtlsim"]


def sized(accel, model, method):
    build = accel.compile(model, target_fps=TARGET_FPS.get(model.name.partition("-")[0], 1_000), fifo_sizing=method)
    if build.artifact.graph is None:
        pytest.skip(f"{accel.backend.name} gives no RTL, so it has no FIFOs to size")
    return build


def files(build):
    return {path.relative_to(build.rtl): path.read_bytes() for path in build.rtl.rglob("*") if path.is_file()}


def assert_keeps_rate_and_replays(accel, model, method, stall=None):
    build = sized(accel, model, method)
    run = build.run(frames=100 if model.name.startswith("tfc") else 8, stall=stall)
    run.assert_matches_golden()
    run.assert_throughput(at_least=0.9)
    replay = accel.compile(model, config=build.config)
    assert replay.config == build.config
    assert files(replay) == files(build)


@accelcheck.matrix(model=MODELS, method=METHODS)
def test_fifo_sizing(accel, model, method):
    assert_keeps_rate_and_replays(accel, model, method)


@accelcheck.matrix(
    model=["tfc-w2a2", *(pytest.param(name, marks=pytest.mark.slow) for name in ("resnet-w2a2", "cnv-w1a1"))],
    method=METHODS,
)
def test_fifo_sizing_on_cocotb(accel, model, method):
    accel.engine = "cocotb"
    assert_keeps_rate_and_replays(accel, model, method, stall=0.5)


@accelcheck.matrix(model=["tfc-w2a2"], method=METHODS)
def test_whole_batch_throughput(accel, model, method):
    """FINN's own figure counts the first frame's latency, so it suits only short pipelines."""
    build = sized(accel, model, method)
    run = build.run(frames=100, stall=0)
    run.assert_matches_golden()
    measured = simulation_report(build.graph, run.metrics)["throughput[images/s]"]
    assert measured > 0.9 * estimate_report(build.graph)["estimated_throughput_fps"]
