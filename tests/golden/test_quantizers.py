"""Quantizers take the steps that the specifications give, and agree with qonnx's own."""

import numpy as np
import onnx
import pytest

import accelcheck
from accelcheck.models.lowering import standard_model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.rewrites import chain

TIES = [5.5, 2.5, 1.6, 1.1, 1.0, -1.0, -1.1, -1.6, -2.5, -5.5, 0.49999997]
ROUNDED = {
    "ROUND": [6, 2, 2, 1, 1, -1, -1, -2, -2, -6, 0],
    "HALF_EVEN": [6, 2, 2, 1, 1, -1, -1, -2, -2, -6, 0],
    "CEIL": [6, 3, 2, 2, 1, -1, -1, -1, -2, -5, 1],
    "FLOOR": [5, 2, 1, 1, 1, -1, -2, -2, -3, -6, 0],
    "UP": [6, 3, 2, 2, 1, -1, -2, -2, -3, -6, 1],
    "DOWN": [5, 2, 1, 1, 1, -1, -1, -1, -2, -5, 0],
    "HALF_UP": [6, 3, 2, 1, 1, -1, -1, -2, -3, -6, 0],
    "HALF_DOWN": [5, 2, 2, 1, 1, -1, -1, -2, -2, -5, 0],
}
RNG = np.random.default_rng(0)
BY_CHANNEL = np.array([0.11, 0.25, 0.4]).reshape(1, 3, 1, 1)


def quant(scale=1.0, zero=0, bits=8, signed=1, narrow=0, mode="ROUND"):
    return ("Quant", scale, zero, bits, {"signed": signed, "narrow": narrow, "rounding_mode": mode})


def multithreshold(channels, **attributes):
    return ("MultiThreshold", np.sort(RNG.uniform(-1, 1, (channels, 5))), {"out_dtype": "INT8", **attributes})


MAP = (1, 3, 4, 4)
WINDOW = {"kernel_size": [2, 3], "stride": [2, 1], "pad_amount": [0, 1, 1, 0], "dilations": [1, 2]}
LOWERED = {
    **{mode: [quant(0.25, mode=mode, bits=3)] for mode in ROUNDED},
    "narrow": [quant(0.3, bits=2, narrow=1)],
    "unsigned narrow": [quant(0.1, bits=3, signed=0, narrow=1)],
    "zero point": [quant(BY_CHANNEL, zero=3, bits=4, signed=0)],
    "one signed bit": [quant(0.3, bits=1)],
    "one unsigned bit": [quant(0.3, bits=1, signed=0)],
    "bipolar": [("BipolarQuant", BY_CHANNEL)],
    "trunc": [quant(0.125), ("Trunc", 0.125, 0, 8, 6, {"rounding_mode": "FLOOR"})],
    "thresholds": [multithreshold(3, out_scale=2.0, out_bias=-5.0)],
    "shared thresholds": [multithreshold(1, out_scale=0.3)],
    "thresholds on the last axis": [multithreshold(4, data_layout="NHWC")],
    "pool in NHWC": [("MaxPoolNHWC", {"kernel_shape": [2, 2], "strides": [1, 2], "pads": [0, 0, 0, 0]})],
}
OTHERS = {
    "im2col": [quant(0.25), ("Im2Col", {**WINDOW, "input_shape": "(1,3,4,4)"})],
    "xnor": [quant(bits=1, signed=0), ("XnorPopcountMatMul", RNG.integers(0, 2, (4, 5)) * 1.0)],
    "average": [
        ("Mul", 9.0),
        quant(bits=4, signed=0),
        ("QuantAvgPool2d", {"kernel": 2, "stride": 2, "ibits": 4, "obits": 3, "signed": 0}),
    ],
}


def frames_for(model, count=20):
    """Half are multiples of an eighth, which land on ties."""
    values = np.random.default_rng(1).uniform(-2, 2, (count, *model.inputs[0].frame_shape))
    values[::2] = np.rint(values[::2] * 8) / 8
    return {model.inputs[0].name: values.astype(np.float32)}


