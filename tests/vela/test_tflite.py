"""TFLite files, the writer, and the litert backend."""

import random
import subprocess
import sys

import numpy as np
import pytest

from accelcheck import BadInput, Bench, CheckFailed, Unsupported, load
from accelcheck.operators import conv2d, dense, elementwise, pool2d
from accelcheck_tflite.model import TfliteModel
from accelcheck_tflite.runtime import schema
from accelcheck_vela.tflite.operators import as_tflite, channels_last
from accelcheck_vela.tflite.writer import Writer, pack
from accelcheck_vela.tflite.zoo import built_in, random_network

needs_litert = pytest.mark.usefixtures("litert")


def sum_and_difference(names=("a", "b")):
    writer = Writer()
    inputs = [writer.input(name, (1, 3), np.int8, scale=1.0) for name in names]
    outputs = [writer.tensor(name, (1, 3), np.int8, scale=1.0) for name in ("sum", "difference")]
    writer.operator("ADD", inputs, outputs[0], "AddOptions")
    writer.operator("SUB", inputs, outputs[1], "SubOptions")
    return writer.finish(outputs)


def saved(tmp_path, content, name="model.tflite"):
    (tmp_path / name).write_bytes(content)
    return tmp_path / name


@needs_litert
@pytest.mark.parametrize("name", ["model.tflite", "MODEL.TFLITE", "model.lite"])
def test_several_inputs_and_outputs(tmp_path, name):
    model = load(saved(tmp_path, sum_and_difference(), name))
    outputs = model.golden({"a": [[1, 100, -100], [0, 0, 0]], "b": [[2, 100, 100], [5, 6, 7]]})
    assert outputs["sum"].tolist() == [[3, 127, 0], [5, 6, 7]]
    assert outputs["difference"].tolist() == [[-1, 0, -128], [-5, -6, -7]]


@needs_litert
def test_inputs_of_one_name_stay_apart(tmp_path):
    assert [port.name for port in load(saved(tmp_path, sum_and_difference("xx"))).inputs] == ["x:0", "x:1"]


@needs_litert
def test_golden_is_the_reference_kernels(kws):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    model = load(kws)
    (frames,) = model.stimulus(20, np.random.default_rng(0)).values()
    assert (frames.shape, frames.min(), frames.max()) == ((20, 49, 10, 1), -128, 127)
    interpreter = Interpreter(str(kws), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    for frame, golden in zip(frames, model.golden(frames), strict=True):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], frame[None])
        interpreter.invoke()
        assert np.array_equal(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0], golden)


def running_sum():
    writer = Writer()
    x, state = writer.input("x", (1, 1), np.float32), writer.tensor("state", (1, 1), np.float32)
    one, zero = (writer.constant(f"c{each.size}{each.ndim}", each) for each in (np.ones((1, 1), "f"), np.zeros(1, "f")))
    y = writer.operator("RNN", [x, one, one, zero, state], writer.tensor("y", (1, 1), np.float32), "RNNOptions")
    tree = schema().ModelT.InitFromPackedBuf(writer.finish([y]), 0)
    tree.subgraphs[0].tensors[state].isVariable = True
    return pack(tree)


@needs_litert
def test_state_carries_from_frame_to_frame_and_not_from_run_to_run(monkeypatch):
    model = TfliteModel("running-sum", running_sum)
    assert model.golden([[1], [2], [3]]).ravel().tolist() == [1, 3, 6]
    monkeypatch.setattr("accelcheck_tflite.model._ELEMENTS_A_CALL", 2)
    assert model.golden([[1], [2], [3]]).ravel().tolist() == [1, 3, 6]


