"""Default settings catch each planted fault under the right check's name, and pass its healthy twin."""

import re

import numpy as np
import pytest

from accelcheck import Bench, CheckFailed, ToolError
from accelcheck.devices import simulation
from accelcheck.sim import simulator

RIGHT = {
    "stage": lambda x: (x + 1) % 256,
    "residual": lambda x: (2 * x + 3) % 256,
    "bursty": lambda x: x,
    "window": lambda x: x.sum(1, keepdims=True),
}


def failures(run):
    return {name: check.message for name, check in run.checks.items() if check.status == "failed"}


@pytest.mark.parametrize(("top", "fault"), [*((top, "none") for top in RIGHT), ("stage", "chatters")])
def test_a_healthy_design_passes_every_pattern(planted, top, fault):
    build = planted(top, fault)
    build.run(expect=RIGHT[top], inputs=np.arange(160).reshape(10, 16) if top == "window" else None).assert_passed()
    assert len(build.bench.result().details["passes"]) == 6
    assert not build.bench.result().files


@pytest.mark.parametrize(
    ("top", "fault", "check", "message"),
    [
        ("stage", "first_lost", "protocol", "at full rate, m: 1 of 400 beats never came"),
        ("stage", "loses", "protocol", "at full rate, m: 1 of 400 beats never came"),
        ("stage", "loses_stalled", "protocol", "under random stalls, m: .* beats never came"),
        ("stage", "withdraws", "protocol", "m: valid was withdrawn"),
        ("stage", "waits_for_ready", "liveness", "with a ready that waits for valid, hung after 0"),
        ("stage", "ignores_valid", "outputs", "right at full rate, but under random stalls"),
        ("stage", "dead", "liveness", "after 5 of 100 frames.*culprit: stage, which does not take the beat on s"),
        ("stage", "fatal", "liveness", r"failed at stage.sv:\d+: .* in stage: the table is empty, in cycle 7"),
        ("stage", "error", "liveness", r"failed at stage.sv:\d+: .*a soft error"),
        ("stage", "assertion", "liveness", r"stage.sv:\d+: Assertion failed in stage: the count is 5"),
        ("stage", "none_hot", "liveness", "unique case, but none matched"),
        ("stage", "finish", "liveness", r"called \$finish at stage.sv:\d+, in cycle 7"),
        ("stage", "stop", "liveness", r"called \$stop at stage.sv:\d+"),
        ("stage", "loop", "liveness", "a combinational loop does not settle"),
        ("residual", "shallow", "liveness", "split -> skip -> merge -> long_arm -> split. Deepen skip, which is full"),
        ("residual", "stuck", "liveness", "culprit: second, which does not take the beat on merge.out"),
        ("residual", "drops", "liveness", "culprit: second, which sends nothing more on second.out"),
        ("residual", "drops", "protocol", "1,560 of 1,600 beats never came"),
    ],
)
def test_a_fault_fails_its_check(planted, top, fault, check, message):
    run = planted(top, fault).run(expect=RIGHT[top])
    assert re.search(message, failures(run)[check])
    with pytest.raises(CheckFailed):
        run.assert_matches_golden()


@pytest.mark.parametrize(
    ("top", "fault", "check", "message"),
    [
        ("stage", "changes", "protocol", "m: the data changed while the beat was waiting"),
        ("stage", "one_more", "protocol", "m: 1 too many beats, after the 400 due"),
        ("stage", "never_last", "protocol", "tlast is 0, not 1, on beat 3 of the 4 in frame 0"),
        ("stage", "early_last", "protocol", "tlast is 1, not 0, on beat 1 of the 4 in frame 2"),
        ("stage", "keeps_all", "protocol", "tkeep is 11, not 01, on beat 3"),
        ("stage", "power_up", "outputs", "right at full rate, but .*registers starting as (ones|random)"),
        ("stage", "remembers", "outputs", "99 of 100 frames differ. First: frame 1,"),
        ("residual", "blinks", "protocol", r"first.out \(from first to split\): valid was withdrawn"),
        ("bursty", "undrained", "protocol", "log.out .*: beats are left behind"),
    ],
)
def test_a_quiet_fault_fails_only_its_check(planted, top, fault, check, message):
    found = failures(planted(top, fault).run(8 if top == "bursty" else None, expect=RIGHT[top]))
    assert list(found) == [check]
    assert re.search(message, found[check])


def test_an_inner_link_can_be_excused(planted):
    planted("bursty", "undrained", 'endless = ["LOG.*"]').run(8, expect=RIGHT["bursty"]).assert_passed()
    planted("residual", "blinks", 'unwatched = "*"').run(expect=RIGHT["residual"]).assert_passed()


def test_an_output_can_be_allowed_to_run_ahead(planted, designs):
    planted("stage", "one_more")
    toml = designs / "design.toml"
    toml.write_text(f"{toml.read_text()}runs_ahead = true\n")
    Bench().rtl(toml).run(expect=RIGHT["stage"], stall=0).assert_passed()


def test_only_a_slow_producer_reaches_this_hang(planted):
    found = failures(planted("window", "overtakes").run(inputs=np.ones((10, 16), int), expect=RIGHT["window"]))
    assert found["liveness"].startswith("behind a slow producer, hung after 0 of 10 frames")


@pytest.mark.parametrize(("fault", "fails"), [("none", False), ("degenerate", True)])
def test_a_window_as_large_as_its_map(planted, fault, fails):
    run = planted("window", fault, SIZE=3).run(inputs=np.arange(36).reshape(4, 9), expect=RIGHT["window"])
    assert ("liveness" in failures(run)) == fails
    assert fails or run.outputs["sum"].ravel().tolist() == [36, 117, 198, 279]


