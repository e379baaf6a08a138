"""Faults that only a layer driven alone shows, the layer's name in the verdict, and `accelcheck mutate`."""

import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from accelcheck import Bench, CheckFailed, campaign
from accelcheck.errors import ToolError
from accelcheck.mutation.mutant import KINDS
from accelcheck.reduction import reduce
from accelcheck.support import tools
from accelcheck_dataflow import Dataflow
from dataflow_models import Sketch, depths

TFC = ("tfc-w2a2", "--target", "pynq", "--target-fps", 10_000)


@pytest.fixture(scope="module")
def tfc():
    return Bench("pynq").compile("tfc-w2a2", target_fps=10_000)


def mutant_of(build, kind, unit, words=""):
    return next(
        mutant
        for _, _, mutant in campaign.draw([build], [kind], 200, seed=0)
        if mutant.unit == unit and words in mutant.description and not mutant.equivalent
    )


def test_a_healthy_design_passes_alone_too_and_reports_its_coverage(tfc):
    run = tfc.run()
    run.assert_passed()
    assert run.checks["layers"].message.startswith("7 layers are right when driven alone")
    assert run.metrics["threshold_coverage"] == run.metrics["accumulator_coverage"] == run.metrics["fifo_coverage"] == 1
    whole = tfc.run(stall=0)
    assert "layers" not in whole.checks
    assert whole.metrics["accumulator_coverage"] < 0.6


def test_a_short_inner_accumulator_shows_only_alone(tfc):
    mutant = mutant_of(tfc, "accumulator", "MatMul_2")
    campaign.planted(tfc, mutant).run(layers=False).assert_passed()
    with pytest.raises(CheckFailed, match=r"whole design passed.*First wrong layer: MatMul_2, frame \d.* in 7 bits"):
        campaign.planted(tfc, mutant).run().assert_matches_golden()


def test_a_slow_layer_beside_the_bottleneck_shows_only_alone(tfc):
    mutant = mutant_of(tfc, "stall", "Quant_4")
    campaign.planted(tfc, mutant).run(layers=False).assert_passed()
    with pytest.raises(
        CheckFailed, match=r"throughput: .* Quant_4 takes 128 cycles a frame, against its estimate of 64"
    ):
        campaign.planted(tfc, mutant).run().assert_throughput()


def test_a_wrong_weight_is_pinned_to_its_layer_frame_and_channel(tfc):
    faulty = campaign.planted(tfc, mutant_of(tfc, "weight", "MatMul_1"))
    pattern = r"frames differ. First wrong layer: MatMul_1, frame \d+, channel \d+: got -?\d+, expected -?\d+. Its inp"
    with pytest.raises(CheckFailed, match=pattern):
        faulty.run().assert_matches_golden()
    assert faulty.bench.result().details["wrong_layer"] == {
        "nodes": ["MatMul_1"],
        "units": ["MatMul_1"],
        "only_alone": False,
    }


@pytest.mark.parametrize("words", ["ignores ready", "withdraws valid", "stays ready", "sees valid"])
def test_a_broken_handshake_is_pinned_to_its_layer(tfc, words):
    fate = campaign.fate(tfc, "handshake", mutant_of(tfc, "handshake", "MatMul_2", words))
    assert fate.status == "caught"
    assert fate.named


def test_every_kind_is_planted_and_caught_in_a_convolutional_network():
    net, rng = Sketch(), np.random.default_rng(0)
    x = net.quant(net.conv(net.typed("INT4", 2, 4, 4), rng.integers(-7, 8, (4, 2, 3, 3)), pads=[1] * 4), 3, scale=21)
    model = net.finish(net.conv(x, rng.integers(-7, 8, (2, 4, 1, 1))))
    build = Bench("pynq").compile(model, config=depths(4), target_fps=500_000)
    drawn = campaign.draw([build], KINDS, 1, seed=0)
    campaign.refuse_unhealthy(drawn)
    fates = [campaign.fate(*each) for each in drawn]
    assert [(fate.kind, fate.status, fate.named) for fate in fates] == [(kind, "caught", True) for kind in KINDS]


def test_a_threshold_that_parity_hides_is_proven_equivalent_and_raises_no_alarm():
    build = Bench("pynq").compile("tfc-w1a1", target_fps=10_000)
    fates = [campaign.fate(*each) for each in campaign.draw([build], ["threshold"], 12, seed=0)]
    assert {fate.status for fate in fates} == {"caught", "equivalent"}
    assert all(bool(fate.failed) != bool(fate.mutant.equivalent) for fate in fates)


def test_a_mutant_that_fails_against_its_proof_stops_the_campaign(tfc):
    mutant = replace(mutant_of(tfc, "rounding", "Quant_2"), equivalent="it was wrongly proven")
    with pytest.raises(ToolError, match="a false alarm or a false proof"):
        campaign.fate(tfc, "rounding", mutant)


def test_layers_that_cannot_be_driven_alone_are_reported_as_skipped(tfc):
    run = tfc.run(inputs=np.zeros((2, 784)), expect=np.zeros((2, 10)), layers=True)
    assert run.checks["layers"].status == "skipped"


