"""FINN's streamlining rewrites keep a model's results, and fire only where they may."""

import numpy as np
import pytest

import accelcheck
from accelcheck.models.writer import Writer
from accelcheck.rewrites import Package, chain, model_of
from accelcheck_finn import environment

pytestmark = pytest.mark.rewrites
finn = Package("finn", worker=environment.worker, version=environment.version)
SIGNS = ["positive", "negative"]
SPANS = ["scalar", "channel"]


def streamline(name):
    return finn(f"finn.transformation.streamline.{name}")


def factor(span, sign="positive", shape=(1, 3, 1, 1)):
    """One value, or one for each channel. Of a negative one's channels, only the first is negative."""
    values = np.linspace(0.7, 1.9, np.prod(shape) if span == "channel" else 1)
    values[0] *= -1 if sign == "negative" else 1
    return values.reshape(shape if span == "channel" else [1] * len(shape))


def weights(*shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)


def thresholds(channels=3, **attributes):
    values = np.array([-0.6, 0.1, 0.45]) + 0.07 * np.arange(channels).reshape(-1, 1)
    return ("MultiThreshold", values, {"out_dtype": "UINT2", **attributes})


@accelcheck.matrix(size=[4, 7], channels=[1, 3], kernel=[2, 3], stride=[1, 2], pad=[0, 1], span=SPANS, sign=SIGNS)
def test_mul_past_max_pool(accel_rewrite, size, channels, kernel, stride, pad, span, sign):
    pool = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
    model = chain((1, channels, size, size), ("Mul", factor(span, sign, (1, channels, 1, 1))), ("MaxPool", pool))
    rewritten = accel_rewrite(model, streamline("reorder.MoveMulPastMaxPool"))
    swaps = sign == "positive"
    rewritten.assert_kept(changed=swaps, ops=["MaxPool", "Mul"] if swaps else ["Mul", "MaxPool"])


@accelcheck.matrix(add=SPANS, mul=SPANS, sign=SIGNS)
def test_add_past_mul(accel_rewrite, add, mul, sign):
    model = chain((1, 3, 4, 4), ("Add", factor(add)), ("Mul", factor(mul, sign)))
    accel_rewrite(model, streamline("reorder.MoveAddPastMul")).assert_kept(ops=["Mul", "Add"])


@accelcheck.matrix(op=["Add", "Mul"], first=SPANS, second=SPANS)
def test_collapse_repeated(accel_rewrite, op, first, second):
    model = chain((1, 3, 4, 4), (op, factor(first)), (op, factor(second, "negative")))
    accel_rewrite(model, streamline(f"collapse_repeated.CollapseRepeated{op}")).assert_kept(ops=[op])


@accelcheck.matrix(op=["Add", "Mul"], span=SPANS, sign=SIGNS)
def test_scalar_past_matmul(accel_rewrite, op, span, sign):
    model = chain((1, 6), (op, factor(span, sign, (1, 6))), ("MatMul", weights(6, 6)))
    rewritten = accel_rewrite(model, streamline(f"reorder.MoveScalar{op}PastMatMul"))
    rewritten.assert_kept(ops=["MatMul", op] if span == "scalar" else [op, "MatMul"])


