"""The values in the waves, and when waves are built."""

import json
import math
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import pywellen

import faulty_dataflow
from accelcheck import Bench, campaign
from accelcheck.sim import engines
from dataflow_models import Sketch
from projects import QUICK
from toys import plant

CYCLE = 10_000
"""In picoseconds."""
DRIVES = """
import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge

@cocotb.test()
async def sends(dut):
    Clock(dut.clk, 10, "ns").start(start_high=False)
    dut.rst.value, dut.s_tvalid.value, dut.m_tready.value, dut.s_tkeep.value = 1, 0, 1, 3
    for _ in range(3):
        await FallingEdge(dut.clk)
    dut.rst.value = 0
    for word in (0x1020, 0x3040, 0x5060, None, None):
        await FallingEdge(dut.clk)
        dut.s_tvalid.value, dut.s_tdata.value = word is not None, word or 0
"""
SUITE = """
import pytest

@pytest.fixture
def run(accel_rtl):
    return accel_rtl.rtl({design!r}).run(4, expect=lambda x: (x + 1) % 256, stall=0.5)

def test_expected(run):
    run.assert_fails("protocol")

def test_real(run):
    run.assert_passed()

def test_unasserted(run):
    pass
"""
KNOWN = """
format = 1

[[fault]]
backend = "dataflow"
case = "test_known"
check = "outputs"
reason = "reported"
"""


class Waves:
    """Signals are named from `top` down."""

    def __init__(self, path, top="ac_testbench"):
        self.file = pywellen.Waveform(str(path))
        assert str(self.file.timescale) == "1ps"
        named = {each.full_name.removeprefix("TOP."): each for each in self.file.all_vars()}
        self.variables = {name.removeprefix(f"{top}."): each for name, each in named.items()}

    def changes(self, name):
        """Each value, after the time at which it begins."""
        return list(self.variables[name].signal)

    def sampled(self, *names):
        """What each rising edge of the clock finds."""
        signals = [self.variables[name].signal for name in names]
        edges = [time for (_, before), (time, after) in pairwise(self.changes("clk")) if (before, after) == (0, 1)]
        return [tuple(signal.value_at(time - 1) for signal in signals) for time in edges]

    def by_cycle(self, *names):
        """Values by the testbench's number of the cycle, from the end of reset."""
        return {cycle: tuple(values) for cycle, *values in self.sampled("cycle", *names) if cycle < 1 << 63}

    def beats(self, port, *roles):
        """Of an AXI stream: `roles` in each cycle in which a beat passes."""
        rows = self.by_cycle(*(f"{port}_t{role}" for role in ("valid", "ready", *roles)))
        return {cycle: row[2:] for cycle, row in rows.items() if row[:2] == (1, 1)}

    def elements(self, port, stream, until=math.inf):
        """The integers that pass up to a cycle, with element 0 in a beat's low bits."""
        bits, signed = stream.dtype.bits, stream.dtype.signed
        words = [data for cycle, (data,) in self.beats(port, "data").items() if cycle <= until]
        fields = [(word >> lane * bits) % (1 << bits) for word in words for lane in range(stream.lanes)]
        return [field - (1 << bits) if signed and field >> (bits - 1) else field for field in fields]

    def counted_cycles(self):
        """The cycles shown, which must count up by one every 10 ns."""
        changes = [(time, cycle if cycle < 1 << 63 else cycle - (1 << 64)) for time, cycle in self.changes("cycle")]
        # The first value may have begun before the waves do.
        steps = {(time - then, cycle - last) for (then, last), (time, cycle) in pairwise(changes[1:])}
        assert steps == {(CYCLE, 1)}
        return range(changes[0][1], changes[-1][1] + 1)


def plus_one(frames):
    return (frames + 1) % 256


@pytest.fixture(params=["native", "cocotb", "icarus"])
def engine(request):
    return request.getfixturevalue("icarus") if request.param == "icarus" else request.param


