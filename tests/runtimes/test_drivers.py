"""What a driver passes to its compiler and back is what the model means, and a refusal is told from a failure."""

import numpy as np
import onnx.parser
import pytest

from accelcheck import BadInput, CompilerFailure, Unsupported
from accelcheck.models.onnx_model import OnnxModel
from runtimes.test_backends import bench
from text_models import noise, written

each_backend = pytest.mark.parametrize("name", ["onnxruntime", "tvm", "iree", "openvino"])
TYPES = ["float16", "bfloat16", "float8e4m3fn", "float8e5m2", "bool", "int8", "uint8", "int16", "uint16", "uint32"]
WIDE_TYPES = ["double", "int64", "uint64"]


def parsed(text, **constants):
    """With its outputs as they are declared."""
    proto = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> g ' + text)
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    return OnnxModel("parsed", lambda: proto)


def transposes(types):
    inputs = ", ".join(f"{kind}[1,2,3] x_{kind}" for kind in types)
    body = "\n".join(f"y_{kind} = Transpose<perm=[0,2,1]>(x_{kind})" for kind in types)
    return written(inputs, body, " ".join(f"y_{kind}" for kind in types))


def outputs_check(name, model, frames=20, **options):
    return bench(name).compile(model).run(frames, **options).checks["outputs"]


@each_backend
def test_every_type_goes_in_and_comes_out(name):
    model = transposes(TYPES if name == "openvino" else TYPES + WIDE_TYPES)
    assert outputs_check(name, model).message.startswith("20 of 20 frames exact")


@each_backend
def test_narrow_floats_and_unsigned_integers_keep_their_meaning(name):
    body = "f = Cast<to=1>(b) \n h = Cast<to=16>(x) \n q = QuantizeLinear(x, scale, zero)"
    model = written("bfloat16[1,8] b, float[1,8] x", body, "f h q", scale=np.float32(1 / 128), zero=np.uint8(128))
    run = bench(name).compile(model).run(8)
    run.assert_matches_golden()
    assert run.outputs["q"].max() > 200


@each_backend
def test_scalars_unused_inputs_and_outputs_that_no_node_computes(name):
    model = parsed(
        """(float[3] unused, float s, float[3] x, float[3] z)
        => (float[3] y, float[2] c, float[3] x, float n, int64[1] shape, float[3] y)
        {d = Dropout(x) \n y = Sub(z, d) \n n = Neg(s) \n shape = Shape(z)}""",
        c=noise(2),
    )
    run = bench(name).compile(model).run(8)
    run.assert_matches_golden()
    assert list(run.outputs) == ["y", "c", "x", "n", "shape"]


@each_backend
def test_names_that_are_no_identifiers(name):
    model = parsed(
        """(float[1,3] "in.1", float[1,3] in_1) => (float[1,3] "out/é:0,b", float[1,3] "0")
        {main = Sub("in.1", in_1) \n "0" = Abs(main) \n "out/é:0,b" = Neg(main)}"""
    )
    assert outputs_check(name, model, 8).status == "passed"


@each_backend
def test_an_old_opset_keeps_its_meaning(name):
    model = written("float[1,2,3] x", "c = Clip<min=-0.5, max=0.25>(x) \n y = Softmax<axis=1>(c)", opset=9)
    assert outputs_check(name, model, 8).status == "passed"


def test_wide_frames_show_that_openvino_holds_int64_in_32_bits():
    model = written("int64[1,4] x", "y = CumSum(x, axis)", axis=np.int64(1))
    assert outputs_check("onnxruntime", model).status == "passed"
    assert "as if held in 32 bits" in outputs_check("openvino", model).message


def test_tvms_wrong_shape_and_lost_nan_are_failures():
    body = "y = ConvTranspose<strides=[2,2], output_shape=[7,7]>(x, w)"
    check = outputs_check("tvm", written("float[1,2,4,4] x", body, w=noise(2, 3, 3, 3)), 2)
    assert "has shape (2, 3, 9, 9), not (2, 3, 7, 7)" in check.message
    run = bench("tvm").compile(written("float[1,3] x", "y = Relu(x)")).run(inputs=np.float32([[np.nan, 2, -2]]))
    assert "got 0, expected nan" in run.checks["outputs"].message