def test_memory_faults_need_no_new_build(tfc, caplog):
    tfc.run()
    with caplog.at_level("INFO", "accelcheck"):
        fates = [campaign.fate(*each) for each in campaign.draw([tfc], ["weight", "threshold", "rounding"], 2, seed=1)]
    assert [fate.status for fate in fates] == ["caught"] * 6
    assert "simulating" in caplog.text
    assert "building" not in caplog.text


def test_the_command_lists_the_survivors_of_a_weak_test(cli, tmp_path):
    kinds = ("--kind", "threshold", "--count", 3, "--jobs", 2)
    status, text = cli("mutate", *TFC, *kinds, "--frames", 1, "--stall", 0, "--out", tmp_path)
    stored = json.loads((tmp_path / "mutants.json").read_text())
    assert status == 1
    assert text.count("Survived (threshold): Quant_") == stored["counts"]["all"]["survived"] > 0
    survivors = [each["fault"] for each in stored["mutants"] if each["status"] == "survived"]
    assert survivors == re.findall(r"^Survived \(threshold\): (.*)", text, re.MULTILINE)
    assert [bool(each["failed"]) for each in stored["mutants"]] == [
        each["status"] == "caught" for each in stored["mutants"]
    ]
    assert cli("mutate", *TFC, *kinds)[0] == 0


def test_the_command_refuses_what_would_prove_nothing(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 784)))
    np.save(tmp_path / "y.npy", np.zeros((2, 10)))
    failing = ("--inputs", tmp_path / "x.npy", "--expect", tmp_path / "y.npy", "--kind", "weight")
    for arguments, words in [
        ((*TFC, *failing), "fails with no fault planted"),
        ((*TFC, "--kind", "wieght"), "Did you mean 'weight'"),
        ((*TFC, "--kind", "weight,pad"), "no place for a fault of the kind pad"),
        (("tfc-w2a2", "--target", "cpu"), "gives no RTL"),
    ]:
        status, text = cli("mutate", *arguments)
        assert (status, words in text) == (2, True), text


def test_faults_are_planted_in_a_users_own_rtl(cli):
    example = Path(__file__).parents[2] / "examples" / "own-rtl"
    design = ("--rtl", example / "design.toml", "--expect", f"{example / 'reference.py'}:net")
    status, text = cli("mutate", *design, "--kind", "weight,lanes,handshake", "--count", 2)
    assert status == 0, text
    assert text.count(", caught: net ") == 6


def test_line_coverage_on_request(cli, tmp_path):
    def measured(*arguments):
        assert cli("verify", *TFC, "--frames", 4, "--line-coverage", "--out", tmp_path, *arguments)[0] == 0
        return json.loads((tmp_path / "result.json").read_text())

    plain, stalled = measured("--stall", 0), measured("--no-layers")
    assert 0 < plain["metrics"]["line_coverage"] < stalled["metrics"]["line_coverage"] <= 1
    assert 0 < plain["metrics"]["toggle_coverage"] < 1
    # No operand here is bipolar.
    assert any(line.startswith("ac_dot.sv:") for line in stalled["details"]["coverage"]["lines_missed"])
    reader = tools.find(tools.VERILATOR).path.with_name("verilator_coverage")
    command = [reader, "--annotate", tmp_path / "annotated", "--annotate-all", stalled["files"]["coverage"]]
    summary = subprocess.run(command, cwd=tmp_path / "rtl", check=True, capture_output=True, text=True).stdout
    points = {kind: np.array(counts, int) for kind, *counts in re.findall(r"(\w+) +: .*\( *(\d+)/ *(\d+)\)", summary)}
    for name, (reached, total) in {"line": points["line"] + points["branch"], "toggle": points["toggle"]}.items():
        assert stalled["metrics"][f"{name}_coverage"] == round(reached / total, 4)
    for missed in stalled["details"]["coverage"]["lines_missed"]:
        name, line = missed.split(":")
        # The first line is the tool's own. These marks are for a line with a point that was not reached.
        assert (tmp_path / "annotated" / name).read_text().splitlines()[int(line)][0] in "%~"


def test_reduce_works_on_hardware():
    """A compiler whose thresholding units all read unsigned inputs."""

    class Unsigned(Dataflow):
        def compile(self, job):
            artifact = super().compile(job)
            units = [
                replace(unit, parameters={**unit.parameters, "IN_SIGNED": 0}) if unit.module == "ac_threshold" else unit
                for unit in artifact.graph.units
            ]
            return replace(artifact, graph=replace(artifact.graph, units=tuple(units)))

    def compile(candidate):
        bench = Bench("pynq", Unsigned())
        return bench.compile(candidate, config=depths(0))

    net = Sketch()
    x = net.quant(net.matmul(net.typed("INT4", 2), [[1, -2], [3, 1]]), 3, scale=4)
    model = net.finish(net.matmul(x, [[1], [2]]))
    reduced = reduce(model, model.stimulus(4, np.random.default_rng(0)), compile, time_limit=200)
    assert [node.op_type for node in reduced.case.proto.graph.node] == ["Quant"]
    assert reduced.failure.check == "outputs"
