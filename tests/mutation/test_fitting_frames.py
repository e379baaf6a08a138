"""Generated indices and arguments keep to what a model's operators can take."""

import ml_dtypes
import numpy as np
import pytest

import accelcheck
from accelcheck.golden.undefined import undefined_elements
from accelcheck.stimulus.magnitudes import large_places
from generated_frames import generated, inner
from text_models import noise, written

i64 = np.int64


@pytest.mark.parametrize(
    ("inputs", "body", "last"),
    [
        ("int64[1,4] x", "y = Gather(table, x)", 9),
        ("int32[1,4] x", "y = Gather<axis=1>(table, x)", 2),
        ("uint8[10,2] x", "y = GatherElements<axis=1>(table, x)", 2),
        ("int64[5,2] x", "y = GatherND(table, x)", [9, 2]),
        ("int64[2,5] x", "t = Transpose(x) \n y = GatherND(table, t)", [[9], [2]]),
        ("int64[1,2] x", "a, b = Split<axis=1>(x, ones) \n p = Gather(table, a) \n y = Gather<axis=2>(p, b)", [9, 2]),
        ("int64[2,3] x, float[2,3] u", "y = ScatterElements(table, x, u)", 9),
        ("int64[2,1] x, float[2,3] u", "y = ScatterND(table, x, u)", 9),
        ("int64[1,4] x", "y = OneHot(x, seven, pair)", 6),
        ("int64[1,1,3] x, float[1,1,3] u", "y = MaxUnpool<kernel_shape=[2], strides=[2]>(u, x)", 5),
        ("uint8[1,4] x, uint8[1,4] v", 'y = BitShift<direction="LEFT">(v, x)', 7),
    ],
)
def test_indices_cover_their_range_and_never_leave_it(inputs, body, last):
    model = written(inputs, body, table=noise(10, 3), seven=i64(7), ones=i64([1, 1]), pair=np.float32([0, 1]))
    frames = generated(model, large=False)
    assert (frames["x"].min(0) == 0).all()
    assert (frames["x"].max(0) == last).all()
    model.evaluate(generated(model))


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("int32[1,4] x", "c = Cast<to=7>(x) \n i = Sub(c, far)"),
        ("int64[1,4] x", "f = Flatten(x) \n i = Sub(far, f)"),
        ("float[1,4] x", "i = Cast<to=7>(x)"),
        ("float[1,4] x", "m = Mul(x, gain) \n f = Floor(m) \n i = Cast<to=7>(f)"),
    ],
)
def test_indices_are_traced_through_casts_views_and_offsets(inputs, body):
    model = written(inputs, body + "\n y = Gather(table, i)", table=noise(10, 3), far=i64(6), gain=np.float32(50))
    assert np.unique(inner(model, generated(model, large=False), "i")).tolist() == list(range(10))


@pytest.mark.parametrize(
    ("body", "opset", "least"),
    [
        ("i = Flatten(x) \n y = Gather(table, i)", 21, -10),
        ("i = Sub(far, x) \n y = Gather(table, i)", 21, -10),
        ("i = Flatten(x) \n a = Gather(table, i) \n y = Gather<axis=2>(a, i)", 21, -3),
        ("i = Flatten(x) \n y = OneHot(i, far, pair)", 21, -6),
        ("i = Flatten(x) \n y = Gather(table, i)", 10, 0),
    ],
)
def test_some_indices_count_from_the_end_where_the_opset_allows(body, opset, least):
    model = written("int64[1,20] x", body, opset=opset, table=noise(10, 3), far=i64(6), pair=np.float32([0, 1]))
    indices = inner(model, generated(model), "i")
    assert indices.min() == least
    assert np.delete(indices, large_places(100), 0).min() == 0


@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_some_labels_are_the_one_that_a_loss_ignores(reduction):
    body = f'y = SoftmaxCrossEntropyLoss<ignore_index=-100, reduction="{reduction}">(x, n)'
    model = written("float[1,3,5] x, int64[1,5] n", body)
    frames = generated(model, 20)
    assert np.unique(frames["n"]).tolist() == [-100, 0, 1, 2]
    assert np.isfinite(model.evaluate(frames)["y"]).all()


