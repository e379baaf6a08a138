"""Splits an operator into the simpler ones that the golden model and compilers know."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from accelcheck.errors import Unsupported
from accelcheck.golden import operators
from accelcheck.ir.node import Node
from accelcheck.ir.values import real
from accelcheck.models.fused import FUSED
from accelcheck.models.parts import Parts
from accelcheck.models.scales import dequantize_linear, qonnx_quantizer, quantize_linear

CHANNELS_LAST = "qonnx.custom_op.channels_last"
_VIEWS = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout"}


class Splitter(Parts):
    def parts(self) -> Iterator[Node]:
        node, get = self.node, self.node.attributes.get
        if node.op in FUSED:
            return (part for each in FUSED[node.op](self) for part in replace(self, node=each).parts())
        in_channels_last = (
            node.proto.domain == CHANNELS_LAST or get("data_layout") == "NHWC" or node.op == "MaxPoolNHWC"
        )
        if in_channels_last and node.op != "MultiThreshold" and not get("moved"):
            return self._channels_last()
        if node.op in ("Conv", "ConvTranspose") and len(node.inputs) == 3:
            return self._biased()
        if get("broadcast") and get("axis") is not None:
            return self._old_broadcast()
        if node.op in _VIEWS:
            return self._view()
        return _SPLITS[node.op](self) if node.op in _SPLITS else iter([node])

    def _channels_last(self) -> Iterator[Node]:
        node, rank, inputs = self.node, self.rank(0), list(self.node.inputs)
        for i in range(2 if node.op == "Conv" else 1):
            yield self.part("Transpose", [inputs[i]], f"in{i}", perm=[0, rank - 1, *range(1, rank - 1)])
            inputs[i] = self.name(f"in{i}")
        inner = self.part(node.op.removesuffix("NHWC"), inputs, "first", **node.attributes, moved=True)
        yield from replace(self, node=inner).parts()
        yield self.part("Transpose", inner.outputs, perm=[0, *range(2, rank), 1])

    def _biased(self) -> Iterator[Node]:
        node = self.node
        yield self.part(node.op, node.inputs[:2], node.op, **node.attributes)
        yield self.operand(node.inputs[2], self.rank(0) - 2)
        yield self.part("Add", [self.name(node.op), self.name("operand")])

    def _old_broadcast(self) -> Iterator[Node]:
        node, rank = self.node, self.rank(0)
        yield self.operand(node.inputs[1], rank - self.rank(1) - node.attributes["axis"] % rank)
        yield self.part(node.op, [node.inputs[0], self.name("operand")])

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
        yield self.part("View", node.inputs[:1], shape=sample[0].shape)

    def _gemm(self) -> Iterator[Node]:
        operands, get = list(self.node.inputs), self.node.attributes.get
        for i, flag in enumerate(("transA", "transB")):
            if get(flag) and (rank := self.rank(i)) > 1:
                yield self.part("Transpose", [operands[i]], flag, perm=[*range(rank - 2), rank - 1, rank - 2])
                operands[i] = self.name(flag)
        scaled = [("Mul", self.constant("alpha", get("alpha")))] if get("alpha", 1) != 1 else []
        if get("beta") == 0:
            del operands[2:]
        if len(operands) == 3 and get("beta", 1) != 1:
            yield self.part("Mul", [operands[2], self.constant("beta", get("beta"))], "bias")
            operands[2] = self.name("bias")
        yield from self.chain(operands[0], [("MatMul", operands[1]), *scaled, *(("Add", b) for b in operands[2:])])

    def _cast_like(self) -> Iterator[Node]:
        x, like = self.node.inputs
        cast = self.cast(x, self.dtype(like))
        yield replace(cast, attributes={**self.node.attributes, **cast.attributes})

    def _xnor(self) -> Iterator[Node]:
        """Counts the equal bits: half the sum of the bipolar products and their number."""
        for i, name in enumerate(self.node.inputs):
            yield self.part("Sub", [name, self.constant("half", 0.5)], f"centred{i}")
            yield self.part("BipolarQuant", [self.name(f"centred{i}"), self.constant("one", 1)], f"bipolar{i}")
        count = self.constant("count", self.values[self.node.inputs[0]].shape[-1])
        steps = [("MatMul", self.name("bipolar1")), ("Add", count), ("Mul", self.name("half"))]
        yield from self.chain(self.name("bipolar0"), steps)

    def _truncated_average(self) -> Iterator[Node]:
        """QuantAvgPool2d keeps the top `obits` of each window's sum."""
        kernel, stride, in_bits, out_bits = (
            self.node.attributes[key] for key in ("kernel", "stride", "ibits", "obits")
        )
        shift = max(0, (((1 << in_bits) - 1) * kernel**2).bit_length() - out_bits)
        yield self.part("AveragePool", self.node.inputs, "mean", kernel_shape=[kernel] * 2, strides=[stride] * 2)
        steps = [
            ("Mul", self.constant("count", kernel**2)),
            ("Round", ""),
            ("Div", self.constant("drop", 1 << shift)),
        ]
        yield from self.chain(self.name("mean"), [*steps, ("Floor", "")])


_SPLITS: dict[str, Callable[[Splitter], Iterator[Node]]] = {
    "Gemm": Splitter._gemm,
    "CastLike": Splitter._cast_like,
    "QuantizeLinear": quantize_linear,
    "DequantizeLinear": dequantize_linear,
    **dict.fromkeys(("Quant", "BipolarQuant", "Trunc", "FloatQuant"), qonnx_quantizer),
    "XnorPopcountMatMul": Splitter._xnor,
    "QuantAvgPool2d": Splitter._truncated_average,
}
