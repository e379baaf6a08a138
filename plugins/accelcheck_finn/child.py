"""Runs in FINN's environment: the steps of its builder, which itself does not import without Vivado."""

import contextlib
import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from finn.core.onnx_exec import execute_onnx
from finn.transformation.fpgadataflow.convert_to_hw import (
    binary_matrix_vector_activation,
    conv_inp_gen,
    fm_padding,
    quantized_matrix_vector_activation,
    thresholding,
    vector_vector_activation,
)
from finn.transformation.fpgadataflow.create_dataflow_partition import CreateDataflowPartition
from finn.transformation.fpgadataflow.insert_dwc import InsertDWC
from finn.transformation.fpgadataflow.insert_fifo import InsertFIFO
from finn.transformation.fpgadataflow.minimize_accumulator_width import MinimizeAccumulatorWidth
from finn.transformation.fpgadataflow.minimize_weight_bit_width import MinimizeWeightBitWidth
from finn.transformation.fpgadataflow.set_folding import SetFolding
from finn.transformation.fpgadataflow.specialize_layers import SpecializeLayers
from finn.transformation.move_reshape import RemoveCNVtoFCFlatten
from finn.transformation.qonnx.convert_qonnx_to_finn import ConvertQONNXtoFINN
from finn.transformation.streamline import Streamline, absorb
from finn.transformation.streamline.round_thresholds import RoundAndClipThresholds
from finn.util.settings import get_settings
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.custom_op.registry import getCustomOp
from qonnx.transformation.bipolar_to_xnor import ConvertBipolarMatMulToXnorPopcount
from qonnx.transformation.general import GiveUniqueNodeNames, RemoveUnusedTensors
from qonnx.transformation.infer_data_layouts import InferDataLayouts
from qonnx.transformation.infer_datatypes import InferDataTypes
from qonnx.transformation.infer_shapes import InferShapes
from qonnx.transformation.lower_convs_to_matmul import LowerConvsToMatMul
from qonnx.util.cleanup import cleanup_model

# The attributes that a config may set. The others need a second clock, a host or memory outside the design.
_FOLDING = ("PE", "SIMD", "parallel_window", "ram_style", "resType", "depth_trigger_bram", "depth_trigger_uram")
_FIXED = {"mem_mode": "internal_decoupled", "runtime_writeable_weights": 0, "pumpedCompute": 0, "pumpedMemory": 0}
_HLS_BECAUSE = {
    "MVAU": ": the RTL needs signed weights and inputs of 2 bits or more, and narrow-range weights on 7-series parts",
    "VVAU": ": the RTL needs a Versal part, such as the target vck190, and signed weights",
}
_REFUSAL = re.compile(r"only .*support|support.* only|not support|n't .*support|unsupported", re.IGNORECASE | re.DOTALL)


class Unsupported(Exception):
    pass


class BadInput(Exception):
    pass


class StageError(Exception):
    pass


def _is_layer(node: onnx.NodeProto) -> bool:
    return bool(node.domain.startswith("finn.custom_op.fpgadataflow"))


def _apply(model: Any, *transformations: Any) -> Any:
    for transformation in transformations:
        model = model.transform(transformation)
    return model