def conv(groups=1, pads=0, bias=False):
    """`pads` is a number, or a word for `auto_pad`."""
    padding = {"auto_pad": pads} if isinstance(pads, str) else {"pads": [pads] * 4}
    attributes = {"kernel_shape": [3, 3], "strides": [1, 1], "dilations": [1, 1], "group": groups, **padding}
    return ("Conv", weights(3, 3 // groups, 3, 3), *([[5.0, -2.0, 1.0]] if bias else []), attributes)


@accelcheck.matrix(span=SPANS, pads=[0, 1], groups=[1, 3], bias=[False, True])
def test_add_past_conv(accel_rewrite, span, pads, groups, bias):
    model = chain((1, 3, 5, 5), ("Add", factor(span)), conv(groups, pads, bias))
    # The padding is not shifted with the input, so the Add must then stay.
    rewritten = accel_rewrite(model, streamline("reorder.MoveAddPastConv"))
    rewritten.assert_kept(ops=["Add", "Conv"] if pads else ["Conv", "Add"])


@accelcheck.matrix(span=SPANS, sign=SIGNS, groups=[1, 3], bias=[False, True])
def test_mul_past_conv(accel_rewrite, span, sign, groups, bias):
    model = chain((1, 3, 5, 5), ("Mul", factor(span, sign)), conv(groups, 1, bias))
    name = "MoveScalarMulPastConv" if span == "scalar" else "MoveMulPastDWConv"
    # With a bias it may move only if it rescales the bias, so either structure is right.
    moves = None if bias else span == "scalar" or groups == 3
    accel_rewrite(model, streamline(f"reorder.{name}")).assert_kept(changed=moves)


@accelcheck.matrix(op=["Add", "Mul"], span=SPANS, after=["GlobalAveragePool", "Flatten", "Transpose", "Relu"])
def test_scalar_past_invariants(accel_rewrite, op, span, after):
    attributes = {"perm": [0, 2, 3, 1]} if after == "Transpose" else {}
    model = chain((1, 3, 3, 3), (op, factor(span, "negative")), (after, attributes))
    rewritten = accel_rewrite(model, streamline("reorder.MoveScalarLinearPastInvariants"))
    rewritten.assert_kept(changed=span == "scalar" and after != "Relu")


@accelcheck.matrix(op=["Add", "Mul"], span=SPANS, sign=SIGNS, channels=[1, 3])
def test_absorb_into_thresholds(accel_rewrite, op, span, sign, channels):
    model = chain((1, 3, 3, 3), (op, factor(span, sign)), thresholds(channels))
    absorbs = op == "Add" or sign == "positive"
    rewritten = accel_rewrite(model, streamline(f"absorb.Absorb{op}IntoMultiThreshold"))
    rewritten.assert_kept(ops=["MultiThreshold"] if absorbs else [op, "MultiThreshold"])


@accelcheck.matrix(span=SPANS, out_scale=[1.0, 2.0])
def test_absorb_bias_after_thresholds(accel_rewrite, span, out_scale):
    bias = -2.0 if span == "scalar" else np.arange(3.0).reshape(1, 3, 1, 1)
    model = chain((1, 3, 3, 3), thresholds(out_scale=out_scale), ("Add", bias))
    rewritten = accel_rewrite(model, streamline("absorb.AbsorbScalarBiasIntoMultiThreshold"))
    rewritten.assert_kept(changed=span == "scalar")


@accelcheck.matrix(span=SPANS, sign=SIGNS)
def test_factor_out_sign(accel_rewrite, span, sign):
    model = chain((1, 3, 3, 3), ("Mul", factor(span, sign)))
    accel_rewrite(model, streamline("absorb.FactorOutMulSignMagnitude")).assert_kept(changed=sign == "negative")


@accelcheck.matrix(layer=["MatMul", "Conv"], bias=[False, True], where=lambda layer, bias: layer == "Conv" or not bias)
def test_absorb_signs_into_weights(accel_rewrite, layer, bias):
    shape, step = ((1, 3), ("MatMul", weights(3, 3))) if layer == "MatMul" else ((1, 3, 5, 5), conv(bias=bias))
    model = chain(shape, step, ("Mul", factor("channel", "negative", (1, 3, 1, 1)[: len(shape)])))
    names = ("FactorOutMulSignMagnitude", f"Absorb1BitMulInto{layer}")
    rewritten = accel_rewrite(model, finn(*(f"finn.transformation.streamline.absorb.{name}" for name in names)))
    rewritten.assert_kept(changed=True, ops=None if bias else [layer, "Mul"])


@accelcheck.matrix(pad=[0, 1], out_scale=[1.0, -1.0])
def test_max_pool_past_thresholds(accel_rewrite, pad, out_scale):
    pool = ("MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [pad] * 4})
    model = chain((1, 3, 4, 4), pool, thresholds(out_scale=out_scale, out_dtype="UINT2" if out_scale > 0 else "INT3"))
    rewritten = accel_rewrite(model, streamline("reorder.MoveMaxPoolPastMultiThreshold"))
    rewritten.assert_kept(changed=None if pad else out_scale > 0)


@accelcheck.matrix(input_type=["INT8", "UINT8"])
def test_round_and_clip_thresholds(accel_rewrite, input_type):
    step = ("MultiThreshold", [[-200, -2.5, 0, 3.2, 300]], {"out_dtype": "UINT3"})
    model = chain((1, 4), step, input_type=input_type)
    accel_rewrite(model, streamline("round_thresholds.RoundAndClipThresholds")).assert_kept(changed=True)


@accelcheck.matrix(second=[(0, 3, 1, 2), (0, 2, 3, 1)])
def test_consecutive_transposes(accel_rewrite, second):
    steps = [("Transpose", {"perm": perm}) for perm in ((0, 2, 3, 1), second)]
    rewritten = accel_rewrite(
        chain((1, 3, 3, 3), "Relu", *steps, "Relu"), streamline("absorb.AbsorbConsecutiveTransposes")
    )
    rewritten.assert_kept(changed=second == (0, 3, 1, 2))


@accelcheck.matrix(op=["Add", "Mul"], same=[True, False])
def test_linear_past_join(accel_rewrite, op, same):
    writer = Writer()
    arms = [writer.input(name, (1, 3, 3, 3)) for name in "xy"]
    arms = [
        writer.node(op, x, writer.constant([value]))
        for x, value in zip(arms, (1.5, 1.5 if same else -0.3), strict=True)
    ]
    rewritten = accel_rewrite(
        model_of(writer, writer.node("Add", *arms)), streamline("reorder.MoveLinearPastEltwiseAdd")
    )
    rewritten.assert_kept(changed=op == "Add" or same)


@accelcheck.matrix(op=["Add", "Mul"], span=SPANS)
def test_linear_past_fork(accel_rewrite, op, span):
    writer = Writer()
    x = writer.node(op, writer.input("input", (1, 3, 3, 3)), writer.constant(factor(span, "negative")))
    model = model_of(writer, writer.node("Sub", writer.node("Relu", x), writer.node("Sigmoid", x)))
    accel_rewrite(model, streamline("reorder.MoveLinearPastFork")).assert_kept(changed=True)


@accelcheck.matrix(sign=SIGNS, pool=[False, True])
def test_streamline(accel_rewrite, sign, pool):
    gain = factor("channel", sign, (3,))
    norm = ("BatchNormalization", gain, [0.1, -0.2, 0.3], [0.4, 0.0, -0.4], [9.0, 16.0, 30.0])
    pools = [("MaxPool", {"kernel_shape": [2, 2], "strides": [1, 1], "pads": [0] * 4})] if pool else []
    model = chain((1, 3, 5, 5), thresholds(), ("Mul", [0.37]), conv(), norm, thresholds(), ("Mul", [0.6]), *pools)
    rewritten = accel_rewrite(model, streamline("Streamline"))
    rewritten.assert_kept(ops=["MultiThreshold", "Conv", "MultiThreshold", *(["MaxPool"] if pool else []), "Mul"])
