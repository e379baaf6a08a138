"""Generated masks, lengths and positions switch off some of what they guard, and never all of it."""

import re

import numpy as np
import pytest

from generated_frames import generated, inner
from text_models import noise, written

i64 = np.int64
MASKED = "logits = Where(e, low, g) \n y = Softmax(logits)"


@pytest.mark.parametrize(
    ("kind", "body", "keeps"),
    [
        ("int64", "c = Cast<to=1>(m) \n s = Sub(one, c) \n b = Mul(s, lowest) \n logits = Add(x, b)", 1),
        ("float", "b = Mul(m, lowest) \n logits = Add(x, b)", 0),
        ("bool", "logits = Where(m, x, lowest)", 1),
        ("int32", "c = Cast<to=9>(m) \n logits = Where(c, lowest, x)", 0),
    ],
)
def test_a_mask_is_0_and_1_and_leaves_something_in_every_row(kind, body, keeps):
    constants = {"one": np.float32(1), "lowest": np.finfo("f4").min}
    model = written(f"float[1,3,6] x, {kind}[1,3,6] m", body + "\n y = Softmax(logits)", **constants)
    masks = generated(model)["m"].astype(int)
    assert np.unique(masks).tolist() == [0, 1]
    assert (masks[..., 0] == keeps).all()
    assert (masks == keeps).all((1, 2)).any()


def attending(inputs, body, **constants):
    """`body` makes `keep`, which says which of six logits count."""
    body += "\n logits = Where(keep, x, lowest) \n y = Softmax(logits)"
    constants |= {"lowest": np.float32(-np.inf), "places": np.arange(6), "zero": i64(0), "four": i64(4), "six": i64(6)}
    return written(f"float[1,6,6] x, {inputs}", body, **constants)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("int64[1,1,1] n", "keep = Less(places, n)"),
        ("int32[1,1,1] n", "c = Cast<to=7>(n) \n g = GreaterOrEqual(places, c) \n keep = Not(g)"),
        ("uint8[1,1,1] n", "c = Cast<to=7>(n) \n keep = Greater(c, places)"),
        ("int64[1,1,1] n", "keep = GreaterOrEqual(places, n)"),
        ("int64[1,1,1] n", "d = Div(n, four) \n m = Min(d, six) \n keep = Less(places, m)"),
        ("int64[1,6,1] n", "keep = LessOrEqual(places, n)"),
        ("int64[1,6,1] n", "d = Sub(n, places) \n keep = GreaterOrEqual(d, zero)"),
        ("int64[1,6,1] n", "t = Transpose<perm=[0,2,1]>(n) \n keep = LessOrEqual(t, n)"),
        ("int64[1,6,1] n", "e = Gather(table, n) \n keep = LessOrEqual(places, n)"),
        ("float[1,1,1] n", "f = Cast<to=1>(places) \n m = Mul(n, length) \n keep = Less(f, m)"),
    ],
)
@pytest.mark.parametrize("name", ["n", "mask"])
def test_lengths_and_positions_keep_any_number_of_logits_but_none(inputs, body, name):
    inputs, body = (re.sub(r"\bn\b", name, text) for text in (inputs, body))
    model = attending(inputs, body, length=np.float32(6), table=noise(500, 2))
    counts = inner(model, generated(model), "keep").sum(-1).astype(int)
    assert np.unique(counts).tolist() == [1, 2, 3, 4, 5, 6]


def test_positions_that_are_also_indices_cover_both_ranges():
    body = "y = Gather(table, n) \n c = Less(places, n)"
    positions = generated(written("int64[1,6,1] n", body, "y c", table=noise(500, 2), places=np.arange(6)))["n"]
    assert set(range(7)) <= set(positions.flat)
    assert positions.max() == 499


def test_a_length_that_masks_no_softmax_covers_its_range():
    body = "c = Less(places, n) \n f = Cast<to=1>(c) \n y = Mul(x, f)"
    model = written("float[1,300] x, int64[1,1] n", body, places=np.arange(300))
    lengths = generated(model, large=False)["n"]
    assert (lengths.min(), lengths.max()) == (0, 300)
    assert len(np.unique(lengths)) > 50


@pytest.mark.parametrize(
    ("kind", "name", "body", "is_mask"),
    [
        ("float", "mask", "y = Mul(x, @)", True),
        ("int64", "lossMask2", "f = Cast<to=1>(@) \n s = ReduceSum(f) \n m = Mul(x, f) \n y = Div(m, s)", True),
        ("float", "gain", "y = Mul(x, @)", False),
        ("float", "masked_image", "y = Mul(x, @)", False),
        ("float", "mask", "y = Relu(@)", False),
        ("float", "mask", "m = Mul(x, @) \n y = MatMul(@, w)", False),
        ("int64", "mask", "y = Gather(w, @)", False),
        ("int64", "mask", "y = Equal(@, three)", False),
        ("int64", "ids", "e = Equal(@, zero) \n m = Min(@, three) \n g = Gather(row, m) \n" + MASKED, False),
        ("float", "features", "e = Equal(@, nought) \n g = MatMul(@, w) \n" + MASKED, False),
    ],
)
def test_a_name_makes_a_mask_only_where_the_graph_leaves_that_open(kind, name, body, is_mask):
    constants = {"w": noise(6, 6), "row": noise(6), "three": i64(3), "zero": i64(0), "nought": np.float32(0)}
    model = written(f"float[1,6] x, {kind}[1,6] {name}", body.replace("@", name), low=np.float32(-1e4), **constants)
    assert (np.unique(generated(model, 20)[name]).tolist() == [0, 1]) == is_mask


@pytest.mark.parametrize("body", ["s = Add(x, mask) \n y = Softmax(s)", "y = Attention(x, x, x, mask)"])
def test_an_additive_mask_switches_logits_off_and_shifts_them(body):
    masks = generated(written("float[1,1,6,6] x, float[1,1,6,6] mask", body, opset=23), 20, large=False)["mask"]
    assert (masks == -1e4).any()
    assert (masks[..., 0] >= -1).all()
    assert len(np.unique(masks)) > 100


def test_data_that_is_compared_or_scaled_is_no_mask():
    for body in ("c = Greater(x, zero) \n logits = Where(c, x, zero)", "logits = Mul(x, gain)"):
        model = written("float[1,6] x", body + "\n y = Softmax(logits)", zero=np.float32(0), gain=np.float32(2000))
        assert len(np.unique(generated(model)["x"])) > 100
