"""Rewrites a QONNX model in standard ONNX operators, for compilers that know no others."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx

from accelcheck.errors import Unsupported
from accelcheck.golden.minifloats import Minifloat
from accelcheck.golden.quantizers import code_ends, float_quant_format, threshold_axis
from accelcheck.ir.values import Array, along, real
from accelcheck.models.dialects import MICROSOFT_DOMAIN, QONNX_OPS, STANDARD_DOMAINS, domain_of, with_domains
from accelcheck.models.importer import graph_inputs, inlined
from accelcheck.models.inner_shapes import fix_inner_shapes
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.splitting import CHANNELS_LAST
from accelcheck.models.subgraphs import all_nodes, in_order, reads, subgraphs
from accelcheck.models.writer import Writer, value_info

# Round came with opset 11, as did Clip's bounds as inputs.
_OLDEST_OPSET = 11


def standard_model(model: OnnxModel) -> onnx.ModelProto:
    """A copy with nodes in order, fixed shapes, and no weight listed as an input.

    Standard nodes stay as they are, and so do onnxruntime's, which a compiler must know or refuse.
    """
    proto, tensors = onnx.ModelProto(), model.graph.tensors
    proto.CopyFrom(with_domains(inlined(model.proto)))
    graph, nodes = proto.graph, [node for _, node in in_order(proto.graph.node)]
    ports = [[each.name for each in infos] for infos in (graph_inputs(proto), graph.output)]
    for infos, names in zip((graph.input, graph.output), ports, strict=True):
        del infos[:]
        infos.extend(value_info(name, tensors[name].shape, tensors[name].dtype) for name in names)
    del graph.value_info[:], graph.quantization_annotation[:], graph.node[:]
    graph.node.extend(nodes)
    fix_inner_shapes(graph, model.graph.inner_tensors, model.dims)
    graph.name = graph.name or "model"
    opsets = [each for each in proto.opset_import if each.domain in STANDARD_DOMAINS]
    version = opsets[0].version if opsets else 13
    proto.ir_version = max(4, onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    _refuse_nested_qonnx(nodes)
    if any(map(_is_qonnx, nodes)):
        proto = _lowered(proto, model, version)
        version = max(version, _OLDEST_OPSET)
    del proto.opset_import[:]
    proto.opset_import.add(domain="", version=version)
    if any(node.domain == MICROSOFT_DOMAIN for node in all_nodes(proto.graph)):
        proto.opset_import.add(domain=MICROSOFT_DOMAIN, version=1)
    return proto


def _is_qonnx(node: onnx.NodeProto) -> bool:
    return domain_of(node) not in ("", MICROSOFT_DOMAIN)


def _refuse_nested_qonnx(nodes: Sequence[onnx.NodeProto]) -> None:
    for outer in nodes:
        if nested := [node for graph in subgraphs(outer) for node in all_nodes(graph) if _is_qonnx(node)]:
            raise Unsupported(f"{nested[0].op_type} inside {outer.op_type} has no form in standard ONNX operators here")


def _lowered(proto: onnx.ModelProto, model: OnnxModel, version: int) -> onnx.ModelProto:
    if version < _OLDEST_OPSET:
        declared = {each.domain for each in proto.opset_import}
        for domain in {node.domain for node in proto.graph.node} - declared:
            proto.opset_import.add(domain=domain, version=1)
        try:
            proto = onnx.version_converter.convert_version(proto, _OLDEST_OPSET)
        except (RuntimeError, onnx.version_converter.ConvertError) as error:
            raise Unsupported(
                f"quantizers need opset {_OLDEST_OPSET}, and onnx cannot convert to it: {error}"
            ) from None
        proto.ir_version = max(proto.ir_version, 6)
    nodes = []
    for node in proto.graph.node:
        if not _is_qonnx(node):
            nodes.append(node)
            continue
        kind = CHANNELS_LAST if node.domain == CHANNELS_LAST else QONNX_OPS[node.op_type]
        if kind not in _RULES:
            raise Unsupported(f"{model.graph.producers[node.output[0]]} has no form in standard ONNX operators here")
        _RULES[kind](writer := _Lowering(node, model))
        writer.nodes[-1].output[0] = node.output[0]
        nodes += writer.nodes
        proto.graph.initializer.extend(writer.initializers)
    used = {name for node in nodes for name in reads(node)} | {each.name for each in proto.graph.output}
    kept = [each for each in proto.graph.initializer if each.name in used]
    del proto.graph.node[:], proto.graph.initializer[:]
    proto.graph.node.extend(nodes)
    proto.graph.initializer.extend(kept)
    return proto


class _Lowering(Writer):
    """The nodes that stand for one QONNX node. The last one made gives its output."""

    def __init__(self, node: onnx.NodeProto, model: OnnxModel) -> None:
        super().__init__(prefix=f"{node.output[0]}/")
        self.original, self.graph, self.read = node, model.graph, model.graph.producers[node.output[0]]
        self.x, self.get = node.input[0], self.read.attributes.get
        tensor = self.graph.tensors.get(self.x) or self.graph.constants[self.x]
        self.rank, self.dtype = len(tensor.shape), getattr(tensor, "dtype", np.float32)

    def number(self, value: Array | float) -> str:
        return self.constant(value, self.dtype)

    def parameter(self, index: int) -> Array:
        if (name := self.original.input[index]) not in self.graph.constants:
            raise Unsupported(f"{self.read}: {name!r} must be a constant")
        return real(self.graph.constants[name])

    def _position(self) -> str:
        x = self.node("Div", self.x, self.original.input[1])
        return self.node("Add", x, self.original.input[2]) if self.parameter(2).any() else x

    def _value(self, steps: str, zero: Array, scale: str) -> None:
        self.node("Mul", self.node("Sub", steps, self.number(zero)) if zero.any() else steps, scale)

    def _clipped(self, x: str, width: Array) -> str:
        low, high = code_ends(width, bool(self.get("signed", 1)), bool(self.get("narrow", 0)))
        return self._within(x, low, high)

    def _within(self, x: str, low: Array, high: Array) -> str:
        if high.size == 1:
            return self.node("Clip", x, self.number(low.item()), self.number(high.item()))
        return self.node("Min", self.node("Max", x, self.number(low)), self.number(high))

    def _sign(self, x: str) -> str:
        return self.node("Where", self.node("Less", x, self.number(0)), self.number(-1), self.number(1))

    def _rounded(self, x: str, default: str) -> str:
        mode = self.get("rounding_mode", default).upper()
        if op := {"ROUND": "Round", "HALF_EVEN": "Round", "CEIL": "Ceil", "FLOOR": "Floor"}.get(mode):
            return self.node(op, x)
        size = self.node("Abs", x)
        whole = self.node("Ceil" if mode == "UP" else "Floor", size)
        if mode.startswith("HALF"):
            # Adding a half would itself round, just below a tie.
            rest, half, above = self.node("Sub", size, whole), self.number(0.5), self.node("Ceil", size)
            test, taken = ("Less", (whole, above)) if mode == "HALF_UP" else ("Greater", (above, whole))
            whole = self.node("Where", self.node(test, rest, half), *taken)
        return self.node("Mul", whole, self._sign(x))

    def quant(self) -> None:
        position, width = self._position(), self.parameter(3)
        bipolar = (width == 1) & bool(self.get("signed", 1))
        steps = self._sign(position) if bipolar.all() else self._rounded(self._clipped(position, width), "ROUND")
        if bipolar.any() and not bipolar.all():
            steps = self.node("Where", self.constant(bipolar, np.bool_), self._sign(position), steps)
        self._value(steps, self.parameter(2), self.original.input[1])

    def float_quant(self) -> None:
        grid = float_quant_format(self.read, *map(self.parameter, range(2, 6)))
        position = self.node("Div", self.x, self.original.input[1])
        spacing = self._spacing(self.node("Abs", position), grid, int(self.parameter(2).max()))
        value = self.node("Mul", self._rounded(self.node("Div", position, spacing), "ROUND"), spacing)
        if grid.overflow is None:
            value = self._within(value, -grid.largest, grid.largest)
        else:
            is_past = self.node("Greater", self.node("Abs", value), self.number(grid.largest))
            value = self.node("Where", is_past, self.node("Mul", value, self.number(grid.overflow)), value)
        self.node("Mul", value, self.original.input[1])

    def _spacing(self, size: str, grid: Minifloat, exponent_bits: int) -> str:
        """The gap between the format's values near `size`. Log and Pow are inexact, so this is a binary search."""
        least = np.ldexp(1.0, grid.least_exponent - grid.mantissa_bits)
        most = np.ldexp(1.0, grid.mantissa_bits + (1 << exponent_bits - 1))
        limits = np.finfo(self.dtype)
        if least.min() < limits.tiny or max(most.max(), grid.largest.max()) > limits.max:
            raise Unsupported(f"{self.read}: its range is too wide to write in standard operators on {limits.dtype}")
        spacing = self.number(least)
        for doublings in (1 << bit for bit in reversed(range(exponent_bits))):
            start = self.node("Mul", spacing, self.number(np.ldexp(1.0, grid.mantissa_bits + doublings)))
            wider = self.node("Mul", spacing, self.number(2.0**doublings))
            spacing = self.node("Where", self.node("Less", size, start), spacing, wider)
        return spacing

    def bipolar(self) -> None:
        self.node("Mul", self._sign(self.x), self.original.input[1])

    def trunc(self) -> None:
        whole, zero, inputs = self.node("Round", self._position()), self.parameter(2), self.original.input
        if len(inputs) == 5:
            dropped = self.number(2.0 ** (self.parameter(3) - self.parameter(4)))
            self._value(self._rounded(self.node("Div", whole, dropped), "FLOOR"), zero, inputs[1])
        else:
            ratio = 2 ** np.rint(np.log2(self.parameter(4) / self.parameter(1)))
            clipped = self._clipped(self.node("Div", whole, self.number(ratio)), self.parameter(5))
            self._value(self._rounded(clipped, "FLOOR"), zero / ratio, inputs[4])

    def multithreshold(self) -> None:
        axis, zero, one = threshold_axis(self.read, self.rank), self.number(0), self.number(1)
        passed = zero
        for column in self.parameter(1).T:
            below = self.node("Less", self.x, self.number(along(column, axis, self.rank)))
            passed = self.node("Add", passed, self.node("Where", below, zero, one))
        scaled = self.node("Mul", passed, self.number(self.get("out_scale", 1.0)))
        self.node("Add", scaled, self.number(self.get("out_bias", 0.0)))

    def channels_last(self) -> None:
        inputs, moved = list(self.original.input), 2 if self.original.op_type == "Conv" else 1
        inputs[:moved] = (
            self.node("Transpose", x, perm=[0, self.rank - 1, *range(1, self.rank - 1)]) for x in inputs[:moved]
        )
        y = self.node(self.original.op_type.removesuffix("NHWC"), *inputs)
        self.nodes[-1].attribute.extend(self.original.attribute)
        self.node("Transpose", y, perm=[0, *range(2, self.rank), 1])


_RULES: dict[str, Callable[[_Lowering], None]] = {
    "Quant": _Lowering.quant,
    "BipolarQuant": _Lowering.bipolar,
    "FloatQuant": _Lowering.float_quant,
    "Trunc": _Lowering.trunc,
    "MultiThreshold": _Lowering.multithreshold,
    "MaxPoolNHWC": _Lowering.channels_last,
    CHANNELS_LAST: _Lowering.channels_last,
}
