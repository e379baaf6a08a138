"""Models and test data as exporters write them, and files that are not what they should be."""

import numpy as np
import onnx
import onnx.parser
import pytest

import accelcheck
from accelcheck import BadInput, Unsupported
from accelcheck.ir.frames import as_frames
from accelcheck.models.lowering import standard_model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.operators import dense, elementwise

X = np.arange(-8, 24, dtype=np.float32).reshape(2, 16)


def parsed(text, opset=13):
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "mine": 1]> {text}')
    return OnnxModel("parsed", lambda: proto)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "modèle 1" / "net.onnx"
    path.parent.mkdir()
    onnx.save(dense().proto, path)
    return path


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: b"", "not an ONNX model"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-6], "cut short"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "not an ONNX model"),
    ],
)
def test_a_damaged_file_is_named(saved, damage, said):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(BadInput, match=f"net.onnx.*{said}"):
        accelcheck.load(saved)


def test_random_damage_gives_a_model_or_a_clear_error(saved):
    onnx.save(dense(inputs=2, outputs=2, bias="bias_add", dtype="int8").proto, saved)
    clean, rng, refused = saved.read_bytes(), np.random.default_rng(0), 0
    for _ in range(400):
        data = bytearray(clean)
        data[rng.integers(len(data))] = rng.integers(256)
        saved.write_bytes(data)
        try:
            accelcheck.load(saved)
        except BadInput:
            refused += 1
    assert refused > 100


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "none.onnx", tmp_path):
        with pytest.raises(BadInput, match="unable to read"):
            accelcheck.load(path)


def with_external_data(path, location):
    proto = onnx.load_from_string(dense().proto.SerializeToString())
    onnx.save(proto, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    proto = onnx.load(path, load_external_data=False)
    for entry in (
        each for tensor in proto.graph.initializer for each in tensor.external_data if each.key == "location"
    ):
        entry.value = location
    path.write_bytes(proto.SerializeToString())


def test_external_data_is_found_beside_the_model(saved):
    with_external_data(saved, "weights.bin")
    np.testing.assert_array_equal(accelcheck.load(saved).golden(X), dense().golden(X))


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "missing", "short"])
def test_external_data_must_be_whole_and_inside_the_models_folder(saved, way):
    inside, outside = saved.with_name("weights.bin"), saved.parent.with_name("weights.bin")
    with_external_data(saved, {"parent": "../weights.bin", "absolute": str(outside)}.get(way, "weights.bin"))
    inside.rename(outside)
    if way == "link":
        inside.symlink_to(outside)
    if way == "short":
        inside.write_bytes(outside.read_bytes()[:40])
    with pytest.raises(BadInput, match="external data"):
        accelcheck.load(saved)


@pytest.mark.parametrize("batch", ["N", "1", "4"])
def test_any_batch_size_takes_any_number_of_frames(batch):
    model = parsed(
        f"""g (float[{batch}, 4, 4] x) => (float[{batch}, 16] y)
        <int64 zero = {{0}}, int64[1] rest = {{-1}}, int64[1] axes = {{0}}> {{
            shape = Shape(x)
            rows = Gather(shape, zero)
            listed = Unsqueeze(rows, axes)
            flat = Concat<axis = 0>(listed, rest)
            viewed = Reshape(x, flat)
            y = Relu(viewed) }}"""
    )
    np.testing.assert_array_equal(model.golden(X), np.maximum(X, 0))


def test_a_model_that_mixes_its_batch_takes_whole_batches_as_frames():
    model = parsed("g (float[2, 16] x) => (float[2, 16] y) { y = Softmax<axis = 0>(x) }")
    assert model.inputs[0].frame_shape == (2, 16)
    np.testing.assert_allclose(model.golden(X[None]).sum(1), 1, rtol=1e-6)


def test_old_opsets_keep_their_meaning():
    ones = np.ones((1, 2, 2))
    for opset, share in ((11, 0.25), (13, 0.5)):
        model = parsed("g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax<axis = 1>(x) }", opset)
        assert np.all(model.golden(ones) == share)
    text = """g (float[1, 2, 2] x, float[2] b) => (float[1, 2, 2] y) <float[2] b = {1, 9}> {
        added = Add<broadcast = 1, axis = 1>(x, b)
        y = Clip<min = 0.0, max = 6.0>(added) }"""
    assert parsed(text, opset=6).golden(ones).tolist() == [[[2, 2], [6, 6]]]


def test_nodes_out_of_order_and_local_functions():
    model = parsed(
        """g (float[1, 16] x) => (float[1, 16] y) { y = mine.Twice(r)  r = Relu(x) }
        <domain: "mine", opset_import: ["": 13]> Twice (a) => (b) { b = Add(a, a) }"""
    )
    np.testing.assert_array_equal(model.golden(X), np.maximum(X, 0) * 2)
    onnx.checker.check_model(standard_model(model), full_check=True)


@pytest.mark.parametrize(
    ("inputs", "body", "kind", "said"),
    [
        ("float[1, 99999, 99999] x", "y = Relu(x)", BadInput, "more than"),
        ("float[1, 4] x", "y = Add(x, z)", BadInput, "nothing computes"),
        ("float[1, 4] x", "z = Relu(x)", BadInput, "nothing computes the output"),
        ("float[1, 4] x", "y = Add(x, z) z = Relu(y)", BadInput, "cycle"),
        ("float[1, 4] x", "y = MatMul(x, x)", BadInput, "MatMul.*cannot be evaluated"),
        ("float[1, 4] x", "y = mine.Secret(x)", Unsupported, "Secret"),
        ("float[1, 4] x", "y = RandomNormalLike(x)", Unsupported, "random"),
        ("float[1, 4] x", "y = NonZero(x)", Unsupported, "depends on the input's values"),
        ("float[1, 4] x", "s = Constant<value_ints = [999999, 999999]>() y = Tile(x, s)", BadInput, "more than"),
        ("float[1, 1, 4] x", "y = MaxPool<kernel_shape = [1], pads = [0, 9999999999]>(x)", BadInput, "more than"),
    ],
)
def test_a_model_that_cannot_be_checked_says_why(inputs, body, kind, said):
    with pytest.raises(kind, match=said):
        _ = parsed(f"g ({inputs}) => (float[1, 4] y) {{ {body} }}").graph


def save_tensor(path, array):
    onnx.save_tensor(onnx.numpy_helper.from_array(array), path, format="protobuf")


def test_onnx_test_data(tmp_path):
    save_tensor(tmp_path / "X.PB", X)
    np.testing.assert_array_equal(as_frames(tmp_path / "X.PB", dense().inputs, "the inputs")["input"], X)
    model = elementwise(op="sub", size=4, channels=1)
    for index, array in enumerate((X, X * 3)):
        save_tensor(tmp_path / f"input_{index}.pb", array)
    np.testing.assert_array_equal(model.golden(tmp_path).reshape(2, 16), X * -2)


@pytest.mark.parametrize("data", [b"", b"hello, world", onnx.numpy_helper.from_array(X).SerializeToString()[:-9]])
def test_damaged_test_data(tmp_path, data):
    (tmp_path / "x.pb").write_bytes(data)
    with pytest.raises(BadInput, match=r"x\.pb: it is not a whole ONNX tensor"):
        dense().golden(tmp_path / "x.pb")
