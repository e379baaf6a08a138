"""The golden model passes onnx's own node tests, for every operator that it covers."""

import importlib
import pkgutil
import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_cases

from accelcheck.golden.covered import COVERED
from accelcheck.golden.kernels import KERNELS
from golden.one_node import assert_same, golden

MODULES = {
    each.name.replace("_", "").replace("rangeop", "range"): each.name
    for each in pkgutil.iter_modules(node_cases.__path__)
}
# Not functions of tensors of numbers: random, or on sequences and strings.
OUT_OF_SCOPE = re.compile(r"training_dropout(?!_zero)|identity_(sequence|opt)|string", re.IGNORECASE)
DISPUTED = {
    # It counts what a window overhangs as padding. The specification counts only pads, and so do the runtimes.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    # Refused: it takes the largest of a sample's four weighted terms, where the specification interpolates.
    "test_roialign_mode_max",
}


def cases_of(op):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        importlib.import_module(f"{node_cases.__name__}.{MODULES[op.lower()]}")
    return [
        case
        for case in node_cases._NodeTestCases
        if [node.op_type for node in case.model.graph.node] == [op]
        if not OUT_OF_SCOPE.search(case.name) and case.name not in DISPUTED
    ]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def check(case):
    inputs, expected = ([as_array(each) for each in arrays] for arrays in case.data_sets[0])
    feeds = {info.name: array for info, array in zip(case.model.graph.input, inputs, strict=True)}
    outputs = golden(case.model.graph.node[0], case.model.opset_import[0].version, feeds)
    # Those results were rounded to bfloat16 at every step, and golden rounds once.
    rtol = 2**-6 if case.name.endswith("_bf16") else case.rtol
    assert_same(outputs, expected, case.name, rtol, case.atol)


@pytest.mark.parametrize("op", sorted(op for op in COVERED if op.lower() in MODULES))
def test_node_tests_pass(op, subtests):
    cases = cases_of(op)
    assert cases
    for case in cases:
        with subtests.test(case.name):
            check(case)


def test_a_wrong_kernel_fails_them(monkeypatch):
    monkeypatch.setitem(KERNELS, "Relu", lambda node, x: np.abs(x))
    with pytest.raises(AssertionError, match="test_relu"):
        check(cases_of("Relu")[0])
