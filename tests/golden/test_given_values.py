"""NaN, infinity and narrow floats in given frames, and the types and samples that the importer works out."""

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest

from accelcheck import BadInput, Bench, load
from accelcheck.ir.frames import write_arrays
from accelcheck.models.onnx_model import OnnxModel

ODD = np.array([[np.nan, 2, -2], [np.inf, -np.inf, 1]], np.float32)
RELU = "g (float[1, 3] x) => (float[1, 3] y) { y = Relu(x) }"


def parsed(text, opset=21):
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')
    return OnnxModel("parsed", lambda: proto)


def with_open_output_type(text):
    model = parsed(text)
    model.proto.graph.output[0].ClearField("type")
    return model


def widening(kind):
    return parsed(f"g ({kind}[1, 3] x) => (float[1, 3] y) {{ y = Cast<to = 1>(x) }}")


def test_a_device_that_loses_a_nan_fails():
    pytest.importorskip("onnxruntime")
    build = Bench("cpu").compile(parsed(RELU))
    build.run(inputs=ODD, device_outputs=np.maximum(ODD, 0)).assert_matches_golden()
    build.run(inputs=ODD, device_outputs=np.fmax(ODD, 0)).assert_fails("outputs")


def test_device_outputs_are_judged_where_the_backend_refuses_the_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parsed(RELU).proto, "relu.onnx")
    for name, array in {"x": ODD, "right": np.maximum(ODD, 0), "wrong": np.abs(ODD)}.items():
        np.save(name, array)
    command = ("verify", "relu.onnx", "--target", "pynq", "--inputs", "x.npy")
    status, text = cli(*command, "--device-outputs", "right.npy")
    assert status == 0
    assert "skipped compile: dataflow does not take this model" in text
    assert cli(*command, "--device-outputs", "wrong.npy")[0] == 1
    assert cli(*command, "--device-outputs", "right.npy", "--require", "simulation")[0] == 1
    assert cli(*command)[0] == 2


@pytest.mark.parametrize(
    "saved", [np.asfortranarray(ODD), ODD.astype(">f4"), ODD.astype(">f8"), ODD.astype(np.float16), ODD[:, None]]
)
def test_nan_and_infinity_are_read_however_numpy_saved_them(saved, tmp_path):
    np.save(tmp_path / "x.npy", saved)
    np.savez_compressed(tmp_path / "x.npz", saved)
    for name in ("x.npy", "x.npz"):
        np.testing.assert_array_equal(parsed(RELU).golden(tmp_path / name), np.maximum(ODD, 0))


@pytest.mark.parametrize("kind", ["double", "float16", "bfloat16", "float8e5m2"])
def test_a_float_port_takes_nan_and_infinity(kind):
    np.testing.assert_array_equal(widening(kind).golden(ODD), ODD)


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        ("int32", np.nan, "nan, but 'x' takes only finite numbers"),
        ("float", 1e39, r"1e\+39, which 'x' \(float32\) cannot hold"),
        ("float16", 70000, r"70000, which 'x' \(float16\) cannot hold"),
        ("bfloat16", 1e39, "cannot hold"),
        ("float8e4m3fn", 500, "cannot hold"),
        ("float8e4m3fn", np.inf, "cannot hold"),
        ("float4e2m1", 8, "cannot hold"),
        ("float4e2m1", np.nan, "cannot hold"),
    ],
)
def test_a_value_that_the_port_cannot_hold_is_refused(kind, value, said):
    model = parsed(f"g ({kind}[1, 3] x) => (float[1, 3] y) {{ y = Cast<to = 1>(x) }}", 23)
    with pytest.raises(BadInput, match=f"frame 1 holds .*{said}"):
        model.golden(np.array([[0, 1, 2], [0, value, 2]]))


def test_nan_cannot_be_sent_as_an_integer():
    with pytest.raises(BadInput, match="frame 0 holds nan"):
        load("tfc", input_type="UINT8").golden(np.full((1, 784), np.nan))
    build = Bench("pynq").compile("tfc-w2a2")
    with pytest.raises(BadInput, match=r"frame 0 holds inf, but .* takes only finite numbers"):
        build.run(inputs=np.full((1, 784), np.inf))


