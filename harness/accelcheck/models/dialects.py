"""Which operator a node stands for, among ONNX's own and those of other domains."""

from dataclasses import replace

import onnx

from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden.covered import check_covered
from accelcheck.ir.node import Node
from accelcheck.models.splitting import CHANNELS_LAST

QONNX_DOMAINS = ("onnx.brevitas", "finn.custom_op.general", "qonnx.custom_op.general")
QONNX_OPS = {"IntQuant": "Quant"} | {op: op for op in ("Quant", "BipolarQuant", "Trunc", "MultiThreshold")}
QONNX_OPS |= {op: op for op in ("Im2Col", "MaxPoolNHWC", "XnorPopcountMatMul", "QuantAvgPool2d")}


def recognised(node: Node) -> Node:
    """The node under the name that golden knows it by."""
    op, domain = node.op, node.proto.domain
    if domain in QONNX_DOMAINS and op in QONNX_OPS:
        return replace(node, op=QONNX_OPS[op])
    if domain in ("", "ai.onnx") and not onnx.defs.has(op):
        # Not Unsupported, which would skip the test of a rewrite that wrote it.
        raise BadInput(f"{node}: ONNX {onnx.__version__} has no operator {op!r}")
    if domain not in ("", "ai.onnx", CHANNELS_LAST) or not onnx.defs.has(op):
        raise Unsupported(f"{node}: the operator {op!r} of domain {domain!r} is not supported")
    check_covered(node)
    return node
