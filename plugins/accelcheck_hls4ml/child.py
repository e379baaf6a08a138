"""Runs in a child process: converts a model, builds its C simulation, and runs that with traces."""

import contextlib
import ctypes
import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

_PROJECT = "design"
_REFUSAL = re.compile(r"(?i:unsupported)|not suppor|Only scalar .* are suppor")


class Unsupported(Exception):
    pass


def build(proto: bytes, folder: str, precision: str, granularity: str, part: str | None) -> dict[str, Any]:
    """Writes and compiles the project in `folder`, and lists its layers."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model = _convert(proto, folder, precision, granularity, part)
        except Exception as error:
            # Where it cannot move a scale, hls4ml only warns, and then fails in a later pass.
            texts = [str(error), *(str(each.message) for each in caught)]
            for text in texts:
                if isinstance(error, NotImplementedError) or _REFUSAL.search(text):
                    raise Unsupported(f"hls4ml does not support the model: {text.removeprefix('ERROR: ')}") from None
            raise
    traced = [layer for layer in model.get_layers() if layer.get_attr("function_cpp")]
    for layer in traced:
        layer.set_attr("trace", True)
    model.config.trace_output = True
    model.write()
    # The library reads its weights when first called. By an absolute path, it could not leave this folder.
    script = Path(folder, "build_lib.sh")
    script.write_text(script.read_text().replace("${BASEDIR}/firmware/weights", "firmware/weights"))
    library = Path(model.config.backend.compile(model))
    library.rename(Path(folder, "simulation.so"))

    def described(name: str, variable: Any) -> dict[str, Any]:
        return {"name": name, "type": str(variable.type.precision), "size": int(math.prod(variable.shape))}

    return {
        "inputs": [described(each.name, each) for each in model.get_input_variables()],
        "outputs": [described(each.name, each) for each in model.get_output_variables()],
        "layers": [described(layer.name, layer.get_output_variable()) for layer in traced],
    }


def _convert(proto: bytes, folder: str, precision: str, granularity: str, part: str | None) -> Any:
    # Not at the top: running a build from the cache needs none of these.
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.transformation.channels_last import ConvertToChannelsLastAndClean
    from qonnx.transformation.gemm_to_matmul import GemmToMatMul
    from qonnx.util.cleanup import cleanup_model

    import hls4ml

    model = ModelWrapper(proto)
    for node in model.graph.node:
        # hls4ml looks up every operand and takes its truth, so a region of interest that is left out becomes a zero.
        if node.op_type == "Resize" and len(node.input) > 2 and not node.input[1]:
            node.input[1] = f"{node.output[0]}_roi"
            model.set_initializer(node.input[1], np.zeros(1, np.float32))
    one_frame = 1 if model.get_tensor_shape(model.graph.input[0].name)[0] != 1 else None
    model = cleanup_model(model, override_inpsize=one_frame)
    if any(node.op_type in ("Conv", "MaxPool", "AveragePool") for node in model.graph.node):
        model = model.transform(ConvertToChannelsLastAndClean())
    model = cleanup_model(model.transform(GemmToMatMul()))
    config = hls4ml.utils.config_from_onnx_model(model, granularity, backend="Vitis", default_precision=precision)
    return hls4ml.converters.convert_from_onnx_model(
        model,
        hls_config=config,
        output_dir=folder,
        project_name=_PROJECT,
        backend="Vitis",
        **({"part": part} if part else {}),
    )


class _Trace(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("data", ctypes.POINTER(ctypes.c_double)))


def simulate(library: str, design: dict[str, Any], inputs: list[np.ndarray], trace: bool) -> dict[str, Any]:
    """As hls4ml's `predict` and `trace`, which cannot use a library that is already built."""
    with contextlib.chdir(Path(library).parent):
        return _simulate(ctypes.CDLL(library), design, inputs, trace)


def _simulate(code: ctypes.CDLL, design: dict[str, Any], inputs: list[np.ndarray], trace: bool) -> dict[str, Any]:
    count = len(inputs[0])
    rows = [np.ascontiguousarray(each.reshape(count, -1), np.float64) for each in inputs]
    outputs = [np.zeros((count, each["size"])) for each in design["outputs"]]
    layers = {each["name"]: np.zeros((count, each["size"])) for each in design["layers"] if trace}
    slots = (_Trace * len(layers))()
    if trace:
        code.allocate_trace_storage(ctypes.c_size_t(ctypes.sizeof(ctypes.c_double)))
    for frame in range(count):
        code[f"{_PROJECT}_double"](*(ctypes.c_void_p(each[frame].ctypes.data) for each in (*rows, *outputs)))
        if trace:
            code.collect_trace_output(slots)
        for slot in slots:
            values = layers[slot.name.decode()]
            values[frame] = np.ctypeslib.as_array(slot.data, values.shape[1:])
    if trace:
        code.free_trace_storage()
    return {"outputs": outputs, "layers": layers}
