"""The golden model passes onnx's own node tests, for every operator that it does not leave to onnx."""

import importlib
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_cases

from accelcheck.golden import exact, operators, quantizers
from accelcheck.models import splitting
from accelcheck.models.onnx_model import OnnxModel

OURS = {
    *operators.KERNELS,
    *quantizers.STEP_OPS,
    *quantizers.COMPARISONS,
    *exact._RULES,
    *splitting._SPLITS,
    *splitting._VIEWS,
    *("DequantizeLinear", "ConvTranspose", "Cast"),
}
OVERRIDDEN = sorted(op for op in OURS if onnx.defs.has(op))
MODULES = {
    "BatchNormalization": "batch_normalization",
    "GreaterOrEqual": "greater_or_equal",
    "LessOrEqual": "less_or_equal",
}
# Not functions of tensors of numbers: random, or on sequences and strings.
OUT_OF_SCOPE = re.compile(r"training_dropout(?!_zero)|identity_(sequence|opt)|STRING")


def cases_of(op):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        importlib.import_module(f"{node_cases.__name__}.{MODULES.get(op, op.lower())}")
    return [
        case
        for case in node_cases._NodeTestCases
        if [node.op_type for node in case.model.graph.node] == [op] and not OUT_OF_SCOPE.search(case.name)
    ]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check(case):
    inputs, expected = ([as_array(each) for each in arrays] for arrays in case.data_sets[0])
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    # The tests feed shapes and weights as inputs too; models hold them as constants.
    for info, array in zip(proto.graph.input[1:], inputs[1:], strict=True):
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, info.name))
    model = OnnxModel(case.name, lambda: proto)
    (port,) = model.inputs
    outputs = model.evaluate({port.name: inputs[0].reshape(-1, *port.frame_shape)})
    for (name, got), wanted in zip(outputs.items(), expected, strict=True):
        assert (model.graph.tensors[name].shape, got.dtype) == (wanted.shape, wanted.dtype), case.name
        got = got.reshape(wanted.shape)
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(got, wanted, err_msg=case.name)
        else:
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_allclose(got, wanted, rtol=case.rtol, atol=case.atol, err_msg=case.name)


@pytest.mark.parametrize("op", OVERRIDDEN)
def test_node_tests_pass(op, subtests):
    cases = [case for case in cases_of(op) if all(as_array(each).size for each in case.data_sets[0][0][:1])]
    assert cases
    for case in cases:
        with subtests.test(case.name):
            check(case)


def test_a_wrong_kernel_fails_them(monkeypatch):
    monkeypatch.setitem(operators.KERNELS, "Relu", lambda node, x: np.abs(x))
    with pytest.raises(AssertionError, match="test_relu"):
        check(cases_of("Relu")[0])