def by_qonnx(proto, frames):
    pytest.importorskip("qonnx")
    from qonnx.core.datatype import DataType
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.core.onnx_exec import execute_onnx
    from qonnx.transformation.infer_datatypes import InferDataTypes
    from qonnx.transformation.infer_shapes import InferShapes

    wrapper = ModelWrapper(proto, make_deepcopy=True)
    for node in wrapper.get_nodes_by_op_type("XnorPopcountMatMul"):
        wrapper.set_tensor_datatype(node.input[1], DataType["BINARY"])
    wrapper = wrapper.transform(InferShapes()).transform(InferDataTypes())
    ((name, array),) = frames.items()
    results = [execute_onnx(wrapper, {name: frame[None]}) for frame in array]
    return {name: np.concatenate([each[name] for each in results]) for name in results[0]}


@pytest.mark.parametrize("mode", ROUNDED)
def test_rounding_modes(mode):
    assert chain((1, len(TIES)), quant(mode=mode.lower())).golden([TIES]).tolist() == [ROUNDED[mode]]


@pytest.mark.parametrize("name", LOWERED | OTHERS)
def test_agrees_with_qonnx(name):
    model = chain(MAP, *(LOWERED | OTHERS)[name])
    frames = frames_for(model)
    (got,), (expected,) = model.evaluate(frames).values(), by_qonnx(model.proto, frames).values()
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(got, expected, rtol=2e-7)


@pytest.mark.parametrize("name", ["TFC_1W1A", "TFC_2W2A"])
def test_agrees_with_qonnx_on_trained_networks(corpus, name):
    model = accelcheck.load(corpus / "qonnx" / f"{name}.onnx")
    frames = model.stimulus(10, np.random.default_rng(0))
    assert not model.compare(frames, model.evaluate(frames), by_qonnx(model.proto, frames)).failed


def test_second_version_of_trunc():
    step = ("Trunc", 0.25, 0, 8, 1.0, 3, {"rounding_mode": "FLOOR", "signed": 1, "narrow": 0})
    model = chain((1, 5), step)
    assert model.golden([[0.75, 1.25, -0.25, 9.0, -9.0]]).tolist() == [[0, 1, -1, 3, -4]]
    assert_lowers(model)


def assert_lowers(model):
    lowered, frames = standard_model(model), frames_for(model)
    onnx.checker.check_model(lowered, full_check=True)
    assert {node.domain for node in lowered.graph.node} == {""}
    (got,), (expected,) = (each.evaluate(frames).values() for each in (OnnxModel("lowered", lambda: lowered), model))
    np.testing.assert_allclose(got, expected, rtol=2e-7)


@pytest.mark.parametrize("name", LOWERED)
def test_lowering_to_standard_operators_keeps_results(name):
    assert_lowers(chain(MAP, *LOWERED[name]))


def test_lowering_refuses_what_it_cannot_write():
    with pytest.raises(accelcheck.Unsupported, match="Im2Col"):
        standard_model(chain(MAP, *OTHERS["im2col"]))


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (quant(0.0), "scale is zero"),
        (quant(bits=2.5), "bit width"),
        (quant(mode="NEAREST"), "unknown rounding mode"),
        (multithreshold(2), "do not fit"),
    ],
)
def test_a_bad_quantizer_is_named(step, said):
    with pytest.raises(accelcheck.BadInput, match=f"node '.*_0'.*{said}"):
        chain(MAP, step)


def test_channels_last_operators_mean_the_same_and_lower():
    weights, bias = RNG.uniform(-1, 1, (2, 3, 2, 2)), [1.0, -2.0]
    first, last = ("Transpose", {"perm": [0, 3, 1, 2]}), ("Transpose", {"perm": [0, 2, 3, 1]})
    model = chain(MAP, ("Conv", weights, bias))
    proto = chain(MAP, last, "Relu", first).proto
    conv = proto.graph.node[1]
    conv.op_type, conv.domain = "Conv", "qonnx.custom_op.channels_last"
    for name, values in (("w", weights.transpose(0, 2, 3, 1)), ("b", bias)):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array(values, np.float32), name))
        conv.input.append(name)
    moved, frames = OnnxModel("channels last", lambda: proto), frames_for(model)
    np.testing.assert_allclose(moved.golden(frames), model.golden(frames), rtol=2e-7)
    assert_lowers(moved)
