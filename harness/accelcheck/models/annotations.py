"""QONNX's annotation of the values that a float tensor holds."""

import onnx

_KEY = "finn_datatype"


def annotated_types(graph: onnx.GraphProto) -> dict[str, str]:
    """The name of each tensor's integer or fixed-point type, for those that have one."""
    return {
        note.tensor_name: entry.value
        for note in graph.quantization_annotation
        for entry in note.quant_parameter_tensor_names
        if entry.key == _KEY and not entry.value.startswith(("FLOAT", "SCALED"))
    }


def annotate_type(graph: onnx.GraphProto, tensor: str, type_name: str) -> None:
    """In place of all that is noted of the tensor."""
    for note in list(graph.quantization_annotation):
        if note.tensor_name == tensor:
            graph.quantization_annotation.remove(note)
    graph.quantization_annotation.add(tensor_name=tensor).quant_parameter_tensor_names.add(key=_KEY, value=type_name)