@pytest.mark.parametrize(
    ("kind", "dtype"), [("bfloat16", ml_dtypes.bfloat16), ("float8e4m3fn", ml_dtypes.float8_e4m3fn)]
)
def test_narrow_floats_come_from_arrays_and_files(kind, dtype, tmp_path):
    x = np.array([[0.3, -2.7, 100]])
    np.save(tmp_path / "wide.npy", x)
    np.save(tmp_path / "bytes.npy", x.astype(dtype))
    for given in (x, x.astype(dtype), tmp_path / "wide.npy", tmp_path / "bytes.npy"):
        np.testing.assert_array_equal(widening(kind).golden(given), x.astype(dtype).astype(np.float32))
    with pytest.raises(BadInput, match="bare bytes"):
        widening("float16").golden(tmp_path / "bytes.npy")


def test_a_file_that_numpy_cannot_read_back_says_what_to_do(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 3), ml_dtypes.float8_e5m2))
    with pytest.raises(BadInput, match="save it as float32"):
        widening("float8e5m2").golden(tmp_path / "x.npy")


def test_narrow_floats_are_written_so_that_numpy_reads_them(tmp_path):
    write_arrays(tmp_path / "x.npz", {"x": np.array([[0.5, -3]], ml_dtypes.float8_e5m2)})
    assert np.load(tmp_path / "x.npz")["x"].tolist() == [[0.5, -3]]


@pytest.mark.parametrize(
    ("constants", "nodes", "dtype"),
    [
        ("float16 s = {15360}", "h = Cast<to = 10>(x) q = QuantizeLinear(h, s) y = DequantizeLinear(q, s)", "float16"),
        ("float s = {1}", "q = Cast<to = 17>(x) y = DequantizeLinear(q, s)", "float32"),
        ("float s = {1}", "h = Cast<to = 16>(x) t = Transpose(h) y = MatMul(h, t)", "bfloat16"),
        ("double s = {2}", "h = Cast<to = 16>(x) y = Pow(h, s)", "bfloat16"),
        ("double s = {2}", "y = CastLike(x, s)", "float64"),
        ("float s = {1}", "q = QuantizeLinear(x, s) d = DequantizeLinear(q, s) y = Cast<to = 10>(d)", "float16"),
        ("float s = {1}", "q = QuantizeLinear(x, s) d = DequantizeLinear(q, s) y = CastLike(d, s)", "float32"),
        (
            "int8[3, 1] w = {1, 2, 3}, bfloat16 s = {16256}",
            "d = DequantizeLinear(w, s) t = Transpose(d) h = Cast<to = 16>(x) y = Mul(t, h)",
            "bfloat16",
        ),
    ],
)
def test_a_tensor_has_the_type_that_onnx_gives_it(constants, nodes, dtype):
    model = with_open_output_type(f"g (float[1, 3] x) => (float[1, 3] y) <{constants}> {{ {nodes} }}")
    assert model.golden(np.ones((2, 3))).dtype.name == dtype


@pytest.mark.parametrize(
    ("kind", "constants", "nodes", "x", "y"),
    [
        ("int64", "int64 c = {12}", "y = Div(c, x)", [3, 4], [4, 3]),
        ("int64", "int64 c = {12}", "y = Mod(c, x)", [5, 4], [2, 0]),
        ("int64", "int64 c = {1000}, int64[2] t = {7, 9}", "i = Sub(x, c) y = Gather(t, i)", [1001, 1000], [9, 7]),
        (
            "float",
            "int64[2] t = {7, 9}",
            "r = Reciprocal(x) i = Cast<to = 7>(r) y = Gather(t, i)",
            [1, 2],
            [9, 7],
        ),
        (
            "float",
            "float c = {0}",
            "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
            [0, 510],
            [0, 510],
        ),
    ],
)
def test_a_model_that_zeros_do_not_suit_is_taken(kind, constants, nodes, x, y):
    model = with_open_output_type(f"g ({kind}[1, 2] x) => (float[1, 2] y) <{constants}> {{ {nodes} }}")
    assert model.golden([x]).tolist() == [y]
    assert model.graph.tensors["y"].quantized is None


def test_an_output_that_is_left_out_is_not_taken_for_an_operand():
    text = """g (float[1, 1, 1] x) => (float[1, 1, 1] y) <float[1, 1, 1] w = {1}, float top = {0.5}> {
        "", h = RNN<hidden_size = 1>(x, w, w)  y = Clip(h, "", top) }"""
    np.testing.assert_allclose(parsed(text).golden([[[-1.0]], [[1.0]]]).ravel(), [np.tanh(-1), 0.5], rtol=1e-6)
