"""Sized FIFOs keep the rate and no more, and FIFOs that are too shallow are found and named."""

import numpy as np
import pytest

from accelcheck import Bench, CheckFailed
from accelcheck.sizing import METHODS
from accelcheck.sizing.minimal import KEPT_RATE
from dataflow_models import Sketch, compiled, depths, interval_at, trials_of

RNG = np.random.default_rng(0)
CHAIN_FOLDING = {"MatMul_1": {"PE": 1, "SIMD": 2}, "Quant_2": {"PE": 1}, "MatMul_4": {"PE": 2, "SIMD": 1}}
BURSTY, SKIP = "MatMul_4_in_fifo", "Add_3_in0_fifo"


@pytest.fixture(scope="module")
def chain():
    """The second layer takes a vector in a burst, and then nothing while it replays it."""
    net = Sketch()
    x = net.quant(net.matmul(net.typed("INT3", 16), RNG.integers(-2, 2, (16, 32)), 2), 3, 4.0)
    return net.finish(net.matmul(x, RNG.integers(-2, 2, (32, 16)), 2))


@pytest.fixture(scope="module")
def skip():
    """One arm holds more than a row of pixels before it sends any."""
    net = Sketch()
    x = net.typed("INT3", 2, 8, 8)
    arm = net.quant(net.conv(x, RNG.integers(-2, 2, (2, 2, 3, 3)), pads=[1] * 4), 3, 4.0)
    return net.finish(net.quant(net.node("Add", x, arm), 3, 4.0))


@pytest.fixture(params=["chain", "skip"])
def design(request):
    return request.getfixturevalue(request.param), CHAIN_FOLDING if request.param == "chain" else {}


def with_depth(build, fifo, depth):
    return compiled(build.model, build.config | {fifo: {"depth": depth}})


def test_shallow_fifos_fail_throughput_on_a_chain(chain):
    run = compiled(chain, CHAIN_FOLDING | depths(2)).run(frames=8, stall=0)
    run.assert_matches_golden()
    with pytest.raises(CheckFailed, match=f"FIFOs are too shallow; most likely {BURSTY}, of depth 2"):
        run.assert_throughput()


def test_shallow_fifos_fail_liveness_on_a_skip_connection(skip):
    with pytest.raises(CheckFailed, match=f"liveness: .* Blocked loop, .* Deepen {SKIP}, which is full at depth 2"):
        compiled(skip, depths(2)).run(frames=2).assert_matches_golden()


def test_every_method_keeps_the_rate_over_many_frames(design):
    build = compiled(design[0], design[1] | depths(0))
    trials, bits = trials_of(build), {}
    assert interval_at(trials, build.fifo_depths) > 1.2 * build.graph.cycles
    for name, method in METHODS.items():
        found = method(trials)
        assert interval_at(trials, found) <= build.graph.cycles / KEPT_RATE, name
        bits[name] = build.graph.with_depths(found).fifo_bits
    assert bits["minimal"] == min(bits.values())
    assert not trials.problem


def test_minimal_is_locally_minimal(design):
    build = compiled(*design)
    trials, found, limit = trials_of(build), build.fifo_depths, build.graph.cycles / KEPT_RATE
    for fifo, depth in found.items():
        assert all(interval_at(trials, found | {fifo: less}) > limit for less in range(depth)), fifo
    # The trials stand for the RTL: it has their rate at the answer, and misses it with one beat less.
    run = build.run(frames=40, layers=False)
    run.assert_passed()
    assert run.metrics["measured_cycles_per_frame"] == pytest.approx(interval_at(trials, found), abs=0.1)
    deepest = max(found, key=found.get)
    less = with_depth(build, deepest, found[deepest] - 1).run(frames=40, stall=0)
    assert less.metrics.get("measured_cycles_per_frame", np.inf) > limit


def test_largefifo_rtlsim_is_the_same_on_both_engines(skip):
    benches = [Bench("pynq", engine=engine) for engine in ("native", "cocotb")]
    native, cocotb = (bench.compile(skip, fifo_sizing="largefifo_rtlsim").fifo_depths for bench in benches)
    assert [bench.result().details["fifo_sizing"] for bench in benches] == [{"method": "largefifo_rtlsim"}] * 2
    assert native == cocotb
    assert native[SKIP] > 8


def test_a_given_depth_stays_and_the_others_are_sized(chain):
    build = compiled(chain, CHAIN_FOLDING | {"Quant_2_in_fifo": {"depth": 100}})
    assert build.fifo_depths == {"Quant_2_in_fifo": 100, BURSTY: 0}


def test_a_given_depth_that_no_sizing_can_make_up_for_is_reported(skip):
    build = compiled(skip, {SKIP: {"depth": 1}})
    assert build.fifo_depths[SKIP] == 1
    assert "no depths were found" in build.bench.result().details["fifo_sizing"]["problem"]


@pytest.mark.parametrize(("model", "fps"), [("resnet-w2a2", 10_000), ("cnv-w2a2", 1_000)])
def test_minimal_needs_at_most_half_the_bits_of_largefifo_rtlsim(model, fps):
    build = compiled(model, target_fps=fps)
    trials = trials_of(build)
    few, many = (build.graph.with_depths(METHODS[name](trials)) for name in ("minimal", "largefifo_rtlsim"))
    assert 0 < 2 * few.fifo_bits <= many.fifo_bits
    for link in (link for link in few.inner if link.depth):
        assert interval_at(trials, few.depths | {link.fifo: link.depth - 1}, 4) > few.cycles / KEPT_RATE, link.fifo
