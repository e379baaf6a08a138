"""qonnx's rewrites and onnxruntime's optimiser keep a model's results, and fire only where they may."""

import numpy as np
import pytest

import accelcheck
from accelcheck.operators import CHOICES, conv2d
from accelcheck.rewrites import Package, chain
from accelcheck_runtimes import optimizer

pytestmark = pytest.mark.rewrites
qonnx = Package("qonnx")
# By its file, since the environment of ACCELCHECK_ONNXRUNTIME_PYTHON need not have accelcheck.
optimize = Package("onnxruntime")(f"{optimizer.__file__}:optimize")
WEIGHTS = np.random.default_rng(0).uniform(-1, 1, (3, 3, 3, 3))
CONV = {"kernel_shape": [3, 3], "strides": [1, 1], "dilations": [1, 1], "group": 1, "pads": [0] * 4}


def batch_norm(**attributes):
    return ("BatchNormalization", [0.8, -1.3, 2.0], [0.1, -0.2, 0.3], [0.4, 0.0, -0.4], [0.002, 1.0, 3.0], attributes)


@accelcheck.matrix(shape=[(1, 3), (1, 3, 3, 3), (2, 3, 4, 5)], epsilon=[1e-5, 1e-3])
def test_batch_norm_to_affine(accel_rewrite, shape, epsilon):
    rewrite = qonnx("qonnx.transformation.batchnorm_to_affine.BatchNormToAffine")
    accel_rewrite(chain(shape, batch_norm(epsilon=epsilon)), rewrite).assert_kept(ops=["Mul", "Add"])


@accelcheck.matrix(
    conv2d,
    strength=2,
    size=[(7, 8)],
    kernel=[1, 3, (2, 3)],
    pads=[0, (0, 1, 2, 0), "same_upper", "same_lower"],
    stride=[1, 2],
    dilation=[1, 2],
    groups=[1, "depthwise"],
    bias=["none", "bias_add"],
    where=lambda kernel, pads, stride: kernel != 1 or stride == 1 or not isinstance(pads, str),
)
def test_conv_lowering(accel_rewrite, model):
    rewritten = accel_rewrite(model, qonnx("qonnx.transformation.lower_convs_to_matmul.LowerConvsToMatMul"))
    rewritten.assert_kept(changed=True)
    assert "Conv" not in rewritten.ops


@accelcheck.matrix(middle=["Relu", "MaxPool", "BatchNormalization", "Mul"], bias=[False, True])
def test_channels_last(accel_rewrite, middle, bias):
    conv = ("Conv", WEIGHTS, *([[5.0, -2.0, 1.0]] if bias else []), CONV)
    steps = {
        "Relu": "Relu",
        "MaxPool": ("MaxPool", {"kernel_shape": [2, 2], "strides": [1, 1], "pads": [0] * 4}),
        "BatchNormalization": batch_norm(),
        "Mul": ("Mul", np.array([0.5, -1.5, 2.5]).reshape(1, 3, 1, 1)),
    }
    rewrite = qonnx("qonnx.transformation.channels_last.ConvertToChannelsLastAndClean")
    rewritten = accel_rewrite(chain((1, 3, 7, 8), conv, steps[middle], conv), rewrite)
    rewritten.assert_kept(ops=["Transpose", "Conv", middle, "Conv", "Transpose"])


@accelcheck.matrix(conv2d, size=[6], groups=[1, "depthwise"], bias=CHOICES["bias"], bias_from=CHOICES["bias_from"])
def test_optimizer_folds_only_a_bias_by_channel(accel_rewrite, model):
    """The output is as high and wide as it has channels, so that a bias on the wrong axis would still fit."""
    operator = model.operator
    stays = operator.bias in ("add_height", "add_width") or (operator.bias_from == "input" and "add_" in operator.bias)
    # A scalar may be folded, and need not be.
    ops = None if operator.bias == "add_scalar" else ["Conv", "Add"] if stays else ["Conv"]
    accel_rewrite(model, optimize).assert_kept(ops=ops)


@accelcheck.matrix(between=[(), ("Relu",)], epsilon=[1e-5, 1e-3])
def test_optimizer_folds_batch_norm(accel_rewrite, between, epsilon):
    model = chain((1, 3, 5, 5), ("Conv", WEIGHTS, CONV), *between, batch_norm(epsilon=epsilon))
    accel_rewrite(model, optimize).assert_kept(changed=not between)


@accelcheck.matrix(after=["Conv", "MaxPool", "AveragePool"], value=[0.0, 1.0], own_pad=[0, 1])
def test_optimizer_folds_padding(accel_rewrite, after, value, own_pad):
    operands = [WEIGHTS] if after == "Conv" else []
    layer = (after, *operands, {"kernel_shape": [3, 3], "pads": [own_pad] * 4})
    model = chain((1, 3, 5, 5), ("Pad", np.array([0, 0, 1, 1] * 2), value), layer)
    accel_rewrite(model, optimize).assert_kept(changed=False if value else True if after == "Conv" else None)