class _Stages:
    """Saves the whole model after each stage, and names the stage in any error."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.names = folder, list[str]()
        self.model: Any = None
        self.parent: Any = None
        """What is left around the hardware, once `model` is the hardware alone."""

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        try:
            yield
        except Unsupported, BadInput, OSError, MemoryError:
            raise
        except Exception as error:
            if _REFUSAL.search(str(error)):
                raise Unsupported(f"FINN refuses the model in {name}: {error}") from error
            raise StageError(f"in {name}: {type(error).__name__}: {error}").with_traceback(
                error.__traceback__
            ) from None
        onnx.save(self._whole(), self.folder / f"{name}.onnx")
        self.names.append(name)

    def _whole(self) -> onnx.ModelProto:
        if self.parent is None:
            return self.model.model
        whole = onnx.ModelProto()
        whole.CopyFrom(self.parent.model)
        graph, inner = whole.graph, self.model.graph
        at = next(index for index, node in enumerate(graph.node) if _is_layer(node))
        graph.node.pop(at)
        for offset, node in enumerate(inner.node):
            graph.node.insert(at + offset, node)
        for field, key in (("initializer", "name"), ("value_info", "name"), ("quantization_annotation", "tensor_name")):
            merged = {getattr(each, key): each for each in (*getattr(graph, field), *getattr(inner, field))}
            graph.ClearField(field)
            getattr(graph, field).extend(merged.values())
        return whole


def build(
    proto: bytes, folder: str, part: str, clock_ns: float, cycles: int | None, folding: dict[str, Any], fifo_depth: int
) -> dict[str, Any]:
    """Fills `folder` with each stage's model and each layer's generated files, and describes them."""
    flow = _Stages(Path(folder))
    with flow.stage("qonnx_to_finn"):
        flow.model = cleanup_model(ModelWrapper(onnx.load_from_string(proto))).transform(ConvertQONNXtoFINN())
    with flow.stage("streamline"):
        flow.model = _streamline(flow.model)
    with flow.stage("convert_to_hw"):
        flow.model = _convert_to_hw(flow.model)
    with flow.stage("minimize_bit_width"):
        flow.model = _minimize(flow.model)
        _require_rtl(flow.model, part)
    with flow.stage("specialize_layers"):
        parent = flow.model.transform(CreateDataflowPartition(partition_model_dir=str(flow.folder / "partition")))
        (partition,) = filter(_is_layer, parent.graph.node)
        inner = ModelWrapper(getCustomOp(partition).get_nodeattr("model"))
        flow.parent, flow.model = parent, _apply(_specialize(inner, part), InferShapes(), InferDataTypes())
    with flow.stage("folding"):
        model = flow.model.transform(SetFolding(cycles)) if cycles else flow.model
        flow.model = _minimize(_configure(model, folding))
    with flow.stage("hw_codegen"):
        flow.model = _specialize(flow.model.transform(InsertDWC()), part)
        if fifo_depth:
            flow.model = _specialize(_insert_fifos(flow.model, fifo_depth), part)
        layers = [
            _generate(flow.model, node, flow.folder / node.name, part, clock_ns) for node in flow.model.graph.node
        ]
    return {"stages": flow.names, "layers": layers, "library": str(get_settings().finn_rtllib)}


def _streamline(model: Any) -> Any:
    model = _apply(model, absorb.AbsorbScalarBiasIntoMultiThreshold(), Streamline())
    if model.get_nodes_by_op_type("Conv"):
        model = _apply(model, LowerConvsToMatMul(), absorb.AbsorbTransposeIntoMultiThreshold())
        model = model.transform(absorb.AbsorbConsecutiveTransposes())
    return _apply(model, ConvertBipolarMatMulToXnorPopcount(), Streamline(), InferDataLayouts(), RemoveUnusedTensors())


def _convert_to_hw(model: Any) -> Any:
    return _apply(
        model,
        # First, so that thresholds stand alone: the RTL matrix-vector layer has none of its own.
        thresholding.InferThresholdingLayer(),
        binary_matrix_vector_activation.InferBinaryMatrixVectorActivation(),
        quantized_matrix_vector_activation.InferQuantizedMatrixVectorActivation(),
        vector_vector_activation.InferVectorVectorActivation(),
        fm_padding.InferFMPadding(),
        conv_inp_gen.InferConvInpGen(),
        RemoveCNVtoFCFlatten(),
        absorb.AbsorbConsecutiveTransposes(),
        RemoveCNVtoFCFlatten(),
        GiveUniqueNodeNames(),
        InferDataLayouts(),
        InferDataTypes(),
        InferShapes(),
    )


def _minimize(model: Any) -> Any:
    model = _apply(model, MinimizeWeightBitWidth(), MinimizeAccumulatorWidth(), InferDataTypes())
    return _apply(model, RoundAndClipThresholds(), InferDataTypes(), MinimizeWeightBitWidth(), InferDataTypes())


def _specialize(model: Any, part: str) -> Any:
    for node in filter(_is_layer, model.graph.node):
        getCustomOp(node).set_nodeattr("preferred_impl_style", "rtl")
    return _apply(model, SpecializeLayers(part), GiveUniqueNodeNames())


def _require_rtl(model: Any, part: str) -> None:
    specialized = _specialize(ModelWrapper(model.model, make_deepcopy=True), part)
    nodes = list(specialized.graph.node)
    for node in nodes:
        if node.op_type.endswith("_hls"):
            because = _HLS_BECAUSE.get(node.op_type.removesuffix("_hls"), "")
            raise Unsupported(f"FINN's layer {node.name} exists only as HLS, which needs Vitis{because}")
    layers = [index for index, node in enumerate(nodes) if _is_layer(node)]
    # These mostly stay because of some other node, which is the one to name.
    bystanders = {"Mul": 1, "Add": 1, "Transpose": 2}
    for index, node in sorted(enumerate(nodes), key=lambda each: bystanders.get(each[1].op_type, 0)):
        outside = ("Reshape", "Transpose", "Mul") if not layers or not layers[0] < index < layers[-1] else ()
        if not _is_layer(node) and (node.op_type not in outside or not layers):
            raise Unsupported(f"FINN leaves its node {node.name} ({node.op_type}) without an RTL layer")
        if _is_layer(node) and not specialized.get_tensor_datatype(node.input[0]).is_integer():
            raise Unsupported(f"FINN gives its layer {node.name} a float input, and only integer streams are simulated")


def _unknown(kind: str, name: str, known: list[str]) -> BadInput:
    hints = [f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, known, 1, 0.5)]
    return BadInput(f"config: unknown {kind} {name!r}.{''.join(hints)} Known: {', '.join(known)}")


def _configure(model: Any, folding: dict[str, Any]) -> Any:
    """As FINN's ApplyConfig, which only warns of a misspelt name, and so would test another folding."""
    layers = {node.name: getCustomOp(node) for node in model.graph.node}
    for name in folding:
        if name != "Defaults" and name not in layers and not name.startswith("StreamingDataWidthConverter"):
            raise _unknown("node", name, list(layers))
    defaults = folding.get("Defaults", {})
    for key in defaults:
        if key not in (*_FOLDING, *_FIXED):
            raise _unknown("default", key, list(_FOLDING))
    for name, layer in layers.items():
        known = [key for key in (*_FOLDING, *_FIXED) if key in layer.get_nodeattr_types()]
        settings = {key: value for key in known for value in _defaults(defaults.get(key, []), layer.onnx_node.op_type)}
        for key, value in (settings | folding.get(name, {})).items():
            if key not in known:
                raise _unknown(f"setting of {name}", key, known)
            _set(name, layer, key, value)
    for name, layer in layers.items():
        _check_divides(name, layer)
    return model


