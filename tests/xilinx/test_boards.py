"""Runs on a stand-in board, through a real sshd."""

import ast
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from accelcheck import BadInput, Bench, CheckFailed, MissingTool, ToolError
from accelcheck_xilinx import on_board
from accelcheck_xilinx.farm import agent
from standins.designs import CYCLES, adders, plus_one
from standins.lab import script


@pytest.fixture
def board(lab):
    lab.vivado()
    (board,) = lab.boards(1)
    lab.configure([board])
    return board


def on_a_board(build, frames=6, expect=plus_one, **options):
    return build.stage("board", frames=frames, expect=expect, **options)


def test_outputs_and_rate_come_back_to_the_same_checks(board):
    bench = Bench("pynq")
    run = on_a_board(adders(bench))
    run.assert_passed()
    assert np.array_equal(run.outputs["out0"], plus_one(run.inputs["in0"]))
    assert run.checks["throughput"].status == "passed"
    result = bench.result()
    assert (result.evidence, result.used, result.details["board"]) == ("on-board", ("board", "vivado"), "board0")
    assert result.metrics["board_cycles_per_frame"] == pytest.approx(CYCLES)
    assert result.metrics["board_clock_mhz"] == 100
    assert board.events == ["loaded", "dma reset", "dma reset"]
    assert not list(board.folder.glob("accelcheck-*"))


def test_several_streams_with_their_own_tlast_on_ultrascale(lab, board):
    lab.configure([board], target="kv260")
    run = on_a_board(adders(Bench("kv260"), 2, last=True), expect=lambda a, b: (plus_one(a), plus_one(b)))
    run.assert_passed()
    assert run.metrics["board_clock_mhz"] == 200


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ({"STEP": 2}, "outputs", "6 of 6 frames"),
        ({"WRONG_AFTER": 24}, "outputs", "the same frames then differed"),
        ({"PACE": 12}, "throughput", "0.333 of the estimated rate"),
        ({"DIES_AFTER": 9}, "liveness", "had not passed out0, in0"),
    ],
)
def test_a_faulty_design_fails_and_is_not_run_again(board, fault, check, words):
    run = on_a_board(adders(Bench("pynq"), **fault))
    assert run.checks[check].evidence == "on-board"
    with pytest.raises(CheckFailed, match=f"{check}: .*{words}"):
        run.assert_passed()
    assert board.events == ["loaded", "dma reset", "dma reset"]


def test_a_board_that_runs_at_another_clock_fails(lab, board):
    lab.configure([board], target="ultra96")
    board.will("stuck-clock", "100")
    run = on_a_board(adders(Bench("ultra96")))
    with pytest.raises(CheckFailed, match=r"timing: .* built for 200 MHz, and the board runs at 100 MHz"):
        run.assert_passed()
    with pytest.raises(CheckFailed):
        run.assert_matches_golden()


def test_a_bitstream_that_missed_timing_never_reaches_a_board(lab, board):
    lab.vivado(slack=-0.5)
    with pytest.raises(CheckFailed, match="missed 10 ns"):
        on_a_board(adders(Bench("pynq")))
    assert board.events == []


def own_overlay(bench, *edits):
    """As a user might have built it: one DMA path in a hierarchy, short transfers, and tlast after each frame."""
    bit = adders(bench).stage("vivado", bitstream=True).bit
    hwh = bit.with_suffix(".hwh").read_text().replace("/accelcheck_frames", "/leds").replace('"/send', '"/io/send')
    bit.with_suffix(".hwh").write_text(hwh.replace('LENGTH_WIDTH" VALUE="26"', 'LENGTH_WIDTH" VALUE="4"'))
    data = bit.read_bytes()
    for old, new in edits:
        assert old in data
        data = data.replace(old, new.ljust(len(old)))
    bit.write_bytes(data)
    return bit


def test_a_users_own_overlay_needs_no_vivado(board, monkeypatch):
    bit = own_overlay(Bench("pynq", folder=board.folder / "mine"), (b" && m_axis0_frame == frames", b""))
    monkeypatch.delenv("XILINX_VIVADO")
    bench = Bench("pynq")
    run = on_a_board(adders(bench), frames=7, overlay=bit, dmas={"in0": "io/send_00"})
    run.assert_matches_golden()
    assert "tlast made the host restart the DMA" in run.checks["throughput"].message
    assert run.checks["throughput"].status == "skipped"
    assert bench.result().used == ("board",)


