"""Axes whose sizes a model's file leaves open."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import accelcheck
from accelcheck import BadInput, Bench
from accelcheck_allure.plan import Plan
from projects import QUICK

RELU = "g (float[batch, width] x) => (float[batch, width] y) { y = Relu(x) }"
SUM = "g (float[batch, width] a, float[batch, width] b) => (float[batch, width] y) { y = Add(a, b) }"
PICTURE = "g (float[1, 1, height, width] x) => (float[1, 1, ?, ?] y) { y = MaxPool<kernel_shape = [20, 20]>(x) }"
ONLY_FIVE = "g (float[1, width] x) => (float[1, 1] y) <float[5, 1] w = {1, 2, 3, 4, 5}> { y = MatMul(x, w) }"


def written(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {text}')


def saved(model):
    onnx.save(written(model) if isinstance(model, str) else model, "model.onnx")
    return "model.onnx"


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def verify(cli):
    pytest.importorskip("onnxruntime")
    np.save("x.npy", noise(4, 6))
    return lambda model, flags="": cli("verify", saved(model), "--target", "cpu", "--out", "out", *flags.split())


@pytest.mark.parametrize(
    ("flags", "said", "dims"),
    [
        ("", "by default width=8", {"batch": 1, "width": 8}),
        ("--inputs x.npy", "; width=6", {"batch": 1, "width": 6}),
        ("--dim Width=3", "; width=3", {"batch": 1, "width": 3}),
        ("--dim width=6,batch=3 --inputs x.npy", "; batch=3, width=6", {"batch": 3, "width": 6}),
    ],
)
def test_the_result_says_which_sizes_were_used(verify, flags, said, dims):
    status, text = verify(RELU, flags)
    assert status == 0
    assert said in text
    assert json.loads(Path("out/result.json").read_text())["details"]["dims"] == dims
    assert np.load("out/outputs.npy").shape[1:] == (dims["width"],)
    compiled = onnx.load("out/compiler_input.onnx").graph.input[0]
    assert [dim.dim_value for dim in compiled.type.tensor_type.shape.dim] == [*dims.values()]


@pytest.mark.parametrize(
    ("model", "flags", "said"),
    [
        (RELU, "--dim widht=3", "unknown symbolic axis 'widht'. Did you mean 'width'?"),
        (RELU, "--dim width=3 --inputs x.npy", "'width' has the size 6 in 'x', of shape (4, 6), but 3 in --dim"),
        (RELU, "--dim width=3 --dim width=4", "two sizes"),
        (RELU, "--dim width", "NAME=SIZE"),
        (RELU, "--dim width=0", "no input has any element"),
        (RELU, "--dim width=2.5", "whole number"),
        (RELU, "--dim width=99999999999", "more than"),
        (RELU.replace("batch, width", "1, 4"), "--dim width=3", "has no symbolic axis"),
        (PICTURE, "--inputs x.npy", "does not fit 'x', which needs (frames, 1, height, width)"),
        (ONLY_FIVE, "", "give sizes with --dim"),
        (ONLY_FIVE, "--dim width=4", "with width=4, node"),
    ],
)
def test_wrong_sizes_are_named(verify, model, flags, said):
    status, text = verify(model, flags)
    assert status == 2
    assert said in text


def test_given_frames_size_a_model_that_no_default_suits(verify):
    np.save("five.npy", noise(3, 5))
    assert verify(ONLY_FIVE, "--inputs five.npy")[0] == 0


def test_a_failure_is_repeated_at_its_sizes(verify, cli):
    np.save("wrong.npy", noise(100, 3))
    status, text = verify(RELU, "--dim width=3 --device-outputs wrong.npy")
    again = shlex.split(text.partition("Again: accelcheck")[2].splitlines()[0])
    assert (status, cli(*again)[0]) == (1, 1)
    assert "width=3" in again


def test_a_name_has_one_size_in_all_inputs():
    model = accelcheck.load(saved(SUM))
    assert model.golden({"a": noise(2, 5), "b": noise(2, 5)}).shape == (2, 5)
    with pytest.raises(BadInput, match=r"'width' has the size 1 in 'b'.* but 5 in 'a'"):
        model.golden({"a": noise(2, 5), "b": noise(2, 1)})


@pytest.mark.parametrize("dim", [{}, {"dim_value": -1}, {"dim_value": 0}, {"dim_param": "?"}])
def test_axes_with_no_name_are_apart(dim):
    proto = written("g (float[1, 1, 1] x) => (float[?, ?, ?] y) { y = Relu(x) }")
    for each in proto.graph.input[0].type.tensor_type.shape.dim:
        each.CopyFrom(onnx.TensorShapeProto.Dimension(**dim))
    assert accelcheck.load(saved(proto), dims={"x:2": 3}).dims == {"x:0": 1, "x:1": 8, "x:2": 3}
    assert accelcheck.load(saved(proto)).golden(noise(7, 2, 5)).shape == (7, 2, 5)


def test_defaults_grow_until_the_model_can_be_evaluated():
    assert accelcheck.load(saved(PICTURE)).dims == {"height": 28, "width": 28}


def test_defaults_follow_the_names():
    text = "g (float[time, batch] a, float[1, past] b, float[1, 1] c) => (float[?, ?] y) { y = Relu(a) }"
    proto = written(text)
    proto.graph.input[2].type.tensor_type.shape.dim[1].dim_param = "past + time"
    dims = accelcheck.load(saved(proto), dims={"past": 3}).dims
    assert (dims["time"], dims["past + time"]) == (8, 11)


def test_a_build_compiles_again_once_for_each_size():
    pytest.importorskip("onnxruntime")
    bench = Bench("cpu")
    build = bench.compile(saved(RELU))
    for width in (3, 8, 3, 5):
        run = build.run(inputs=noise(4, width))
        run.assert_matches_golden()
        np.testing.assert_array_equal(run.outputs["y"], np.maximum(noise(4, width), 0))
    assert [check.name for check in bench.checks].count("compile") == 3
    with pytest.raises(BadInput, match="but 3 in --dim"):
        bench.compile(accelcheck.load("model.onnx", dims={"width": 3})).run(inputs=noise(4, 5))


def test_a_backend_gets_the_sizes_in_the_file():
    proto = accelcheck.load(saved(RELU), dims={"width": 3}).private_copy().proto
    for info in (*proto.graph.input, *proto.graph.output):
        assert [dim.dim_param or dim.dim_value for dim in info.type.tensor_type.shape.dim] == ["batch", 3]


def test_pytest_gives_sizes_to_the_models_that_have_the_axis(pytester):
    pytest.importorskip("onnxruntime")
    onnx.save(written(ONLY_FIVE), pytester.path / "five.onnx")
    onnx.save(written(RELU.replace("width", "5")), pytester.path / "fixed.onnx")
    pytester.makepyfile(
        """
        import accelcheck

        @accelcheck.matrix(model=["five.onnx", "fixed.onnx"])
        def test_model(accel, model):
            assert model.inputs[0].frame_shape == (5,)
            accel.compile(model.path).run(frames=5).assert_matches_golden()
        """
    )
    flags = [*QUICK.split(), "--target=cpu", "--dim", "width=5"]
    pytester.runpytest(*flags).assert_outcomes(passed=2)
    misspelt = pytester.runpytest(*flags, "--dim", "bach=2")
    assert misspelt.ret == 1
    assert "--dim names 'bach', but no case's model has that axis" in misspelt.stdout.str()


def test_a_case_is_repeated_with_only_its_own_axes(pytester):
    pytest.importorskip("onnxruntime")
    onnx.save(written(RELU), pytester.path / "wide.onnx")
    onnx.save(written(RELU.replace("width", "depth")), pytester.path / "deep.onnx")
    pytester.makepyfile(
        """
        import accelcheck

        @accelcheck.matrix(model=["wide.onnx", "deep.onnx"])
        def test_model(accel, model):
            accel.compile(model).run(frames=5)
            assert model.name == "deep"
        """
    )
    ran = pytester.runpytest(*QUICK.split(), "--target=cpu", "--dim", "width=5,depth=3")
    ran.assert_outcomes(passed=1, failed=1)
    again = next(line for line in ran.outlines if line.startswith("Again: "))
    assert "--accel-dim=width=5" in shlex.split(again)


def test_a_nightly_plan_carries_sizes():
    assert "--accel-dim=width=5" in Plan(dims={"width": 5}).command(Path("night"))
