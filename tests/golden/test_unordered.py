"""Of an unsorted TopK only the order is open."""

import numpy as np
import pytest

from accelcheck import Bench
from accelcheck.golden.undefined import undefined_elements
from text_models import noise, written

CONSTANTS = {"k": np.int64([3]), "one": np.int64([1]), "two": np.int64([2]), "three": np.int64([3])}
CONSTANTS |= {"table": noise(6, 4), "ramp": np.float32([1, 2, 3]), "w": noise(4, 2), "first": np.int64(0)}
ROWS = "g = Gather(table, i) \n"


def model_of(after="", outputs="v i", axis=2):
    body = f"v, i = TopK<sorted=0, axis={axis}>(x, k) \n {after}"
    return written("float[1,5,6] x", body, outputs, **CONSTANTS)


def verdict(model, change):
    x = noise(12, *model.inputs[0].frame_shape)
    x[1] = 0.5
    outputs = change({name: array.copy() for name, array in model.evaluate({"x": x}).items()})
    return Bench("cpu").compile(model).run(inputs=x, device_outputs=outputs).checks["outputs"]


def shuffled(outputs, axis=-1):
    order = np.random.default_rng(0).random(outputs["v"].shape).argsort(axis)
    return {name: np.take_along_axis(array, order, axis) for name, array in outputs.items()}


@pytest.fixture(autouse=True)
def _runtime():
    pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("axis", [-1, -2])
@pytest.mark.parametrize("outputs", ["v i", "v"])
def test_any_order_passes(outputs, axis):
    check = verdict(model_of(outputs=outputs, axis=axis), lambda outputs: shuffled(outputs, axis))
    assert check.message.startswith("12 of 12 frames exact")


@pytest.mark.parametrize(
    "change",
    [
        lambda outputs: outputs | {"i": np.full_like(outputs["i"], -7)},
        lambda outputs: outputs | {"v": outputs["v"] * 1.01},
        lambda outputs: outputs | {"v": outputs["v"][..., ::-1]},
        lambda outputs: {name: array[..., [0, 1, 1]] for name, array in outputs.items()},
        lambda outputs: {name: array[..., ::-1, :] for name, array in outputs.items()},
    ],
    ids=["indices", "values", "pairs are parted", "an entry twice", "another row's list"],
)
def test_a_wrong_set_fails(change):
    check = verdict(model_of(), lambda outputs: shuffled(change(outputs)))
    assert check.failed
    assert "frames differ" in check.message


@pytest.mark.parametrize(
    ("after", "outputs"),
    [
        ("y = Softmax(v) \n c = Cast<to=6>(i)", "y c"),
        ("y = Transpose<perm=[0,2,1]>(v)", "y i"),
        (ROWS + "y = MatMul(g, w)", "y v"),
        ("y = ReduceSum(v, two)", "y"),
        ("s = Softmax(v) \n y = ScatterElements<axis=2>(x, i, s)", "y"),
        (ROWS + "u = Unsqueeze(v, three) \n m = Mul(g, u) \n y = ReduceSum(m, two)", "y"),
        (ROWS + "u = Unsqueeze(v, two) \n y = MatMul(u, g)", "y"),
        (ROWS + "y = ReduceMax<keepdims=0>(g, three)", "y"),
        ("n = Neg(x) \n y = GatherElements<axis=2>(n, i)", "y"),
    ],
)
def test_what_only_follows_the_order_or_sums_over_it_is_judged(after, outputs):
    model = model_of(after, outputs)
    check = Bench("cpu").compile(model).run(20).checks["outputs"]
    assert check.status == "passed"
    assert "not judged" not in check.message
    assert "frames differ" in verdict(model, lambda outputs: outputs | {"y": outputs["y"] * 1.01}).message


@pytest.mark.parametrize(
    "after",
    [
        "y = Gather<axis=2>(v, first)",
        "y = Mul(v, ramp)",
        "y = ReduceSum(v, one)",
        "y = Softmax<axis=1>(v)",
        "w2, j = TopK<sorted=0>(x, k) \n y = Sub(v, w2)",
    ],
)
def test_what_depends_on_the_order_is_not(after):
    model = model_of(after, "y i")
    masks = undefined_elements(model.graph, {"x": noise(2, *model.inputs[0].frame_shape)}, ["y", "i"])
    assert masks["y"].all()
    assert not masks["i"].any()


def test_a_list_of_one_has_no_order():
    model = written("float[1,6] x", "v, i = TopK<sorted=0>(x, one) \n y = CumSum(v, first)", **CONSTANTS)
    assert undefined_elements(model.graph, {"x": noise(1, *model.inputs[0].frame_shape)}, ["y"]) == {}
