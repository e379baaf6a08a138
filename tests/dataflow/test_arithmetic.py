"""Arithmetic that compilers get wrong, through the RTL. The cases are parts of one design, so they share a build."""

import numpy as np

from dataflow_models import ROUNDING_MODES, assert_cases

FRAMES = 256
CODES = np.arange(FRAMES)
HALVES = [-2.5, -1.5, -1.25, -0.5, 0.5, 1.25, 1.5, 1.75, 2.5]
ROUNDED = {
    "ROUND": [-2, -2, -1, 0, 0, 1, 2, 2, 2],
    "CEIL": [-2, -1, -1, 0, 1, 2, 2, 2, 3],
    "FLOOR": [-3, -2, -2, -1, 0, 1, 1, 1, 2],
    "UP": [-3, -2, -2, -1, 1, 2, 2, 2, 3],
    "DOWN": [-2, -1, -1, 0, 0, 1, 1, 1, 2],
    "HALF_UP": [-3, -2, -1, -1, 1, 1, 2, 2, 3],
    "HALF_DOWN": [-2, -1, -1, 0, 0, 1, 1, 2, 2],
}


# Each case returns its output, the frames of its inputs, and the right frames of its output.


def thresholds_do_not_drift(net):
    """Each tie of a quantizer whose scale is no power of two, and the float32 on each side of it."""
    scale, fine = np.float32(0.037), 1 << 16
    inputs = ((CODES[:, None] - 127.5) * fine + [-1, 0, 1]).astype(np.int64)
    x = net.node("Mul", net.typed("INT24", 3), net.constant(scale / fine))
    return net.quant(x, 8, scale), [inputs], np.rint(inputs / fine).clip(-128, 127).astype(np.float32) * scale


def ties_go_to_even(net):
    return net.quant(net.typed("FIXED<4,2>", 3), 4, 0.5), [[0.25, 0.75, -0.25]], [0, 1, 0]


def thresholds_outside_the_inputs_type(net):
    return net.thresholds(net.typed("INT8", 2), -200, 0, 300), [[-128, 127]], [1, 2]


def accumulator_holds_its_largest_sum(net):
    return net.matmul(net.typed("BINARY", 3), [[64], [64], [-1]]), [[1, 1, 0]], [128]


def accumulator_is_wider_than_its_thresholds(net):
    return net.thresholds(net.matmul(net.typed("UINT4", 64), np.full((64, 1), 7)), -5, 0, 100), [[15] * 64], [3]


def thresholds_past_float32(net):
    x = net.thresholds(net.typed("INT32", 4, dtype=np.float64), 2**24 + 1, 2**31 - 1, dtype=np.float64)
    return x, [[2**24, 2**24 + 1, 2**31 - 2, 2**31 - 1]], [0, 1, 1, 2]


def negative_and_zero_gains(net):
    operands = [2, -2, 0], [0, 0, 1], [1, 1, 1], [4, 4, 4]
    x = net.node("BatchNormalization", net.typed("INT8", 3), *map(net.constant, operands), epsilon=0.0)
    inputs = np.stack([CODES - 128] * 3, 1)
    return net.quant(x, 3), [inputs], ((inputs - 1) * [1, -1, 0] + [0, 0, 1]).clip(-4, 3)


def _requantized_sum(net, zero):
    """Of all pairs of uint8. Half of them are ties."""
    point, scale = net.constant(zero, np.uint8), np.float32(0.19)
    a, b = (
        net.node("DequantizeLinear", net.typed("UINT8", FRAMES, dtype=np.uint8), net.constant(scale), point)
        for _ in "ab"
    )
    inputs = np.meshgrid(CODES, CODES)
    x = net.node("QuantizeLinear", net.node("Add", a, b), net.constant(2 * scale), point)
    return x, inputs, np.rint((sum(inputs) - 2 * zero) / 2) + zero


def add_with_an_even_zero_point(net):
    return _requantized_sum(net, 128)


def add_with_an_odd_zero_point(net):
    return _requantized_sum(net, 127)


def _rounding(mode):
    return lambda net: (net.quant(net.typed("FIXED<5,3>", len(HALVES)), 3, mode=mode), [HALVES], ROUNDED[mode])


CASES = {f"rounding_{mode}": _rounding(mode) for mode in ROUNDING_MODES} | {
    case.__name__: case
    for case in (
        thresholds_do_not_drift,
        ties_go_to_even,
        thresholds_outside_the_inputs_type,
        accumulator_holds_its_largest_sum,
        accumulator_is_wider_than_its_thresholds,
        thresholds_past_float32,
        negative_and_zero_gains,
        add_with_an_even_zero_point,
        add_with_an_odd_zero_point,
    )
}


def test_right_results():
    assert assert_cases(CASES, FRAMES, stall=0).metrics["undecided_frames"] == 0