@pytest.fixture
def waves_builds(monkeypatch, capfd):
    """For each simulator with waves that is asked for, what had reached stdout by then."""
    printed, build = [], engines.build

    def noting(design, engine, **flavour):
        if flavour.get("waves"):
            printed.append(capfd.readouterr().out)
        return build(design, engine, **flavour)

    monkeypatch.setattr(engines, "build", noting)
    return printed


@pytest.fixture
def verify(planted, designs, cli, tmp_path, monkeypatch):
    """`accelcheck verify` on the stage, with the named fault."""
    monkeypatch.chdir(tmp_path)
    Path("reference.py").write_text("def stage(x): return (x + 1) % 256")

    def run(fault, *more):
        planted("stage", fault)
        return cli("verify", "--rtl", designs / "design.toml", "--expect", "reference.py:stage", "--frames", 4, *more)

    return run


def frames_on(waves, port):
    """The stage's frames, as tkeep and tlast mark them."""
    frames = [[]]
    for data, keep, last in waves.beats(f"dut.u0_stage.{port}", "data", "keep", "last").values():
        frames[-1] += [data >> 8 * lane & 255 for lane in range(2) if keep >> lane & 1]
        frames += [[]] * last
    return frames[:-1]


def only(tensors):
    (frames,) = tensors.values()
    return frames


def cycle_in(text):
    return int(re.search(r"cycle ([\d,]+)", text)[1].replace(",", ""))


def first_breach(waves):
    """The first cycle in which the stage's waiting beat does not stay, and what became of it."""
    rows = waves.by_cycle("dut.m_tvalid", "dut.m_tready", "dut.m_tdata")
    for cycle, (valid, ready, data) in rows.items():
        if (valid, ready) == (1, 0) and (then := rows.get(cycle + 1)) and (then[0], then[2]) != (1, data):
            return cycle + 1, "the data changed" if then[0] else "valid was withdrawn"
    return None


def test_waves_on_request_show_every_beat_of_a_run_that_passes(planted, engine):
    run = planted("stage", engine=engine, waves=True).run(20, expect=plus_one, stall=0)
    run.assert_passed()
    waves = Waves(run.write_waves())
    cycles = waves.counted_cycles()
    assert cycles[0] < 0 < run.metrics["total_cycles"] < cycles[-1]
    assert frames_on(waves, "s") == only(run.inputs).tolist()
    assert frames_on(waves, "m") == only(run.outputs).tolist() == plus_one(only(run.inputs)).tolist()
    ends = [cycle + 1 for cycle, (last,) in waves.beats("dut.m", "last").items() if last]
    assert (ends[0], ends[-1]) == (run.metrics["latency_cycles"], run.metrics["total_cycles"])


@pytest.mark.parametrize(("fault", "words"), [("changes", "the data changed"), ("withdraws", "valid was withdrawn")])
def test_a_breach_is_in_the_cycle_that_the_message_gives(planted, engine, fault, words):
    run = planted("stage", fault, "patience = 256", engine).run(4, expect=plus_one, stall=0.5)
    message, waves = run.checks["protocol"].message, Waves(run.write_waves())
    assert words in message
    assert cycle_in(message) in waves.counted_cycles()
    assert first_breach(waves) == (cycle_in(message), words)


def test_waves_reach_the_cycle_in_which_a_design_stops_itself(planted, engine):
    run = planted("stage", "fatal", engine=engine).run(4, expect=plus_one)
    waves, cycle = Waves(run.write_waves()), cycle_in(run.checks["liveness"].message)
    assert cycle in waves.counted_cycles()
    # It stops at the clock edge that finds five beats.
    assert [beats for _, beats in waves.changes("dut.u0_stage.beats") if beats in range(1, 6)] == [1, 2, 3, 4, 5]


