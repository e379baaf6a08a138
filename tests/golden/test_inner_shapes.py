"""Backends get the graphs of If, Loop and Scan with the shapes that are in use."""

import onnx
import onnx.parser
import pytest

from accelcheck import Bench
from accelcheck.models import OnnxModel, standard_model

CONSTANTS = "<bool yes = {1}, int64 none = {0}, int64 two = {2}>"


def loop(trips, step="w = Tanh(v)", shape="[B, W]", scans=False):
    result, output = (", float[B, W] row", "y, rows") if scans else ("", "y")
    graph = f"l (int64 i, bool go, float{shape} v) => (bool next, float{shape} w{result})"
    nodes = f"next = Identity(go) {step} {'row = Neg(v)' if scans else ''}"
    return f"{output} = Loop<body = {graph} {{ {nodes} }}>({trips}, yes, x)"


def model_of(nodes, inputs="", outputs=""):
    ports = f"(float[B, W] x{inputs}) => (float[?, ?] y{outputs})"
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {ports} {CONSTANTS} {{ {nodes} }}')
    return OnnxModel("inner", lambda: proto).with_dims({"W": 3})


def branches(then):
    return f"then_branch = t () => (float[B, W] a) {{ {then} }}, else_branch = e () => (float[B, W] b) {{ b = Neg(x) }}"


def shapes(proto):
    """Of the last output of each inner graph."""
    graphs = [each.g for node in proto.graph.node for each in node.attribute if each.HasField("g")]
    return [[dim.dim_value or dim.dim_param for dim in each.output[-1].type.tensor_type.shape.dim] for each in graphs]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (loop("two"), [[1, 3]]),
        (loop("two", shape="[rows, ?]"), [[1, 3]]),
        (loop("two", shape="[]"), [[1, 3]]),
        (loop("none"), [[1, 3]]),
        (loop("two", "w = Concat<axis = 1>(v, x)"), [[1, ""]]),
        (f"y = If<{branches('a = Tanh(x)')}>(yes)", [[1, 3], [1, 3]]),
        ("y = Scan<num_scan_inputs = 1, body = s (float[W] v) => (float[W] w) { w = Tanh(v) }>(x)", [[3]]),
    ],
)
def test_only_an_axis_that_changes_stays_open(nodes, expected):
    assert shapes(standard_model(model_of(nodes).private_copy())) == expected


def test_a_backends_own_copy_has_the_sizes_too():
    assert shapes(model_of(loop("two")).private_copy().proto) == [["B", 3]]


@pytest.mark.parametrize(
    ("backend", "model"),
    [
        ("iree", model_of(loop("n"), inputs=", int64 n")),
        ("onnxruntime", model_of(loop("none", scans=True), outputs=", float[0, B, W] rows")),
        ("onnxruntime", model_of(loop("two", "w = Concat<axis = 1>(v, x)"))),
    ],
)
def test_compilers_take_them(backend, model):
    pytest.importorskip(backend)
    assert Bench("cpu", backend).compile(model).run(frames=10).checks["outputs"].status == "passed"
