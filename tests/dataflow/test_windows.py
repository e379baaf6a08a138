"""Pools and convolutions whose shapes or signs trip compilers, through the RTL. They share one build."""

import numpy as np

from dataflow_models import assert_cases


def ramp(rows, columns):
    return np.arange(rows * columns).reshape(1, rows, columns)


def pixels(image, rows, columns):
    return image[:, list(rows)][:, :, list(columns)]


def _max_pool(size, rows, columns, **attributes):
    """On a ramp, a window's maximum is its last pixel, which is at one of `rows` and one of `columns`."""

    def case(net):
        x = net.node("MaxPool", net.typed("UINT7", 1, *size), **attributes)
        return x, [ramp(*size)], pixels(ramp(*size), rows, columns)

    return case


def negative_scale_before_max_pool(net):
    x = net.node("Mul", net.typed("UINT3", 2, 2, 2), net.constant([[[-1]], [[1]]]))
    return net.quant(net.node("MaxPool", x, kernel_shape=[2, 2]), 4), [1 + ramp(2, 2)], [[[-1]], [[4]]]


def negative_scale_before_padded_max_pool(net):
    x = net.node("MaxPool", net.node("Neg", net.typed("UINT3", 1, 2, 2)), kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    return net.quant(x, 4), [4 - ramp(2, 2)], ramp(2, 2) - 4


def bias_is_kept(net):
    return net.quant(net.conv(net.typed("INT4", 1, 1, 1), np.ones((1, 1, 1, 1)), [5]), 4), [0], [[[5]]]


def ceil_mode_does_not_shift_an_average(net):
    x = net.node("AveragePool", net.typed("UINT6", 1, 8, 8), kernel_shape=[4, 4], strides=[3, 3], ceil_mode=1)
    means = [[ramp(8, 8)[0, top : top + 4, left : left + 4].mean() for left in (0, 3, 6)] for top in (0, 3, 6)]
    return net.quant(x, 8, 0.5), [ramp(8, 8)], [means]


def kernel_and_stride_as_large_as_the_image(net):
    x = net.conv(net.typed("UINT4", 1, 3, 3), np.ones((1, 1, 3, 3)), strides=[3, 3], auto_pad="SAME_UPPER")
    return x, [ramp(3, 3)], [[[36]]]


def one_window_that_is_mostly_padding(net):
    x = net.conv(net.typed("UINT4", 1, 3, 3), np.ones((1, 1, 3, 3)), strides=[3, 3], pads=[1, 1, 1, 1])
    return x, [ramp(3, 3)], [[[0 + 1 + 3 + 4]]]


def window_as_large_as_the_map(net):
    x = net.conv(net.typed("UINT4", 2, 4, 4), np.ones((2, 1, 4, 4)), group=2)
    return x, [np.concatenate([ramp(4, 4), np.ones((1, 4, 4))])], [[[120]], [[16]]]


THREE = {"kernel_shape": [3, 3]}
CASES = {
    "stride_larger_than_the_window": _max_pool((4, 4), [0, 2], [0, 2], kernel_shape=[1, 1], strides=[2, 2]),
    "uneven_pads": _max_pool((9, 10), [*range(2, 9), 8, 8], range(1, 10), **THREE, pads=[0, 1, 2, 0]),
    "same_lower": _max_pool((9, 10), [1, 3, 5, 7, 8], [1, 3, 5, 7, 9], **THREE, strides=[2, 2], auto_pad="SAME_LOWER"),
    "same_with_dilation": _max_pool(
        (9, 10), [*range(2, 9), 7, 8], [*range(2, 10), 8, 9], **THREE, dilations=[2, 2], auto_pad="SAME_UPPER"
    ),
    "no_window_wholly_in_the_padding": _max_pool(
        (5, 5), [0, 2, 4], [0, 2, 4], kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1
    ),
} | {
    case.__name__: case
    for case in (
        negative_scale_before_max_pool,
        negative_scale_before_padded_max_pool,
        bias_is_kept,
        ceil_mode_does_not_shift_an_average,
        kernel_and_stride_as_large_as_the_image,
        one_window_that_is_mostly_padding,
        window_as_large_as_the_map,
    )
}


def test_right_results_at_any_pace():
    run = assert_cases(CASES, frames=3)
    assert "behind a slow producer" in run.bench.result().details["passes"]
