import os
from typing import Any

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino

VERSION = openvino.__version__.partition("-")[0]
REFUSAL = r"No conversion rule found for operations|op->get_exclude_pad"
_core = openvino.Core()


def build(model: bytes, precision: str = "f32") -> tuple[Any, Any]:
    # Left to itself, OpenVINO computes in 16 bits on processors that can.
    compiled = _core.compile_model(_core.read_model(model), "CPU", {"INFERENCE_PRECISION_HINT": precision})
    names = {name for port in compiled.inputs for name in port.get_names()}
    return lambda inputs: compiled({name: inputs[name] for name in names & inputs.keys()}).to_tuple(), None
