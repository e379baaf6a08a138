import importlib
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax
from tvm.relax.backend.pattern_registry import get_patterns_with_prefix
from tvm.relax.frontend.onnx import from_onnx

VERSION = tvm.__version__
REFUSAL = (
    r"OpNotImplemented|NotImplementedError|Unsupported (output|input) datatype"
    # The ONNX front end raises its other refusals as plain errors.
    r"|^(Value|Type|Assertion)Error: .*"
    r"(not (yet |currently )?supported|[Uu]nsupported|[Oo]nly.* support|supported only)"
    r"|datatype should be one of|no value in Constant|Missing outputs during conversion"
    r"|TopK (k|sorted) must be|requires a statically known|cannot handle ShapeExpr"
)


class BadInput(Exception):
    pass


def build(model: bytes, partition: str | None = None) -> tuple[Any, Any]:
    proto = onnx.load_from_string(model)
    module, placements = relax.transform.DecomposeOpsForInference()(from_onnx(proto)), None
    if partition:
        module, name = partitioned(module, partition)
        placements = placements_in(module)
        if any(offloaded for _, _, offloaded in placements):
            if not tvm.get_global_func(f"relax.ext.{name}", allow_missing=True):
                return None, placements
            module = relax.transform.RunCodegen()(module)
    machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())

    def run(inputs: dict[str, Any]) -> list[Any]:
        result = machine["main"](*(as_tensor(inputs[each.name], each) for each in proto.graph.input))
        return [as_array(each) for each in ([result] if len(proto.graph.output) == 1 else result)]

    return run, placements


def as_tensor(array: Any, port: onnx.ValueInfoProto) -> Any:
    return tvm.runtime.tensor(
        np.asarray(array).view(onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type))
    )


def as_array(result: Any) -> Any:
    """What a Shape operator made is a tuple of numbers, and one of its elements is a number."""
    if not hasattr(result, "numpy"):
        return np.array(result if np.isscalar(result) else list(result), np.int64)
    array = result.numpy()
    return array.view(f"u{array.itemsize}") if array.dtype.name.startswith(("bfloat", "float8")) else array


def partitioned(module: Any, library: str) -> tuple[Any, str]:
    """`library` is a module that registers patterns under its own last name: in TVM's contrib, or a dotted path."""
    try:
        importlib.import_module(library if "." in library else f"tvm.relax.backend.contrib.{library}")
    except ImportError as error:
        raise BadInput(f"partition={library!r} cannot be imported: {error}") from None
    name = library.rpartition(".")[2]
    if not (patterns := get_patterns_with_prefix(name)):
        raise BadInput(f"{library} registers no pattern whose name begins with {name!r}")
    return relax.transform.FuseOpsByPattern(patterns, bind_constants=False, annotate_codegen=True)(module), name


def placements_in(module: Any) -> list[tuple[str, str, bool]]:
    found: list[tuple[str, str, bool]] = []
    for _, function in module.functions_items():

        def note(node: Any, function: Any = function) -> None:
            if isinstance(node, relax.Call) and isinstance(node.op, tvm.ir.Op):
                op = node.op.name.rpartition(".")[2]
                found.append((f"{op}_{len(found)}", op, "Codegen" in function.attrs))

        if isinstance(function, relax.Function):
            relax.analysis.post_order_visit(function, note)
    return found
