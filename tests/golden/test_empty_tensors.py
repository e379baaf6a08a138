"""Inputs with an axis of size 0, as a decoder's cache has at the first step."""

import numpy as np
import onnx
import onnx.parser
import pytest

import accelcheck
from accelcheck import BadInput, Bench

INPUTS = "float[B, P, 4] past, float[B, T, 4] x"
MODELS = {
    "attention": f"""({INPUTS}) => (float[B, T, 4] y, float[B, Q, 4] present) {{
        present = Concat<axis = 1>(past, x) keys = Transpose<perm = [0, 2, 1]>(present)
        scores = MatMul(x, keys) shares = Softmax(scores) y = MatMul(shares, present) }}""",
    "attention to the past alone": f"""({INPUTS}) => (float[B, T, 4] y) {{
        keys = Transpose<perm = [0, 2, 1]>(past) scores = MatMul(x, keys) shares = Softmax(scores)
        recalled = MatMul(shares, past) y = Add(recalled, x) }}""",
    "an empty output": f"({INPUTS}) => (float[B, P, 4] kept, float[B, T, 4] y) {{ kept = Relu(past) y = Tanh(x) }}",
    "an empty first axis": "(float[P, 4] past, float[T, 4] x) => (float[Q, 4] y) { y = Concat<axis = 0>(past, x) }",
    "a sum of axes": f"""({INPUTS}, float[B, "P + T", 1] gain) => (float[B, Q, 4] y) {{
        all = Concat<axis = 1>(past, x) y = Mul(all, gain) }}""",
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}'), tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return save


@pytest.mark.parametrize("name", MODELS)
def test_a_first_step_passes_and_can_fail(saved, name):
    pytest.importorskip("onnxruntime")
    build = Bench("cpu", "onnxruntime").compile(accelcheck.load(saved(MODELS[name]), dims={"P": 0}))
    run = build.run(frames=10)
    assert (run.checks["outputs"].status, len(run.inputs["past"]), run.inputs["past"].size) == ("passed", 10, 0)
    wrong = {**run.outputs, "y": run.outputs["y"] * 1.01}
    assert build.run(inputs=run.inputs, device_outputs=wrong).checks["outputs"].failed


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "iree", "tvm"])
def test_every_driver_takes_an_empty_input(saved, cli, backend):
    pytest.importorskip(backend)
    status, printed = cli("verify", saved(MODELS["attention"]), "--target", "cpu", "--backend", backend, "--dim", "P=0")
    assert status == 0, printed


def test_given_frames_may_be_empty_in_one_input(saved):
    x = np.random.default_rng(0).normal(size=(5, 3, 4)).astype(np.float32)
    outputs = accelcheck.load(saved(MODELS["attention"])).golden({"past": np.zeros((5, 0, 4)), "x": x})
    np.testing.assert_array_equal(outputs["present"], x)


def test_arrays_of_no_frames_are_still_refused(saved):
    with pytest.raises(BadInput, match="holds no frame"):
        accelcheck.load(saved(MODELS["attention"])).golden({"past": np.zeros((0, 2, 4)), "x": np.zeros((0, 3, 4))})


def test_some_input_must_have_elements(saved):
    with pytest.raises(BadInput, match="no input has any element"):
        accelcheck.load(saved(MODELS["attention"]), dims={"B": 0}).stimulus(2, np.random.default_rng(0))


def test_a_zero_in_the_file_is_a_size_unless_every_input_has_one(saved):
    first_step = accelcheck.load(saved(MODELS["attention"].replace("P", "0")))
    assert first_step.inputs[0].frame_shape == (0, 4)
    assert accelcheck.load(saved("(float[1, 0] x) => (float[1, 0] y) { y = Relu(x) }")).dims == {"x:1": 8}
