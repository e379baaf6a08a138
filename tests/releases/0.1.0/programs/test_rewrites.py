"""docs/rewrites.md."""

import sys

import numpy as np
import onnx
import pytest

import accelcheck
from accelcheck.models.writer import Writer
from accelcheck.rewrites import Package, Rewriter, chain, model_of

pytestmark = pytest.mark.rewrites


def turned(old, new, in_place=False):
    def rewrite(proto):
        proto = proto if in_place else onnx.load_from_string(proto.SerializeToString())
        for node in proto.graph.node:
            node.op_type = new if node.op_type == old else node.op_type
        return proto

    return rewrite


def fork():
    writer = Writer()
    x = writer.input("x", (1, 8))
    return model_of(writer, writer.node("Add", writer.node("Relu", x), writer.node("Mul", x, writer.constant(2))))


def test_a_graph_that_forks(accel_rewrite):
    result = accel_rewrite(fork(), turned("Add", "Sum"), frames=4, atol=1e-3, rtol=1e-5)
    result.assert_kept(changed=True, ops=["Relu", "Mul", "Sum"])
    assert (result.changed, result.ops) == (True, ["Relu", "Mul", "Sum"])
    assert (result.before.graph.node[-1].op_type, result.after.graph.node[-1].op_type) == ("Add", "Sum")


def test_in_place(accel_rewrite):
    inputs = np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)
    accel_rewrite(fork().proto, [turned("Add", "Sum", in_place=True)], in_place=True, inputs=inputs).assert_kept()


def test_a_wrong_rewrite_outside_pytest():
    with pytest.raises(accelcheck.CheckFailed, match="outputs"):
        Rewriter()(fork(), turned("Add", "Sub")).assert_kept()


def test_a_package(accel_rewrite):
    lower = Package("qonnx", python=sys.executable)("qonnx.transformation.general.ConvertDivToMul")
    accel_rewrite(chain((1, 4), ("Div", [2.0])), lower).assert_kept(ops=["Mul"])
