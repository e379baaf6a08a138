"""Each operator gives the golden model's results, over its parameters. `--strength` makes the sweeps denser."""

import numpy as np
import pytest

import accelcheck
from accelcheck.operators import CHOICES, conv2d, dense, elementwise, pool2d

pytestmark = pytest.mark.operators
FRAMES = 8
PADS = [0, 1, (0, 1, 2, 0), "same_upper", "same_lower"]
QUANTIZED = {"dtype": ["int4", "int8", "int16"], "quantizer": ["qonnx", "qdq"], "zero_point": [0, -3]}


def same_is_defined(kernel, pads, stride):
    """With a stride above the kernel, ONNX's formula for SAME can give a negative pad, and says no more."""
    return not isinstance(pads, str) or np.all(np.greater_equal(kernel, stride))


@accelcheck.matrix(
    conv2d,
    strength=2,
    size=[(9, 10), 3],
    channels=[1, 4],
    filters=[1, 4, 8],
    kernel=[1, 3, (2, 3)],
    pads=PADS,
    stride=[1, 2, (3, 1)],
    dilation=[1, 2],
    groups=[1, 2, "depthwise"],
    batch=[1, 2],
    where=same_is_defined,
)
def test_conv2d_shapes(accel, model):
    accel.compile(model).run(FRAMES).assert_matches_golden()


# The output is as high and wide as it has channels, so that a bias on the wrong axis still fits.
@accelcheck.matrix(
    conv2d,
    strength=2,
    size=[6],
    groups=[1, "depthwise"],
    bias=CHOICES["bias"],
    activation=CHOICES["activation"],
    weights_from=CHOICES["weights_from"],
    bias_from=CHOICES["bias_from"],
    where=lambda bias, bias_from: bias != "none" or bias_from == "constant",
)
def test_conv2d_fusions(accel, model):
    accel.compile(model).run(FRAMES).assert_matches_golden()


# A quantized kernel is chosen by the type and the quantizer together, so these two sweeps take triples.
@accelcheck.matrix(
    conv2d,
    strength=3,
    kernel=[1, 3],
    pads=[0, 1],
    groups=[1, "depthwise"],
    bias=["none", "bias_add", "add_3d", "add_4d"],
    activation=CHOICES["activation"],
    **QUANTIZED,
)
def test_conv2d_quantized(accel, model):
    accel.compile(model).run(FRAMES).assert_matches_golden()


# Faults in pools take three or four parameters together, such as the kind, the padding, the stride and the size.
@accelcheck.matrix(
    pool2d,
    strength=3,
    pool=CHOICES["pool"],
    size=[(9, 10), 8, 5],
    kernel=[1, 2, 3, 4],
    pads=PADS,
    stride=[1, 2, 3],
    dilation=[1, 2],
    count_include_pad=[False, True],
    where=same_is_defined,
)
def test_pool2d(accel, model):
    accel.compile(model).run(FRAMES).assert_matches_golden()


# count_include_pad is left out: ONNX does not say whether it counts what overhangs the padding.
@accelcheck.matrix(
    pool2d,
    strength=3,
    ceil_mode=[True],
    pool=CHOICES["pool"],
    size=[(9, 10), 8, 5],
    kernel=[2, 3, 4],
    pads=[0, 1],
    stride=[2, 3],
    dilation=[1, 2],
)
def test_pool2d_ceil_mode(accel, model):
    accel.compile(model).run(FRAMES).assert_matches_golden()


@accelcheck.matrix(pool2d, strength=3, pool=CHOICES["pool"], kernel=[2, 3], pads=[0, 1], stride=[1, 2], **QUANTIZED)
def test_pool2d_quantized(accel, model):
    accel.compile(model).run(FRAMES).assert_matches_golden()


@accelcheck.matrix(
    dense,
    strength=2,
    inputs=[1, 16, 67],
    outputs=[1, 10],
    batch=[1, 3],
    bias=["none", "bias_add", "add_width", "add_scalar"],
    activation=CHOICES["activation"],
    weights_from=CHOICES["weights_from"],
    dtype=CHOICES["dtype"],
    quantizer=CHOICES["quantizer"],
)
def test_dense(accel, model):
    accel.compile(model).run(FRAMES).assert_matches_golden()


@accelcheck.matrix(
    elementwise,
    strength=2,
    op=CHOICES["op"],
    broadcast=CHOICES["broadcast"],
    operand_from=CHOICES["operand_from"],
    dtype=CHOICES["dtype"],
    quantizer=CHOICES["quantizer"],
    zero_point=[0, -3],
)
def test_elementwise(accel, model):
    accel.compile(model).run(FRAMES).assert_matches_golden()
