"""A plugin that was written for release 0.1.0 works through each of its hooks."""

import json
from pathlib import Path

import pytest

EXACT = ("--target", "cpu", "--backend", "exact", "--frames", 8)
TABLES = ("relu", "--target", "pynq", "--backend", "tables", "--frames", 8)
STAGES = """
import pytest
import accelcheck

def test_clean(accel):
    assert accel.compile("relu").stage("lint") == "the linter's report"
    accel.assert_passed(accel.checks)
    assert "lint" in [each.name for each in accel.checks]

def test_dirty(accel):
    accel.compile("relu").stage("lint", clean=False)
    accel.assert_passed(accel.checks)
"""


@pytest.fixture
def command(release, install, python):
    install(release / "plugin")
    return lambda *arguments, status=0: python("-m", "accelcheck", *arguments, status=status)


def result():
    found = json.loads(Path("out/result.json").read_text())
    return found | {"checks": {each["name"]: each["status"] for each in found["checks"]}}


def test_a_command_and_an_installer(command):
    assert "hello" in command("greet")
    assert "the linter is ready" in command("install", "linter")


def test_a_model_by_name_and_one_from_a_file(command):
    assert "reported doubler-w4a4 passed" in command("verify", "doubler-w4a4", *EXACT, "--out", "out")
    assert Path("out/program.bin").read_text() == "program"
    Path("twice.doubler").touch()
    assert "reported twice passed" in command("verify", "twice.doubler", *EXACT)


def test_a_stage_records_its_checks_on_the_bench(command):
    command("verify", "relu", *EXACT, "--require", "lint,dirty", "--out", "out", status=1)
    checks = json.loads(Path("out/result.json").read_text())["checks"]
    assert sorted(each["status"] for each in checks if each["name"] == "lint") == ["failed", "passed"]
    assert {"lint", "dirty"} <= set(result()["used"])


def test_a_stage_in_a_test(command, outcomes):
    Path("test_stages.py").write_text(STAGES)
    found = outcomes("test_stages.py", "--target", "cpu", "--backend", "exact", status=1)
    assert found == {"test_clean[cpu-exact]": "passed", "test_dirty[cpu-exact]": "failed"}


def test_a_backend_that_gives_a_stream_graph(command):
    Path("config.json").write_text('{"first": {"PE": 2}}')
    command("verify", *TABLES, "--config", "config.json", "--out", "out")
    found = result()
    assert {found["checks"][name] for name in ("outputs", "throughput", "protocol", "liveness", "layers")} == {"passed"}
    assert (found["evidence"], found["metrics"]["measured_cycles_per_frame"]) == ("simulated", 4)
    assert json.loads(Path("out/final_hw_config.json").read_text())["second"] == {"PE": 2}


def test_a_backend_that_offers_mutants(command):
    assert "caught: first gives 4 for 3" in command("mutate", *TABLES, "--kind", "threshold", "--count", 1, "--jobs", 1)


def test_the_script_that_reduce_wrote_fails_until_the_fault_is_mended(command, python, monkeypatch):
    script = Path("written/reduced/reproduce.py.txt").rename("written/reduced/reproduce.py")
    assert "got 1.5, expected 0.5" in python(script, status=1)
    monkeypatch.setenv("MENDED", "1")
    assert "passed  outputs" in python(script)
    files = ("model.onnx", "--inputs", "inputs.npz", "--expect", "expected.npz")
    monkeypatch.chdir(script.parent)
    assert "passed  outputs" in command("verify", *files, "--target", "cpu", "--backend", "exact")