def _defaults(setting: Any, op_type: str) -> list[Any]:
    """FINN writes a default as pairs: a value, then "all" or the operator types that get it."""
    if not isinstance(setting, list) or len(setting) == 1:
        return setting if isinstance(setting, list) else [setting]
    return [value for value, ops in zip(setting[::2], setting[1::2], strict=False) if ops == "all" or op_type in ops]


def _set(name: str, layer: Any, key: str, value: Any) -> None:
    kind, _, _, *choices = layer.get_nodeattr_types()[key]
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    allowed = {_FIXED[key]} if key in _FIXED else choices[0] if choices else None
    least = 1 if key in ("PE", "SIMD") else 0
    fits = isinstance(value, int) and value >= least if kind == "i" else isinstance(value, str)
    if not fits or (allowed and value not in allowed) or (key, value) == ("resType", "lut"):
        wanted = (
            " or ".join(sorted(repr(each) for each in allowed - {"lut"})) if allowed else f"a whole number from {least}"
        )
        raise BadInput(f"config: {name}: {key} must be {wanted}, not {value!r}")
    layer.set_nodeattr(key, value)


def _check_divides(name: str, layer: Any) -> None:
    known = layer.get_nodeattr_types()
    sizes = {
        "PE": ("MH", "Channels", "NumChannels"),
        "SIMD": ("MW", "Kernel", "IFMChannels", "NumChannels"),
    }
    for key in sizes:
        if key not in known:
            continue
        size = int(np.prod(layer.get_nodeattr(next(each for each in sizes[key] if each in known))))
        if size % layer.get_nodeattr(key):
            raise BadInput(f"config: {name}: {key} = {layer.get_nodeattr(key)} does not divide {size}")


