"""A graph while it is being imported. Each node is evaluated once on a sample, for its shapes and types."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import onnx

from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden import operators
from accelcheck.golden.indices import bring_in_range
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.ir.node import Node
from accelcheck.ir.values import Quantized, Value, is_float, is_whole, real
from accelcheck.models.sizes import elements_asked_for
from accelcheck.models.splitting import Splitter

MAX_ELEMENTS = 1 << 28
# The operands whose values decide the result's shape. Slice and Pad may keep theirs, so evaluation checks those.
_SHAPING_OPERANDS = {
    **dict.fromkeys(("NonZero", "Unique", "Compress", "NonMaxSuppression", "Range", "ConstantOfShape"), slice(None)),
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"), slice(2)),
    **dict.fromkeys(("Expand", "Tile", "TopK", "Resize", "Upsample", "Split"), slice(1, None)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "Col2Im", "DFT"), slice(1, None)),
    **dict.fromkeys(("OneHot", "STFT"), slice(1, None, 2)),
    "MaxUnpool": slice(2, None),
}
_PRODUCTS = ("MatMul", "Conv")


@dataclass
class Draft:
    values: dict[str, Value] = field(default_factory=dict)
    """The constants, and a sample of every other tensor."""
    dtypes: dict[str, np.dtype[Any]] = field(default_factory=dict)
    """As the model declares them. Golden may hold a tensor in a wider type."""
    varying: dict[str, None] = field(default_factory=dict)
    """The tensors that depend on an input, in order."""
    nodes: list[Node] = field(default_factory=list)
    """Those that make them."""
    producers: dict[str, Node] = field(default_factory=dict)

    def copy(self) -> Draft:
        return Draft(dict(self.values), dict(self.dtypes), dict(self.varying), list(self.nodes), dict(self.producers))

    def dtype(self, name: str) -> np.dtype[Any]:
        return self.dtypes[name] if name in self.dtypes else real(self.values[name]).dtype

    def add_constant(self, name: str, value: Value) -> str:
        self.values[name] = value
        return name

    def add_varying(self, name: str, sample: Value, dtype: np.dtype[Any]) -> str:
        self.values[name], self.dtypes[name], self.varying[name] = sample, dtype, None
        return name

    def add(self, node: Node) -> None:
        """As its simpler parts, each of which is folded if it depends on no input."""
        shaping = node.inputs[_SHAPING_OPERANDS.get(node.op, slice(0))]
        if any(name in self.varying for name in shaping):
            raise Unsupported(f"{node}: a shape that depends on the input's values is not supported")
        try:
            for part in Splitter(node, self.values, self.dtype, self.varying).parts():
                self._add_part(part)
        except BadInput, MemoryError:
            raise
        except Exception as error:  # numpy and the reference evaluator raise many kinds.
            raise BadInput(f"{node} cannot be evaluated: {error.__cause__ or error}") from error

    def _add_part(self, node: Node) -> None:
        if node.op in _PRODUCTS and isinstance(self.values[node.inputs[0]], Quantized):
            node = self._with_integer_weights(node)
        varies = node.op not in ("Shape", "Size") and any(name in self.varying for name in node.inputs)
        outputs = self._evaluated(node)
        if varies and any(map(self._is_empty_constant, node.inputs)):
            varies = not self._is_always_empty(node, outputs)
            if node.op == "Concat":
                node = replace(node, inputs=tuple(name for name in node.inputs if not self._is_empty_constant(name)))
                outputs = self._evaluated(node)
        _refuse_too_many(node, max((math.prod(value.shape) for value in outputs), default=0))
        if node.op in (*STEP_OPS, "DequantizeLinear") and any(name in self.varying for name in node.inputs[1:]):
            # The sample's scale is not that of any other frame.
            outputs = [real(value) for value in outputs]
        for index, (name, value) in enumerate(zip(node.outputs, outputs, strict=True)):
            dtype = self._result_type(node, index, value)
            self.producers[name] = node
            if varies:
                self.add_varying(name, value, dtype)
            else:
                # Constants are folded in the model's own type, as every compiler folds them.
                self.values[name] = value if isinstance(value, Quantized) else value.astype(dtype, copy=False)
                self.dtypes[name] = dtype
        if varies:
            self.nodes.append(node)

    def _is_empty_constant(self, name: str) -> bool:
        return bool(name) and name not in self.varying and 0 in self.values[name].shape

    def _is_always_empty(self, node: Node, outputs: Sequence[Value]) -> bool:
        """Whether an empty constant is why the outputs are empty. With other causes, another frame's may not be."""
        has_other_cause = any(0 in self.values[name].shape for name in node.inputs if name in self.varying)
        return node.op not in ("Pad", "Resize") and not has_other_cause and all(0 in each.shape for each in outputs)

    def _evaluated(self, node: Node) -> list[Value]:
        errors = []
        for inputs in self._samples(node):
            _refuse_too_many(node, elements_asked_for(node, inputs))
            try:
                return operators.apply(node, inputs)
            except (ValueError, IndexError, ArithmeticError, RuntimeError) as error:
                errors.append(error)
        raise errors[0]

    def _samples(self, node: Node) -> Iterator[list[Value | None]]:
        """What the nodes so far made of zeros. That may be no valid scale or divisor, so zeros and ones follow."""
        inputs = [self.values[name] if name else None for name in node.inputs]
        varies = [name in self.varying for name in node.inputs]
        if node.op in _PRODUCTS and varies[1] and isinstance(weights := inputs[1], Quantized):
            # The bound on the sums is taken from the weights.
            inputs[1] = replace(weights, codes=np.full_like(weights.codes, weights.peak))
        bring_in_range(node, inputs, self.varying)
        yield inputs
        for fill in (0, 1) if any(varies) else ():
            yield [
                np.full_like(x, fill) if is_varying and isinstance(x, np.ndarray) else x
                for x, is_varying in zip(inputs, varies, strict=True)
            ]

    def _result_type(self, node: Node, index: int, value: Value) -> np.dtype[Any]:
        if not isinstance(value, Quantized) and not is_float(value.dtype):
            return value.dtype
        if chosen := node.attributes.get("output_dtype"):
            return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(chosen))
        for place in _typed_like(node.op, node.opset, index, len(node.inputs)):
            if node.inputs[place] and is_float(dtype := self.dtype(node.inputs[place])):
                return dtype
        if isinstance(value, Quantized):
            return np.dtype(np.float32)
        is_statistic = node.op == "LayerNormalization" and index > 0
        return np.dtype(np.float32) if is_statistic else value.dtype

    def _with_integer_weights(self, node: Node) -> Node:
        """Streamlined models hold their quantized weights as plain whole numbers."""
        name, weights = node.inputs[1], self.values[node.inputs[1]]
        if name in self.varying or isinstance(weights, Quantized) or not is_whole(weights):
            return node
        exact = Quantized(weights, np.ones(()), int(weights.min()), int(weights.max()))
        if exact.peak > 1 << 24:
            return node
        self.dtypes[f"{name}/integers"] = self.dtype(name)
        return replace(node, inputs=(node.inputs[0], self.add_constant(f"{name}/integers", exact)))


@cache
def _typed_like(op: str, opset: int, output: int, inputs: int) -> Sequence[int]:
    """The inputs whose type an output has. There is none where an attribute chooses it."""
    if op == "DequantizeLinear":
        return [1]
    if not onnx.defs.has(op):
        return range(inputs)
    schema = onnx.defs.get_schema(op, opset) if onnx.defs.has(op, opset) else onnx.defs.get_schema(op)

    def kind(formals: Sequence[Any], place: int) -> str:
        return str(formals[min(place, len(formals) - 1)].type_str)

    return [place for place in range(inputs) if kind(schema.inputs, place) == kind(schema.outputs, output)]


def _refuse_too_many(node: Node, elements: float) -> None:
    if elements > MAX_ELEMENTS:
        raise BadInput(f"{node} makes a tensor of more than {MAX_ELEMENTS:,} elements")
