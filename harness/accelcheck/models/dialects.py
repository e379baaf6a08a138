"""Which operator a node stands for, among ONNX's own and those of other domains."""

from collections.abc import Container
from dataclasses import replace

import onnx

from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden.covered import COVERED, check_covered
from accelcheck.ir.node import Node
from accelcheck.models.splitting import CHANNELS_LAST
from accelcheck.models.writer import QONNX_DOMAIN

STANDARD_DOMAINS = ("", "ai.onnx")
MICROSOFT_DOMAIN = "com.microsoft"
QONNX_DOMAINS = ("onnx.brevitas", "finn", "finn.custom_op.general", QONNX_DOMAIN)
# Early exporters gave these no domain, and qonnx takes such files.
_QUANTIZERS = ("Quant", "IntQuant", "BipolarQuant", "Trunc", "FloatQuant")

_WINDOW = ("auto_pad", "kernel_shape", "pads", "strides")
_INTEGERS = ("signed", "narrow", "rounding_mode")
# Those that no kernel reads (out_dtype, depthwise, input_shape, has_subnormal, and `signed` of FloatQuant and
# QuantAvgPool2d) only inform backends, and have no effect in qonnx either.
_QONNX_ATTRIBUTES = {
    "Quant": _INTEGERS,
    "IntQuant": _INTEGERS,
    "Trunc": _INTEGERS,
    "BipolarQuant": (),
    "FloatQuant": ("rounding_mode", "saturation", "has_inf", "has_nan", "has_subnormal", "signed"),
    "MultiThreshold": ("out_dtype", "out_scale", "out_bias", "data_layout"),
    "Im2Col": ("stride", "kernel_size", "input_shape", "pad_amount", "pad_value", "depthwise", "dilations"),
    "MaxPoolNHWC": (*_WINDOW, "ceil_mode", "dilations", "storage_order"),
    "XnorPopcountMatMul": (),
    "QuantAvgPool2d": ("stride", "kernel", "ibits", "obits", "signed", "data_layout"),
}
_MICROSOFT_ATTRIBUTES = {
    "QuantizeLinear": ("axis",),
    "DequantizeLinear": ("axis",),
    "QLinearConv": (*_WINDOW, "dilations", "group", "channels_last"),
    "QGemm": ("alpha", "transA", "transB"),
    "QLinearAdd": (),
    "QLinearMul": (),
    "QLinearWhere": (),
    "QLinearConcat": ("axis",),
    "QLinearSigmoid": (),
    "QLinearLeakyRelu": ("alpha",),
    "QLinearSoftmax": ("axis", "opset"),
    "QLinearAveragePool": (*_WINDOW, "ceil_mode", "count_include_pad", "channels_last"),
    "QLinearGlobalAveragePool": ("channels_last",),
    "MatMulIntegerToFloat": (),
    "DynamicQuantizeMatMul": (),
    "MatMulNBits": ("K", "N", "bits", "block_size", "accuracy_level", "weight_prepacked"),
    "GatherBlockQuantized": ("bits", "block_size", "gather_axis", "quantize_axis"),
    "DynamicQuantizeLSTM": ("hidden_size", "direction", "activations", "input_forget"),
}
_REQUIRED = {
    "Im2Col": ("kernel_size",),
    "MaxPoolNHWC": ("kernel_shape",),
    "QuantAvgPool2d": ("stride", "kernel", "ibits", "obits"),
    "QLinearConcat": ("axis",),
    "QLinearSoftmax": ("opset",),
    "QLinearAveragePool": ("kernel_shape",),
    "MatMulNBits": ("K", "N", "block_size"),
    "DynamicQuantizeLSTM": ("hidden_size",),
}
QONNX_OPS = {op: op for op in _QONNX_ATTRIBUTES} | {"IntQuant": "Quant"}


def domain_of(node: onnx.NodeProto) -> str:
    """Empty for ONNX's own operators. QONNX's general ones have one domain, whichever the file gives them."""
    if node.domain in STANDARD_DOMAINS:
        return QONNX_DOMAIN if node.op_type in _QUANTIZERS else ""
    return QONNX_DOMAIN if node.domain in QONNX_DOMAINS else node.domain


def with_domains(proto: onnx.ModelProto) -> onnx.ModelProto:
    """The model, or else a copy in which the quantizers that had no domain have QONNX's."""
    if not any(node.domain in STANDARD_DOMAINS and domain_of(node) for node in proto.graph.node):
        return proto
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)
    for node in copy.graph.node:
        if node.domain in STANDARD_DOMAINS:
            node.domain = domain_of(node)
    if all(each.domain != QONNX_DOMAIN for each in copy.opset_import):
        copy.opset_import.add(domain=QONNX_DOMAIN, version=1)
    return copy


def recognised(node: Node) -> Node:
    """The node under the name that golden knows it by."""
    op, domain = node.op, domain_of(node.proto)
    if not domain and not onnx.defs.has(op):
        # Not Unsupported, which would skip the test of a rewrite that wrote it.
        raise BadInput(f"{node}: ONNX {onnx.__version__} has no operator {op!r}")
    if domain in ("", CHANNELS_LAST) and onnx.defs.has(op):
        check_covered(node)
        return node
    known = {QONNX_DOMAIN: _QONNX_ATTRIBUTES, MICROSOFT_DOMAIN: _MICROSOFT_ATTRIBUTES}.get(domain, {})
    if op not in known:
        raise Unsupported(f"{node}: the operator {op!r} of domain {node.proto.domain!r} is not supported")
    _check_attributes(node, known[op])
    return replace(node, op=QONNX_OPS.get(op, op))


def _check_attributes(node: Node, known: Container[str]) -> None:
    for name in node.attributes:
        if name not in known:
            raise Unsupported(f"{node}: the attribute {name!r} is not supported")
    for name in _REQUIRED.get(node.op, ()):
        if name not in node.attributes:
            raise BadInput(f"{node} lacks its attribute {name!r}")
    if (padding := node.attributes.get("auto_pad", "NOTSET")) not in COVERED["Conv"].attributes["auto_pad"]:
        raise Unsupported(f"{node}: auto_pad={padding} is not supported")
