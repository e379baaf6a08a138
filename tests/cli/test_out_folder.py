"""The files under `--out`, and the user's files beside them."""

from pathlib import Path

import numpy as np
import pytest

from projects import read
from toys import plant


def listing(folder="out"):
    return sorted(path.name for path in Path(folder).iterdir() if not path.name.startswith("."))


def test_the_arrays_are_the_given_frames_in_order(verify):
    frames = np.arange(12).reshape(3, 4)
    np.save("x.npy", frames)
    plant(double_w2a2="wrong")
    assert verify("--inputs", "x.npy", "--out", "a b/é")[0] == 1
    assert listing("a b/é") == ["expected.npy", "inputs.npy", "outputs.npy", "result.json", "toy.bin"]
    inputs, expected, outputs = (np.load(f"a b/é/{name}.npy") for name in ("inputs", "expected", "outputs"))
    assert inputs.tolist() == frames.tolist()
    assert expected.tolist() == (2 * frames).tolist()
    assert np.argwhere(outputs != expected).tolist() == [[1, 2]]
    assert Path("a b/é/toy.bin").read_text() == "double-w2a2"
    result = read("a b/é/result.json")
    head = {"format": 1, "verdict": "failed", "evidence": "executed", "target": "desk", "backend": "toy"}
    assert result.items() >= head.items()
    assert {"golden", "compile", "run"} <= result["seconds"].keys()


def test_stale_files_go_and_the_users_stay(verify):
    verify("--out", "out")
    Path("out/notes.txt").write_text("mine")
    plant(double_w2a2="crash")
    verify("--out", "out")
    assert listing() == ["notes.txt", "result.json"]
    assert Path("out/notes.txt").read_text() == "mine"
    assert (read("out/result.json")["verdict"], read("out/result.json")["files"]) == ("failed", {})


@pytest.mark.parametrize("name", ["result.json", "inputs.npy", "outputs.npy", "toy.bin"])
def test_a_users_file_is_never_overwritten(verify, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    status, text = verify("--out", "out")
    assert (status, f"{name} exists, and accelcheck did not write it" in text) == (2, True)
    assert Path("out", name).read_text() == "mine"


def test_a_file_that_takes_a_removed_files_name_is_the_users(verify):
    verify("--out", "out")
    plant(double_w2a2="crash")
    verify("--out", "out")
    Path("out/toy.bin").write_text("mine")
    verify("--out", "out")
    assert Path("out/toy.bin").read_text() == "mine"


def test_files_given_to_the_run_stay_as_they_are(verify):
    np.save("inputs.npy", np.ones((2, 4), np.float64))
    before = Path("inputs.npy").read_bytes()
    assert verify("--inputs", "inputs.npy", "--out", ".")[0] == 0
    plant(double_w2a2="crash")
    assert verify("--inputs", "inputs.npy", "--expect", "expected.npy", "--out", ".")[0] == 1
    assert Path("inputs.npy").read_bytes() == before
    assert np.load("expected.npy").tolist() == [[2] * 4] * 2


def test_a_given_file_in_the_place_of_another_is_refused(verify):
    verify("--out", "out")
    status, text = verify("--inputs", "out/inputs.npy", "--expect", "out/outputs.npy", "--out", "out")
    assert (status, "outputs.npy is read by this run" in text) == (2, True)


def test_a_link_or_an_edited_list_does_not_reach_outside(verify):
    verify("--out", "out")
    Path("outside").write_text("mine")
    Path("out/outputs.npy").unlink()
    Path("out/outputs.npy").symlink_to("../outside")
    with Path("out/.accelcheck-files").open("a") as manifest:
        manifest.write("../outside\n")
    assert verify("--out", "out")[0] == 0
    assert Path("outside").read_text() == "mine"
