import contextlib
from typing import Any

import iree.compiler
import iree.compiler.version
import iree.runtime
import numpy as np
import onnx
from iree.compiler.extras import onnx_importer
from iree.compiler.ir import Context
from iree.runtime.array_interop import map_dtype_to_element_type

VERSION = iree.compiler.version.VERSION
REFUSAL = (
    r"failed to legalize operation '(torch\.|tm_tensor)|Unknown ONNX tensor element type"
    # Its own maths library has few functions of float64. Those of float32 end in f.
    r"|failed to legalize operation 'math\..*f64|undefined symbol: (a?(sin|cos|tan)h?|atan2|pow|log1p|log|expm1|fmod)\b"
)
# IREE knows some operators, batch norm among them, only in their later versions.
_OLDEST_OPSET = 17
_TYPES = iree.runtime.HalElementType
_AS_BITS: dict[int, str] = {
    onnx.TensorProto.BFLOAT16: "BFLOAT_16",
    onnx.TensorProto.FLOAT8E4M3FN: "FLOAT_8_E4M3_FN",
    onnx.TensorProto.FLOAT8E4M3FNUZ: "FLOAT_8_E4M3_FNUZ",
    onnx.TensorProto.FLOAT8E5M2: "FLOAT_8_E5M2",
    onnx.TensorProto.FLOAT8E5M2FNUZ: "FLOAT_8_E5M2_FNUZ",
}


def build(model: bytes) -> tuple[Any, Any]:
    proto = onnx.load_from_string(model)
    if any(each.version < _OLDEST_OPSET and each.domain in ("", "ai.onnx") for each in proto.opset_import):
        # As `iree-import-onnx --opset-version` does. A model that cannot be converted may still compile as it is.
        with contextlib.suppress(RuntimeError, onnx.version_converter.ConvertError):
            proto = onnx.version_converter.convert_version(proto, _OLDEST_OPSET)
    proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    proto.graph.name = "main"
    info = onnx_importer.ModelInfo(proto)
    module = info.create_module(context=Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    # Left to itself, IREE takes float64 for float32, in the arguments too.
    flags += ["--iree-llvmcpu-target-cpu=host", "--iree-input-demote-f64-to-f32=false"]
    binary = iree.compiler.compile_str(module.get_asm(), input_type="onnx", extra_args=flags)
    context = iree.runtime.SystemContext(config=iree.runtime.Config("local-sync"))
    context.add_vm_module(compiled := iree.runtime.VmModule.copy_buffer(context.instance, binary))
    device, ports = context.config.device, proto.graph.output

    def run(inputs: dict[str, Any]) -> list[Any]:
        arguments, results = iree.runtime.VmVariantList(len(inputs)), iree.runtime.VmVariantList(len(ports))
        for port in proto.graph.input:
            arguments.push_ref(as_buffer(device, inputs[port.name], port))
        context.vm_context.invoke(compiled.lookup_function("main"), arguments, results)
        views = [results.get_as_object(index, iree.runtime.HalBufferView) for index in range(len(results))]
        return [as_array(device, view, port) for view, port in zip(views, ports, strict=True)]

    return run, None


def as_buffer(device: Any, array: Any, port: onnx.ValueInfoProto) -> Any:
    array, name = np.asarray(array, order="C"), _AS_BITS.get(port.type.tensor_type.elem_type)
    kind = getattr(_TYPES, name) if name else map_dtype_to_element_type(array.dtype)
    memory, usage = iree.runtime.MemoryType.DEVICE_LOCAL, iree.runtime.BufferUsage.DEFAULT
    return device.allocator.allocate_buffer_copy(memory, usage, device, array, kind)


def as_array(device: Any, view: Any, port: onnx.ValueInfoProto) -> Any:
    declared = port.type.tensor_type.elem_type
    if declared in _AS_BITS and view.element_type == getattr(_TYPES, _AS_BITS[declared]):
        bits = _TYPES.UINT_16 if declared == onnx.TensorProto.BFLOAT16 else _TYPES.UINT_8
        view = iree.runtime.HalBufferView(view.get_buffer(), view.shape, bits)
    array = iree.runtime.DeviceArray(device, view).to_host().copy()
    # IREE's integers have no sign, and its bindings read them all as signed.
    is_unsigned = onnx.helper.tensor_dtype_to_np_dtype(declared).kind == "u"
    return array.view(f"u{array.itemsize}") if is_unsigned and array.dtype.kind == "i" else array
