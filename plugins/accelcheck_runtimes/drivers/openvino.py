import os
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino

VERSION = openvino.__version__.partition("-")[0]
REFUSAL = (
    r"No conversion rule found for operations|op->get_exclude_pad|Unsupported value of attribute"
    r"|(?m:^Unsupported type$)|Scalar value can't be derived from a node|Bad format for f8 conversion type"
)
_core = openvino.Core()


def build(model: bytes, precision: str = "f32") -> tuple[Any, Any]:
    # Left to itself, OpenVINO computes in 16 bits on processors that can.
    compiled = _core.compile_model(_core.read_model(model), "CPU", {"INFERENCE_PRECISION_HINT": precision})

    def run(inputs: dict[str, Any]) -> list[Any]:
        # By position, since an input takes the name of a Dropout that reads it.
        tensors = [tensor(array, port) for array, port in zip(inputs.values(), compiled.inputs, strict=True)]
        results = zip(compiled(tensors).to_tuple(), compiled.outputs, strict=True)
        # bfloat16's bits come labelled as float16.
        return [each.view("u2") if port.get_element_type() == openvino.Type.bf16 else each for each, port in results]

    return run, None


def tensor(array: Any, port: Any) -> Any:
    """A bare array of bits would be converted by value."""
    kind = port.get_element_type()
    return openvino.Tensor(array, port.get_shape(), kind) if kind.is_real() and array.dtype.kind == "u" else array
