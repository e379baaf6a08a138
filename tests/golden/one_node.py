"""Models of one node, and what the golden model makes of them."""

import numpy as np
import onnx
from onnx import helper

from accelcheck.golden.evaluation import evaluate
from accelcheck.ir.values import is_float
from accelcheck.models.importer import import_graph

# Their first operand decides their shape, so it has to be a constant.
SHAPED_BY_VALUES = {"BlackmanWindow", "Compress", "Constant", "ConstantOfShape", "HammingWindow", "HannWindow"}
SHAPED_BY_VALUES |= {"MelWeightMatrix", "NonMaxSuppression", "NonZero", "Range", "Unique"}


def model_of(node, opset, inputs, constants):
    graph = helper.make_graph(
        [node],
        "one",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in node.output if name],
        [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def fed_and_fixed(node, operands):
    """The first operand is the model's input where it can be. The others are constants, as they are in real models."""
    first = node.input[0] if node.input else ""
    if node.op_type in SHAPED_BY_VALUES or not operands[first].size:
        return {}, operands
    return {first: operands[first]}, {name: x for name, x in operands.items() if name != first}


def golden(node, opset, operands):
    inputs, constants = fed_and_fixed(node, operands)
    inputs = inputs or {"unused": np.zeros(1, np.float32)}
    graph = import_graph(model_of(node, opset, inputs, constants), {})
    frames = {name: x.reshape(-1, *graph.tensors[name].frame_shape) for name, x in inputs.items()}
    tensors = [graph.tensors[name] for name in graph.outputs]
    outputs = evaluate(graph, frames, [tensor.name for tensor in tensors if 0 not in tensor.shape])
    return [outputs.get(tensor.name, np.empty(0, tensor.dtype)).reshape(tensor.shape) for tensor in tensors]


def assert_same(outputs, expected, label, rtol=2e-5, atol=2e-6):
    assert [(y.shape, y.dtype) for y in outputs] == [(y.shape, y.dtype) for y in expected], label
    for got, wanted in zip(outputs, expected, strict=True):
        if is_float(wanted.dtype):
            np.testing.assert_allclose(got.astype(np.float64), wanted.astype(np.float64), rtol, atol, err_msg=label)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=label)
