"""Folding files are honoured or refused by name, and a build's own config gives the same RTL again."""

import json
import subprocess

import pytest

import accelcheck
from accelcheck import BadInput, Bench
from accelcheck.support import tools
from dataflow_models import Sketch, compiled, depths
from projects import read

TFC = accelcheck.load("tfc-w2a2")


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def parameters(build, name):
    return next(unit.parameters for unit in build.graph.units if unit.name == name)


def test_final_hw_config_replays_with_no_target_and_no_sizing(cli, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    case = ["verify", "tfc-w2a2", "--target", "pynq", "--frames", 4, "--stall", 0]
    assert cli(*case, "--target-fps", 10_000, "--out", first)[0] == 0
    assert cli(*case, "--config", first / "final_hw_config.json", "--out", second)[0] == 0
    assert files(second / "rtl") == files(first / "rtl")
    assert (second / "final_hw_config.json").read_text() == (first / "final_hw_config.json").read_text()
    sized = ["fifo_sizing" in json.loads((out / "result.json").read_text())["details"] for out in (first, second)]
    assert sized == [True, False]


def test_the_out_folders_rtl_stands_alone_and_its_reports_are_the_runs(cli, tmp_path):
    case = ["tfc-w2a2", "--target", "pynq", "--frames", 4, "--stall", 0, "--target-fps", 10_000]
    assert cli("verify", *case, "--out", tmp_path / "out")[0] == 0
    out = (tmp_path / "out").rename(tmp_path / "moved")
    lint = [tools.find(tools.VERILATOR).path, "--lint-only", "-Wno-fatal", "--top-module", "accel_top", "-f", "files.f"]
    subprocess.run(lint, cwd=out / "rtl", check=True)
    assert files(out / "rtl") == files(Bench("pynq").compile("tfc-w2a2", target_fps=10_000).rtl)
    metrics = read(out / "result.json")["metrics"]
    estimate, measured = (read(out / f"report/{each}_performance.json") for each in ("estimate_network", "rtlsim"))
    assert estimate["max_cycles"] == metrics["estimated_cycles_per_frame"]
    assert estimate["max_cycles"] == estimate["layers"][estimate["max_cycles_node_name"]]["cycles"]
    assert [measured[key] for key in ("N", "cycles", "latency_cycles", "interval_cycles")] == [
        metrics[name] for name in ("frames", "total_cycles", "latency_cycles", "measured_cycles_per_frame")
    ]


@pytest.mark.parametrize("model", ["resnet-w1a1", "mobilenet-w3a2"])
def test_every_kind_of_unit_replays(model):
    build = compiled(model := accelcheck.load(model), depths(3), target_fps=40_000)
    assert compiled(model).config != build.config
    assert files(compiled(model, json.loads(json.dumps(build.config))).rtl) == files(build.rtl)


def test_a_file_in_finns_style(tmp_path):
    table = {
        "Defaults": {"PE": [2, ["MVAU_rtl"], 1, "Thresholding"], "depth": [5, ["all"]], "resType": ["auto", "all"]},
        "MatMul_0": {"PE": 16, "SIMD": 49, "ram_style": "block", "mem_mode": "internal_decoupled"},
        "MatMul_1": {"SIMD": 1, "ram_style": "distributed", "runtime_writeable_weights": 0, "inFIFODepths": [32]},
        "MatMul_2": {"outFIFODepths": [7]},
        "MatMul_3_in_fifo": {"depth": 9, "ram_style": "auto", "impl_style": "rtl"},
    }
    (path := tmp_path / "folding.json").write_text(json.dumps(table))
    build = compiled(TFC, path)
    found = [[parameters(build, f"MatMul_{i}")[key] for key in ("PE", "SIMD", "BLOCK_RAM")] for i in (0, 1)]
    assert found == [[16, 49, 1], [2, 1, 0]]
    assert {unit.parameters["PE"] for unit in build.graph.units if unit.module == "ac_threshold"} == {1}
    after = next(link.fifo for link in build.graph.inner if link.source.unit == "MatMul_2")
    others = {name: depth for name, depth in build.fifo_depths.items() if depth != 5}
    assert others == {"MatMul_1_in_fifo": 32, after: 7, "MatMul_3_in_fifo": 9}


def test_a_users_folding_stands_against_the_target():
    build = compiled(TFC, depths(0) | {"MatMul_0": {"PE": 1, "SIMD": 1}}, target_fps=100_000)
    assert [unit.name for unit in build.graph.units if unit.cycles > 1000] == ["MatMul_0"]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"MatMul_9": {"PE": 1}}, "unknown node to fold 'MatMul_9'. Did you mean 'MatMul_"),
        ({"MatMul_1": {"PE": 5}}, "MatMul_1: PE = 5 does not divide 64"),
        ({"MatMul_0": {"SIMD": 0}}, "MatMul_0: SIMD = 0 does not divide 784"),
        ({"MatMul_0": {"PE": True}}, "MatMul_0: PE = True is not a number"),
        ({"MatMul_0": {"PE": "16"}}, "MatMul_0: PE = '16' is not a number"),
        ({"MatMul_0": {"pe": 2}}, "MatMul_0: unknown setting 'pe'. Did you mean 'PE'?"),
        ({"MatMul_0": {"mem_mode": "external"}}, "MatMul_0: mem_mode = 'external' is not supported"),
        ({"MatMul_0": {"ram_style": "ultra"}}, "MatMul_0: ram_style = 'ultra' is not supported"),
        ({"MatMul_0": {"runtime_writeable_weights": 1}}, "MatMul_0: runtime_writeable_weights = 1 is not supported"),
        ({"Defaults": {"ram_style": ["block", ["all"]]}}, "ram_style = 'block' is not supported on this Thresholding"),
        ({"Defaults": {"PE": [4, "all"]}}, "MatMul_3: PE = 4 does not divide 10"),
        ({"Defaults": {"PE": [4]}}, "Defaults: PE is one value, or pairs"),
        ({"Defaults": {"SIDM": 4}}, "Defaults: unknown setting 'SIDM'. Did you mean 'SIMD'?"),
        ({"Defaults": {"inFIFODepths": [4]}}, "Defaults: inFIFODepths belongs to a node"),
        ({"MatMul_1_fifo": {"depth": 2}}, "unknown FIFO 'MatMul_1_fifo'. Did you mean 'MatMul_1_in_fifo'?"),
        ({"MatMul_1_in_fifo": {"depth": -1}}, "MatMul_1_in_fifo: a depth is a whole number"),
        ({"MatMul_1_in_fifo": {"depth": 2, "ram_style": "block"}}, "MatMul_1_in_fifo: ram_style = 'block' is not"),
        ({"MatMul_1": {"inFIFODepths": [2, 2]}}, "MatMul_1: inFIFODepths must be a list, with a depth for each"),
        ({"MatMul_7": {"outFIFODepths": [2]}}, "unknown node 'MatMul_7'"),
        ([{"PE": 2}], "a config maps names to settings"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, table, said):
    (path := tmp_path / "folding.json").write_text(json.dumps(table))
    with pytest.raises(BadInput) as caught:
        compiled(TFC, path)
    assert said in str(caught.value)
    assert "\n" not in str(caught.value)


def test_any_node_name_is_safe_in_rtl_and_in_a_config():
    net = Sketch()
    x = net.typed("INT3", 2)
    for _ in range(5):
        x = net.quant(net.matmul(x, [[1, 1], [1, -1]], 2), 3)
    names = ['a"b\n$finish; */', "Defaults", "module", "/層/0", ""]
    for node, name in zip((node for node in net.nodes if node.op_type == "MatMul"), names, strict=True):
        node.name = name
    build = compiled(model := net.finish(x), depths(2))
    build.run(frames=10, stall=0).assert_matches_golden()
    assert files(compiled(model, build.config).rtl) == files(build.rtl)
