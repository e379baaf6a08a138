"""Small uses of each operator that the golden model covers. Each is run in every version that has its form."""

# ruff: noqa: C408

import math
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from onnx import TensorProto as T
from onnx.numpy_helper import from_array

NAN, INF = math.nan, math.inf
CASES = []


@dataclass(frozen=True)
class Case:
    op: str
    operands: tuple
    """None for an input that is left out."""
    attributes: dict = field(default_factory=dict)
    outputs: str = "y"
    """A letter for each output, or "-" for one that is left out."""
    since: int = 0
    until: int = 1000
    by: object = "onnxruntime"
    """Who decides: a runtime, or a function of the operands that is written from the specification."""


def case(ops, *operands, outputs="y", since=0, until=1000, by="onnxruntime", **attributes):
    arrays = tuple(None if x is None else np.asarray(x) for x in operands)
    CASES.extend(Case(op, arrays, attributes, outputs, since, until, by) for op in ops.split())


def noise(*shape, low=-2.0, high=2.0, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(np.float32)


def whole(*shape, low=-9, high=9, dtype=np.int64, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape, endpoint=True).astype(dtype)


f32, i32, i64, u8 = np.float32, np.int32, np.int64, np.uint8
X, Y, POSITIVE, IMAGE = noise(2, 3, 4), noise(3, 4), noise(2, 3, 4, low=0.1), noise(2, 4, 6, 7)
EXTREMES = f32([NAN, INF, -INF, 200, -200, 1e30, -1e30, 0])
# One apart, and too large for float64 to tell apart.
WIDE = i64([[2**60 + 1, 2**60 + 2, -(2**60) - 3], [2**60 + 5, 2**60 + 4, -(2**60) - 2]])

# Element by element
UNARY = "Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Tan Tanh"
case(
    f"{UNARY} Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Selu Shrink Softplus Softsign Swish ThresholdedRelu", X
)
case("Acos Asin Atanh", X / 2.1)
case("Acosh Log Sqrt", POSITIVE + 1)
case(
    "Abs Ceil Elu Erf Exp Floor HardSigmoid IsInf IsNaN LeakyRelu Log Neg Relu Selu Sigmoid Softplus Sqrt Tanh",
    EXTREMES,
)
case("Celu Gelu HardSwish Mish Softsign Swish", f32([NAN, 200, -200, 1e30, -1e30]))
case("Round", f32([0.5, 1.5, 2.5, -0.5, -2.5]))
case("Expm1", X / 1e4, by=lambda x: f32(np.vectorize(math.expm1)(x)))
case("Log1p", X / 1e4, by=lambda x: f32(np.vectorize(math.log1p)(x)))
case("Celu Elu LeakyRelu Swish ThresholdedRelu", X, alpha=0.6)
case("HardSigmoid", X, alpha=0.6, beta=0.3)
case("Selu", X, alpha=0.6, gamma=2.0)
case("Shrink", X, bias=0.3, lambd=1.0)
# onnxruntime shrinks in float32.
case("Shrink", i64([2**60 + 1, -5, 1]), bias=2.0, lambd=1.5, by=lambda x: i64([2**60 - 1, -3, 0]))
case("Gelu", X, approximate="none")
case("Gelu", X, approximate="tanh")
case(
    "GeGLU", X, POSITIVE, approximate="none", by=lambda a, b: f32(a * (1 + np.vectorize(math.erf)(a / 2**0.5)) / 2 * b)
)
case(
    "GeGLU",
    X,
    POSITIVE,
    approximate="tanh",
    by=lambda a, b: a * (1 + np.tanh((2 / math.pi) ** 0.5 * (a + 0.044715 * a**3))) / 2 * b,
)
case("SwiGLU", X, POSITIVE, alpha=0.6, by=lambda a, b: a / (1 + np.exp(-0.6 * a)) * b)
case("IsInf", EXTREMES, detect_negative=0)
case("IsInf", EXTREMES, detect_positive=0)
case("Clip", X, min=-0.5, max=1.0)
case("Clip", X, f32(-0.5), f32(1))
case("Clip", X, None, f32(1))
case("Clip", X, f32(1), f32(-1))
case("Clip", EXTREMES, f32(-1), f32(1))
case("Clip", WIDE, i64(-(2**60) - 2), i64(2**60 + 4))
case("Add Sub Mul Div Max Mean Min Sum PRelu Greater GreaterOrEqual Less LessOrEqual", X, Y, since=8)
case("Add Sub Mul Div Max Mean Min Sum PRelu Greater Less", X, noise(2, 3, 4, seed=1), until=8)
case("Max Mean Min Sum", X, -X / 2, POSITIVE)
case("Max Min Greater GreaterOrEqual Less LessOrEqual Equal", EXTREMES, EXTREMES[::-1], since=7)
case("Add Sub Mul Div Mod Max Min Equal Greater GreaterOrEqual Less LessOrEqual", WIDE, WIDE[::-1], since=7)
case("Abs Neg Sign", WIDE)
case("Div Mod", i64([7, -7, 7, -7, 2**60 + 1]), i64([2, 2, -2, -2, 3]), since=7)
case("Mod", i32([7, -7, 7, -7]), i32([2, 2, -2, -2]), fmod=0)
case("Mod", i32([7, -7, 7, -7]), i32([2, 2, -2, -2]), fmod=1)
case("Mod", X, Y, fmod=1)
case("Mod", X, Y, since=28)
case("Pow", POSITIVE, X)
case("Pow", X, f32(2), since=7)
case("Pow", X, f32(3), since=7)
case("Pow", X, whole(4, low=-3, high=3))
case("Pow", i32([2, 9, 10]), f32(0.5))
case("Pow", i32([2, -1, -1, 1, -3]), i32([-1, -3, -2, -5, 3]))
# onnxruntime takes integer powers in float64.
case("Pow", i64([3, -7]), i64([39, 21]), by=lambda x, y: i64([3**39, (-7) ** 21]))
case("Where", X > 0, Y, f32(7))
case("Where", WIDE > 0, WIDE, WIDE[::-1])
case("Not", X > 0)
case("And Or Xor Equal", X > 0, POSITIVE > 1)
case("BitwiseNot", WIDE)
case("BitwiseAnd BitwiseOr BitwiseXor", WIDE, whole(3))
for direction in ("LEFT", "RIGHT"):
    case("BitShift", u8([1, 77, 255]), u8([0, 3, 7]), direction=direction)
    case("BitShift", i32([-77, 77, -77, 77]), i32([3, 30, 40, -1]), direction=direction)
# Before opset 7, an operand lined up from `axis`, and PRelu's slopes with the channels.
CUBE, ROW = whole(3, 3, 3, low=1, high=3, dtype=f32), f32([1, 2, 3])
for op, function in dict(
    Add=np.add, Sub=np.subtract, Mul=np.multiply, Div=np.divide, Pow=np.power, Greater=np.greater, Less=np.less
).items():
    case(op, CUBE, ROW, broadcast=1, axis=1, by=lambda a, b, f=function: f(a, b[:, None]))
for op, function in dict(And=np.logical_and, Or=np.logical_or, Xor=np.logical_xor, Equal=np.equal).items():
    case(op, CUBE > 1, ROW > 1, broadcast=1, axis=1, by=lambda a, b, f=function: f(a, b[:, None]))
case("PRelu", -CUBE, ROW, until=6, by=lambda x, slope: x * slope[:, None])

# Reductions
REDUCE = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
)
case(REDUCE, POSITIVE)
case(REDUCE, POSITIVE, axes=[0, 2], keepdims=0)
case(REDUCE, POSITIVE, axes=[-2], since=11)
case(REDUCE, POSITIVE, [0, -1], keepdims=0)
case(REDUCE, POSITIVE, noop_with_empty_axes=1)
case(
    "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare", whole(3, 4, dtype=i32), [1]
)
# In opset 28, onnxruntime overflows.
case("ReduceLogSumExp", f32([[1000, 999], [-1000, -INF]]), [1], by="openvino")
case("ReduceMax ReduceMin", X > 0, [1])
case("ReduceMax ReduceMin", WIDE, [0])
# Neither runtime keeps these sums exact.
case("ReduceSum", WIDE, [0], by=lambda x, axes: x[:1] + x[1:])
case("ReduceMean", WIDE, [0], by=lambda x, axes: i64([[2**60 + 3, 2**60 + 3, -(2**60) - 2]]))
TIES = whole(3, 6, low=0, high=2, dtype=f32)
case("ArgMax ArgMin", TIES)
case("ArgMax ArgMin", TIES, axis=1, keepdims=0)
case("ArgMax ArgMin", TIES, axis=-1, select_last_index=1)
case("CumSum CumProd", X, i64(1))
case("CumSum CumProd", X, i32(-1), exclusive=1, reverse=1)
case("CumSum", WIDE, i64(0))
case("LogCumSumExp", X, axis=1, by=lambda x: np.log(np.exp(x).cumsum(1)))
case("TopK", TIES, k=2, axis=0, outputs="vi")
case("TopK", TIES, [2], axis=0, outputs="vi")
case("TopK", TIES, [4], largest=0, sorted=1, outputs="vi")
case("TopK", WIDE, [2], outputs="vi")

