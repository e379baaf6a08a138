import numpy as np
import pytest

from accelcheck.ir.comparison import compare_arrays, first_difference

RIGHT = np.random.default_rng(0).integers(-100, 100, (1, 4, 3, 3))


def with_one(value):
    wrong = RIGHT.copy()
    wrong[0, 1, 1, 1] = value
    return wrong


def late_by_two(frames):
    return np.roll(frames.transpose(0, 2, 3, 1), 2).transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("got", "words"),
    [
        (with_one(RIGHT[0, 1, 1, 1] + 1), "one step off"),
        ((RIGHT + 64) % 128 - 64, "wrapped around, as if held in 7 bits"),
        (RIGHT[:, [1, 0, 2, 3]], "channels look swapped"),
        (RIGHT.transpose(0, 2, 3, 1).reshape(RIGHT.shape), "in another order"),
        (late_by_two(RIGHT), "runs 2 elements late"),
        (np.roll(RIGHT, -1), "runs 1 element early"),
        (RIGHT * np.array([1, -1, 1, 1])[:, None, None], "sign looks flipped"),
        (0 * RIGHT, "Every element has the same value."),
        (RIGHT + 3, "Every value is off by 3."),
        (RIGHT + np.array([5, 0, -2, 7])[:, None, None], "as a wrong bias would make it: by 5, 0, -2, 7."),
    ],
)
def test_a_common_mistake_is_named(got, words):
    assert words in str(compare_arrays({"y": got}, {"y": RIGHT}))


@pytest.mark.parametrize("got", [with_one(1000), with_one(RIGHT[0, 1, 1, 1] + 4), RIGHT // 3])
def test_any_other_is_only_counted(got):
    *_, first, last = str(compare_arrays({"y": got}, {"y": RIGHT})).split(". ")
    assert first.startswith("First: ")
    assert last.startswith(f"In that frame, {np.sum(got != RIGHT)} of 36 elements ")


def said(got, expected, step=None, allowed=0.0):
    got, expected = np.asarray(got), np.asarray(expected)
    return first_difference("y", got, expected, np.asarray(allowed), step and np.asarray(step)).mistake()


def test_the_count_is_given_only_where_it_adds_something():
    assert said([7, 2, 9], [1, 5, 3]) == ""
    assert said([2, 5, 3], [1, 5, 3]).endswith("in rounding.")
    assert said([2, 6, 3], [1, 5, 3]).endswith("in rounding. In that frame, 2 of 3 elements are wrong.")
    assert said([7.0, 5.1, 3.0], [1.0, 5.0, 3.0], allowed=0.2) == "In that frame, 1 of 3 elements is wrong."


def test_a_step_is_two_only_between_bipolar_values():
    assert "one step" in said([1, 1, 1], [1, -1, 1])
    assert "one step" in said([1, 0, 1], [1, 1, 1])
    assert "one step" not in said([1, 3, 1], [1, 1, 1])


def test_a_missing_relu():
    right = np.maximum(RIGHT[0], 0)
    assert said(RIGHT[0], right) == "Negative values come out where 0 is expected, as if a Relu were missing."
    assert said([-4, 0, 3, 6], [0, 0, 2, 6]).endswith("missing. The other wrong values are one step off.")
    for got, expected in (([-4, 0, 9], [0, 0, 2]), ([-4, -2, 2], [0, -2, 2]), (right - 1, right), (-right, right)):
        assert "Relu" not in said(got, expected)


def test_a_missing_quantizer():
    exact = np.linspace(-1.2, 1.1, 30)
    right = np.clip(np.rint(exact * 64), -64, 63) / 64
    assert said(exact, right, 1 / 64) == "The values lie between the quantizer's steps, as if it were missing."
    for got, expected in ((right + 1 / 64, right), (exact / 2, right), (exact + 1, right), (exact, right.clip(0))):
        assert "between" not in said(got, expected, 1 / 64)
    assert "between" not in said([0.77], [0.5], 1 / 64)
    assert "between" not in said(exact, right)


def test_offsets_need_channels_that_vary():
    offsets = np.arange(10.0)[:, None] + 2
    right = np.random.default_rng(0).normal(size=(10, 4))
    assert said(right + offsets, right).endswith("by 2, 3, 4, 5, 6, 7, 8, 9 in the first 8.")
    assert said(RIGHT[0] / 4 + 2, RIGHT[0] / 4, 0.25) == "Every value is off by 8 steps."
    assert said(right[:, :3] + offsets, right[:, :3]) == ""
    assert said(right * 1.1 + offsets, right) == ""
    assert said(0 * right + offsets, 0 * right + 1) == ""
    assert said(np.full(8, 7), np.full(8, 2)) == ""


def test_floats_have_no_steps():
    right = RIGHT.astype(np.float32)
    assert "one step" not in str(compare_arrays({"y": right + 1}, {"y": right}))
    assert "swapped" in str(compare_arrays({"y": right[:, ::-1] * 1.000001}, {"y": right}))
