"""Splits an operator into the simpler ones that the golden model and compilers know."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accelcheck.errors import Unsupported
from accelcheck.golden import operators
from accelcheck.ir.node import Node
from accelcheck.ir.values import Value, along, real

CHANNELS_LAST = "qonnx.custom_op.channels_last"
_VIEWS = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"}


@dataclass(frozen=True)
class Splitter:
    node: Node
    values: dict[str, Value]
    """A sample of each tensor so far. The caller evaluates each part into this before it asks for the next."""
    dtype: Callable[[str], np.dtype[Any]]
    varying: Container[str]

    def parts(self) -> Iterator[Node]:
        node, get = self.node, self.node.attributes.get
        in_channels_last = (
            node.proto.domain == CHANNELS_LAST or get("data_layout") == "NHWC" or node.op == "MaxPoolNHWC"
        )
        if in_channels_last and node.op != "MultiThreshold" and not get("moved"):
            return self._channels_last()
        if node.op in ("Conv", "ConvTranspose") and len(node.inputs) == 3:
            return self._biased()
        if node.op in ("Add", "Sub", "Mul", "Div") and get("broadcast") and get("axis") is not None:
            return self._old_broadcast()
        if node.op in _VIEWS:
            return self._view()
        return _SPLITS[node.op](self) if node.op in _SPLITS else iter([node])

    def _name(self, label: str) -> str:
        return f"{self.node.outputs[0]}/{label}" if label else self.node.outputs[0]

    def _part(self, op: str, inputs: Sequence[str], label: str = "", **attributes: Any) -> Node:
        """With no label, it makes the node's own output."""
        return replace(self.node, op=op, inputs=tuple(inputs), outputs=(self._name(label),), attributes=attributes)

    def _constant(self, label: str, value: Any) -> str:
        self.values[self._name(label)] = np.asarray(value, self.dtype(self.node.inputs[0]))
        return self._name(label)

    def _rank(self, index: int) -> int:
        return len(self.values[self.node.inputs[index]].shape)

    def _operand(self, name: str, trailing: int) -> Node:
        return self._part("View", [name], "operand", shape=self.values[name].shape + (1,) * trailing)

    def _chain(self, source: str, steps: Sequence[tuple[str, str]]) -> Iterator[Node]:
        for i, (op, operand) in enumerate(steps, 1):
            yield (part := self._part(op, [source, operand] if operand else [source], "" if i == len(steps) else op))
            source = part.outputs[0]

    def _channels_last(self) -> Iterator[Node]:
        node, rank, inputs = self.node, self._rank(0), list(self.node.inputs)
        for i in range(2 if node.op == "Conv" else 1):
            yield self._part("Transpose", [inputs[i]], f"in{i}", perm=[0, rank - 1, *range(1, rank - 1)])
            inputs[i] = self._name(f"in{i}")
        inner = self._part(node.op.removesuffix("NHWC"), inputs, "first", **node.attributes, moved=True)
        yield from replace(self, node=inner).parts()
        yield self._part("Transpose", inner.outputs, perm=[0, *range(2, rank), 1])

    def _biased(self) -> Iterator[Node]:
        node = self.node
        yield self._part(node.op, node.inputs[:2], node.op, **node.attributes)
        yield self._operand(node.inputs[2], self._rank(0) - 2)
        yield self._part("Add", [self._name(node.op), self._name("operand")])

    def _old_broadcast(self) -> Iterator[Node]:
        node, rank = self.node, self._rank(0)
        yield self._operand(node.inputs[1], rank - self._rank(1) - node.attributes["axis"] % rank)
        yield self._part(node.op, [node.inputs[0], self._name("operand")])

    def _view(self) -> Iterator[Node]:
        node = self.node
        if any(name in self.varying for name in node.inputs[1:]):
            raise Unsupported(f"{node}: a shape that depends on the input's values is not supported")
        if (
            node.op == "Dropout"
            and len(node.inputs) == 3
            and all(real(self.values.get(x, np.ones(()))) for x in node.inputs[1:])
        ):
            raise Unsupported(f"{node} is not supported, because in training mode its result is random")
        sample = operators.apply_real(node, [real(self.values[x]) if x else None for x in node.inputs])
        self.values.update(zip(node.outputs[1:], sample[1:], strict=True))
        yield self._part("View", node.inputs[:1], shape=sample[0].shape)

    def _gemm(self) -> Iterator[Node]:
        operands, get = list(self.node.inputs), self.node.attributes.get
        for i, flag in enumerate(("transA", "transB")):
            if get(flag) and (rank := self._rank(i)) > 1:
                yield self._part("Transpose", [operands[i]], flag, perm=[*range(rank - 2), rank - 1, rank - 2])
                operands[i] = self._name(flag)
        scaled = [("Mul", self._constant("alpha", get("alpha")))] if get("alpha", 1) != 1 else []
        if get("beta") == 0:
            del operands[2:]
        if len(operands) == 3 and get("beta", 1) != 1:
            yield self._part("Mul", [operands[2], self._constant("beta", get("beta"))], "bias")
            operands[2] = self._name("bias")
        yield from self._chain(operands[0], [("MatMul", operands[1]), *scaled, *(("Add", b) for b in operands[2:])])

    def _linear(self) -> Iterator[Node]:
        """QLinearConv and QLinearMatMul, whose last rounding has borderline values like any quantizer's."""
        node, op = self.node, self.node.op.removeprefix("QLinear")
        yield self._part("DequantizeLinear", node.inputs[:3], "x", axis=-2)
        yield self._part("DequantizeLinear", node.inputs[3:6], "w", axis=0 if op == "Conv" else -1)
        yield (sums := self._part(op, [self._name("x"), self._name("w")], op, **node.attributes))
        if len(node.inputs) == 9:
            x_scale, w_scale, bias = (real(self.values[node.inputs[i]]).astype(np.float64) for i in (1, 4, 8))
            if any(node.inputs[i] in self.varying for i in (1, 4, 8)):
                raise Unsupported(f"{node}: its scales and bias must be constants")
            self.values[self._name("bias")] = along(bias * x_scale * w_scale, 1, self._rank(0))
            yield (sums := self._part("Add", [sums.outputs[0], self._name("bias")], "Add"))
        yield self._part("QuantizeLinear", [sums.outputs[0], *node.inputs[6:8]], axis=-2)

    def _xnor(self) -> Iterator[Node]:
        """Counts the equal bits: half the sum of the bipolar products and their number."""
        for i, name in enumerate(self.node.inputs):
            yield self._part("Sub", [name, self._constant("half", 0.5)], f"centred{i}")
            yield self._part("BipolarQuant", [self._name(f"centred{i}"), self._constant("one", 1)], f"bipolar{i}")
        count = self._constant("count", self.values[self.node.inputs[0]].shape[-1])
        steps = [("MatMul", self._name("bipolar1")), ("Add", count), ("Mul", self._name("half"))]
        yield from self._chain(self._name("bipolar0"), steps)

    def _truncated_average(self) -> Iterator[Node]:
        """QuantAvgPool2d keeps the top `obits` of each window's sum."""
        kernel, stride, in_bits, out_bits = (
            self.node.attributes[key] for key in ("kernel", "stride", "ibits", "obits")
        )
        shift = max(0, (((1 << in_bits) - 1) * kernel**2).bit_length() - out_bits)
        yield self._part("AveragePool", self.node.inputs, "mean", kernel_shape=[kernel] * 2, strides=[stride] * 2)
        steps = [
            ("Mul", self._constant("count", kernel**2)),
            ("Round", ""),
            ("Div", self._constant("drop", 1 << shift)),
        ]
        yield from self._chain(self._name("mean"), [*steps, ("Floor", "")])


_SPLITS: dict[str, Callable[[Splitter], Iterator[Node]]] = {
    "Gemm": Splitter._gemm,
    "QLinearConv": Splitter._linear,
    "QLinearMatMul": Splitter._linear,
    "XnorPopcountMatMul": Splitter._xnor,
    "QuantAvgPool2d": Splitter._truncated_average,
}
