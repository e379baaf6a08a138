"""Quantizers take the steps that the specifications give, and agree with qonnx's own."""

import numpy as np
import onnx
import onnx.parser
import pytest

import accelcheck
from accelcheck.models import Writer, with_domains
from accelcheck.models.lowering import standard_model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.rewrites import chain, model_of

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


def float_quant(exponent=4, mantissa=3, bias=7, limit=448.0, scale=1.0, **attributes):
    flags = {"has_inf": 0, "has_nan": 1, "has_subnormal": 1, "saturation": 1}
    return ("FloatQuant", scale, exponent, mantissa, bias, limit, flags | attributes)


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
    "float8": [float_quant(scale=0.004)],
    "float4 by channel": [float_quant(2, 1, 1, 6.0, scale=BY_CHANNEL)],
    "floats with no mantissa": [float_quant(3, 0, 5, 100.0)],
    "floats rounded down": [float_quant(3, 2, 3, 1.3, rounding_mode="FLOOR")],
    "floats rounded up": [float_quant(2, 2, 3, 9.0, rounding_mode="CEIL")],
    "floats that overflow to NaN": [float_quant(limit=1.3, saturation=0)],
    "floats that overflow to infinity": [float_quant(limit=1.5, saturation=0, has_inf=1)],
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
        (quant(bits=[[[[2]], [[0]], [[4]]]]), "bit width"),
        (float_quant(exponent=40), "1 to 8 exponent bits"),
        (float_quant(mantissa=1.5), "whole numbers"),
        (float_quant(saturation=0, has_nan=0), "neither infinity nor NaN"),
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


@pytest.mark.parametrize("signed", [0, 1])
def test_bit_widths_by_channel_act_as_a_quantizer_for_each_channel(signed):
    """qonnx cannot execute these, so each channel is held to its own quantizer there."""
    widths = [1, 2, 4]
    model = chain(MAP, quant(0.25, bits=np.reshape(widths, (3, 1, 1)) * 1.0, signed=signed))
    frames = frames_for(model)
    for channel, bits in enumerate(widths):
        (expected,) = by_qonnx(chain(MAP, quant(0.25, bits=bits, signed=signed)).proto, frames).values()
        np.testing.assert_array_equal(model.golden(frames)[:, channel], expected[:, channel])
    assert_lowers(model)


def test_a_tie_of_float_quant_is_borderline_and_the_next_value_is_not():
    model = chain((1, 2), float_quant(scale=0.05))
    frames = {"input": np.float32([[8.5, 6]]) * np.float32(0.05)}

    def fails(first):
        (name,) = model.graph.outputs
        return model.compare(frames, model.evaluate(frames), {name: np.float32([[first, 6]]) * np.float32(0.05)}).failed

    assert [fails(first) for first in (7.5, 8, 9, 10)] == [True, False, False, True]


def test_a_computed_scale_is_not_taken_for_a_fixed_one():
    writer = Writer()
    x = writer.input("input", (1, 4))
    scale = writer.node("Div", writer.node("ReduceMax", writer.node("Abs", x), axes=[1]), writer.constant(3))
    y = writer.node("Quant", x, scale, writer.constant(0), writer.constant(3), signed=1, narrow=1)
    model = model_of(writer, y)
    assert model.graph.tensors[y].quantized is None
    assert model.golden([[6, 2.5, -3.5, 0], [0.75, 0.3, 0, -0.7]]).tolist() == [[6, 2, -4, 0], [0.75, 0.25, 0, -0.75]]
    assert_lowers(model)


@pytest.mark.parametrize("step", [quant(), float_quant(), multithreshold(3)])
def test_an_unknown_attribute_is_refused_by_name(step):
    with pytest.raises(accelcheck.Unsupported, match="the attribute 'stochastic' is not supported"):
        chain(MAP, (*step[:-1], step[-1] | {"stochastic": 1}))


def without_domains(model):
    proto = onnx.ModelProto.FromString(model.proto.SerializeToString())
    for node in proto.graph.node:
        node.domain = ""
    del proto.opset_import[1:]
    return OnnxModel("no domain", lambda: proto)


@pytest.mark.parametrize("name", ["zero point", "bipolar", "trunc", "float8"])
def test_a_quantizer_with_no_domain_is_taken_as_qonnx_s(name):
    model = chain(MAP, *LOWERED[name])
    bare, frames = without_domains(model), frames_for(model)
    np.testing.assert_array_equal(bare.golden(frames), model.golden(frames))
    assert_lowers(bare)
    assert with_domains(bare.proto) == model.proto


def test_other_operators_of_qonnx_need_their_domain():
    with pytest.raises(accelcheck.BadInput, match="has no operator 'MultiThreshold'"):
        without_domains(chain(MAP, multithreshold(3))).golden(np.zeros(MAP))


def branching(before, then):
    text = f"""<ir_version: 8, opset_import: ["" : 13, "qonnx.custom_op.general" : 1]>
        model (float[1, 2] x) => (float[1, 2] y) <float half = {{0.5}}, float shift = {{3}}, bool yes = {{1}}> {{
            q = {before}
            y = If<then_branch = t () => (float[1, 2] a) {{ a = {then} }},
                   else_branch = e () => (float[1, 2] b) {{ b = Neg(q) }}>(yes)
        }}"""
    return OnnxModel("branching", lambda: onnx.parser.parse_model(text))


def test_lowering_keeps_the_weights_that_only_a_branch_reads():
    assert_lowers(branching("qonnx.custom_op.general.BipolarQuant(x, half)", "Add(q, shift)"))


def test_lowering_refuses_a_quantizer_inside_a_branch():
    with pytest.raises(accelcheck.Unsupported, match="BipolarQuant inside If"):
        standard_model(branching("Neg(x)", "qonnx.custom_op.general.BipolarQuant(q, half)"))


@pytest.mark.parametrize("op", ["Pow", "Greater"])
def test_the_broadcast_axis_of_opset_6_is_followed(op):
    writer = Writer()
    y = writer.node(op, writer.input("input", (1, 2, 2)), writer.constant([1, 3]), broadcast=1, axis=1)
    expected = [[2, 2], [8, 8]] if op == "Pow" else [[True, True], [False, False]]
    assert model_of(writer, y, opset=6).golden(np.full((1, 2, 2), 2)).tolist() == [expected]


@pytest.mark.parametrize(("dtype", "expected"), [(np.float64, 2.75), (np.int32, 2)])
def test_cast_like_takes_the_type_of_its_second_input(dtype, expected):
    writer = Writer()
    y = writer.node("CastLike", writer.input("input", (1, 1)), writer.constant(0, dtype))
    got = model_of(writer, y, opset=15).golden([[2.75]])
    assert (got.dtype, got.item()) == (dtype, expected)
