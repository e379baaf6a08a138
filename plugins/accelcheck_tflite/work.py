"""How much arithmetic an operator of a TFLite model needs."""

import math

from accelcheck_tflite.graph import Operator, Tensor

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
_REDUCING = ("AVERAGE_POOL_2D", "MEAN", "SUM")


def weights(operator: Operator) -> Tensor | None:
    return operator.inputs[1] if operator.kind in _WEIGHTED and len(operator.inputs) > 1 else None


def terms_per_sum(operator: Operator) -> int:
    """How many products or elements go into one output element."""
    if kernel := weights(operator):
        return math.prod(kernel.shape[:-1] if operator.kind == "DEPTHWISE_CONV_2D" else kernel.shape[1:])
    if operator.kind in _REDUCING:
        return operator.inputs[0].elements // max(1, operator.outputs[0].elements)
    return math.prod(operator.inputs[0].shape[-1:]) if operator.kind in ("SOFTMAX", "BATCH_MATMUL") else 0


def macs(operator: Operator) -> int:
    """The multiplications by weights that no schedule can avoid."""
    kernel = weights(operator)
    if kernel is None:
        return 0
    if operator.kind == "TRANSPOSE_CONV":
        # A stride leaves most of each window empty, but one position in it is always used.
        return min(operator.inputs[2].elements * kernel.shape[0], operator.outputs[0].elements * kernel.shape[-1])
    return operator.outputs[0].elements * terms_per_sum(operator)
