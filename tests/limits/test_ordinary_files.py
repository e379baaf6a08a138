"""Models, arrays and paths as people have them, through the command line and a real compiler."""

import io
import json
import pickle
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest

from accelcheck import BadInput
from accelcheck.cli import main
from accelcheck.ir.frames import read_arrays
from accelcheck.support.userfiles import read_json

pytest.importorskip("onnxruntime")

X = np.arange(18, dtype=np.float32).reshape(3, 2, 3)
DOUBLE = "g (float[{}, 2, 3] x) => (float[{}, 2, 3] y) <float[3] w = {{2, 2, 2}}> {{ y = Mul(x, w) }}"


@pytest.fixture
def check(cli, tmp_path, monkeypatch):
    """Verifies a model, from and into folders with spaces and accents."""
    (folder := tmp_path / "mes modèles (1)").mkdir()
    monkeypatch.chdir(folder)

    def run(*options, text=None, batch="N", opset=13, **saving):
        header = f'<ir_version: 8, opset_import: ["": {opset}]>'
        proto = onnx.parser.parse_model(header + (text or DOUBLE.format(batch, batch)))
        for each in proto.graph.initializer:
            each.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(each), each.name))
        onnx.save(proto, path := folder / "Réseau 1.ONNX", format="protobuf", **saving)
        return cli("verify", path, "--target", "CPU", "--out", "ré sultats", *options)

    return run


def assert_doubled(outcome):
    assert outcome[0] == 0, outcome[1]
    np.testing.assert_array_equal(np.load("ré sultats/outputs.npy"), X * 2)


@pytest.mark.parametrize(
    "saved_as",
    [
        lambda x: x.astype(np.float64),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(">i8"),
        np.asfortranarray,
        lambda x: x.reshape(3, 6),
        lambda x: x[:, None],
    ],
)
def test_arrays_of_any_type_and_order(check, saved_as):
    np.save("x é.npy", saved_as(X))
    np.save("y é.npy", saved_as(X * 2))
    assert_doubled(check("--inputs", "x é.npy", "--expect", "y é.npy"))
    assert_doubled(check("--inputs", "x é.npy", "--device-outputs", "y é.npy"))
    np.save("y é.npy", saved_as(X * 2 + (X == 7)))
    assert check("--inputs", "x é.npy", "--expect", "y é.npy")[0] == 1
    assert check("--inputs", "x é.npy", "--device-outputs", "y é.npy")[0] == 1


def test_npz_and_onnx_test_data(check):
    np.savez_compressed("x.npz", X)
    assert_doubled(check("--inputs", "x.npz"))
    Path("set 0").mkdir()
    for name, array in (("input", X), ("output", X * 2)):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"set 0/{name}_0.pb")
    assert_doubled(check("--inputs", "set 0", "--expect", "set 0"))
    assert_doubled(check("--inputs", "set 0/input_0.pb", "--expect", "set 0/output_0.pb"))


@pytest.mark.parametrize(
    "form",
    [
        {"batch": 1},
        {"batch": 2},
        {"batch": "?"},
        {"opset": 7},
        {"save_as_external_data": True, "location": "poids é.bin", "size_threshold": 0},
    ],
)
def test_forms_of_one_model(check, form):
    np.save("x.npy", X)
    assert_doubled(check("--inputs", "x.npy", **form))


def test_several_inputs_and_outputs_go_by_name_and_come_back_from_out(check):
    # `file` is also an argument of np.savez.
    text = """g (float[N, 2, 3] file, float[N, 2, 3] b) => (float[N, 2, 3] s, float[N, 2, 3] allow_pickle)
        { s = Add(file, b) allow_pickle = Sub(file, b) }"""
    assert check(text=text)[0] == 0
    inputs, outputs = (dict(np.load(f"ré sultats/{stem}.npz")) for stem in ("inputs", "outputs"))
    np.testing.assert_array_equal(outputs["allow_pickle"], inputs["file"] - inputs["b"])
    assert check("--inputs", "ré sultats/inputs.npz", "--expect", "ré sultats/expected.npz", text=text)[0] == 0
    np.savez("x.npz", X, X)
    status, output = check("--inputs", "x.npz", text=text)
    assert (status, "unknown array 'arr_0'" in output) == (2, True)


@pytest.mark.parametrize(
    ("array", "said"),
    [
        (X.transpose(0, 2, 1), "needs (frames, 2, 3)"),
        (X[0], "needs (frames, 2, 3)"),
        (X[:0], "holds no frame"),
        (X.astype(str), "not real numbers"),
        (X.astype(complex), "not real numbers"),
        (X.astype(ml_dtypes.bfloat16), "not real numbers"),
        (np.where(X == 7, 1e300, X.astype(float)), "frame 1 holds 1e+300"),
    ],
)
def test_an_array_that_could_be_misread_is_refused(check, array, said):
    np.save("x.npy", array)
    status, output = check("--inputs", "x.npy")
    assert status == 2
    assert said in output.splitlines()[-1]


class MakesAFolder:
    def __reduce__(self):
        return Path("unpickled").mkdir, ()


def test_nothing_is_unpickled(check):
    objects = np.array([MakesAFolder()])
    np.save("a.npy", objects)
    np.savez("b.npz", objects)
    Path("c.npy").write_bytes(pickle.dumps(objects))
    for name in ("a.npy", "b.npz", "c.npy"):
        status, output = check("--inputs", name)
        assert (status, "file of numbers" in output) == (2, True)
    assert not Path("unpickled").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_array_file_is_read_or_refused(tmp_path, save):
    save(clean := io.BytesIO(), X)
    rng, refused = np.random.default_rng(0), 0
    for _ in range(500):
        data = bytearray(clean.getvalue())
        data[rng.integers(len(data))] = rng.integers(256)
        (tmp_path / "x").write_bytes(data)
        try:
            read_arrays(tmp_path / "x")
        except BadInput:
            refused += 1
    assert refused > 100


def test_a_terminal_without_accents_still_gets_the_verdict(check, monkeypatch):
    check()
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["verify", "Réseau 1.ONNX", "--target", "cpu"]) == 0
    assert rb"PASSED: R\xe9seau 1" in terminal.buffer.getvalue()


@pytest.mark.parametrize(
    ("text", "said"),
    [('{"a": {"b": 1, "b": 2}}', "'b' appears twice"), ("[" * 100_000, "not valid JSON")],
    ids=["twice", "deep"],
)
def test_json_that_is_ambiguous_or_too_deep(tmp_path, text, said):
    (path := tmp_path / "x.json").write_text(text)
    with pytest.raises(BadInput, match=said):
        read_json(path)
    path.write_text(json.dumps({"é": 1}, ensure_ascii=False), encoding="utf-8-sig")
    assert read_json(path) == {"é": 1}
