import contextlib
import copy
import ctypes
import itertools
import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime

VERSION = onnxruntime.__version__
REFUSAL = (
    r"NOT_IMPLEMENTED|Dilation not supported|Unsupported model IR|official released|pads\[dim.*\] < kernel_shape"
    r"|recurrent operations \(layout == 1\) are not supported"
)
_HOST = "CPUExecutionProvider"
# The types that come and go as bits, with their numbers in ONNX.
_AS_BITS = {
    "tensor(bfloat16)": 16,
    "tensor(float8e4m3fn)": 17,
    "tensor(float8e4m3fnuz)": 18,
    "tensor(float8e5m2)": 19,
    "tensor(float8e5m2fnuz)": 20,
    "tensor(float8e8m0)": 24,
}


class BadInput(Exception):
    pass


def build(model: bytes, optimize: bool = True, provider: str | None = None) -> tuple[Any, Any]:
    if not isinstance(optimize, bool):
        raise BadInput(f"optimize is true or false, not {optimize!r}")
    if provider not in (None, *(available := onnxruntime.get_available_providers())):
        raise BadInput(f"this onnxruntime has no provider {provider!r}. It has: {', '.join(available)}")
    session = precise_session(model, optimize, provider)
    session.disable_fallback()
    parts = session.get_provider_graph_assignment_info() if provider else []
    placements = [(node.name, node.op_type, part.ep_name == provider) for part in parts for node in part.get_nodes()]
    types = {port.name: port.type for port in session.get_inputs()}

    def run(inputs: dict[str, Any]) -> list[Any]:
        values = {name: as_value(array, types[name]) for name, array in inputs.items()}
        return [as_array(each) for each in session.run_with_ort_values(None, values)]

    return run, placements


def precise_session(model: bytes, optimize: bool, provider: str | None) -> Any:
    """With unsigned weights if the model loads so. That setting is ours, so only a failure without it is raised."""
    try:
        return new_session(model, optimize, provider, unsigned_weights=True)
    except Exception as error:
        if "Attempt to replace the existing tensor" in str(error):
            with contextlib.suppress(Exception):
                return new_session(unshared(model), optimize, provider, unsigned_weights=True)
    return new_session(model, optimize, provider, unsigned_weights=False)


def unshared(model: bytes) -> bytes:
    """With a copy of each int8 constant for each reader, as onnxruntime cannot make one unsigned twice."""
    import onnx

    proto = onnx.load_from_string(model)
    graph = proto.graph
    signed = {each.name: each for each in graph.initializer if each.data_type == onnx.TensorProto.INT8}
    weights = {
        node.output[0]: copy.deepcopy(node)
        for node in graph.node
        if node.op_type == "DequantizeLinear" and node.input[0] in signed
    }
    nodes, numbers = [], itertools.count()

    def add(node: Any) -> None:
        for place, name in enumerate(node.input):
            own = f"{name}/copy{next(numbers)}"
            if name in signed:
                graph.initializer.append(signed[name])
                node.input[place] = graph.initializer[-1].name = own
            elif name in weights:
                dequantizer = copy.deepcopy(weights[name])
                node.input[place] = dequantizer.output[0] = dequantizer.name = own
                add(dequantizer)
        nodes.append(node)

    for node in graph.node:
        add(copy.deepcopy(node))
    del graph.node[:]
    graph.node.extend(nodes)
    return bytes(proto.SerializeToString())


def new_session(model: bytes, optimize: bool, provider: str | None, unsigned_weights: bool) -> Any:
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without this, 8-bit sums saturate on x86 processors that lack VNNI, as onnxruntime's manual warns.
    options.add_session_config_entry("session.x64quantprecision", "1" if unsigned_weights else "0")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1" if provider else "0")
    return onnxruntime.InferenceSession(model, options, list(dict.fromkeys([provider or _HOST, _HOST])))


def as_value(array: Any, kind: str) -> Any:
    if kind in _AS_BITS:
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, _AS_BITS[kind])
    return onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(array))


def as_array(value: Any) -> Any:
    if value.data_type() not in _AS_BITS:
        return value.numpy().copy()
    bits = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(bits, "u2" if "bfloat16" in value.data_type() else "u1").reshape(value.shape())