@needs_litert
@pytest.mark.parametrize("damage", ["absent", "folder", "empty", "text", "header", "half", "huge"])
def test_an_unreadable_model(cli, tmp_path, damage):
    path, whole = tmp_path / "model.tflite", built_in("ds-cnn").content
    writer = Writer()
    contents = {"empty": b"", "text": b"version https://git-lfs", "header": whole[:8], "half": whole[: len(whole) // 2]}
    contents["huge"] = writer.finish([writer.input("x", (1 << 15, 1 << 15), np.int8)])
    if damage in contents:
        path.write_bytes(contents[damage])
    elif damage == "folder":
        path.mkdir()
    status, text = cli("verify", path, "--target", "ethos-u55-256")
    assert (status, f"unable to read {path}" in text) == (2, True)


def fuzz(tmp_path, whole, seed, count):
    dice, refused = random.Random(seed), 0
    for _ in range(count):
        data = bytearray(whole)
        data[dice.randrange(len(data))] = dice.choice([0, 255, dice.randrange(256)])
        try:
            model = load(saved(tmp_path, data))
            assert model.inputs
        except BadInput:
            refused += 1
    return refused


@needs_litert
def test_any_damage_is_read_or_refused(tmp_path):
    assert 0 < fuzz(tmp_path, sum_and_difference(), 0, 300) < 300


@needs_litert
def test_a_model_that_litert_cannot_run(cli, tmp_path):
    writer = Writer()
    x, y = writer.input("x", (1, 4), np.int8, scale=1.0), writer.tensor("y", (1, 4), np.int8, scale=1.0)
    path = saved(tmp_path, writer.finish([writer.operator("LOGISTIC", [x], y)]))
    status, text = cli("verify", path, "--target", "cpu", "--backend", "litert")
    assert (status, "does not run in LiteRT's reference kernels" in text) == (2, True)


FORMS = [
    (
        conv2d,
        {"size": (7, 9), "filters": 6, "kernel": (2, 3), "pads": (0, 1, 2, 0), "stride": (2, 1), "bias": "add_3d"},
    ),
    (conv2d, {"pads": "same_upper", "dilation": 2, "groups": "depthwise", "filters": 8, "bias": "bias_add"}),
    (conv2d, {"groups": 2, "batch": 2, "bias": "add_height", "activation": "relu"}),
    (conv2d, {"bias": "add_width", "bias_from": "expression", "activation": "sigmoid"}),
    (dense, {"batch": 3, "bias": "bias_add", "activation": "relu"}),
    (dense, {"bias": "add_scalar"}),
    (pool2d, {"kernel": 3, "pads": 1, "stride": 2}),
    (pool2d, {"pool": "average", "kernel": 3, "pads": "same_upper"}),
    (pool2d, {"pool": "average", "kernel": 3, "pads": 1, "count_include_pad": True}),
    *((elementwise, {"op": op, "broadcast": "channel", "operand_from": "constant"}) for op in ("sub", "mul", "max")),
    (elementwise, {"op": "min", "broadcast": "width", "operand_from": "constant", "activation": "relu"}),
    (elementwise, {"op": "tanh"}),
]


@needs_litert
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("int8", 0.05), ("int16", 0.03)])
@pytest.mark.parametrize(("builder", "arguments"), FORMS)
def test_the_tflite_form_computes_the_builders_function(builder, arguments, dtype, error):
    """Within the error of 8-bit weights and of the quantizers that TFLite adds. A wrong axis or pad is far outside."""
    model = builder(**arguments, dtype=dtype, zero_point=-3 * (dtype == "int8"))
    written, shape = as_tflite(model), model.operator.input_shape
    (source,), (result,) = written.graphs[0].inputs, written.graphs[0].outputs
    real = np.random.default_rng(0).uniform(-0.7, 0.7, shape).astype(np.float32)
    codes = written.golden(source.quantize(channels_last(real, len(shape)))[None])
    expected = model.golden(real.reshape(-1, *model.inputs[0].frame_shape)).reshape(model.operator.output_shape)
    assert result.dtype == dtype
    np.testing.assert_allclose(
        result.dequantize(codes.reshape(result.shape)), channels_last(expected, len(shape)), atol=error
    )


@needs_litert
@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (conv2d(dtype="int4"), "no 4-bit"),
        (conv2d(dtype="int16", zero_point=1), "no zero point"),
        (pool2d(dilation=2), "no dilation"),
        (pool2d(size=5, stride=2, ceil_mode=True), "no ceil_mode"),
        (pool2d(pool="average", pads=1), "only the padding of SAME"),
    ],
)
def test_what_tflite_cannot_say(model, reason):
    with pytest.raises(Unsupported, match=reason):
        as_tflite(model)


@needs_litert
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_random_networks_are_valid_and_repeatable(dtype):
    for seed in range(12):
        model = random_network(seed, dtype)
        assert model.content == random_network(seed, dtype).content
        outputs = model.evaluate(model.stimulus(1, np.random.default_rng(seed)))
        assert [each.shape[1:] for each in outputs.values()] == [port.frame_shape for port in model.outputs]


@needs_litert
@pytest.mark.parametrize(
    "model",
    [
        conv2d(dtype="int8", zero_point=-3, pads=(0, 1, 2, 0), bias="add_4d", batch=2),
        conv2d(groups="depthwise", weights_from="input", bias="add_width", bias_from="input"),
        dense(weights_from="input", batch=3),
        elementwise(op="sub", broadcast="width"),
    ],
    ids=str,
)
def test_litert_matches_the_builders_own_golden_model(model):
    Bench("cpu", "litert").compile(model).run(5).assert_matches_golden()


@needs_litert
def test_litert_runs_xnnpack_and_names_the_layer_that_differs(kws, corpus):
    build = Bench("cpu", "litert").compile(kws)
    build.assert_offloaded("CONV_2D", "FULLY_CONNECTED")
    build.assert_not_offloaded("SOFTMAX")
    with pytest.raises(CheckFailed, match=r"First wrong layer: \w*CONV_2D .* by up to 1\."):
        build.run(30).assert_matches_golden()


@needs_litert
def test_float_outputs_get_a_bound_from_the_size_of_the_sums():
    build = Bench("cpu", "litert").compile(as_tflite(conv2d(channels=32)))
    run = build.run(4)
    run.assert_matches_golden()
    with pytest.raises(CheckFailed, match="would have passed"):
        build.run(inputs=run.inputs, device_outputs=run.expected["output"] + 1e-3).assert_matches_golden()


def test_without_the_packages_the_message_says_what_to_install():
    script = "import sys; sys.modules['ai_edge_litert'] = None; import accelcheck; accelcheck.load('ds-cnn').inputs"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "MissingTool: TFLite models need ai-edge-litert. Run: pip install" in ended.stderr
