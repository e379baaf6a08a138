import numpy as np
import pytest

from accelcheck.ir.comparison import compare_arrays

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
    ],
)
def test_a_common_mistake_is_named(got, words):
    assert words in str(compare_arrays({"y": got}, {"y": RIGHT}))


@pytest.mark.parametrize("got", [with_one(1000), with_one(RIGHT[0, 1, 1, 1] + 4), RIGHT // 3, 0 * RIGHT])
def test_any_other_is_not_guessed_at(got):
    assert str(compare_arrays({"y": got}, {"y": RIGHT})).split(". ")[-1].startswith("First: ")


def test_floats_have_no_steps():
    right = RIGHT.astype(np.float32)
    assert "one step" not in str(compare_arrays({"y": right + 1}, {"y": right}))
    assert "swapped" in str(compare_arrays({"y": right[:, ::-1] * 1.000001}, {"y": right}))
