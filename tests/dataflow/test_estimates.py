"""Estimates of latency and resources, and the limits that they are held to."""

import pytest

from accelcheck import CheckFailed
from accelcheck.streams.reports import estimate_report
from dataflow_models import compiled, depths


@pytest.mark.parametrize("fps", [2_000, 10_000, 100_000, 1_000_000])
def test_folding_reaches_the_target_without_waste(fps):
    report = estimate_report(compiled("tfc-w1a1", target_fps=fps).graph)
    assert fps <= report["estimated_throughput_fps"] < 2 * fps


@pytest.mark.parametrize("model", ["tfc-w2a2", "mobilenet-w2a2"])
def test_latency_is_as_estimated(model):
    build = compiled(model, depths(512), target_fps=10_000)
    run = build.run(frames=2, stall=0)
    assert run.metrics["latency_cycles"] == pytest.approx(build.metrics["estimated_latency_cycles"], rel=0.02)


def test_resources_add_up_by_layer():
    build = compiled("tfc-w8a8", target_fps=10_000)
    layers = estimate_report(build.graph)["layers"]
    first = build.config["MatMul_0"]
    assert layers["MatMul_0"]["dsp"] == first["PE"] * first["SIMD"]
    assert 1 <= layers["MatMul_0"]["bram18"] * 18432 / (784 * 64 * 8) < 1.5
    for kind in ("lut", "bram18", "dsp"):
        assert build.metrics[f"estimated_{kind}"] == sum(layer[kind] for layer in layers.values())
    build.assert_check("resources")


def test_a_design_that_does_not_fit_names_its_largest_layer():
    with pytest.raises(CheckFailed, match="Too many dsp for pynq-z1; MatMul_0 takes"):
        compiled("tfc-w8a8", target_fps=500_000).assert_check("resources")


def test_fifos_count_against_the_capacity():
    with pytest.raises(CheckFailed, match=r"Too many bram18 for pynq-z1; \w+_fifo takes"):
        compiled("tfc-w2a2", depths(1 << 20)).assert_check("resources")
