"""FIFO sizing, on the stream graph, so that it serves every hardware backend."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accelcheck.progress import log
from accelcheck.sizing.characterize import characterize
from accelcheck.sizing.largefifo import largefifo_rtlsim
from accelcheck.sizing.minimal import minimal
from accelcheck.sizing.trials import Broken, Trials

if TYPE_CHECKING:
    from accelcheck.bench import Bench
    from accelcheck.streams.config import Config
    from accelcheck.streams.graph import StreamGraph

METHODS = {"minimal": minimal, "characterize": characterize, "largefifo_rtlsim": largefifo_rtlsim}


def sized(graph: StreamGraph, method: str | None, config: Config, bench: Bench) -> StreamGraph:
    """The graph with a depth for every FIFO: the one in `config`, else the one that `method` finds."""
    fixed = config.depths(graph)
    if fixed.keys() == graph.depths.keys():
        return graph.with_depths(fixed)
    method = method or "minimal"
    log.info("sizing %d FIFOs by the method %s", len(graph.inner) - len(fixed), method)
    # A search is many short runs, and cocotb takes longer to start than each of them lasts.
    engine = bench.engine if method == "largefifo_rtlsim" else "native"
    with bench.stopwatch.stage("sim_build"):
        trials = Trials(graph, bench.new_folder("sizing"), engine, fixed)
    try:
        depths = METHODS[method](trials)
    except Broken as error:
        # No depth can mend this design. Its run will show why, with waves.
        trials.problem, depths = str(error), dict.fromkeys(graph.depths, 2)
    bench.details["fifo_sizing"] = {"method": method} | ({"problem": trials.problem} if trials.problem else {})
    if trials.problem:
        log.warning("sizing FIFOs: %s", trials.problem)
    return graph.with_depths({**depths, **fixed})
