"""Which of ONNX's operators the golden model has been checked on, and in which forms. All else is refused by name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx.defs import OpSchema

from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden.schemas import default_of, schema_of, setting
from accelcheck.ir.node import Node

OLDEST_OPSET = 6

_WINDOW = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER kernel_shape pads strides dilations"
_RECURRENT = """B? sequence_lens? initial_h? Y? Y_h? hidden_size clip layout=0|1 output_sequence
    direction=forward|reverse|bidirectional activation_alpha activation_beta
    activations=Relu|Tanh|Sigmoid|Affine|LeakyRelu|ThresholdedRelu|ScaledTanh|HardSigmoid|Elu|Softsign|Softplus"""
_REDUCE = "axes axes? keepdims noop_with_empty_axes"
_LOSS = "ignore_index reduction=none|sum|mean"
_SCATTER = "reduction=none|add|mul|max|min|mean"

# Operators, each with the newest of its versions that is checked; then their attributes, with the values that these may
# have where not any will do; and their optional inputs and outputs, marked "?".
# tests/golden/test_covered.py fails for any version, attribute, value or operand here that it has no case for.
_TABLE = {
    "Abs:13 Ceil:13 Erf:13 Exp:13 Floor:13 Log:13 Neg:13 Reciprocal:13 Sigmoid:13 Sign:13 Sqrt:13 Tanh:13": "",
    "Acos:22 Acosh:22 Asin:22 Asinh:22 Atan:22 Atanh:22 Cos:22 Cosh:22 Sin:22 Sinh:22 Tan:22": "",
    "Expm1:29 HardSwish:22 IsNaN:20 Log1p:29 Mish:22 Not:1 Relu:14 Round:22 Softplus:22 Softsign:22": "",
    "BitwiseAnd:18 BitwiseNot:18 BitwiseOr:18 BitwiseXor:18 GreaterOrEqual:16 LessOrEqual:16": "",
    "Max:13 Mean:13 Min:13 PRelu:16 Sum:13 Where:16": "",
    "Add:14 And:7 Div:14 Equal:19 Greater:13 Less:13 Mul:14 Or:7 Pow:15 Sub:14 Xor:7": "axis broadcast",
    "Celu:28 Elu:22 LeakyRelu:16 SwiGLU:28 Swish:24 ThresholdedRelu:22": "alpha",
    "GeGLU:29 Gelu:20": "approximate=none|tanh",
    "BitShift:28": "direction=LEFT|RIGHT",
    "Clip:13": "min max min? max?",
    "HardSigmoid:22": "alpha beta",
    "IsInf:20": "detect_negative detect_positive",
    "Mod:28": "fmod=0|1",
    "Selu:22": "alpha gamma",
    "Shrink:9": "bias lambd",
    # Reductions
    "ReduceL1:18 ReduceL2:18 ReduceLogSum:28 ReduceLogSumExp:28 ReduceMax:20 ReduceMean:18 ReduceMin:20": _REDUCE,
    "ReduceProd:18 ReduceSum:13 ReduceSumSquare:18": _REDUCE,
    "ArgMax:13 ArgMin:13": "axis keepdims select_last_index",
    "CumProd:26 CumSum:14": "exclusive reverse",
    "LogCumSumExp:29": "axis",
    "TopK:24": "axis k largest sorted",
    # Normalizations and losses
    "Hardmax:13 LogSoftmax:13 Softmax:13": "axis",
    "BatchNormalization:15": "epsilon is_test momentum spatial training_mode running_mean? running_var?",
    "GroupNormalization:21": "epsilon num_groups stash_type=1",
    "InstanceNormalization:22": "epsilon",
    "LRN:13": "alpha beta bias size",
    "LayerNormalization:17": "axis epsilon stash_type=1 B? Mean? InvStdDev?",
    "LpNormalization:22": "axis p=1|2",
    "MeanVarianceNormalization:29": "axes epsilon",
    "RMSNormalization:23": "axis epsilon stash_type=1",
    "NegativeLogLikelihoodLoss:22": f"{_LOSS} weight?",
    "SoftmaxCrossEntropyLoss:13": f"{_LOSS} weights? log_prob?",
    # Products and windows
    "Det:22 GlobalAveragePool:22 GlobalMaxPool:22 MatMul:13": "",
    "Einsum:28": "equation",
    "Gemm:29": "alpha beta broadcast transA transB C?",
    "Conv:22": f"{_WINDOW} group B?",
    "ConvTranspose:22": f"{_WINDOW} group output_padding output_shape B?",
    "DeformConv:22": "dilations group kernel_shape offset_group pads strides B? mask?",
    "Col2Im:18": "dilations pads strides",
    "AveragePool:22": f"{_WINDOW} ceil_mode count_include_pad",
    "LpPool:22": f"{_WINDOW} ceil_mode p",
    "MaxPool:22": f"{_WINDOW} ceil_mode storage_order Indices?",
    "GlobalLpPool:22": "p",
    "MaxRoiPool:22": "pooled_shape spatial_scale",
    "MaxUnpool:22": "kernel_shape pads strides output_shape?",
    # Sequences in time
    "RNN:22": _RECURRENT,
    "GRU:22": f"{_RECURRENT} linear_before_reset",
    "LSTM:22": f"{_RECURRENT} input_forget initial_c? P? Y_c?",
    "Attention:25": """is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap
        softmax_precision=1|11 left_window_size right_window_size
        attn_mask? past_key? past_value? nonpad_kv_seqlen? present_key? present_value? qk_matmul_output?""",
    "RotaryEmbedding:23": "interleaved num_heads rotary_embedding_dim position_ids?",
    "TensorScatter:24": "axis mode=linear|circular write_indices?",
    "ReverseSequence:28": "batch_axis time_axis",
    "DFT:20": "axis inverse onesided dft_length? axis?",
    "STFT:17": "onesided window? frame_length?",
    "BlackmanWindow:17 HannWindow:17": "output_datatype periodic",
    "HammingWindow:29": "output_datatype periodic alpha beta",
    "MelWeightMatrix:17": "output_datatype=1",
    # Resampling
    "Resize:19": """mode=nearest|linear|cubic nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil
        coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric
        coordinate_transformation_mode=tf_half_pixel_for_nn|tf_crop_and_resize
        keep_aspect_ratio_policy=stretch|not_larger|not_smaller
        antialias axes cubic_coeff_a exclude_outside extrapolation_value roi? scales? sizes?""",
    "Upsample:10": "mode=nearest|linear|bilinear scales height_scale width_scale",
    "GridSample:22": "align_corners mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection",
    "AffineGrid:20": "align_corners",
    # With mode "max", onnx's own tests take the largest of a sample's four weighted terms, and not of the samples.
    "RoiAlign:22": """coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg output_height output_width
        sampling_ratio spatial_scale""",
    "NonMaxSuppression:11": "center_point_box max_output_boxes_per_class? iou_threshold? score_threshold?",
    # Layout and indexing
    "Expand:13 Identity:25 NonZero:13 Size:25 Tile:13": "",
    "Compress:28 Concat:13 Flatten:25 Gather:13 GatherElements:13 OneHot:28 Scatter:11": "axis",
    "DepthToSpace:28 SpaceToDepth:28": "blocksize mode=DCR|CRD",
    "CenterCropPad:18 Unsqueeze:25": "axes",
    "Constant:25": "value value_float value_floats value_int value_ints",
    "ConstantOfShape:25": "value",
    "Dropout:22": "is_test=1 ratio seed ratio? training_mode? mask?",
    "EyeLike:22": "dtype k",
    "GatherND:29": "batch_dims",
    "Pad:25": "mode=constant|reflect|edge|wrap pads value constant_value? axes?",
    "Range:27": "stash_type=1",
    "Reshape:25": "allowzero",
    "ScatterElements:29": f"axis {_SCATTER}",
    "ScatterND:29": _SCATTER,
    "Shape:25": "start end",
    "Slice:13": "axes starts ends axes? steps?",
    "Split:18": "axis num_outputs split split?",
    "Squeeze:25": "axes axes?",
    "Transpose:25": "perm",
    "Trilu:14": "upper k?",
    "Unique:28": "axis sorted indices? inverse_indices? counts?",
    # Conversions and quantized operators
    "Cast:28": "to saturate round_mode=up|down|nearest",
    "CastLike:25": "saturate round_mode=up|down|nearest",
    "QuantizeLinear:28": "axis block_size output_dtype precision saturate y_zero_point?",
    "DequantizeLinear:28": "axis block_size output_dtype x_zero_point?",
    "DynamicQuantizeLinear:11 QLinearMatMul:21": "",
    "MatMulInteger:10": "a_zero_point? b_zero_point?",
    "ConvInteger:10": f"{_WINDOW} group x_zero_point? w_zero_point?",
    "QLinearConv:10": f"{_WINDOW} group B?",
}
# The importer puts the nodes of their bodies in their place, and those are checked.
_UNROLLED = ("If", "Loop", "Scan")
_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
# Old exporters and converters leave these behind in opsets that no longer have them. None changes a result.
_LEFT_OVER = {"BatchNormalization": ("is_test", "spatial"), "Dropout": ("is_test",)}
_MEMORY_HINT = "consumed_inputs"


@dataclass(frozen=True)
class Covered:
    newest: int
    attributes: Mapping[str, Sequence[str]]
    """The values that each may have, or none where any will do."""
    optional: Sequence[str]


def _parsed() -> Iterator[tuple[str, Covered]]:
    for operators, forms in _TABLE.items():
        attributes: dict[str, list[str]] = {}
        for name, _, values in (word.partition("=") for word in forms.split() if not word.endswith("?")):
            attributes.setdefault(name, []).extend(values.split("|") if values else ())
        optional = [word.removesuffix("?") for word in forms.split() if word.endswith("?")]
        for op, _, newest in (word.partition(":") for word in operators.split()):
            yield op, Covered(int(newest), attributes, optional)


COVERED = dict(_parsed())


def check_covered(node: Node) -> None:
    """Raises BadInput for a node that is not valid ONNX, and Unsupported for one that golden is not checked on."""
    if node.op in _UNROLLED:
        return
    if node.op in _RANDOM:
        raise Unsupported(f"{node} is not supported, because its result is random")
    if node.op not in COVERED:
        raise Unsupported(f"{node}: the golden model does not cover the operator {node.op!r}")
    schema = _checked_schema(node)
    _check_attributes(node, schema)
    _check_operands(node, "input", node.inputs, schema.inputs, range(schema.min_input, schema.max_input + 1))
    _check_operands(node, "output", node.outputs, schema.outputs, range(schema.min_output, schema.max_output + 1))


def _checked_schema(node: Node) -> OpSchema:
    if node.opset > (known := onnx.defs.onnx_opset_version()):
        raise Unsupported(f"{node}: the model has opset {node.opset}, and ONNX {onnx.__version__} ends at {known}")
    schema = schema_of(node.op, node.opset)
    if schema is None:
        raise BadInput(f"{node}: the model's opset, {node.opset}, has no operator {node.op!r} yet")
    if schema.since_version > (newest := COVERED[node.op].newest):
        raise Unsupported(
            f"{node}: {node.op} changed in opset {schema.since_version}, and the golden model covers it only as of "
            f"opset {newest}"
        )
    if node.opset < OLDEST_OPSET and _form(node.op, node.opset) != _form(node.op, OLDEST_OPSET):
        raise Unsupported(f"{node}: the golden model covers {node.op} from opset {OLDEST_OPSET}, not in {node.opset}")
    return schema


def _form(op: str, opset: int) -> tuple[Any, ...]:
    """Most operators changed in opset 6 only by losing a hint about memory."""
    schema = onnx.defs.get_schema(op, opset)
    attributes = {
        name: (each.type, each.required, default_of(op, opset, name)) for name, each in schema.attributes.items()
    }
    attributes.pop(_MEMORY_HINT, None)
    return attributes, len(schema.inputs)


def _check_attributes(node: Node, schema: OpSchema) -> None:
    declared, covered = schema.attributes, COVERED[node.op].attributes
    for name, attribute in declared.items():
        if attribute.required and name not in node.attributes and name != _MEMORY_HINT:
            raise BadInput(f"{node} lacks its attribute {name!r}")
    for name in node.attributes:
        if name == _MEMORY_HINT:
            continue
        if name not in declared and name not in _LEFT_OVER.get(node.op, ()):
            raise BadInput(f"{node}: in opset {node.opset}, {node.op} has no attribute {name!r}")
        if name not in covered:
            raise Unsupported(f"{node}: the golden model does not cover its attribute {name!r}")
    for name, values in covered.items():
        for text in spelt(setting(node, name)) if values else ():
            if text not in values:
                raise Unsupported(f"{node}: the golden model does not cover {name}={text}, only {', '.join(values)}")


def spelt(value: Any) -> list[str]:
    """An attribute's values, as the table has them."""
    values = [] if value is None else value if isinstance(value, list) else [value]
    return [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values]


def _check_operands(
    node: Node, kind: str, names: Sequence[str], declared: Sequence[OpSchema.FormalParameter], counts: range
) -> None:
    if len(names) not in counts:
        raise BadInput(f"{node}: in opset {node.opset}, {node.op} cannot have {len(names)} {kind}s")
    for name, parameter in zip(names, declared, strict=False):
        is_optional = parameter.option == OpSchema.FormalParameterOption.Optional
        if name and is_optional and parameter.name not in COVERED[node.op].optional:
            raise Unsupported(f"{node}: the golden model does not cover its {kind} {parameter.name!r}")
