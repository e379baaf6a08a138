import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

VERSION = onnxruntime.__version__
REFUSAL = r"NOT_IMPLEMENTED|Dilation not supported|Unsupported model IR|official released|pads\[dim.*\] < kernel_shape"
_HOST = "CPUExecutionProvider"


class BadInput(Exception):
    pass


def build(model: bytes, optimize: bool = True, provider: str | None = None) -> tuple[Any, Any]:
    if not isinstance(optimize, bool):
        raise BadInput(f"optimize is true or false, not {optimize!r}")
    if provider not in (None, *(available := onnxruntime.get_available_providers())):
        raise BadInput(f"this onnxruntime has no provider {provider!r}. It has: {', '.join(available)}")
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without this, 8-bit sums saturate on x86 processors that lack VNNI, as onnxruntime's manual warns.
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1" if provider else "0")
    session = onnxruntime.InferenceSession(model, options, list(dict.fromkeys([provider or _HOST, _HOST])))
    session.disable_fallback()
    parts = session.get_provider_graph_assignment_info() if provider else []
    placements = [(node.name, node.op_type, part.ep_name == provider) for part in parts for node in part.get_nodes()]
    return lambda inputs: session.run(None, inputs), placements
