import contextlib
from typing import Any

import iree.compiler
import iree.compiler.version
import iree.runtime
import onnx
from iree.compiler.extras import onnx_importer
from iree.compiler.ir import Context

VERSION = iree.compiler.version.VERSION
REFUSAL = r"failed to legalize operation '(torch\.|tm_tensor)|Unknown ONNX tensor element type"
# IREE knows some operators, batch norm among them, only in their later versions.
_OLDEST_OPSET = 17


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
    binary = iree.compiler.compile_str(
        module.get_asm(), input_type="onnx", extra_args=[*flags, "--iree-llvmcpu-target-cpu=host"]
    )
    context = iree.runtime.SystemContext(config=iree.runtime.Config("local-sync"))
    context.add_vm_module(iree.runtime.VmModule.copy_buffer(context.instance, binary))

    def run(inputs: dict[str, Any]) -> list[Any]:
        result = context.modules.module["main"](*(inputs[each.name] for each in proto.graph.input))
        return [each.to_host() for each in ([result] if len(proto.graph.output) == 1 else result)]

    return run, None
