"""A node that the golden model has not been checked on is refused by name, and old exports are still taken."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.helper import make_node

from accelcheck import load
from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden.covered import COVERED
from accelcheck.models.onnx_model import OnnxModel
from golden.one_node import golden

X, ONES = np.arange(-8, 8, dtype=np.float32).reshape(1, 1, 4, 4), np.ones(1, np.float32)
OPERANDS = {
    "x": X,
    "bytes": X.astype(np.int8),
    "one": ONES,
    "w": np.ones((1, 1, 2, 2), np.float32),
    "twice": np.float32([1, 1, 2, 2]),
    "crop": np.float32([0, 0, 0, 0, 1, 1, 0.5, 1]),
    "box": np.float32([[0, 0, 2, 2]]),
    "first": np.int64([0]),
}


def run(op, opset, inputs="x", outputs="y", **attributes):
    names = [name.strip("-") for name in inputs.split()]
    node = make_node(op, names, outputs.split(), name="n", **attributes)
    return golden(node, opset, {name: OPERANDS[name] for name in names if name})


@pytest.mark.parametrize(
    ("message", "op", "opset", "form"),
    [
        ("does not cover the operator 'SplitToSequence'", "SplitToSequence", 13, {}),
        ("its result is random", "RandomNormalLike", 13, {}),
        ("the model has opset 999", "Relu", 999, {}),
        ("covers Reshape from opset 6, not in 4", "Reshape", 4, {"shape": [16]}),
        ("does not cover mode=max, only avg", "RoiAlign", 16, {"inputs": "x box first", "mode": "max"}),
        ("does not cover auto_pad=SAME,", "MaxPool", 13, {"kernel_shape": [2, 2], "auto_pad": "SAME"}),
        ("does not cover activations=Gelu", "RNN", 14, {"inputs": "x w w", "activations": ["Gelu"]}),
        ("does not cover stash_type=16", "LayerNormalization", 17, {"inputs": "x one", "stash_type": 16}),
        ("does not cover is_test=0", "Dropout", 6, {}),
        ("does not cover its attribute 'value_string'", "Constant", 13, {"inputs": "", "value_string": "a"}),
        ("its output 'mean'", "BatchNormalization", 9, {"inputs": "x one one one one", "outputs": "y a b c d"}),
        ("its mask is not supported before opset 12", "Dropout", 11, {"outputs": "y mask"}),
        ("holds only padding", "MaxPool", 13, {"kernel_shape": [2, 2], "pads": [0, 0, 0, 2]}),
        ("holds only padding", "AveragePool", 19, {"kernel_shape": [2, 2], "pads": [1] * 4, "dilations": [1, 5]}),
        ("shrinking integers by a fraction", "Shrink", 13, {"inputs": "bytes", "bias": 0.5}),
        ("the logarithm of integers", "ReduceLogSumExp", 13, {"inputs": "first"}),
        ("interpolating integers", "Resize", 13, {"inputs": "bytes - twice", "mode": "linear"}),
        (
            "a crop with",
            "Resize",
            13,
            {"inputs": "x crop twice", "coordinate_transformation_mode": "tf_crop_and_resize"},
        ),
    ],
)
def test_what_is_not_covered_is_refused(message, op, opset, form):
    with pytest.raises(Unsupported, match=rf"node 'n' \({op}\).*{message}"):
        run(op, opset, **form)


@pytest.mark.parametrize(
    ("message", "op", "opset", "form"),
    [
        ("in opset 13, Relu has no attribute 'alpha'", "Relu", 13, {"alpha": 0.1}),
        ("in opset 18, ReduceMean has no attribute 'axes'", "ReduceMean", 18, {"axes": [1]}),
        ("lacks its attribute 'kernel_shape'", "MaxPool", 13, {}),
        ("opset, 13, has no operator 'Gelu' yet", "Gelu", 13, {}),
        ("in opset 9, Clip cannot have 3 inputs", "Clip", 9, {"inputs": "x one one"}),
        ("Relu cannot have 2 outputs", "Relu", 13, {"outputs": "y z"}),
        (r"its kernel_shape.* \[3, 3\]", "Conv", 13, {"inputs": "x w", "kernel_shape": [3, 3]}),
        ("not those that its auto_pad", "Conv", 13, {"inputs": "x w", "auto_pad": "VALID", "pads": [1] * 4}),
        ("both pads and an auto_pad", "ConvTranspose", 13, {"inputs": "x w", "auto_pad": "VALID", "pads": [1] * 4}),
        ("either scales or sizes", "Resize", 13, {}),
        ("do not cut an axis of 4 into 3", "Split", 13, {"outputs": "a b c", "axis": 2}),
        ("axis 7 is out of bounds", "Softmax", 13, {"axis": 7}),
    ],
)
def test_what_is_not_valid_is_bad_input(message, op, opset, form):
    with pytest.raises(BadInput, match=rf"node 'n' \({op}\).*{message}") as caught:
        run(op, opset, **form)
    assert not isinstance(caught.value, Unsupported)


def with_a_number(nodes):
    text = (
        f"g (float[1, 4] x, int64[1] n) => (float[?, ?] y) <int64[1] one = {{1}}, int64[1] two = {{2}}> {{ {nodes} }}"
    )
    return OnnxModel("numbered", lambda: onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {text}'))


@pytest.mark.parametrize(
    ("op", "nodes"),
    [
        ("OneHot", "v = Constant<value_floats = [0.0, 1.0]>() y = OneHot(x, n, v)"),
        ("CenterCropPad", "y = CenterCropPad<axes = [1]>(x, n)"),
        ("Slice", "y = Slice(x, n, two, one)"),
        ("Pad", "p = Concat<axis = 0>(n, n) y = Pad(x, p, , one)"),
        ("ReduceSum", "y = ReduceSum(x, n)"),
    ],
)
def test_a_shape_that_follows_an_input_is_refused(op, nodes):
    with pytest.raises(Unsupported, match=rf"\({op}\).*a shape that depends on the input's values"):
        with_a_number(nodes).golden({"x": X[0, 0, :2], "n": np.int64([[0], [1]])})


def test_a_slice_of_one_length_may_start_where_an_input_says():
    model = with_a_number("end = Add(n, two) y = Slice(x, n, end, one)")
    assert model.golden({"x": X[0, 0, :2], "n": np.int64([[0], [1]])}).tolist() == [[-8, -7], [-3, -2]]


def test_a_newer_version_is_refused(monkeypatch):
    monkeypatch.setitem(COVERED, "Relu", replace(COVERED["Relu"], newest=13))
    run("Relu", 13)
    with pytest.raises(
        Unsupported, match="Relu changed in opset 14, and the golden model covers it only as of opset 13"
    ):
        run("Relu", 17)


@pytest.mark.parametrize("opset", [1, 5, 9])
def test_attributes_that_old_exporters_leave_change_nothing(opset):
    assert np.array_equal(run("Relu", opset, consumed_inputs=[0])[0], np.maximum(X, 0))
    old = {"consumed_inputs": [0, 0, 0, 1, 1], "is_test": 1, "spatial": 1, "momentum": 0.1}
    (y,) = run("BatchNormalization", opset, "x one one one one", epsilon=3.0, **old)
    assert np.array_equal(y, (X - 1) / 2 + 1)


def test_an_old_export_with_local_response_and_dropout_is_taken():
    folder = Path(onnx.__file__).parent / "backend/test/data/light"
    model = load(folder / "light_inception_v1.onnx")
    assert {"LRN", "Dropout"} <= {node.proto.op_type for node in model.graph.nodes}