@pytest.mark.parametrize("kind", ["float", "float16"])
@pytest.mark.parametrize("before", ["t = Neg(x)", "t = Mul(x, four)", "t = Sub(x, four)"])
def test_round_meets_ties_of_both_signs_beside_odd_and_even_numbers(kind, before):
    model = written(f"{kind}[1,12] x", before + "\n y = Round(t)", four=np.array(4, "f4" if kind == "float" else "f2"))
    assert {-1.5, -0.5, 0.5, 1.5} <= set(inner(model, generated(model), "t").flat)


def test_an_index_behind_other_operators_is_found_by_trial():
    model = written("int64[1,4] x", "i = CumSum(x, one) \n y = Gather(table, i)", table=noise(20, 3), one=i64(1))
    outputs = model.evaluate(generated(model))["y"]
    assert len(np.unique(outputs, axis=0)) > 40


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("y = CumSum(x, n)", range(-2, 2)),
        ("y = Trilu(x, n)", range(-2, 4)),
        (
            "y = Loop<body = b (int64 i, bool c, float[2,3] v) => (bool d, float[2,3] w)"
            " {d = Identity(c) \n w = Add(v, x)}>(n, yes, x)",
            range(9),
        ),
    ],
    ids=["axis", "diagonal", "trips"],
)
def test_settings_that_are_inputs_stay_small(body, values):
    model = written("float[2,3] x, int64 n", body, yes=np.True_)
    assert np.unique(generated(model)["n"]).tolist() == list(values)


def test_a_trip_count_behind_other_operators_gets_no_wide_frames():
    loop = "Loop<body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w) {d = Identity(c) \n w = Neg(v)}>"
    model = written("float[3] x, int64 n", f"m = Abs(n) \n y = {loop}(m, yes, x)", yes=np.True_)
    assert np.abs(generated(model, 20)["n"]).max() <= 128


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[3,4] r, int64[3] n", "y = RoiAlign<spatial_scale=0.5>(x, r, n)"),
        ("float[3,5] r", "y = MaxRoiPool<pooled_shape=[2,2], spatial_scale=0.5>(x, r)"),
    ],
)
def test_regions_lie_in_the_image_and_are_not_inside_out(inputs, body):
    model = written(f"float[2,1,5,9] x, {inputs}", body)
    frames = generated(model, 30)
    starts, ends = frames["r"][..., -4:-2], frames["r"][..., -2:]
    assert ((starts >= 0) & (starts < ends) & (ends <= [16, 8])).all()
    assert ends.max() > 15
    assert np.unique(frames.get("n", frames["r"][..., 0]).astype(int)).tolist() == [0, 1]


def test_sequence_lengths():
    body = 'y = GRU<hidden_size=3>(x, w, r, "", n)'
    model = written("float[4,2,2] x, int32[2] n", body, w=noise(1, 9, 2), r=noise(1, 9, 3))
    assert np.unique(generated(model, 30)["n"]).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "body",
    [
        "s = Sigmoid(t) \n y = Log(s)",
        "s = Softmax(t) \n y = Log(s)",
        "s = Exp(t) \n y = Reciprocal(s)",
        "s = Tanh(t) \n y = Atanh(s)",
        "s = Softplus(t) \n y = Div(x, s)",
        "s = Softmax(t) \n d = Sub(one, s) \n y = Log(d)",
        "s = Sigmoid(t) \n d = Sub(one, s) \n m = Mul(s, d) \n y = Log(m)",
    ],
)
@pytest.mark.parametrize("gain", [1, 60])
def test_nothing_saturates_before_a_pole(body, gain):
    pytest.importorskip("onnxruntime")
    model = written("float[1,8] x", "t = Mul(x, gain) \n" + body, gain=np.float32(gain), one=np.float32(1))
    result = accelcheck.Bench("cpu").compile(model).run(100)
    assert result.checks["outputs"].status == "passed"
    assert np.isfinite(result.outputs["y"]).all()
    assert np.abs(inner(model, result.inputs, "t")).max() > 2


def test_with_no_pole_after_it_a_sigmoid_saturates():
    assert np.abs(generated(written("float[1,8] x", "y = Sigmoid(x)"))["x"]).max() > 200