def test_an_overlay_that_never_sends_tlast_breaks_the_protocol(board):
    bit = own_overlay(Bench("pynq", folder=board.folder / "mine"))
    run = on_a_board(adders(Bench("pynq")), overlay=bit)
    with pytest.raises(CheckFailed, match=r"protocol: .*tlast is late"):
        run.assert_matches_golden()


def test_an_overlay_that_does_not_fit_the_design_is_refused_before_a_board_is_taken(board):
    bit = own_overlay(Bench("pynq", folder=board.folder / "mine"))
    with pytest.raises(BadInput, match="1 AXI DMA channels for in0, in1"):
        on_a_board(adders(Bench("pynq"), 2), expect=lambda a, b: (a, b), overlay=bit)
    with pytest.raises(BadInput, match="Did you mean 'io/send_00'"):
        on_a_board(adders(Bench("pynq")), overlay=bit, dmas={"in0": "send_00"})
    assert board.events == []


def test_names_reach_no_shell_and_no_tcl(lab, board):
    name = f"a b; touch {lab.folder}/ran $(touch {lab.folder}/ran) [exec touch {lab.folder}/ran] '\"{{"
    on_a_board(adders(Bench("pynq"), names=(name, "sortie é"))).assert_passed()
    assert not (lab.folder / "ran").exists()


def test_an_unknown_host_key_stops_the_case_and_blames_no_board(lab, board, cli):
    with lab.ssh_config.open("a") as config:
        config.write("Host *\n  StrictHostKeyChecking no\n")
    (lab.folder / "known_hosts").write_text("")
    with pytest.raises(ToolError, match="host key is unknown or has changed"):
        on_a_board(adders(Bench("pynq")))
    assert board.events == []
    assert cli("boards")[1].split()[-1] == "free"


def test_a_stock_image_gets_sudo_and_a_login_shell_and_the_password_shows_nowhere(lab, monkeypatch, caplog):
    lab.vivado()
    sudo = f'echo "$@" >> "$HOME/sudo-words"; read -r typed; [ "$typed" = {lab.SECRET} ] && shift 3 && exec "$@"'
    script(lab.folder / "bin" / "sudo", f'{sudo}\necho "Sorry, try again." >&2; exit 1')
    (board,) = lab.boards(1, PATH=f"{lab.folder}/bin:{os.defpath}")
    board.will(".bash_profile", f"echo Welcome; PATH={Path(sys.executable).parent}:$PATH")
    lab.configure([board], login={"sudo": True, "sudo_password_env": "BOARD_PASSWORD", "python": None})
    bench = Bench("pynq")
    with pytest.raises(BadInput, match="sudo_password_env names is not set"):
        on_a_board(adders(bench))
    monkeypatch.setenv("BOARD_PASSWORD", f"not-{lab.SECRET}")
    with pytest.raises(ToolError, match="sudo refused the password") as refused:
        on_a_board(adders(bench))
    monkeypatch.setenv("BOARD_PASSWORD", lab.SECRET)
    on_a_board(adders(bench)).assert_passed()
    refused.traceback = refused.traceback[1:]
    seen = [refused.getrepr(showlocals=True), bench.result(), caplog.text, (board.folder / "sudo-words").read_text()]
    assert not [each for each in seen if lab.SECRET in str(each)]


def test_a_machine_that_is_no_board_gives_no_evidence(lab):
    lab.vivado()
    (board,) = lab.boards(1, PYTHONPATH=lab.folder)
    (lab.folder / "sitecustomize.py").write_text("import platform\nplatform.machine = lambda: 'x86_64'")
    lab.configure([board])
    with pytest.raises(ToolError, match="no Zynq board"):
        on_a_board(adders(Bench("pynq")))


def test_with_no_board_vivado_does_not_run(lab):
    lab.vivado()
    with pytest.raises(MissingTool, match="there is no pynq-z1 board") as missing:
        on_a_board(adders(Bench("pynq")))
    assert missing.value.needed_for == "board"
    assert not lab.vivado_log.exists()


def test_a_required_board_is_not_skipped_for_want_of_vivado(board, monkeypatch):
    monkeypatch.delenv("XILINX_VIVADO")
    with pytest.raises(MissingTool, match="needs a bitstream") as missing:
        on_a_board(adders(Bench("pynq", require=["board"])))
    assert missing.value.needed_for == "board"


@pytest.mark.parametrize("module", [agent, on_board])
def test_what_runs_on_the_board_needs_only_python_3_8_and_pynq(module):
    tree = ast.parse(Path(module.__file__).read_text(), feature_version=(3, 8))
    imported = {each.name for node in ast.walk(tree) if isinstance(node, ast.Import) for each in node.names}
    imported |= {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert imported - sys.stdlib_module_names <= {"pynq"}
