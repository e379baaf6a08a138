"""Each of FINN's RTL layers gives golden's results, within the cycles of its own `get_exp_cycles()`."""

import pytest

import accelcheck
from accelcheck_finn import specimens

pytestmark = [pytest.mark.vivado, pytest.mark.backends("finn")]
FRAMES = 32
WINDOW = "ConvolutionInputGenerator_rtl_0"


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def hold(accel, model, layer, folding, stall=None, **options):
    """With `layer` as the bottleneck and deep FIFOs, the design's rate is that layer's."""
    build = accel.compile(model, config={"Defaults": {"depth": 32}, **folding}, **options)
    assert build.graph.slowest.name == layer
    run = build.run(FRAMES, stall=stall)
    run.assert_matches_golden()
    run.assert_throughput(at_least=0.9)
    return [unit.name for unit in build.graph.units]


@accelcheck.matrix(
    widths=["w4a4", *slow("w2a2", "w3a5", "w8a8")],
    signed=[True, *slow(False)],
    fold=[(3, 8), *slow((1, 1), (12, 2), (12, 12))],
)
def test_matrix_vector_and_weight_streamer(accel, widths, signed, fold):
    model = specimens.matrix_vector(widths, signed=signed)
    hold(accel, model, "MVAU_rtl_0", {"MVAU_rtl_0": {"PE": fold[0], "SIMD": fold[1]}})


def test_matrix_vector_with_a_sum_every_cycle(accel):
    model = specimens.matrix_vector("w2a2", inputs=2, outputs=8)
    hold(accel, model, "MVAU_rtl_0", {"MVAU_rtl_0": {"PE": 1, "SIMD": 2}})


@accelcheck.matrix(widths=["w4a4", *slow("w2a2", "w8a8")], fold=[(2, 1), *slow((1, 1), (4, 1), (4, 3), (4, 9))])
def test_vector_vector(accel, widths, fold):
    pe, simd = fold
    folding = {"VVAU_rtl_0": {"PE": pe, "SIMD": simd}, WINDOW: {"SIMD": pe, "parallel_window": int(simd > 1)}}
    # Fed one pixel a cycle at best, or in step with it, the window can be a little the slower of the two.
    layer = "VVAU_rtl_0" if simd == 3 else WINDOW
    assert "VVAU_rtl_0" in hold(accel, specimens.convolution(widths, depthwise=True), layer, folding)


@accelcheck.matrix(
    widths=[(8, 3), *slow((8, 1), (4, 2), (3, 4), (8, 8))], signed=[True, *slow(False)], pe=[4, *slow(1, 48)]
)
def test_thresholding(accel, widths, signed, pe):
    model = specimens.thresholds(*widths, signed=signed)
    hold(accel, model, "Thresholding_rtl_0", {"Thresholding_rtl_0": {"PE": pe}})


def test_thresholding_rounds_ties_to_even(accel):
    hold(accel, specimens.ties(), "Thresholding_rtl_0", {})


def test_thresholding_with_a_threshold_below_an_unsigned_input(accel):
    hold(accel, specimens.threshold_below_zero(), "Thresholding_rtl_0", {})


@accelcheck.matrix(
    widths=["w2a2", *slow("w2a8")],
    window=[(3, 1), *slow((2, 2), (3, 2), (1, 2), (2, 3), (5, 1))],
    fold=[(2, 0), *slow((1, 0), (4, 0), (4, 1))],
)
def test_sliding_window(accel, widths, window, fold):
    (kernel, stride), (simd, parallel) = window, fold
    # Only an MVAU that makes a sum every cycle keeps up with a parallel window, and that loses sums under stalls.
    lanes, stall = (4 * kernel**2, 0) if parallel else (2 * kernel**2, None)
    folding = {WINDOW: {"SIMD": simd, "parallel_window": parallel}, "MVAU_rtl_0": {"PE": 4, "SIMD": lanes}}
    hold(accel, specimens.convolution(widths, kernel=kernel, stride=stride), WINDOW, folding, stall)


@accelcheck.matrix(widths=["w2a3", *slow("w2a8")], pad=[1, *slow(2)], simd=[2, *slow(1)])
def test_padding(accel, widths, pad, simd):
    folding = {
        "FMPadding_rtl_0": {"SIMD": simd},
        WINDOW: {"SIMD": 4, "parallel_window": 1},
        "MVAU_rtl_0": {"PE": 4, "SIMD": 18},
    }
    hold(accel, specimens.convolution(widths, pad=pad), "FMPadding_rtl_0", folding)


# FINN estimates no cycles for width converters and FIFOs: they must not slow the layers around them.
@accelcheck.matrix(
    widths=["w2a3", *slow("w4a4")], lanes=[(6, 2, 8), *slow((1, 24, 2), (2, 3, 4))], depth=[5, *slow(2, 40, 600)]
)
def test_width_converter_and_fifo(accel, widths, lanes, depth):
    folding = {
        "MVAU_rtl_0": {"PE": lanes[0], "SIMD": 1},
        "Thresholding_rtl_0": {"PE": lanes[1]},
        "MVAU_rtl_1": {"PE": 4, "SIMD": lanes[2]},
    }
    units = hold(accel, specimens.two_layers(widths), "MVAU_rtl_0", folding, finn_fifo_depth=depth)
    assert {"StreamingDataWidthConverter_rtl_1", "StreamingFIFO_rtl_5"} <= set(units)


@accelcheck.matrix(widths=["w2a2", *slow("w4a4", "w8a8")], fps=[20_000, *slow(5_000)])
def test_convolutional_network(accel, widths, fps):
    accel.compile(specimens.convnet(widths), target_fps=fps).run(FRAMES).assert_passed()
