"""Who gets a board, and what happens when a job, a board or the coordinator fails."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from accelcheck import BadInput, Bench, ToolError
from accelcheck_xilinx.board import pool_of
from accelcheck_xilinx.farm import ssh
from accelcheck_xilinx.farm.lease import BoardBusy, BoardFault, LeaseLost
from accelcheck_xilinx.farm.pool import Pool
from accelcheck_xilinx.farm.settings import read_farm
from standins.designs import adders, plus_one
from standins.lab import Labgrid, until

HOLDER = Path(__file__).with_name("holder.py")
TARGET = "pynq-z1"
JOB = f"""
from pathlib import Path
from accelcheck_xilinx.farm import pool
from accelcheck_xilinx.farm import settings
from accelcheck_xilinx.farm import ssh
farm = settings.read_farm()
request = {{"name": "doomed", "waits": True}}
pool.Pool(farm, print).run({TARGET!r}, lambda lease: ssh.call(farm, lease, Path({str(HOLDER)!r}), request, 600))
"""


def hold(lease, name, waits=False):
    return ssh.call(read_farm(), lease, HOLDER, {"name": name, "waits": waits}, 600)


def case(bench):
    adders(bench).stage("board", frames=3, expect=plus_one).assert_passed()
    return bench.result().details


def take(name="board0"):
    return until(lambda: pool_of(read_farm()).sources[-1].take(name))


@pytest.fixture
def threads():
    with ThreadPoolExecutor() as executor:
        yield executor


@pytest.mark.parametrize("kind", ["desk", "labgrid"])
def test_a_killed_jobs_board_comes_back_by_itself(lab, kind, cli):
    (board,) = boards = lab.boards(1)
    lab.configure(**{"boards": boards} if kind == "desk" else {"labgrid": Labgrid(lab, boards)}, lease_seconds=3)
    with subprocess.Popen([sys.executable, "-c", JOB]) as job:
        try:
            until((board.folder / "doomed-started").exists)
            assert "held by" in cli("boards")[1]
        finally:
            job.kill()
    assert pool_of(read_farm()).run(TARGET, lambda lease: hold(lease, "next")) == "next"
    assert (board.folder / "doomed-left").exists()


def test_a_living_job_keeps_its_board_past_the_length_of_a_lease(lab):
    lab.configure(labgrid=Labgrid(lab, lab.boards(1)), lease_seconds=4, wait_seconds=5)
    lease = take()
    with pytest.raises(ToolError, match=r"came free in 5 s: board0 is held by .*accelcheck-4s"):
        pool_of(read_farm()).run(TARGET, lambda lease: None)
    lease.release()


def test_a_job_that_loses_its_place_stops_and_leaves_a_persons_hold_alone(lab, threads):
    (board,) = boards = lab.boards(1)
    labgrid = Labgrid(lab, boards)
    lab.configure(labgrid=labgrid, lease_seconds=10)
    lease = take()
    job = threads.submit(hold, lease, "first", waits=True)
    until((board.folder / "first-started").exists)
    labgrid.client("-p", "board0", "release", "--kick")
    with pytest.raises(LeaseLost):
        job.result()
    until((board.folder / "first-left").exists)
    labgrid.client("-p", "board0", "acquire")
    with pytest.raises(LeaseLost):
        hold(lease, "second")
    lease.release()
    lab.configure(labgrid=labgrid, lease_seconds=1, wait_seconds=1.5)
    with pytest.raises(ToolError, match=r"board0 is held by|coordinator"):
        pool_of(read_farm()).run(TARGET, lambda lease: hold(lease, "second"))
    assert not (board.folder / "second-started").exists()


def test_a_place_made_as_the_manual_says_is_used_until_someone_reserves_it(lab):
    labgrid = Labgrid(lab, lab.boards(1))
    lab.configure(labgrid=labgrid, wait_seconds=1)
    for words in (["create"], ["add-match", "rack/board0/*"], ["set-tags", "board=KV260"]):
        labgrid.client("-p", "mine", *words)
    lease = take("mine")
    assert hold(lease, "job") == "job"
    labgrid.client("reserve", "board=KV260")
    lease.release()
    with pytest.raises(ToolError, match="mine is held by a reservation"):
        pool_of(read_farm()).run("kv260", lambda lease: None)


def test_the_boards_own_lock_holds_when_two_hosts_both_think_it_theirs(lab, threads):
    (board,) = boards = lab.boards(1)
    lab.configure(boards)
    lease = take()
    job = threads.submit(hold, lease, "first", waits=True)
    try:
        until((board.folder / "first-started").exists)
        with pytest.raises(BoardBusy):
            hold(lease, "second")
    finally:
        board.will("resume")
    assert job.result() == "first"
    assert not (board.folder / "second-started").exists()


def test_an_ill_board_is_power_cycled_or_else_set_aside(lab, cli):
    first, second = boards = lab.boards(2)
    lab.configure(labgrid=Labgrid(lab, boards), boot_seconds=0.1)
    first.will("ill")
    second.will("ill")
    second.mendable = False
    status, said = cli("boards", "--check")
    assert status == 3
    assert "board0  pynq-z1  well" in said
    assert first.events == second.events == ["power off"]
    assert lab.SECRET not in said
    assert "board1  pynq-z1  set aside: RuntimeError: PYNQ finds no device" in cli("boards")[1]
    assert {pool_of(read_farm()).run(TARGET, lambda lease: lease.name) for _ in range(10)} == {"board0"}
    (second.folder / "ill").unlink()
    assert cli("boards", "--check")[0] == 0
    assert "set aside" not in cli("boards")[1]


def test_a_case_moves_from_a_dead_desk_board_and_a_mended_one_returns(lab, cli):
    lab.vivado()
    first, second = boards = lab.boards(2)
    lab.configure(boards, lease_seconds=10)
    first.sshd.stop()
    second.will("ill")
    with pytest.raises(ToolError, match="no pynq-z1 board is well"):
        case(Bench("pynq"))
    assert cli("boards")[1].count("set aside") == 2
    first.sshd.start()
    assert case(Bench("pynq"))["board"] == "board0"
    assert cli("boards")[1].count("set aside") == 1


def test_a_board_is_not_held_while_vivado_runs(lab, threads, cli):
    lab.vivado(gate=lab.folder / "go")
    lab.configure(lab.boards(1))
    job = threads.submit(case, Bench("pynq"))
    try:
        until(lambda: lab.vivado_log.exists() and "synth_design" in lab.vivado_log.read_text())
        assert cli("boards")[1].split()[-1] == "free"
    finally:
        (lab.folder / "go").touch()
    assert job.result()["board"] == "board0"


def desk(lab, text='[boards.a]\ntarget = "pynq"\nhost = "127.0.0.1"\n'):
    lab.farm.write_text(f'state_folder = "state"\n{text}[limits]\nlease_seconds = 0.1\nwait_seconds = 5\n')
    return Pool(read_farm(), lambda lease: None)


@pytest.mark.parametrize(("error", "calls"), [(BoardFault("dropped"), 3), (AssertionError(), 1), (ToolError(), 1)])
def test_only_a_fault_of_the_board_is_tried_again(lab, error, calls):
    tried = []

    def work(lease):
        tried.append(lease.name)
        raise error

    with pytest.raises(ToolError if isinstance(error, ToolError) else AssertionError):
        desk(lab).run(TARGET, work)
    assert tried == ["a"] * calls


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[boards.a]\ntarget = "pynq"\nhots = "x"\n', "farm.toml:4: .*Did you mean 'host'"),
        ('[boards.a]\ntarget = "pink"\nhost = "x"\n', "farm.toml:3: .*unknown target"),
        ('[boards.a]\ntarget = "pynq"\nhost = "-oProxyCommand=x"\n', "not a plain host name"),
        ('[boards.a]\ntarget = "pynq"\nhost = "xilinx@pynq"\n', "the user has a key of its own"),
        ('[login]\npassword = "hunter2"\n', "unknown key 'password'"),
    ],
)
def test_a_wrong_farm_file_names_its_line(lab, text, words):
    with pytest.raises(BadInput, match=words) as refused:
        desk(lab, text)
    assert "hunter2" not in str(refused.value)


def test_a_coordinator_that_is_down_is_an_error_and_no_skip(lab, cli):
    labgrid = Labgrid(lab, [])
    lab.configure(labgrid=labgrid)
    assert "there is no board" in cli("boards")[1]
    labgrid.coordinator.stop()
    lab.configure(labgrid=labgrid, lease_seconds=0.3)
    status, said = cli("boards")
    assert status == 3
    assert f"coordinator at {labgrid.address} failed" in said
