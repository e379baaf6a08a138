"""`accelcheck boards`: what the farm has, and whether it is well."""

import argparse

from accelcheck import MissingTool, ToolError
from accelcheck.plugin import table
from accelcheck_xilinx.board import pool_of
from accelcheck_xilinx.farm.lease import Listing, Source
from accelcheck_xilinx.farm.pool import Pool
from accelcheck_xilinx.farm.settings import farm_file, read_farm


def list_boards(options: argparse.Namespace) -> int:
    pool = pool_of(read_farm())
    boards = sorted(pool.boards(), key=lambda each: each[1].name)
    if not boards:
        raise MissingTool(f"there is no board; list one, or a coordinator, in {farm_file()}", "board")
    states = [_checked(pool, source, board) if options.check else _state(board) for source, board in boards]
    rows = [(board.name, board.target, state) for (_, board), state in zip(boards, states, strict=True)]
    print(table(("board", "target", "state"), rows))
    return 3 if options.check and any(not state.startswith(("well", "held")) for state in states) else 0


def _state(board: Listing) -> str:
    if board.holder:
        return f"held by {board.holder}"
    return "free" if board.aside is None else f"set aside: {board.aside}"


def _checked(pool: Pool, source: Source, board: Listing) -> str:
    try:
        lease = None if board.holder else source.take(board.name)
        if lease is None:
            return f"held by {board.holder or 'another job'}"
        try:
            illness = pool.mend(lease)
        finally:
            lease.release()
    except ToolError as error:
        return str(error)
    return f"set aside: {illness}" if illness else "well"
