"""What the specification leaves open is not judged, and all else is."""

import numpy as np
import pytest

import accelcheck
from accelcheck import Artifact, Backend, Bench
from accelcheck.golden import operators
from accelcheck.golden.undefined import undefined_elements
from text_models import noise, written

NAN, LEAST = np.nan, np.iinfo(np.int32).min
CONSTANTS = {"one": np.float32(1), "k": np.int64([2]), "zero": np.int8(0), "table": noise(4, 1), "last": np.int64([1])}


def undefined(kind, body, *rows, opset=21):
    """For one frame, whose inputs are a, b and so on."""
    names = "abc"[: len(rows)]
    inputs = ", ".join(f"{kind}[1,{len(row)}] {name}" for name, row in zip(names, rows, strict=True))
    model = written(inputs, body, opset=opset, **CONSTANTS)
    frames = {port.name: np.array([row], port.dtype) for port, row in zip(model.inputs, rows, strict=True)}
    masks = undefined_elements(model.graph, frames, ["y"])
    return masks["y"].ravel().astype(int).tolist() if masks else None


@pytest.mark.parametrize(
    ("kind", "body", "rows", "expected"),
    [
        ("float", "y = Cast<to=3>(a)", [[127.9, 128, -128.9, -129, NAN, np.inf]], [0, 1, 0, 1, 1, 1]),
        ("float", "y = Cast<to=2>(a)", [[-0.9, -1, 255]], [0, 1, 0]),
        ("float", "y = Cast<to=7>(a)", [[2.0**63, -(2.0**63)]], [1, 0]),
        ("int32", "y = Div(a, b)", [[1, LEAST, LEAST, 5], [0, -1, 1, -1]], [1, 1, 0, 0]),
        ("uint8", "y = Mod(a, b)", [[1, 2], [0, 255]], [1, 0]),
        ("uint8", 'y = BitShift<direction="LEFT">(a, b)', [[255, 1], [7, 8]], [0, 1]),
        ("int8", "y = Add(a, b)", [[127, 127, -128], [0, 1, -1]], [0, 1, 1]),
        ("int64", "y = Sub(a, b)", [[-(2**63), -(2**63), 2**63 - 1], [0, 1, 2**63 - 2]], [0, 1, 0]),
        ("int32", "y = Abs(a)", [[LEAST, LEAST + 1]], [1, 0]),
        ("int32", "y = Pow(a, b)", [[2, 2, -2], [30, 31, 31]], [0, 1, 0]),
        ("int32", "y = ReduceMean(a, last)", [[2**30, 2**30]], [1]),
        ("float", "y = QuantizeLinear(a, one, zero)", [[NAN, np.inf, 3]], [1, 0, 0]),
        ("float", "y = Max(a, b)", [[NAN, 1, 2], [1, NAN, 3]], [1, 1, 0]),
        ("float", "y = Clip(a, one)", [[NAN, 1]], [1, 0]),
        ("float", "y = ArgMax<axis=1>(a)", [[1, NAN, 3]], [1]),
        ("float", "y = ReduceMin(a, last)", [[1, NAN, 3]], [1]),
        ("float", "v, y = TopK(a, k)", [[1, NAN, 3]], [1, 1]),
        ("float", "u = Unsqueeze(a, last) \n y = MaxPool<kernel_shape=[2]>(u)", [[1, NAN, 3, 4]], [1, 1, 0]),
        ("float", "l = Log(a) \n y = Sign(l)", [[-1, 2]], [1, 0]),
        ("int64", "y = ScatterElements<axis=1>(a, b, c)", [[0, 0, 0], [0, -3, 1, 1], [5, 6, 7, 7]], [1, 0, 0]),
    ],
)
def test_each_kind_of_gap(kind, body, rows, expected):
    assert undefined(kind, body, *rows) == expected


@pytest.mark.parametrize(
    ("kind", "body", "rows"),
    [
        ("float", "y = Relu(a)", [[NAN, 1]]),
        ("float", "y = Div(a, b)", [[1, 0], [0, 0]]),
        ("float", "y = Cast<to=9>(a)", [[NAN, 0]]),
        ("float", "y = Cast<to=10>(a)", [[1e9, NAN]]),
        ("float", "y = Max(a, b)", [[np.inf, 1], [1, -np.inf]]),
        ("int32", "y = Cast<to=3>(a)", [[200, LEAST]]),
        ("int64", 'y = ScatterElements<axis=1, reduction="add">(a, b, c)', [[0, 0], [1, 1], [5, 6]]),
    ],
)
def test_what_is_defined_stays_judged(kind, body, rows):
    assert undefined(kind, body, *rows) is None


def test_a_place_that_is_unpooled_twice():
    model = written("float[1,1,2] a, int64[1,1,2] b", "y = MaxUnpool<kernel_shape=[2], strides=[2]>(a, b)")
    frames = {"a": noise(2, 1, 2), "b": np.int64([[[1, 1]], [[1, 2]]])}
    frames = {port.name: frames[port.name].reshape(2, *port.frame_shape) for port in model.inputs}
    assert np.flatnonzero(undefined_elements(model.graph, frames, ["y"])["y"]).tolist() == [1]