def test_a_late_failure_leaves_waves_around_its_cycle(planted, engine):
    def wrong_in_one_frame(frames):
        return plus_one(frames) ^ (np.arange(len(frames)) == 1400)[:, None]

    build = planted("stage", engine=engine)
    run = build.run(1600, expect=wrong_in_one_frame)
    waves, cycle = Waves(run.write_waves()), build.bench.result().details["failing_cycle"]
    cycles = waves.counted_cycles()
    assert cycles[0] == cycle - 5000
    # Icarus stops when the testbench next looks at its deadline.
    assert cycle + 200 <= cycles[-1] <= cycle + 200 + 65
    data, last = waves.beats("dut.m", "data", "last")[cycle]
    assert (data & 255, last) == (only(run.outputs)[1400, -1], 1)


def test_waves_of_a_compiled_network_hold_its_integers():
    net, weights = Sketch(), np.arange(64).reshape(8, 8) * 5 % 7 - 3
    model = net.finish(net.matmul(net.typed("INT4", 8), weights.tolist(), 3))
    build = Bench("pynq", waves=True).compile(model, config={"Defaults": {"PE": 2, "SIMD": 4}})
    run = build.run(10, stall=0)
    run.assert_passed()
    waves = Waves(run.write_waves())
    assert run.metrics["total_cycles"] in waves.counted_cycles()
    assert waves.elements("dut.s_axis", build.graph.inputs[0].stream) == only(run.inputs).ravel().tolist()
    assert waves.elements("dut.m_axis", build.graph.outputs[0].stream) == (only(run.inputs) @ weights).ravel().tolist()


def test_a_failure_that_shows_only_alone_has_waves_of_the_layer_alone():
    healthy = Bench("pynq").compile("tfc-w2a2", target_fps=10_000)
    mutants = (mutant for _, _, mutant in campaign.draw([healthy], ["accumulator"], 200, seed=0))
    build = campaign.planted(healthy, next(each for each in mutants if each.unit == "MatMul_2" and not each.equivalent))
    run = build.run(10)
    details, waves = build.bench.result().details, Waves(run.write_waves())
    assert details["wrong_layer"]["only_alone"]
    assert details["failing_cycle"] in waves.counted_cycles()
    channel, got = map(int, re.search(r"channel (\d+): got (-?\d+)", run.checks["outputs"].message).groups())
    (link,) = (link for link in build.graph.inner if link.source.unit == "MatMul_2")
    (port,) = (found[1] for name in waves.variables if (found := re.fullmatch(rf"(out\d+_{link.name})_tdata", name)))
    frame = waves.elements(f"dut.{port}", link.stream, until=details["failing_cycle"])[-link.stream.elements :]
    assert frame[channel] == got


