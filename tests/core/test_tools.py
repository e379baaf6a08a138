import json
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from accelcheck import MissingTool, ToolError
from accelcheck.support import process, tools

HOLDER = "import filelock, sys, time; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); time.sleep(600)"


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELCHECK_TOOLS", str(tmp_path / "tools"))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def test_a_missing_tool_gives_the_command_that_mends_it(bare_machine, cli):
    status, output = cli("verify", "tfc", "--target", "pynq")
    assert status == 3
    assert "verilator is not installed. Run: accelcheck install verilator" in output


def test_a_tool_that_is_too_old_is_refused(bare_machine):
    (bare_machine / "verilator").write_text("#!/bin/sh\necho Verilator 5.006 2023-01-22\n")
    (bare_machine / "verilator").chmod(0o755)
    with pytest.raises(MissingTool, match=r"is 5\.006, older than 5\.036\. Run: accelcheck install verilator"):
        tools.find(tools.VERILATOR)


def test_a_tool_folder_that_the_tools_cannot_run_from_is_refused_before_any_download(bare_machine, monkeypatch, cli):
    monkeypatch.setenv("ACCELCHECK_TOOLS", str(bare_machine / "mes outils"))
    monkeypatch.setattr(tools, "_fetch", lambda *_: pytest.fail("it was fetched"))
    status, output = cli("install", "verilator")
    assert status == 2
    assert "as it holds ' '; set ACCELCHECK_TOOLS" in output


def test_doctor_gives_each_tool_with_its_path_and_version(cli):
    status, output = cli("doctor", "--json")
    verilator = json.loads(output)["tools"]["verilator"]
    assert status == 0
    assert Path(verilator["path"]).is_file()
    assert verilator["version"].startswith("5.")


def test_an_unknown_tool_suggests_the_nearest(cli):
    status, output = cli("install", "verilater")
    assert status == 2
    assert "Did you mean 'verilator'?" in output


def test_targets_lists_a_users_own(cli, tmp_path, monkeypatch):
    (tmp_path / "lab.toml").write_text('[targets.arty]\nfamily = "fpga"\nbackend = "dataflow"\nclock_ns = 8\n')
    monkeypatch.setenv("ACCELCHECK_TARGETS", str(tmp_path / "lab.toml"))
    names = [line.split()[0].rstrip(",") for line in cli("targets")[1].splitlines()]
    assert {"arty", "pynq-z1", "cpu", "ethos-u55-256"} <= set(names)


def test_a_misspelt_key_of_a_target_names_its_line(cli, tmp_path):
    (tmp_path / "lab.toml").write_text('[targets.arty]\nfamily = "fpga"\nbackend = "dataflow"\nclock = 8\n')
    status, output = cli("verify", "tfc", "--target", tmp_path / "lab.toml")
    assert status == 2
    assert "lab.toml:4" in output
    assert "Did you mean 'clock_ns'?" in output


def test_a_time_limit_ends_grandchildren_too(tmp_path):
    lock = tmp_path / "lock"
    command = ["sh", "-c", '"$0" -c "$1" "$2" & wait', sys.executable, HOLDER, lock]
    assert process.run(command, limit=1.5, advanced=lambda: not lock.exists()).timed_out
    with FileLock(lock, timeout=30) as held:
        assert held.is_locked


def test_a_tool_that_fails_shows_its_last_words():
    with pytest.raises(ToolError, match="sh exited with status 4:\nno licence"):
        process.run_tool(["sh", "-c", "echo no licence; exit 4"], limit=60)