def test_later_opsets_define_long_shifts():
    assert undefined("uint8", 'y = BitShift<direction="LEFT">(a, b)', [1], [8], opset=28) is None


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("y = CumSum(q, axis)", [0, 1, 1]),
        ("y = Gather(table, q)", [0, 1, 0]),
        ("y = Greater(q, a)", [0, 1, 0]),
        ("y = Mul(q, b)", None),
        ("c = Cast<to=9>(b) \n y = Where(c, q, a)", None),
    ],
)
def test_only_what_depends_on_a_gap_is_undefined(after, expected):
    body = "axis = Constant<value_int=1>() \n q = Div(a, b) \n" + after
    assert undefined("int32", body, [2, 3, 1], [1, 0, 1]) == expected


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("y = Equal(i, three)", [0, 1]),
        ("m = Mod(i, three) \n y = Equal(m, two)", [0, 1]),
        ("y = Gather(rare, i)", [0, 1]),
        ("y = GatherND(rare, i)", [0, 1]),
        ("y = GatherElements<axis=2>(x, i)", [0, 1]),
        ("y = OneHot(i, six, pair)", [0] * 6 + [1] * 6),
        ("f = Cast<to=1>(i) \n y = ScatterElements<axis=2>(x, i, f)", [0] * 6 + [1] * 6),
        ("c = Concat<axis=2>(i, i) \n y = MatMul(c, opposite)", [0, 1]),
        ("c = Concat<axis=2>(i, i) \n y = ArgMin<axis=2>(c)", [0, 1]),
        ("f = Cast<to=1>(i) \n s = Softmax<axis=1>(f) \n y = Equal(s, f)", [1, 1]),
        ("f = Cast<to=1>(i) \n y, s, z = DynamicQuantizeLinear(f)", [1, 1]),
        ("e = Equal(i, three) \n n = IsNaN(x) \n y = And(e, n)", [0] * 10 + [1, 0]),
    ],
)
def test_a_gap_is_followed_whatever_value_it_would_take_to_show(after, expected):
    constants = {"two": np.int64(2), "three": np.int64(3), "six": np.int64(6), "pair": np.float32([0, 1])}
    constants |= {"rare": np.float32([0, 0, 0, 1, 0, 0]), "opposite": np.int64([[1], [-1]])}
    model = written("float[1,2,6] x", "i = ArgMax<axis=2>(x) \n" + after, **constants)
    x = noise(1, 2, 6)
    x[0, 1, 4] = NAN
    masks = undefined_elements(model.graph, {"x": x.reshape(1, *model.inputs[0].frame_shape)}, ["y"])
    assert masks["y"].ravel().astype(int).tolist() == expected


def test_a_nan_that_is_quantized_spoils_only_its_own_frame():
    model = accelcheck.load("tfc-w2a2")
    ((name, frames),) = model.stimulus(4, np.random.default_rng(0)).items()
    frames[2].flat[:100] = NAN
    (mask,) = undefined_elements(model.graph, {name: frames}, model.graph.outputs).values()
    assert mask.any(1).tolist() == [False, False, True, False]


@pytest.mark.parametrize("name", ["tfc-w2a2", "cnv-w2a2", "resnet"])
def test_ordinary_networks_are_not_evaluated(name, monkeypatch):
    model = accelcheck.load(name)
    frames = model.stimulus(2, np.random.default_rng(0))
    monkeypatch.setattr(operators, "apply", None)
    assert undefined_elements(model.graph, frames, model.graph.outputs) == {}


class Altered(Backend):
    """Gives golden's `y`, but for `value` at `places`."""

    name, families = "altered", ("cpu",)

    def __init__(self, places, value):
        self.places, self.value = places, value

    def compile(self, job):
        def execute(frames):
            y = job.model.evaluate(frames)["y"].copy()
            y[self.places] = self.value
            return {"y": y}

        return Artifact(execute=execute)


def verdict(body, places, value, nan_at=np.s_[2:4, 1]):
    x = 50 * noise(6, 4)
    x[nan_at] = NAN
    model = written("float[1,4] x", body, **CONSTANTS)
    return Bench("cpu", Altered(places, value)).compile(model).run(inputs=x).checks["outputs"]


BODIES = ["y = Cast<to=3>(x)", "y = Max(x, one)", "q = QuantizeLinear(x, one, zero) \n y = DequantizeLinear(q, one)"]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("value", [127, -128, 77])
def test_a_device_may_give_anything_there_and_the_message_counts_them(body, value):
    check = verdict(body, np.s_[2:4, 1], value)
    assert check.status == "passed"
    assert "2 elements not judged, having no defined value" in check.message


@pytest.mark.parametrize("body", BODIES)
def test_a_wrong_element_beside_an_undefined_one_fails(body):
    check = verdict(body, np.s_[3, 1:3], 77)
    assert check.failed
    assert "1 of 6 frames differ. First: frame 3" in check.message
    assert "at [2]: got 77" in check.message


@pytest.mark.parametrize("body", BODIES)
def test_a_run_with_nothing_defined_is_no_pass(body):
    check = verdict(body, np.s_[:], 77, nan_at=np.s_[:])
    assert check.failed
    assert "vacuous" in check.message