def test_a_design_slower_than_its_estimate_is_not_taken_for_hung(planted):
    found = failures(planted("stage", "slow", "cycles_per_frame = 4").run(expect=RIGHT["stage"]))
    assert list(found) == ["throughput"]
    assert "0.333 of the estimated rate" in found["throughput"]


def test_a_huge_estimate_does_not_lengthen_a_hang(planted):
    found = failures(planted("stage", "dead", "cycles_per_frame = 400").run(expect=RIGHT["stage"]))
    assert "no beat has moved for 1,000,001 cycles" in found["liveness"]
    found = failures(planted("stage", "dead", "patience = 640").run(expect=RIGHT["stage"]))
    assert "no beat has moved for 641 cycles" in found["liveness"]


def test_beats_on_inner_links_lengthen_the_wait_but_not_for_ever(designs):
    def liveness(rounds):
        streams = "".join(f'[streams.{name}]\ndtype = "UINT8"\nelements = 1\n' for name in "sm")
        (designs / "design.toml").write_text(
            f'top = "ring"\nsources = ["ring.sv", "parts.sv"]\npatience = 256\n{streams}'
        )
        (designs / "rounds.mem").write_text(f"{rounds:x}")
        return Bench().rtl(designs).run(2, expect=lambda x: (x + rounds) % 256, stall=0).checks["liveness"]

    assert liveness(2000).status == "passed"
    assert "no beat has moved for 8,193 cycles" in liveness(60_000).message


def test_a_fifo_too_shallow_for_bursts_fails_throughput(planted):
    build = planted("bursty", keys="cycles_per_frame = 32")
    assert build.run(8, expect=RIGHT["bursty"]).metrics["measured_cycles_per_frame"] == 32
    nodes = {node["name"]: node["measured_cycles"] for node in build.bench.result().details["nodes"]}
    assert (nodes["producer"], nodes["consumer"], build.bench.result().details["bottleneck"]) == (32, 32, "producer")
    peaks = {node["name"]: node["peak"] for node in build.bench.result().details["nodes"] if "peak" in node}
    assert peaks == {"producer": 16, "smooth": 8, "consumer": 1, "log": 1}
    found = failures(planted("bursty", "shallow", "cycles_per_frame = 32").run(8, expect=RIGHT["bursty"]))
    assert list(found) == ["throughput"]
    assert "a FIFO may be too shallow" in found["throughput"]


def test_state_between_frames_survives_every_pattern(planted):
    build = planted("stage", "remembers")
    build.run(expect=lambda x: (x + 1 + np.arange(len(x))[:, None]) % 256).assert_passed()
    assert len(build.bench.result().details["passes"]) == 6


def test_a_design_that_needs_several_frames_at_a_time_is_not_cut_short(planted, designs, monkeypatch):
    # The long arm holds 16 beats, here eight frames, and the patterns have cycles for only two.
    monkeypatch.setitem(simulation.STALL_CYCLES, "native", 10)
    planted("residual")
    toml = designs / "design.toml"
    toml.write_text(toml.read_text().replace("elements = 16", "elements = 2"))
    Bench().rtl(toml).run(16, expect=RIGHT["residual"]).assert_passed()


def test_a_hang_lists_every_stream_and_does_not_blame_the_weights(planted):
    lines = failures(planted("residual", "stuck").run(expect=RIGHT["residual"]))["liveness"].splitlines()
    states = {line.split()[0]: line.split()[1:3] for line in lines[2:]}
    assert (states["s"], states["m"]) == (["blocked", "49"], ["starved", "41"])
    assert states["weights.out"][0] == states["weight_fifo.out"][0] == "offered"


def test_a_failure_keeps_what_the_design_printed(planted):
    run = planted("stage", "fatal").run(expect=RIGHT["stage"])
    assert "the table is empty" in run.record.files["simulator log"].read_text()


def test_a_crash_is_the_simulator_s_and_no_verdict(planted):
    with pytest.raises(ToolError, match="the simulator was killed by signal 6"):
        planted("stage", "crash").run(expect=RIGHT["stage"])


@pytest.mark.parametrize("engine", ["cocotb", "icarus"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("none", None),
        ("changes", "the data changed"),
        ("fatal", r"failed at stage.sv:\d+: .*the table is empty"),
        ("assertion", r"failed at stage.sv:\d+: .*the count is 5"),
        ("finish", r"called \$finish at stage.sv:\d+"),
        ("stop", r"called \$stop at stage.sv:\d+"),
    ],
)
def test_the_cocotb_engines_find_the_same(planted, request, engine, fault, message):
    engine = request.getfixturevalue(engine) if engine == "icarus" else engine
    found = failures(planted("stage", fault, engine=engine).run(4, expect=RIGHT["stage"], stall=0.5))
    assert re.search(message, found.get("protocol") or found["liveness"]) if message else not found


def test_icarus_sees_an_unknown_beat(planted, icarus):
    found = failures(planted("stage", "unknown", engine=icarus).run(4, expect=RIGHT["stage"]))
    assert "m: a valid beat holds unknown (X) bits, at beat 6" in found["protocol"]


def test_icarus_watches_inner_links(planted, icarus):
    planted("residual", engine=icarus).run(2, expect=RIGHT["residual"], stall=0).assert_passed()
    assert (
        "first.out"
        in failures(planted("residual", "blinks", engine=icarus).run(2, expect=RIGHT["residual"]))["protocol"]
    )


def test_a_loop_that_stops_time_on_icarus_ends(planted, icarus, monkeypatch):
    monkeypatch.setitem(simulator.SILENT_SECONDS, icarus, 3)
    found = failures(planted("stage", "loop", engine=icarus).run(4, expect=RIGHT["stage"]))
    assert "combinational loop" in found["liveness"]