@pytest.mark.parametrize(
    ("name", "inputs", "body", "said"),
    [
        ("onnxruntime", "float[1,3,2] x", "y = RNN<hidden_size=2, layout=1>(x, w, w)", "layout == 1"),
        ("onnxruntime", "int16[1,3] x", "y = Relu(x)", "NOT_IMPLEMENTED"),
        ("openvino", "float8e4m3fnuz[1,3] x", "y = Cast<to=1>(x)", "Unsupported type"),
        ("openvino", "float[1,2,2] x", "y = Det(x)", "No conversion rule"),
        ("tvm", "float[1,2] x", "c = Constant<value_floats=[1.0,2.0]>() \n y = Add(x, c)", "no value in Constant"),
        ("tvm", "float[1,1,4] x", "y, i = MaxPool<kernel_shape=[2]>(x)", "Missing outputs"),
        ("tvm", "float[1,4] x", "y, i = TopK<sorted=0>(x, two)", "sorted must be 1"),
        ("iree", "double[1,3] x", "y = Tanh(x)", "undefined symbol: tanh"),
        ("iree", "double[1,3] x", "y = Erf(x)", "math.erf"),
    ],
)
def test_what_a_compiler_lacks_is_a_refusal(name, inputs, body, said):
    with pytest.raises(Unsupported, match=said):
        bench(name).compile(written(inputs, body, w=noise(1, 2, 2), two=np.int64([2])))


def test_an_operator_of_onnxruntimes_that_a_compiler_lacks_is_a_refusal():
    text = "(uint8[1,8] x) => (uint8[1,8] y) {y = com.microsoft.QLinearSigmoid(x, s, z, s, z)}"
    model = parsed(text, s=np.array(0.01, np.float32), z=np.array(100, np.uint8))
    assert outputs_check("onnxruntime", model).status == "passed"
    with pytest.raises(Unsupported, match="QLinearSigmoid"):
        bench("tvm").compile(model)


def quantized_product(weight_scale):
    body = "y = QLinearMatMul(x, s, z, w, ws, wz, t, z)"
    weights = {"w": (100 * noise(8, 4)).astype(np.int8), "ws": weight_scale, "wz": np.zeros_like(weight_scale, np.int8)}
    return written("int8[1,8] x", body, s=np.float32(0.02), t=np.float32(0.04), z=np.int8(0), **weights)


def test_our_option_does_not_make_onnxruntime_refuse_signed_activations():
    assert outputs_check("onnxruntime", quantized_product(np.float32(0.011))).status == "passed"


@pytest.mark.parametrize(
    "body",
    [
        "d = DequantizeLinear(w, s, wz) \n a = DequantizeLinear(x, s, z) \n m = MatMul(a, d) \n"
        "q = QuantizeLinear(m, t, z) \n b = DequantizeLinear(q, t, z) \n n = MatMul(b, d) \n"
        "y = QuantizeLinear(n, u, z)",
        "q = QLinearMatMul(x, s, z, w, s, wz, t, z) \n y = QLinearMatMul(q, t, z, w, s, wz, u, z)",
    ],
    ids=["qdq", "qoperator"],
)
def test_our_option_holds_for_a_weight_that_is_used_twice(body):
    scales = {"s": np.float32(0.011), "t": np.float32(0.053), "u": np.float32(0.13)}
    model = written(
        "uint8[1,8] x", body, opset=19, w=(127 * noise(8, 8)).astype(np.int8), wz=np.int8(0), z=np.uint8(128), **scales
    )
    assert outputs_check("onnxruntime", model).status == "passed"


def test_openvino_refuses_scales_by_column():
    with pytest.raises(Unsupported, match="Scalar value can't be derived"):
        bench("openvino").compile(quantized_product(np.float32([0.01, 0.02, 0.03, 0.04])))


def test_a_long_refusal_keeps_the_words_that_say_so():
    body = 'y = GRU<hidden_size=1, activations=["Softsign", "Softsign"], direction="reverse">(x, w, w)'
    with pytest.raises(Unsupported, match=r"^\S+ error: failed to legalize .*onnx\.GRU.* \.\.\.$"):
        bench("iree").compile(written("float[2,1,1] x", body, w=noise(1, 3, 1)))


def test_a_crash_on_an_operator_that_a_compiler_claims_is_a_failure():
    model = written("float[1,1,2,2] x", "y = Upsample(x, scales)", opset=9, scales=np.float32([1, 1, 2, 2]))
    with pytest.raises(CompilerFailure, match="tvm raised TypeError"):
        bench("tvm").compile(model)


def test_a_compiler_is_not_blamed_for_a_type_that_the_opset_forbids():
    with pytest.raises(BadInput, match=r"not valid ONNX: .*Celu.*float16"):
        bench().compile(written("float16[1,3] x", "y = Celu(x)"))