# Normalizations and losses
case("Softmax LogSoftmax Hardmax", X)
case("Softmax LogSoftmax Hardmax", X, axis=0)
case("Softmax LogSoftmax Hardmax", whole(2, 3, 4, low=0, high=1, dtype=f32), axis=-2, since=11)
case("Softmax LogSoftmax", f32([[1000, 999, -INF]]))
GAIN, BIAS = noise(4), noise(4, seed=1)
STATISTICS = (GAIN, BIAS, noise(4, seed=2), noise(4, low=0.1))
case("BatchNormalization", IMAGE, *STATISTICS, epsilon=0.1, momentum=0.5)
case("BatchNormalization", IMAGE, *STATISTICS, is_test=1, spatial=1)
case("BatchNormalization", X, Y, -Y, Y / 2, np.abs(Y), spatial=0, since=7)
case("BatchNormalization", IMAGE, *STATISTICS, training_mode=1, momentum=0.5, outputs="ymv")
case("InstanceNormalization", IMAGE, GAIN, BIAS, epsilon=0.1)
case("GroupNormalization", IMAGE, GAIN, BIAS, num_groups=2, epsilon=0.1, stash_type=1)
case("GroupNormalization", IMAGE, GAIN[:2], BIAS[:2], num_groups=2, epsilon=0.1, until=18, by="openvino")
case("LayerNormalization", X, GAIN)
case("LayerNormalization", X, Y, -Y, axis=1, epsilon=0.1, stash_type=1, outputs="yms")
case("LayerNormalization", X, GAIN, BIAS, outputs="y-s")
case("RMSNormalization", X, GAIN)
case("RMSNormalization", X, Y, axis=1, epsilon=0.1, stash_type=1)
case("MeanVarianceNormalization", IMAGE)
case("MeanVarianceNormalization", IMAGE, axes=[1, 2, 3])
case(
    "MeanVarianceNormalization",
    Y,
    axes=[1],
    epsilon=0.1,
    by=lambda x: (x - x.mean(1)[:, None]) / (x.std(1)[:, None] + 0.1),
)
case("LpNormalization", X, p=1, axis=1)
case("LpNormalization", f32([[3, -4], [0, 0]]), p=2)
case("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0)
case("LRN", IMAGE * 30, size=5)
LOSSES, LABELS = "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", whole(2, 4, low=0, high=2)
for reduction in ("none", "sum", "mean"):
    case(LOSSES, X, LABELS, reduction=reduction)
    case(LOSSES, X, LABELS, ROW, reduction=reduction, ignore_index=1)
case("SoftmaxCrossEntropyLoss", X, LABELS, outputs="yp")

# Products
case("MatMul", X, Y.T)
case("MatMul", X, GAIN)
case("MatMul", ROW, X)
case("MatMul", WIDE, i64([[1], [1], [1]]))
case("Gemm", Y, noise(4, 2), noise(3, 2), alpha=0.5, beta=2.0)
case("Gemm", Y, noise(2, 3), noise(4, 2), transA=1, transB=1)
case("Gemm", Y, noise(4, 2), noise(2), broadcast=1)
case("Gemm", Y, noise(4, 2))
case("Det", noise(2, 3, 3))
case("Einsum", X, Y, equation="bij,ij->bj")
case("Einsum", X, Y, equation="...j, kj")
case("Einsum", noise(3, 3), equation="ii->i")

# Windows
KERNEL, WINDOW = dict(kernel_shape=[3, 2]), dict(kernel_shape=[3, 2], strides=[2, 3])
PADDINGS = [dict(auto_pad=each) for each in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")] + [dict(pads=[1, 0, 2, 1])]
POOLS, FILTERS = "AveragePool LpPool MaxPool", noise(4, 4, 3, 2) / 4
CODES, WEIGHTS = whole(2, 4, 6, 7, low=0, high=255, dtype=u8), whole(4, 4, 3, 2, low=0, high=255, dtype=u8)
FROM, TO = (f32(0.013), u8(120)), (f32(0.37), u8(100))
for form in [*PADDINGS, dict(dilations=[2, 3])]:
    case(POOLS, IMAGE, **WINDOW, **form)
    case("Conv", IMAGE, FILTERS, **WINDOW, **form)
    case("ConvTranspose", IMAGE, FILTERS, kernel_shape=[3, 2], strides=[2, 2], **form)
    case("ConvInteger", CODES, WEIGHTS, u8(3), u8(100), **WINDOW, **form)
    case("QLinearConv", CODES, *FROM, WEIGHTS, *FROM, *TO, **WINDOW, **form)
    case("AveragePool", IMAGE, count_include_pad=1, **WINDOW, **form)
    case("MaxPool", np.round(IMAGE), outputs="yi", **WINDOW, **form)
for form in [{}, dict(pads=[0, 0, 0, 0]), dict(pads=[1, 0, 1, 1]), dict(auto_pad="SAME_UPPER"), dict(auto_pad="VALID")]:
    case(POOLS, IMAGE, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1, **form)
    case("AveragePool", IMAGE, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1, count_include_pad=1, **form)
case(POOLS, IMAGE, kernel_shape=[2, 2], strides=[3, 4], pads=[0, 1, 1, 1], ceil_mode=1)
case(POOLS, X, kernel_shape=[2])
case(POOLS, noise(1, 2, 3, 4, 5), kernel_shape=[2, 2, 3])
case("MaxPool", IMAGE, storage_order=1, outputs="yi", **WINDOW)
case("MaxPool", whole(1, 2, 4, 4, low=-128, high=-127, dtype=np.int8), pads=[1, 1, 1, 1], **KERNEL)
case("LpPool", IMAGE, p=3, **WINDOW)
case("GlobalAveragePool GlobalLpPool GlobalMaxPool", IMAGE)
case("GlobalLpPool", X, p=3)
case("Conv", IMAGE, FILTERS[:, :2], GAIN, group=2)
case("Conv", IMAGE, FILTERS[:, :1], group=4)
case("Conv ConvTranspose", X, noise(3, 3, 2))
case("Conv ConvTranspose", noise(1, 2, 3, 4, 5), noise(2, 2, 2, 1, 3), strides=[1, 2, 2])
case("ConvInteger", CODES, WEIGHTS[:, :2], group=2)
case("QLinearConv", CODES, *FROM, WEIGHTS[:, :2], *FROM, *TO, whole(4, dtype=i32) * 999, group=2)
case("ConvTranspose", IMAGE, FILTERS[:, :2], GAIN, group=2)
case("ConvTranspose", IMAGE, FILTERS, strides=[2, 3], output_padding=[1, 2], pads=[1, 0, 0, 1])
case("ConvTranspose", IMAGE, FILTERS, strides=[2, 2], output_shape=[10, 12])
case("ConvTranspose", IMAGE, FILTERS, strides=[2, 2], output_shape=[12, 13], auto_pad="SAME_UPPER")
case("ConvTranspose", IMAGE, FILTERS, strides=[3, 3], output_shape=[20, 21])
case("ConvTranspose", IMAGE, FILTERS, strides=[2, 2], output_padding=[1, 1], auto_pad="SAME_LOWER")
case("ConvTranspose", IMAGE, FILTERS, strides=[2, 3], auto_pad="SAME_UPPER")
case("DeformConv", IMAGE, FILTERS, noise(2, 12, 4, 6), GAIN, noise(2, 6, 4, 6), **KERNEL)
case(
    "DeformConv",
    IMAGE,
    FILTERS[:, :2],
    noise(2, 24, 3, 2),
    group=2,
    offset_group=2,
    dilations=[1, 2],
    pads=[1, 0, 1, 1],
    **WINDOW,
)
case("Col2Im", noise(2, 12, 6), [6, 7], [3, 2], dilations=[1, 2], pads=[1, 0, 1, 1], strides=[2, 3])
POOLED, PLACES = noise(1, 2, 2, 2), i64([[[[0, 3], [5, 8]], [[9, 11], [16, 17]]]])
case("MaxUnpool", POOLED, PLACES, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 1, 1])
case("MaxUnpool", POOLED, PLACES, [1, 2, 5, 5], kernel_shape=[2, 2], strides=[2, 2])
case("MaxRoiPool", IMAGE, f32([[1, 0, 1, 9, 7], [0, 5, 3, 30, 4]]), pooled_shape=[2, 3], spatial_scale=0.5)

# Sequences in time
for op, gates, usual, outputs in (("RNN", 1, 1, "yh"), ("GRU", 3, 2, "yh"), ("LSTM", 4, 3, "yhc")):
    steps, lengths = noise(4, 3, 2), i32([4, 1, 2])
    both = [noise(2, 5 * gates, 2) / 2, noise(2, 5 * gates, 5) / 2, noise(2, 10 * gates) / 2]
    starts = [noise(2, 3, 5, seed=seed) for seed in range(len(outputs) - 1)]
    one, start = [x[:1] for x in both], [x[:1] for x in starts]
    form = dict(hidden_size=5, outputs=outputs)
    case(op, steps, *one[:2], direction="forward", **form)
    case(op, steps, *one, hidden_size=5, outputs="-h")
    case(op, steps, *one, output_sequence=1, **form)
    case(op, steps, *one, lengths, *start, direction="reverse", **form)
    case(op, steps, *both, lengths, *starts, direction="bidirectional", **form)
    case(op, steps, *one, i32([4, 0, 2]), *start, since=7, **form)
    case(op, steps, *one, None, *start, clip=0.4, **form)
    case(op, steps, *one, layout=0, **form)
    # onnxruntime takes no other layout.
    case(
        op,
        steps.swapaxes(0, 1),
        *both,
        lengths,
        *(x.swapaxes(0, 1) for x in starts),
        direction="bidirectional",
        layout=1,
        by="openvino",
        **form,
    )
    for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"):
        case(op, steps / 4, *one, activations=["Tanh"] * (usual - 1) + [name], **form)
    for name in ("LeakyRelu", "ThresholdedRelu", "Elu"):
        case(op, steps, *one, activations=["Sigmoid"] * (usual - 1) + [name], activation_alpha=[0.3], **form)
    for name in ("Affine", "ScaledTanh", "HardSigmoid"):
        scaled = dict(
            activation_alpha=[0.3, 0.4, 0.5, 0.6, 0.7, 0.8][: 2 * usual],
            activation_beta=[0.6, 0.5, 0.4, 0.3, 0.2, 0.1][: 2 * usual],
        )
        case(op, steps, *both, activations=[name] * 2 * usual, direction="bidirectional", **scaled, **form)
    if op == "GRU":
        case(op, steps, *one, linear_before_reset=1, **form)
    if op == "LSTM":
        case(op, steps, *both, None, *starts, noise(2, 15), direction="bidirectional", **form)
        case(op, steps, *one, input_forget=1, **form)
Q, K, V, PAST = noise(2, 4, 3, 4), noise(2, 2, 5, 4), noise(2, 2, 5, 4, seed=1), noise(2, 2, 2, 4)
case("Attention", Q, K, V, scale=0.3, is_causal=1, softmax_precision=1)
case("Attention", Q, K, V, noise(3, 5) > -1, softmax_precision=11)
case("Attention", noise(2, 3, 16), noise(2, 5, 8), noise(2, 5, 6), q_num_heads=4, kv_num_heads=2)
case("Attention", Q, K, V, None, PAST, -PAST, outputs="ykv")
case("Attention", Q, K, V, None, None, None, [4, 3], is_causal=1)
case("Attention", Q, K, V, left_window_size=1, right_window_size=2)
for mode in range(4):
    case("Attention", Q, K, V, noise(3, 7), PAST, -PAST, softcap=1.5, qk_matmul_output_mode=mode, outputs="ykvs")
case("RotaryEmbedding", Q, noise(2, 3, 2), noise(2, 3, 2, seed=1), interleaved=1)
case(
    "RotaryEmbedding",
    noise(2, 3, 16),
    noise(9, 2),
    noise(9, 2, seed=1),
    whole(2, 3, low=0, high=8),
    num_heads=2,
    rotary_embedding_dim=4,
)
case("TensorScatter", K, PAST, mode="linear")
case("TensorScatter", K, PAST, [4, 1], mode="circular")
case("TensorScatter", K, noise(2, 1, 5, 4), [1, 0], axis=1)
case("ReverseSequence", CUBE, [1, 3, 2])
case("ReverseSequence", CUBE, [1, 3, 2], batch_axis=0, time_axis=1)
SIGNAL = noise(2, 6, 4, 1) / 4
case("DFT", SIGNAL)
case("DFT", SIGNAL, axis=2, onesided=1)
case("DFT", SIGNAL, None, i64(1), onesided=1)
case("DFT", noise(2, 6, 2) / 4, i64(8), inverse=1)
case("DFT", noise(2, 6, 2) / 4, i64(4))
case("DFT", noise(2, 5, 2) / 4, inverse=1, onesided=1)
# A signal of 3 uses only the first two bins. onnxruntime reads the third too.
case("DFT", f32([[[3, 0], [3, 0], [7, 7]]]), i64(3), inverse=1, onesided=1, by=lambda *_: f32([[[3], [0], [0]]]))
case("STFT", noise(2, 16, 1) / 4, i64(3), noise(8))
case("STFT", noise(2, 16, 1) / 4, i64(3), None, i64(4), onesided=0)
case("STFT", noise(2, 16, 2) / 4, i64(3), noise(8), i64(8), onesided=0)
case("BlackmanWindow HammingWindow HannWindow", i64(7), until=28)
case("BlackmanWindow HammingWindow HannWindow", i64(7), periodic=0, output_datatype=T.DOUBLE, until=28)
case("HammingWindow", i64(7), periodic=0, output_datatype=T.DOUBLE, since=29, by=lambda size: np.hamming(size))
case("HammingWindow", i64(4), alpha=0.75, beta=0.25, by=lambda size: f32([0.5, 0.75, 1, 0.75]))
case("MelWeightMatrix", i64(4), i64(32), i64(8000), f32(100), f32(3500), output_datatype=T.FLOAT)

# Resampling
MAP, NO = noise(1, 2, 6, 10), f32([])
UP, DOWN, CROP = f32([1, 1, 1.7, 2.5]), f32([1, 1, 0.6, 0.7]), f32([0, 0, 0.13, -0.2, 1, 1, 0.8, 1.1])
for mode in ("nearest", "linear", "cubic"):
    for transform in (
        "half_pixel",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "half_pixel_symmetric",
        "tf_half_pixel_for_nn",
    ):
        form = dict(mode=mode, coordinate_transformation_mode=transform)
        form |= {"half_pixel_symmetric": dict(since=19), "tf_half_pixel_for_nn": dict(until=11)}.get(transform, {})
        case("Resize", MAP, NO, UP, **form)
        case("Resize", MAP, NO, DOWN, **form)
        case("Resize", MAP, NO, NO, [1, 2, 1, 13], **form)
    case(
        "Resize",
        MAP,
        CROP,
        NO,
        [1, 2, 4, 7],
        mode=mode,
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    )
for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
    case("Resize", MAP, NO, f32([1, 1, 4, 0.4]), coordinate_transformation_mode="asymmetric", nearest_mode=rounding)
    case("Resize", MAP, NO, f32([1, 1, 1.2, 0.6]), coordinate_transformation_mode="asymmetric", nearest_mode=rounding)
case("Resize", CODES, None, UP)
case("Resize", MAP, NO, UP, mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1)
case("Resize", noise(1, 2, 3, 4, 5), NO, f32([1, 1, 2, 1.5, 0.6]), mode="linear")
for mode in ("linear", "cubic"):
    case("Resize", MAP, None, DOWN, mode=mode, antialias=1)
    case("Resize", MAP, None, None, [1, 2, 9, 3], mode=mode, antialias=1, exclude_outside=1)
for policy in ("stretch", "not_larger", "not_smaller"):
    case("Resize", MAP, None, None, [7, 8], axes=[3, 2], mode="linear", keep_aspect_ratio_policy=policy)
for mode in ("nearest", "linear"):
    case("Resize Upsample", MAP, UP, mode=mode, until=10)
    case("Resize", MAP, DOWN, mode=mode, until=10)
    case("Upsample", MAP, scales=UP.tolist(), mode=mode)
case("Upsample", MAP, height_scale=2.0, width_scale=3.0, mode="nearest", by=lambda x: x.repeat(2, 2).repeat(3, 3))
case(
    "Upsample",
    f32([[[[0, 2]]]]),
    height_scale=1.0,
    width_scale=2.0,
    mode="bilinear",
    by=lambda x: f32([[[[0, 1, 2, 2]]]]),
)
for mode, opsets in dict(
    nearest={}, bilinear=dict(until=16), bicubic=dict(until=16), linear=dict(since=20), cubic=dict(since=20)
).items():
    for padding in ("zeros", "border", "reflection"):
        for aligned in (0, 1):
            case(
                "GridSample", IMAGE, noise(2, 3, 5, 2), mode=mode, padding_mode=padding, align_corners=aligned, **opsets
            )
case("GridSample", noise(1, 2, 3, 4, 5), noise(1, 2, 2, 3, 3) / 2, since=20)
case("AffineGrid", noise(2, 2, 3), [2, 1, 3, 4])
case("AffineGrid", X, [2, 1, 2, 3, 4], align_corners=1)
REGIONS = (f32([[0.3, 1, 9.5, 7], [-4, -5, 30, 4], [2, 2, 2.4, 2.2]]), [1, 0, 1])
case("RoiAlign", IMAGE, *REGIONS, mode="avg", output_height=2, output_width=3, spatial_scale=0.5)
for transform in ("half_pixel", "output_half_pixel"):
    case("RoiAlign", IMAGE, *REGIONS, sampling_ratio=2, coordinate_transformation_mode=transform)
case("RoiAlign", IMAGE, *REGIONS, sampling_ratio=2)
BOXES = (noise(2, 9, 4, low=1, high=4), noise(2, 2, 9))
case("NonMaxSuppression", *BOXES, [5], f32([0.2]), f32([0.1]))
case("NonMaxSuppression", *BOXES, [5], f32([0.2]), center_point_box=1)
case("NonMaxSuppression", *BOXES, [2])

# Layout and indexing
case("Identity Size Shape Transpose Flatten", X)
case("NonZero", TIES)
case("Shape", X, start=1, end=-1)
case("Transpose", X, perm=[1, 2, 0])
case("Flatten", X, axis=2)
case("Flatten", X, axis=-3, since=11)
case("Reshape", X, [0, -1, 2])
case("Reshape", noise(3, 0), [0, 5], allowzero=1)
case("Squeeze", noise(1, 3, 1))
case("Squeeze", noise(1, 3, 1), axes=[2])
case("Squeeze", noise(1, 3, 1), [-1])
case("Unsqueeze", X, axes=[4, 1])
case("Unsqueeze", X, [-1, 1])
case("Expand", noise(3, 1), [2, 1, 4])
case("Tile", X, [2, 1, 3])
case("Concat", X, POSITIVE, axis=1)
case("Concat", WIDE, WIDE, axis=-1, since=11)
case("Split", X, axis=2, outputs="ab", until=13)
case("Split", X, axis=2, split=[1, 3], outputs="ab")
case("Split", X, [1, 3], axis=-1, outputs="ab")
case("Split", IMAGE, axis=3, num_outputs=3, outputs="abc")
case("Slice", X, starts=[1, -3], ends=[99, -1], axes=[1, 2])
case("Slice", X, [1], [2])
case("Slice", X, [-1, 0], [-(2**63), 2**63 - 1], [2, 1], [-2, 2])
case("Slice", X, [-9], [-99], [2], [-1])
for mode in ("constant", "reflect", "edge"):
    case("Pad", X, pads=[0, 1, 2, 0, 2, 1], mode=mode)
    case("Pad", X, [0, 1, -1, 0, -1, 2], mode=mode)
case("Pad", X, [0, 1, 5, 0, 2, 1], mode="wrap", since=19)
case("Pad", X, pads=[0, 1, 2, 0, -1, 1], value=1.5)
case("Pad", WIDE, [0, 1, 2, 0], i64(2**60 + 1))
case("Pad", X, [1, 2], None, [-2])
case("CenterCropPad", X, [3, 2, 7])
case("CenterCropPad", X, [1, 6], axes=[-1, 1])
case("DepthToSpace SpaceToDepth", noise(2, 8, 4, 6), blocksize=2)
for mode in ("DCR", "CRD"):
    case("DepthToSpace SpaceToDepth", noise(2, 8, 4, 6), blocksize=2, mode=mode)
case("Trilu", X)
case("Trilu", X, i64(-1), upper=0)
case("Trilu", f32([[1, 2], [NAN, INF]]))
case("EyeLike", Y)
case("EyeLike", Y, k=1, dtype=T.INT64)
case("Dropout", X, is_test=1, ratio=0.3)
case("Dropout", X, since=7)
case("Dropout", X, ratio=0.3, since=7)
case("Dropout", X, f32(0.3), False, seed=1, outputs="ym")
case("Constant", value=from_array(X))
case("Constant", value_float=1.5)
case("Constant", value_floats=[1.5, 2.0])
case("Constant", value_int=2**60 + 1)
case("Constant", value_ints=[1, 2])
case("ConstantOfShape", [2, 3])
case("ConstantOfShape", [2, 3], value=from_array(i64([2**60 + 1])))
case("Range", f32(1), f32(2), f32(0.3))
case("Range", f32(1), f32(2), f32(0.3), stash_type=1)
case("Range", i32(9), i32(-2), i32(-3))
case("Range", i64(2**60 + 1), i64(2**60 + 4), i64(2), by=lambda *bounds: i64(range(*bounds)))
case("Compress", X, [True, False, True])
case("Compress", X, [False, True], axis=1)
case("Unique", TIES)
case("Unique", TIES, sorted=0, outputs="yivc")
case("Unique", TIES[:, [3, 0, 3, 1]], axis=1, outputs="yivc")
case("Unique", TIES[:, [3, 0, 3, 1]], axis=-1, sorted=0, outputs="yivc")
case("Gather", X, [[1, 0], [0, 0]])
case("Gather", X, i32(2), axis=2)
case("Gather", WIDE, [-1, 0], axis=-1, since=11)
case("GatherElements", noise(70, 4), whole(5, 3, low=-70, high=69))
case("GatherElements", X, whole(2, 2, 6, low=-4, high=3), axis=2)
case("GatherND", X, [[1, -1], [0, 2]])
case("GatherND", X, [[[1], [0]], [[-1], [1]]], batch_dims=1)
case("OneHot", i64([[0, 2], [5, 1]]), i64(3), f32([-1, 2]), axis=1)
case("OneHot", f32([-1, 1.5, -4]), f32(3), f32([-1, 2]), since=11)
case("Scatter ScatterElements", Y, [[2, 0], [1, 2]], noise(2, 2), axis=1)
case("ScatterND", X, [[1, -1], [0, 2]], noise(2, 4))
for reduction, since in dict(none=16, add=16, mul=16, max=18, min=18).items():
    again = 0 if reduction == "none" else 1
    case("ScatterElements", Y, [[1, -1], [again, 0]], noise(2, 2), reduction=reduction, since=since)
    case("ScatterND", Y, [[1], [again]], noise(2, 4), reduction=reduction, since=since)
case("ScatterElements", f32([1, 2]), [0, 0], f32([3, 8]), reduction="mean", since=29, by=lambda *_: f32([4, 2]))
case("ScatterND", i32([-1, 2]), [[0], [0]], i32([-3, -6]), reduction="mean", since=29, by=lambda *_: i32([-4, 2]))

# Conversions and quantized operators
for to in (T.INT32, T.BOOL, T.FLOAT16, T.DOUBLE):
    case("Cast", f32([0, 0.4, -2.7, 1000.3]), to=to)
for to in (T.FLOAT, T.INT8, T.UINT64, T.BOOL):
    case("Cast", WIDE, to=to)
case("Cast", X > 0, to=T.FLOAT)
case("CastLike", X * 9, i32([0]))
case("CastLike", X, np.float64([0]))
# The runtimes cannot hand these types to numpy.
E4M3, E5M2, E8M0 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.float8_e8m0fnu
LARGE, UNSATURATED = f32([0.3, 17, 1000, -1e6]), f32([0.3125, 16, NAN, NAN]).astype(E4M3)
case("Cast", LARGE, to=T.FLOAT8E4M3FN, saturate=0, by=lambda x: UNSATURATED)
case("Cast", LARGE, to=T.FLOAT8E5M2, since=19, by=lambda x: f32([0.3125, 16, 1024, -57344]).astype(E5M2))
case("CastLike", LARGE, np.zeros(1, E4M3), saturate=0, by=lambda *_: UNSATURATED)
for rounding, powers in dict(up=[2, 2, 4], down=[1, 1, 4], nearest=[1, 2, 4]).items():
    form = dict(round_mode=rounding, by=lambda *_, powers=powers: f32(powers).astype(E8M0))
    case("Cast", f32([1.1, 1.6, 4]), to=T.FLOAT8E8M0, **form)
    case("CastLike", f32([1.1, 1.6, 4]), np.ones(1, E8M0), **form)
SCALES, BLOCKS = noise(4, low=0.01, high=0.1), noise(2, 3, 2, low=0.01, high=0.1)
BYTES = whole(2, 3, 4, low=0, high=255, dtype=u8)
for op, x in (("QuantizeLinear", X), ("DequantizeLinear", BYTES)):
    case(op, x, *FROM)
    case(op, x, SCALES, u8([1, 50, 100, 200]), axis=2)
    case(op, x, BLOCKS, axis=2, block_size=2)
case("QuantizeLinear", X, f32(0.1), output_dtype=T.INT8)
case("QuantizeLinear", LARGE, f32(1), np.zeros((), E4M3), saturate=0, by=lambda *_: UNSATURATED)
case("QuantizeLinear", f32([2.5001, 7]), f32(1), precision=T.FLOAT16, by=lambda *_: u8([2, 7]))
case("DequantizeLinear", BYTES, f32(0.5), output_dtype=T.FLOAT16, by=lambda x, scale: np.float16(x * scale))
case("DynamicQuantizeLinear", X, outputs="ysz")
case("MatMulInteger", BYTES, BYTES[0].T, u8(3), u8(100))
case("QLinearMatMul", BYTES, *FROM, BYTES[0].T, *FROM, *TO)