def _insert_fifos(model: Any, depth: int) -> Any:
    for node in model.graph.node:
        getCustomOp(node).set_nodeattr("inFIFODepths", [depth])
    return model.transform(InsertFIFO(create_shallow_fifos=True))


def _generate(model: Any, node: onnx.NodeProto, folder: Path, part: str, clock_ns: float) -> dict[str, Any]:
    layer = getCustomOp(node)
    folder.mkdir()
    layer.set_nodeattr("code_gen_dir_ipgen", str(folder))
    layer.generate_hdl(model, part, clock_ns)
    known = layer.get_nodeattr_types() if not node.op_type.startswith("Streaming") else {}
    shapes = (layer.get_folded_input_shape(), layer.get_folded_output_shape())
    types = (layer.get_input_datatype(), layer.get_output_datatype())
    widths = (layer.get_instream_width_padded(), layer.get_outstream_width_padded())
    streamer = folder / f"{node.name}_memstream_wrapper.v"
    return {
        "name": node.name,
        "op": node.op_type,
        "files": [str(path) for path in layer.get_rtl_file_list(abspath=True)],
        "weight_bits": layer.get_instream_width_padded(1) if streamer.exists() else 0,
        "cycles": int(layer.get_exp_cycles()),
        "depth": layer.get_nodeattr("depth") if node.op_type.startswith("StreamingFIFO") else 0,
        "config": {key: layer.get_nodeattr(key) for key in _FOLDING if key in known},
        "resources": {key: float(value) for key, value in layer.node_res_estimation(part).items()},
        "ports": [
            {"dtype": kind.name, "lanes": int(shape[-1]), "elements": int(np.prod(shape)), "width": int(width)}
            for kind, shape, width in zip(types, shapes, widths, strict=True)
        ],
    }


def execute(path: str, frames: np.ndarray) -> dict[str, Any]:
    """FINN's own execution of a saved stage: its output, how far up its steps each quantizer went, and its streams."""
    model = ModelWrapper(path)
    layers = list(filter(_is_layer, model.graph.node))
    for node in layers:
        # For an RTL layer, this selects its Python model.
        getCustomOp(node).set_nodeattr("exec_mode", "cppsim" if node.op_type.endswith("_rtl") else "")
    runs = [execute_onnx(model, {model.graph.input[0].name: frame[None]}, True) for frame in frames]

    def values(name: str) -> np.ndarray:
        return np.concatenate([run[name] for run in runs])

    shares = []
    for node in model.graph.node:
        if "Threshold" not in node.op_type:
            continue
        get = getCustomOp(node).get_nodeattr
        if not _is_layer(node):
            scale, bias = get("out_scale"), get("out_bias")
        elif get("outputDataType") == "BIPOLAR":
            scale, bias = 2, -1
        else:
            scale, bias = 1, get("ActVal")
        shares.append((values(node.output[0]).astype(float) - bias) / scale / model.get_tensor_shape(node.input[1])[1])
    streams = [layers[0].input[0], *(node.output[0] for node in layers)] if layers else []
    return {"output": values(model.graph.output[0].name), "shares": shares, "streams": [*map(values, streams)]}
