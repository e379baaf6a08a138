"""A build's stitched design as a stream graph of one unit. Its streams are read from FINN's last model."""

import math
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from accelcheck import BadInput, CompilerFailure, Unsupported
from accelcheck.ir import DataType, Graph, Tensor
from accelcheck.models import annotated_types
from accelcheck.rtl import input_ports
from accelcheck.streams import End, Link, Pins, Stream, StreamGraph, Unit
from accelcheck_finn.cut import edges
from accelcheck_finn.existing.sources import Sources

LAST_MODEL = "intermediate_models/step_create_stitched_ip.onnx"
_TOP = "finn_design_wrapper"
_STREAMS = ("s_axis_0", "m_axis_0")
# The attribute that gives a layer's lanes: going in, and coming out.
_LANES = {
    "MVAU": ("SIMD", "PE"),
    "VVAU": (None, "PE"),
    "Thresholding": ("PE", "PE"),
    "ConvolutionInputGenerator": ("SIMD", None),
    "FMPadding": ("SIMD", None),
    "Pool": (None, "PE"),
    "LabelSelect": (None, "K"),
    "StreamingFIFO": ("folded_shape", "folded_shape"),
}


def stitched_graph(build: Path, model: Graph, cycles: int, folder: Path) -> StreamGraph:
    try:
        hardware = onnx.load(build / LAST_MODEL, load_external_data=False).graph
    except FileNotFoundError:
        raise Unsupported(f"the build has no {LAST_MODEL}, which says what its streams carry") from None
    except DecodeError:
        raise BadInput(f"unable to read {build / LAST_MODEL}: it is not an ONNX model, or it is cut short") from None
    sources = Sources(build, folder)
    if f"{_TOP}.v" not in sources.hdl:
        raise Unsupported(f"the stitched design has no {_TOP}.v")
    try:
        ports = input_ports([_TOP], list(sources.hdl.values()))[_TOP]
    except CompilerFailure as error:
        raise BadInput(str(error)) from None
    others = [port for port in ports if not port.startswith(_STREAMS)]
    if undriven := [port for port in others if port.startswith(("s_axis_", "m_axi", "ap_clk2x"))]:
        raise Unsupported(
            f"the stitched design has a port {undriven[0]}; only one stream in, one out and one clock are driven"
        )
    ties = dict.fromkeys(sorted(set(others) - {"ap_clk", "ap_rst_n"}), 0)
    first, last = edges(model)
    if any(node.op_type.startswith("LabelSelect") for node in hardware.node):
        last = model.tensors[model.outputs[0]]
    links = []
    for side, (prefix, tensor) in enumerate(zip(_STREAMS, (first, last), strict=True)):
        stream = _stream(hardware, side, tensor)
        end = End(_TOP, Pins(f"{prefix}_tdata", f"{prefix}_tvalid", f"{prefix}_tready", -(-stream.bits // 8) * 8))
        links.append(Link(prefix, stream, end if side else None, None if side else end))
    return StreamGraph(
        units=(Unit(_TOP, _TOP, clocks=("ap_clk",), resets={"ap_rst_n": False}, ties=ties, cycles=cycles),),
        links=tuple(links),
        sources=sources.hdl,
        headers=sources.headers,
        include_folders=(".",),
        memories=sources.memories,
    )


def _stream(hardware: onnx.GraphProto, side: int, tensor: Tensor) -> Stream:
    """The design's input (side 0) or output (side 1), which must carry `tensor`."""
    info, node = (hardware.output[0], hardware.node[-1]) if side else (hardware.input[0], hardware.node[0])
    if (kind := annotated_types(hardware).get(info.name)) is None:
        raise Unsupported(
            f"the stitched design's stream {_STREAMS[side]} holds floats, and only integers are simulated"
        )
    attributes: dict[str, Any] = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    key = _LANES.get(node.op_type.rpartition("_")[0], (None, None))[side]
    if key not in attributes:
        raise Unsupported(f"the stitched design starts or ends with {node.op_type}, whose stream is not known")
    lanes = 1 if key == "K" else attributes[key][-1] if key == "folded_shape" else attributes[key]
    shape = tuple(dim.dim_value for dim in info.type.tensor_type.shape.dim)[1:]
    if math.prod(shape) != math.prod(tensor.frame_shape):
        raise BadInput(
            f"{_STREAMS[side]} carries frames of {shape}, and the model's {tensor.name!r} has {tensor.frame_shape}"
        )
    moved = len(shape) > 1 and shape == (*tensor.frame_shape[1:], tensor.frame_shape[0])
    if moved and shape == tensor.frame_shape and shape[0] > 1:
        raise Unsupported(f"the shape {shape} of {tensor.name!r} does not tell whether its channels are last")
    return Stream(
        DataType.parse(kind),
        lanes,
        math.prod(shape),
        tensor.name,
        axes=(*range(1, len(shape)), 0) if moved else None,
        runs_ahead=bool(side) and any(each.op_type.startswith("FMPadding") for each in hardware.node),
    )
