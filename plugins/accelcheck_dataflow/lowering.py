"""Walks the hardware's nodes in order, and hands each the signals that it reads."""

from collections import Counter
from dataclasses import replace

import numpy as np

from accelcheck import Unsupported
from accelcheck.ir import Node
from accelcheck.models import OnnxModel
from accelcheck_dataflow import layers, plumbing, pointwise
from accelcheck_dataflow.layers import LAYERS, NodeContext
from accelcheck_dataflow.netlist import Label, Netlist, Wire
from accelcheck_dataflow.partition import Partition
from accelcheck_dataflow.quantizers import constant, stored_type
from accelcheck_dataflow.signals import Grid, Signal, axis_order, channels_last, in_rows, in_stream_order
from accelcheck_dataflow.thresholds import on_grid

_AFFINE = ("Add", "Sub", "Mul", "Div")


def _port(stem: str, index: int) -> str:
    return f"{stem}_{index}" if index else stem


class Lowering:
    def __init__(self, model: OnnxModel, net: Netlist) -> None:
        self.model, self.graph, self.net = model, model.graph, net
        self.signals: dict[str, Signal] = {}
        self.readers: Counter[str] = Counter()

    def lower(self, parts: Partition) -> None:
        self.readers.update([*parts.outputs, *(name for node in parts.nodes for name in node.inputs)])
        for index, name in enumerate(parts.inputs):
            self.signals[name] = self._input(name, _port("s_axis", index))
        try:
            for node in parts.nodes:
                self.signals[node.outputs[-1]] = self._labelled(self._node(node, parts), node.outputs[-1])
            for index, name in enumerate(parts.outputs):
                node = self.graph.producers[name]
                self._output(node, name, _port("m_axis", index))
        except Unsupported as error:
            raise Unsupported(f"{node}: {error}") from None

    def _take(self, name: str) -> Signal:
        """One reader's copy of a tensor."""
        signal = self.signals[name]
        self.readers[name] -= 1
        if not self.readers[name]:
            return signal
        if signal.grid and signal.grid.dtype.bits <= signal.wire.dtype.bits:
            signal = on_grid(self.net, signal)
        producer = self.graph.producers.get(name)
        mine, rest = plumbing.fork(self.net, f"{producer.name if producer else name}_fork", signal.wire)
        self.signals[name] = replace(signal, wire=rest)
        return replace(signal, wire=mine)

    def _node(self, node: Node, parts: Partition) -> Signal:
        context = NodeContext(self.net, self.graph, node, self.graph.call_shape(node.outputs[-1]))
        varying = self.graph.varying(node)
        signals = [self._take(name) for name in varying]
        if node.op in ("Add", "Sub") and len(signals) == 2:
            return layers.add(context, *signals)
        if node.op == "Concat" and len(signals) < len(node.inputs):
            raise Unsupported("joining a stream with a constant is not supported")
        if len(signals) > 1 and node.op != "Concat":
            raise Unsupported("only one of its inputs may vary")
        if node.op in ("ArgMax", "TopK"):
            signals = [self._before_affine(signals[0])]
        if node.op in LAYERS:
            return LAYERS[node.op](context, *signals)
        position = signals[0].position
        if node.op == "View":
            return replace(signals[0], position=position.reshape(context.shape))
        if node.op == "Transpose":
            return replace(signals[0], position=position.transpose(node.attributes.get("perm")))
        if context.shape != position.shape or (node.op == "Div" and self.graph.tensors[varying[0]].dtype.kind != "f"):
            raise Unsupported("dataflow has no hardware for this operator on such operands")
        result = pointwise.apply(self.graph, node, signals[0])
        if node.op in _AFFINE and self._feeds_top1(node) and signals[0].grid:
            return on_grid(self.net, signals[0])
        return result

    def _feeds_top1(self, node: Node) -> bool:
        """Whether only top-1 reads this node. The partition has seen that such nodes keep the order, so they go."""
        readers = self.graph.consumers(node.outputs[0])
        if len(readers) != 1 or node.outputs[0] in self.graph.outputs:
            return False
        return readers[0].op in ("ArgMax", "TopK") or (readers[0].op in _AFFINE and self._feeds_top1(readers[0]))

    def _before_affine(self, signal: Signal) -> Signal:
        signal = on_grid(self.net, signal)
        assert signal.grid is not None
        if np.ptp(signal.grid.scale) or signal.grid.scale[0] <= 0:
            raise Unsupported("top-1 needs one positive scale for all its inputs")
        return signal

    def _label(self, signal: Signal, name: str) -> Label | None:
        """The tensor as a label, if its integers are the signal's."""
        tensor, grid = self.graph.tensors[name], signal.grid
        if grid is None or not tensor.is_integer:
            return None
        scale = signal.spread(tensor.quantized.scale) if tensor.quantized else 1.0
        axes = axis_order(signal.position.reshape(tensor.frame_shape))
        return (name, axes) if axes is not None and np.allclose(scale, grid.scale, rtol=1e-9, atol=0) else None

    def _labelled(self, signal: Signal, name: str) -> Signal:
        label = self._label(signal, name) or signal.label
        return replace(signal, label=label, wire=replace(signal.wire, label=label) if signal.direct else signal.wire)

    def _input(self, name: str, port: str) -> Signal:
        shape, quantized, grid = self.graph.call_shape(name), self.graph.tensors[name].quantized, self._input_grid(name)
        is_image = len(shape) > 2 and all(reader.op != "MatMul" for reader in self.graph.consumers(name))
        position = channels_last(shape) if is_image else in_rows(shape)
        wire = Wire(grid.dtype, grid.low, grid.high, position.size, port=port)
        scale = in_stream_order(quantized.scale if quantized else np.ones(()), position)
        return self._labelled(Signal.of(wire, position, scale), name)

    def _input_grid(self, name: str) -> Grid:
        """The integers that the host can send."""
        tensor, node, one = self.graph.tensors[name], self.graph.producers.get(name), np.ones(1)
        if node is None:
            (port,) = (port for port in self.model.inputs if port.name == name)
            kind = port.values or stored_type(port.dtype)
            return Grid(one, kind.min, kind.max, kind.bipolar)
        if node.op in ("View", "Transpose", "Cast"):
            return self._input_grid(node.inputs[0])
        if node.op == "Clip":
            grid = self._input_grid(node.inputs[0])
            bounds = [constant(self.graph, each).item() if each else None for each in (*node.inputs[1:], "", "")[:2]]
            low, high = np.clip([grid.low, grid.high], *bounds).tolist()
            return Grid(one, low, high)
        if tensor.quantized is None:
            kind = stored_type(tensor.dtype)
            return Grid(one, kind.min, kind.max)
        low, high, zero = tensor.quantized.low, tensor.quantized.high, tensor.quantized.zero_point
        if node.op == "DequantizeLinear":
            grid = self._input_grid(node.inputs[0])
            return Grid(one, grid.low - int(zero.max()), grid.high - int(zero.min()))
        one_bit = node.op == "BipolarQuant" or (node.op == "Quant" and constant(self.graph, node.inputs[3]).max() == 1)
        one_step = node.op == "MultiThreshold" and constant(self.graph, node.inputs[1]).shape[1] == 1
        return Grid(one, low, high, bipolar=(one_bit or one_step) and (low, high) == (-1, 1))

    def _output(self, node: Node, name: str, port: str) -> None:
        signal = on_grid(self.net, self._take(name))
        if axis_order(signal.position.reshape(self.graph.tensors[name].frame_shape)) is None:
            signal = NodeContext(self.net, self.graph, node, ()).arranged(signal, in_rows(signal.position.shape))
        if signal.wire.source is None:
            raise Unsupported("it changes no integer, so there is nothing to build")
        if (label := self._label(signal, name)) is None:
            raise Unsupported("its result cannot be sent as the model's own integers")
        self.net.finish(replace(signal.wire, label=label), port)
