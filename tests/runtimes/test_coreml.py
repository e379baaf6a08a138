"""All that can be checked off a Mac: coremltools takes the program, and infers the golden model's shapes."""

import sys

import numpy as np
import pytest

from accelcheck import Bench, MissingTool
from accelcheck.models.lowering import standard_model
from accelcheck.operators import conv2d, dense, elementwise, pool2d
from text_models import noise, written

CONSTANTS = {"flat": np.int64([0, -1]), "deep": np.int64([1, 2, 2, 2, 2, 2]), "c": noise(3), "one": np.float32(1)}
CEIL_POOL = "y = MaxPool<kernel_shape={0}, strides={0}, ceil_mode=1, auto_pad={1}>(x)"


def output_shape(model):
    pytest.importorskip("coremltools")
    from accelcheck_runtimes.drivers import coreml

    (output,) = coreml.program(standard_model(model)).functions["main"].outputs
    return output.shape


@pytest.mark.skipif(sys.platform == "darwin", reason="Core ML runs here")
def test_it_says_that_it_needs_a_mac():
    with pytest.raises(MissingTool, match="only on macOS"):
        Bench("apple").compile(dense())


def test_built_operators_have_the_right_shapes():
    for model in (
        conv2d(size=(9, 10), pads=(0, 1, 2, 3), stride=(1, 2), bias="bias_add", groups=2),
        conv2d(size=(9, 10), pads="same_lower", stride=2, bias="bias_add", bias_from="input", dtype="int8"),
        pool2d(size=(9, 10), pool="average", kernel=3, stride=2, ceil_mode=True),
        dense(bias="bias_add", activation="sigmoid", batch=3),
        elementwise(op="min", broadcast="channel"),
    ):
        assert output_shape(model) == model.operator.output_shape


@pytest.mark.parametrize(
    ("inputs", "body", "shape"),
    [
        ("float[2,3,4] x", "y = Reshape(x, flat)", (2, 12)),
        ("float[1,1,5,5] x", CEIL_POOL.format([2, 2], '"SAME_UPPER"'), (1, 1, 3, 3)),
        ("float[1,3,4] x", "y = BatchNormalization<epsilon=2.0>(x, c, c, c, c)", (1, 3, 4)),
    ],
)
def test_forms_that_mil_writes_otherwise(inputs, body, shape):
    assert output_shape(written(inputs, body, **CONSTANTS)) == shape


@pytest.mark.parametrize(
    ("inputs", "body", "said"),
    [
        ("float[1,3] x", "q = QuantizeLinear(x, one) \n y = DequantizeLinear(q, one)", "QuantizeLinear"),
        ("float x", "y = Relu(x)", "from 1 to 5 axes"),
        ("float[1,2,2,2,2,2] x", "y = Relu(x)", "from 1 to 5 axes"),
        ("float[1,32] x", "r = Reshape(x, deep) \n y = Flatten(r)", "up to 5 axes, not 6"),
        ("float[1,1,5,5,5] x", CEIL_POOL.format([2, 2, 2], '"NOTSET"'), "ceil_mode for 3-D"),
        ("float[1,1,4] x", "y, i = MaxPool<kernel_shape=[2]>(x)", "only the first output"),
        ("float[1,3] x, float[1] low", "y = Clip(x, low, one)", "limits only from constants"),
        ("float[1,3,4] x, float[3] g", "y = BatchNormalization(x, g, c, c, c)", "parameters only from constants"),
    ],
)
def test_what_core_ml_lacks_is_refused(inputs, body, said):
    with pytest.raises(NotImplementedError, match=said):
        output_shape(written(inputs, body, **CONSTANTS))
