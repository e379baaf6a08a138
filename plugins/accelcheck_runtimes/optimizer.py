"""onnxruntime's graph optimiser as a rewrite."""

import os
import tempfile
from pathlib import Path

import onnx


def optimize(model: onnx.ModelProto) -> onnx.ModelProto:
    """Its basic level. The higher ones make operators that only onnxruntime knows; its backend checks those."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)
