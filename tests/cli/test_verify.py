"""`accelcheck verify`: its verdicts, exit statuses and messages."""

import logging
import shlex
import threading
from pathlib import Path

import numpy as np
import pytest

from accelcheck.support.progress import heartbeat
from projects import read
from toys import plant


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        (None, 0, "PASSED: double-w2a2, evidence executed"),
        ("wrong", 1, "failed  outputs: 1 of 100 frames differ"),
        ("crash", 1, "failed  compile: toy was killed by signal 11"),
        ("resources", 1, "failed  resources: planted"),
        ("estimate only", 1, "NOT VERIFIED, as no check could run: double-w2a2, evidence estimated; outputs were not"),
        ("unsupported", 2, "accelcheck: toy cannot multiply"),
        ("missing", 3, "accelcheck: toy is not installed. Run: get toy"),
        ("lab", 3, "accelcheck: the licence server is down"),
    ],
)
def test_exit_status_and_result_file(verify, fault, status, said):
    verify("--out", "out")
    plant(double_w2a2=fault)
    got, text = verify("--out", "out")
    assert (got, said in text) == (status, True), text
    assert Path("out/result.json").exists() == (status < 2)
    assert status >= 2 or (read("out/result.json")["verdict"] == "passed") == (status == 0)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--target dsk", "Did you mean 'desk'?"),
        ("--backend toi", "Did you mean 'toy'?"),
        ("--target pynq --backend toy", "does not compile for"),
        ("--option lane=2", "Did you mean 'lanes'?"),
        ("--option lanes", "NAME=VALUE"),
        ("--target-fps 10", "unknown option of toy 'target_fps'"),
        ("--frames 0", "frames must be"),
        ("--seed -1", "negative"),
        ("--stall 2", "a chance from 0"),
        ("--inputs absent.npy", "absent.npy"),
        ("--inputs wide.npy", "wide.npy: shape (3, 5)"),
        ("--inputs nan.npy", "nan.npy: frame 0 holds nan"),
        ("--expect wide.npy", "--inputs"),
        ("--expect absent.py:f", "absent.py: no such file"),
        ("--expect broken.py:f", "broken.py: SyntaxError"),
        ("--expect code.py:twise", "Did you mean 'twice'?"),
        ("--expect code.py:raises", "code.py:2: ZeroDivisionError"),
        ("--expect code.py:exits", "code.py:3: SystemExit"),
        ("--limit fifo_bits=few", "needs a number"),
        ("--limit fifo_bit=1", "Did you mean 'fifo_bits'?"),
        ("--require rival", "not the backend of this run"),
        ("--waves", "needs --out"),
        ("--out wide.npy", "unable to write to wide.npy"),
    ],
)
def test_bad_input_gets_one_message(verify, arguments, said):
    np.save("wide.npy", np.ones((3, 5)))
    np.save("nan.npy", np.full((3, 4), np.nan))
    Path("broken.py").write_text("def f(")
    Path("code.py").write_text("def twice(x): return 2 * x\ndef raises(x): 1 / 0\ndef exits(x): raise SystemExit(0)")
    status, text = verify(*arguments.split())
    assert (status, said in text, "Traceback" in text) == (2, True, False), text


def test_the_printed_command_repeats_the_failure(verify, cli):
    plant(double_w2a2="wrong")
    _, first = verify("--seed", "5", "--frames", "3", "--option", "lanes=2", "--atol", "10", "--out", "my results")
    (command,) = [line.removeprefix("Again: ") for line in first.splitlines() if line.startswith("Again: ")]
    assert cli(*shlex.split(command)[1:]) == (1, first)


def test_expected_outputs_replace_the_golden_models(verify):
    Path("code.py").write_text("def twice(x): return 2 * x\ndef thrice(x): return 3 * x")
    assert verify("--expect", "code.py:twice")[0] == 0
    assert verify("--expect", "code.py:thrice")[0] == 1


def test_device_outputs_are_judged_in_place_of_a_run(verify):
    plant(double_w2a2="estimate only")
    np.save("x.npy", np.ones((2, 4)))
    for value, status in ((2, 0), (3, 1)):
        np.save("y.npy", np.full((2, 4), value))
        assert verify("--inputs", "x.npy", "--device-outputs", "y.npy")[0] == status


def test_limits(verify):
    assert verify("--limit", "fifo_bits=64")[0] == 0
    status, text = verify("--limit", "fifo_bits=63")
    assert (status, "fifo_bits is 64, above its limit of 63" in text) == (1, True)


def test_required_simulation_fails_on_a_flow_without_rtl(verify):
    assert verify("--require", "toy,")[0] == 0
    status, text = verify("--require", "simulation")
    assert (status, "gives no RTL" in text) == (1, True)


def test_a_broken_tool_leaves_its_log_and_hides_no_wrong_output(verify):
    assert verify("--require", "burn", "--out", "out")[0] == 3
    assert Path("out/burner.log").read_text() == "no licence"
    plant(double_w2a2="wrong")
    status, text = verify("--require", "burn")
    assert (status, "the burner broke" in text, "frames differ" in text) == (1, True, True)


def test_names_cannot_steer_the_terminal(verify):
    plant(**{"double_w2a2": "resources", "layer name": "\x1b[2Jlayer"})
    text = verify()[1]
    assert "\x1b" not in text
    assert r"\x1b[2Jlayer" in text


def test_long_work_says_what_it_is_doing(caplog):
    beats = threading.Semaphore(0)
    with caplog.at_level(logging.INFO, "accelcheck"), heartbeat(lambda: beats.release() or "sim_build", every=0.001):
        assert beats.acquire(timeout=60)
        assert beats.acquire(timeout=60)
    assert caplog.messages[0].startswith("sim_build, after ")