def test_waves_of_a_users_cocotb_tests(planted, designs, pytester):
    planted("stage", keys="defines = {UNCHECKED = true}")
    pytester.makepyfile(
        drives=DRIVES,
        test_it=f"""
        def test_it(accel_rtl, accel_cocotb):
            accel_cocotb(accel_rtl.rtl({str(designs)!r}), "drives.py")
        """,
    )
    assert pytester.runpytest_subprocess("--accel-waves", "--basetemp=kept").ret == 0
    (path,) = pytester.path.rglob("*.fst")
    waves = Waves(path, "stage")
    assert np.unique(np.diff([time for time, _ in waves.changes("clk")])).tolist() == [CYCLE // 2]
    for port, words in (("s", [0x1020, 0x3040, 0x5060]), ("m", [0x1121, 0x3141, 0x5161])):
        assert [data for valid, data in waves.sampled(f"{port}_tvalid", f"{port}_tdata") if valid] == words


def test_a_script_builds_waves_when_it_asks_and_only_once(planted, waves_builds):
    assert planted("stage").run(4, expect=plus_one).write_waves() is None
    run = planted("stage", "changes").run(4, expect=plus_one)
    assert not waves_builds
    assert run.write_waves() == run.write_waves()
    assert len(waves_builds) == 1


def test_the_command_builds_no_waves_that_it_would_not_keep(verify, waves_builds):
    status, text = verify("changes")
    assert (status, "Give --out DIR to keep the waves." in text) == (1, True)
    assert verify("none", "--out", "out")[0] == 0
    assert not waves_builds


def test_the_command_gives_its_verdict_and_then_the_waves_that_it_names(verify, waves_builds):
    assert verify("changes", "--out", "my out")[0] == 1
    (printed,) = waves_builds
    assert printed.splitlines()[-1].startswith("FAILED: ")
    path, cycle = re.search(r"^Waves: (.*) at cycle (\d+)\.$", printed, re.MULTILINE).groups()
    result = json.loads(Path("my out/result.json").read_text())
    assert (result["files"]["waves"], result["details"]["failing_cycle"]) == (path, int(cycle))
    assert Path(path).samefile("my out/waves.fst")
    assert first_breach(Waves(path)) == (int(cycle), "the data changed")


def test_the_out_folder_holds_the_waves_of_the_last_run_or_none(verify):
    verify("changes", "--out", "out")
    assert verify("none", "--waves", "--out", "out")[0] == 0
    waves = Waves(json.loads(Path("out/result.json").read_text())["files"]["waves"])
    assert frames_on(waves, "s") == np.load("out/inputs.npy").tolist()
    assert frames_on(waves, "m") == np.load("out/outputs.npy").tolist()
    assert verify("none", "--out", "out")[0] == 0
    assert not Path("out/waves.fst").exists()


@pytest.fixture
def suite(planted, designs, pytester):
    """Runs one test of a user's suite, in this process, on a stage that changes a waiting beat."""
    planted("stage", "changes")
    pytester.makeini(f"[pytest]\naddopts = {QUICK}")
    pytester.makepyfile(test_stage=SUITE.format(design=str(designs)))
    return lambda name: pytester.runpytest(f"test_stage.py::{name}")


def test_an_expected_failure_builds_no_waves(suite, waves_builds):
    suite("test_expected").assert_outcomes(passed=1)
    assert not waves_builds


def test_a_known_fault_builds_no_waves(pytester, waves_builds):
    pytester.makeini(f"[pytest]\naddopts = {QUICK}")
    pytester.makeconftest(Path(faulty_dataflow.__file__).read_text())
    pytester.makepyfile("""
        def test_known(accel):
            accel.compile("tfc-w2a2", target_fps=10_000).run(8, stall=0).assert_passed()
    """)
    pytester.makefile(".toml", known_faults=KNOWN)
    plant(tfc_w2a2="wrong")
    pytester.runpytest().assert_outcomes(xfailed=1)
    assert not waves_builds
    pytester.runpytest("--runxfail").assert_outcomes(failed=1)
    assert len(waves_builds) == 1


@pytest.mark.parametrize("name", ["test_real", "test_unasserted"])
def test_a_test_that_fails_keeps_the_waves_that_it_names(suite, waves_builds, name):
    result = suite(name)
    result.assert_outcomes(failed=1)
    assert len(waves_builds) == 1
    path, cycle = re.search(r"^Waves: (.*) at cycle (\d+)$", result.stdout.str(), re.MULTILINE).groups()
    assert first_breach(Waves(path)) == (int(cycle), "the data changed")


def test_a_design_stops_itself_at_the_edge_that_begins_the_cycle_in_the_message(planted, engine):
    run = planted("stage", "fatal", engine=engine).run(4, expect=plus_one)
    waves, cycle = Waves(run.write_waves()), cycle_in(run.checks["liveness"].message)
    before = next(time for time, value in waves.changes("cycle") if value == cycle - 1)
    # The stage calls $fatal at the clock edge that finds five beats.
    assert (before, 5) in waves.changes("dut.u0_stage.beats")