@pytest.mark.parametrize("kind", ["float", "float16"])
@pytest.mark.parametrize(
    "body",
    [
        *(f"y = {op}(x)" for op in ("Log", "Sqrt", "Asin", "Acos", "Acosh", "Atanh", "Reciprocal")),
        "y = Pow(x, half)",
        "y = Pow(x, z)",
        "y = Div(z, x)",
        "y = Mod<fmod=1>(z, x)",
        "s = Sub(x, big) \n y = Log(s)",
        "m = Mul(x, big) \n y = Exp(m)",
        "l = Log(x) \n y = MatMul(l, w)",
        "m = MatMul(x, w) \n y = Log(m)",
        "m = MatMul(x, w) \n r = Relu(m) \n y = Reciprocal(r)",
        "m = MatMul(x, w) \n t = Tanh(m) \n n = MatMul(t, w) \n y = Asin(n)",
        "m = MatMul(x, w) \n y = Acosh(m)",
        "n = ReduceL2(x) \n y = Div(x, n)",
    ],
)
def test_arguments_stay_inside_each_domain(kind, body):
    dtype = np.float32 if kind == "float" else np.float16
    constants = {"half": dtype(0.5), "big": dtype(200), "w": noise(12, 12).astype(dtype)}
    model = written(f"{kind}[1,12] x, {kind}[1,12] z", body, **constants)
    outputs = model.evaluate(generated(model, 40))["y"]
    assert np.isfinite(outputs).all()
    assert len(np.unique(outputs, axis=0)) > 25


@pytest.mark.parametrize(
    ("kind", "test"),
    [
        ("float", "IsNaN(t)"),
        ("float16", "IsInf<detect_positive=0>(t)"),
        ("bfloat16", "IsNaN(t)"),
        ("float", "Equal(t, odd)"),
        ("int64", "Equal(token, t)"),
    ],
)
def test_what_a_model_tests_for_is_there_to_find(kind, test):
    body = f"t = Transpose<perm=[0,2,1]>(x) \n c = {test} \n y = Where(c, z, t)"
    model = written(f"{kind}[1,3,4] x, {kind}[1,4,3] z", body, odd=np.float32(0.37), token=i64(2**60 + 1))
    frames = generated(model, 20)
    assert 0.01 < inner(model, frames, "c").mean() < 0.2
    assert np.isfinite(inner(model, frames, "y")).any((1, 2)).all()


@pytest.mark.parametrize(
    ("inputs", "body"), [("float[8] x", "y = IsInf<detect_positive=0>(x)"), ("int64[1,300] x", "y = Equal(x, each)")]
)
def test_it_is_found_in_frames_of_one_element_and_in_its_own_place(inputs, body):
    model = written(inputs, body, each=1000 + np.arange(300))
    assert model.evaluate(generated(model, 20))["y"].mean() >= 1 / 20


def test_no_nan_is_planted_where_it_would_reach_an_output():
    model = written("float[1,12] x", "c = IsNaN(x) \n y = MatMul(x, w)", "c y", w=noise(12, 4))
    assert np.isfinite(generated(model)["x"]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("codes", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_a_quantizer_that_does_not_saturate_is_kept_from_overflowing(dtype, codes):
    body = "q = QuantizeLinear<saturate=0>(x, one, zero) \n y = DequantizeLinear(q, one, zero)"
    kind = "float" if dtype is np.float32 else "float16"
    model = written(f"{kind}[1,4] x", body, one=dtype(1), zero=np.zeros((), codes))
    outputs = inner(model, generated(model, 20), "y")
    assert np.isfinite(outputs).all()
    assert len(np.unique(outputs)) > 20


def test_a_model_that_guards_its_own_logarithm_gets_both_signs():
    model = written("float[1,8] x", "l = Log(x) \n c = Greater(x, zero) \n y = Where(c, l, x)", zero=np.float32(0))
    assert 0.4 < (generated(model)["x"] < 0).mean() < 0.6


@pytest.mark.parametrize("kind", ["int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("op", ["Add", "Mul", "Div", "Mod"])
def test_integer_frames_are_defined(kind, op):
    model = written(f"{kind}[1,300] a, {kind}[1,300] b", f"y = {op}(a, b)")
    frames = generated(model, 30)
    assert undefined_elements(model.graph, frames, ["y"]) == {}
    assert len(np.unique(model.evaluate(frames)["y"], axis=0)) > 20
