"""Names in a model are data, wherever they go."""

import json
from pathlib import Path

import onnx
import pytest

from accelcheck.operators import dense

AWKWARD = '../../{} "; */ `include [exec] $(touch ran) %s \\ \x1b[2J\n<b>é'


@pytest.mark.parametrize("target", ["pynq", "cpu"])
def test_names_of_nodes_and_tensors_reach_no_path_no_code_and_no_terminal(cli, tmp_path, monkeypatch, target):
    if target == "cpu":
        pytest.importorskip("onnxruntime")
    proto = onnx.load_from_string(dense(inputs=2, outputs=2, dtype="int8").proto.SerializeToString())
    graph = proto.graph
    graph.name = AWKWARD
    for index, node in enumerate(graph.node):
        node.name = AWKWARD.format(index)
        for names in (node.input, node.output):
            names[:] = [name and AWKWARD.format(name) for name in names]
    for each in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        each.name = AWKWARD.format(each.name)
    for note in graph.quantization_annotation:
        note.tensor_name = AWKWARD.format(note.tensor_name)
    (folder := tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(folder)
    onnx.save(proto, "net.onnx")
    status, output = cli("verify", "net.onnx", "--target", target, "--stall", 0, "--frames", 10, "--out", "out")
    assert status == 0, output
    assert "\x1b" not in output
    assert json.loads(Path("out/result.json").read_text())["verdict"] == "passed"
    outside = {path.name for path in tmp_path.rglob("*") if not path.is_relative_to(folder / "out")}
    assert outside == {"a", "b", "net.onnx"}


def test_an_error_does_not_steer_the_terminal(cli):
    status, output = cli("verify", "no\x1b[2Jne.onnx", "--target", "pynq")
    assert status == 2
    assert r"unable to read no\x1b[2Jne.onnx" in output
