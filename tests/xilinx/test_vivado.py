"""The Tcl under a real tclsh, with Vivado's commands recorded by a stand-in."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from accelcheck import BadInput, Bench, CheckFailed, MissingTool, ToolError
from accelcheck.plugin import registry
from accelcheck_xilinx import vivado
from accelcheck_xilinx.farm.desk import try_lock
from accelcheck_xilinx.overlay import read_overlay
from accelcheck_xilinx.reports import read_timing, read_utilization
from standins.designs import adders
from standins.lab import until


def commands(lab, name=""):
    lines = lab.vivado_log.read_text().splitlines() if lab.vivado_log.exists() else []
    return [line for line in lines if line.startswith(name)]


def test_out_of_context_gives_resources_and_timing(lab):
    lab.vivado()
    build = adders(Bench("ultra96"), resources={"lut": 800})
    build.stage("vivado")
    build.assert_check("resources")
    build.assert_check("timing")
    assert "Vivado 2022.2 counts 900 of 53,200 lut (estimated 800)" in build.checks["resources"].message
    assert build.checks["timing"].evidence == "synthesized"
    assert (build.metrics["vivado_bram18"], build.metrics["vivado_setup_slack_ns"]) == (3, 1.25)
    assert commands(lab, "create_clock") == ["create_clock -name clk -period 5.000 clk"]
    assert commands(lab, "synth") == ["synth_design -part xczu3eg-sbva484-1-e -top accel_top -mode out_of_context"]
    assert set(build.record.files) == {"vivado.log", "utilization.rpt", "timing.rpt"}
    kept = {name: path.read_text() for name, path in build.record.files.items()}
    assert read_utilization(kept["utilization.rpt"]).used["lut"] == 900
    assert read_timing(kept["timing.rpt"]).slack["setup"] == 1.25


@pytest.mark.parametrize(("target", "version"), [("pynq", "2020.1"), ("pynq", "2024.1"), ("zcu104", "2024.1")])
def test_the_shell_connects_every_pin_and_gives_a_bit_and_hwh(lab, target, version):
    lab.vivado(version=version)
    vivado._version.cache_clear()
    bench = Bench(target)
    overlay = read_overlay(adders(bench, 2).stage("vivado", bitstream=True).bit, bench.target.part)
    vivado._version.cache_clear()
    assert [each.dma for each in overlay.senders + overlay.receivers] == [
        "send_00",
        "send_01",
        "receive_00",
        "receive_01",
    ]
    assert overlay.clock_mhz == 1000 / bench.target.clock_ns
    assert overlay.counts_frames


def test_a_missing_licence_a_failed_run_and_missed_timing_differ(lab):
    build = adders(Bench("pynq"))
    lab.vivado(licence=0)
    with pytest.raises(MissingTool, match=r"no licence.*'Synthesis'") as missing:
        build.stage("vivado")
    assert missing.value.needed_for == "vivado"
    lab.vivado(fails_in="route_design")
    with pytest.raises(ToolError, match=r"status 1:\nERROR: .* route_design failed") as failed:
        build.stage("vivado")
    assert not isinstance(failed.value, MissingTool)
    assert "route_design failed" in build.record.files["vivado.log"].read_text()
    assert not build.bench.result().used
    lab.vivado(slack=-0.842)
    build.stage("vivado")
    with pytest.raises(CheckFailed, match=r"missed 10 ns.*setup -0.842.*31 endpoints.*from u0_adder/held_reg/C"):
        build.assert_check("timing")


def test_timing_that_was_met_at_a_slower_clock_than_the_targets_fails(lab):
    lab.vivado(clock_mhz=50)
    build = adders(Bench("pynq"))
    assert build.stage("vivado", bitstream=True).bit is None
    with pytest.raises(CheckFailed, match="made a clock of 20 ns, and the target's is 10 ns"):
        build.assert_check("timing")


def test_a_run_that_stops_early_with_status_0_is_a_failed_run(lab):
    lab.vivado(stops_in="route_design")
    with pytest.raises(ToolError, match=r"wrote no timing.rpt"):
        adders(Bench("pynq")).stage("vivado")


@pytest.mark.parametrize("claimed", [53200, 532000])
def test_a_design_too_large_to_place_fails_resources(lab, claimed):
    lab.vivado(luts=60000)
    build = adders(Bench(registry.find_target("pynq").model_copy(update={"capacity": {"lut": claimed}})))
    assert build.stage("vivado", bitstream=True).bit is None
    assert build.checks["timing"].status == "skipped"
    with pytest.raises(CheckFailed, match="Too many lut"):
        build.assert_check("resources")


def test_only_a_changed_design_runs_again(lab):
    lab.vivado()
    for step in (1, 1, 2):
        adders(Bench("pynq"), STEP=step).stage("vivado")
    assert len(commands(lab, "synth_design")) == 2


def test_no_more_runs_go_at_once_than_the_setting_allows(lab, monkeypatch):
    lab.vivado(gate=lab.folder / "go")
    lab.configure(vivado={"runs": 2})
    waits = threading.Event()
    monkeypatch.setattr(vivado.log, "info", lambda message, *values: "waiting" in message and waits.set())
    with ThreadPoolExecutor(3) as threads:
        runs = [threads.submit(adders(Bench("pynq"), STEP=step).stage, "vivado") for step in range(3)]
        try:
            until(lambda: waits.is_set() and len(commands(lab, "synth_design")) >= 2)
            assert len(commands(lab, "vivado")) == 2
        finally:
            (lab.folder / "go").touch()
        assert all(run.result().checks for run in runs)
    assert try_lock(lab.folder / "state" / "vivado" / "0.lock")


def test_names_stay_data_in_tcl(lab):
    lab.vivado()
    code = "[exec touch ../../ran] $env(HOME) {"
    target = registry.find_target("pynq").model_copy(update={"settings": {"board_part": code}})
    adders(Bench(target), file="a [error file] $b {.sv").stage("vivado", bitstream=True)
    assert "exec\\ touch" in commands(lab, "set_property board_part")[0]
    with pytest.raises(BadInput, match="cannot take the board_part"):
        adders(Bench(target.model_copy(update={"settings": {"board_part": "a\nsource b"}}))).stage(
            "vivado", bitstream=True
        )


def test_without_vivado_the_error_says_how_to_get_it(lab):
    with pytest.raises(MissingTool, match=r"settings64.sh"):
        adders(Bench("pynq")).stage("vivado")
