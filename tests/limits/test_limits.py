"""Past each limit of docs/settings.md, a refusal comes before the memory is spent."""

import re
import resource
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import accelcheck
from accelcheck import BadInput, Bench
from accelcheck.models.onnx_model import OnnxModel

SPARE_BYTES = 400 << 20


@pytest.fixture(autouse=True)
def little_memory():
    """Less than any of these requests would take."""
    earlier = resource.getrlimit(resource.RLIMIT_AS)
    taken = int(re.search(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_AS, (taken + SPARE_BYTES, earlier[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, earlier)


def parsed(body, shape="1, 65536"):
    header = '<ir_version: 8, opset_import: ["": 13]>'
    return onnx.parser.parse_model(f"{header} g (float[{shape}] x) => (float[1] y) {{ {body} }}")


@pytest.mark.parametrize("name", ["big.onnx", "big.tflite"])
def test_a_model_file(tmp_path, name):
    if name.endswith("tflite"):
        pytest.importorskip("ethosu.vela")
    with (tmp_path / name).open("wb") as file:
        file.truncate((2 << 30) + 1)
    with pytest.raises(BadInput, match="larger than"):
        accelcheck.load(tmp_path / name)


def test_weights_in_external_data(tmp_path):
    proto = parsed("y = Relu(x)")
    weights = proto.graph.initializer.add(name="w", dims=[500_000_001], data_type=onnx.TensorProto.INT8)
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="w.bin")
    (tmp_path / "net.onnx").write_bytes(proto.SerializeToString())
    with (tmp_path / "w.bin").open("wb") as file:
        file.truncate(500_000_001)
    with pytest.raises(BadInput, match="more than 500,000,000 weights"):
        accelcheck.load(tmp_path / "net.onnx")


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>()"


COLUMN = "t = Transpose(x)"
IMAGE = f"{ints('i', 1, 1, 256, 256)} m = Reshape(x, i)"
TOO_LARGE = {
    "Add": f"{COLUMN} y = Add(x, t)",
    "Max": f"{COLUMN} y = Max(x, t)",
    "Where": f"{COLUMN} c = Less(x, x) y = Where(c, t, t)",
    "MatMul": f"{COLUMN} y = MatMul(t, x)",
    "Gemm": "y = Gemm<transA = 1>(x, x)",
    "Gather": "i = Cast<to = 7>(x) y = Gather(x, i)",
    "Concat": f"y = Concat<axis = 1>({', '.join(['x'] * 5000)})",
    "Expand": f"{ints('s', 65536, 1)} y = Expand(x, s)",
    "Tile": f"{ints('s', 65536, 1)} y = Tile(x, s)",
    "Pad": f"{ints('s', 0, 0, 65536, 0)} y = Pad(x, s)",
    "ConstantOfShape": f"{ints('s', 65536, 65536)} y = ConstantOfShape(s)",
    "Range": "a = Constant<value_int = 1>() b = Constant<value_int = 9999999999>() y = Range(a, b, a)",
    "OneHot": f"d = Constant<value_int = 65536>() {ints('v', 0, 1)} y = OneHot(x, d, v)",
    "Resize by scales": 's = Constant<value_floats = [65536.0, 1.0]>() y = Resize(x, "", s)',
    "Resize by sizes": f'{ints("s", 65536, 65536)} y = Resize(x, "", "", s)',
    "Conv": f"{IMAGE} {ints('s', 65536, 1, 1, 1)} w = Reshape(x, s) y = Conv(m, w)",
    "ConvTranspose": f"{IMAGE} y = ConvTranspose<strides = [256, 256]>(m, m)",
}


@pytest.mark.parametrize("body", TOO_LARGE.values(), ids=TOO_LARGE)
def test_one_tensor(body):
    with pytest.raises(BadInput, match="more than 268,435,456 elements"):
        _ = OnnxModel("large", lambda: parsed(body)).graph


def test_an_operator_with_no_rule_of_size_runs_out_of_memory_with_a_message(cli, tmp_path):
    onnx.save(parsed('y = Einsum<equation = "ai,aj->ij">(x, x)'), tmp_path / "net.onnx")
    status, output = cli("verify", tmp_path / "net.onnx", "--target", "pynq")
    assert status == 3
    assert output.startswith("accelcheck: out of memory")


def test_generated_frames(verify):
    status, output = verify("--frames", (1 << 29) + 1)
    assert status == 2
    assert "more than 2,147,483,648 elements" in output


def test_an_array_file_that_claims_more_than_memory_holds(verify):
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i4", "fortran_order": False, "shape": (1 << 40, 4)})
    status, output = verify("--inputs", "x.npy")
    assert status == 2
    assert "unable to read x.npy" in output


def test_an_element_of_a_stream():
    with pytest.raises(BadInput, match="from 1 to 64"):
        accelcheck.load("tfc", input_type="INT65")


def test_a_fifo():
    with pytest.raises(BadInput, match="from 0 to 1,048,576"):
        Bench("pynq").compile("tfc", config={"Defaults": {"depth": (1 << 20) + 1}})


def test_a_matrix(project):
    project.makepyfile(
        test_suite="import accelcheck\n@accelcheck.matrix(a=range(1001), b=range(1000))\ndef test_it(a, b): pass"
    )
    project.runpytest().stdout.fnmatch_lines(["*1,001,000 cases, and the limit is 1,000,000*"])
