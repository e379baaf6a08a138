"""The golden model: what a network computes according to the ONNX and QONNX specifications."""

from accelcheck.golden.comparing import compare
from accelcheck.golden.evaluation import evaluate
from accelcheck.golden.quantizers import STEP_OPS

__all__ = ["STEP_OPS", "compare", "evaluate"]
