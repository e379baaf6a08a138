"""FIFO sizing, on the stream graph, so that it serves every hardware backend."""

from pathlib import Path

from accelcheck.sizing.characterize import characterize
from accelcheck.sizing.largefifo import largefifo_rtlsim
from accelcheck.sizing.minimal import minimal
from accelcheck.sizing.trials import Broken, Trials
from accelcheck.streams.config import Config
from accelcheck.streams.graph import StreamGraph
from accelcheck.support.progress import Stopwatch, log
from accelcheck.support.writing import new_folder

METHODS = {"minimal": minimal, "characterize": characterize, "largefifo_rtlsim": largefifo_rtlsim}


def sized(
    graph: StreamGraph, method: str | None, config: Config, engine: str, folder: Path, stopwatch: Stopwatch
) -> tuple[StreamGraph, dict[str, str]]:
    """The graph with a depth for every FIFO: the one in `config`, else the one that `method` finds.

    If any was sized, it also gives the `method`, and the `problem` that kept the method from its promise.
    """
    fixed = config.depths(graph)
    if fixed.keys() == graph.depths.keys():
        return graph.with_depths(fixed), {}
    method = method or "minimal"
    log.info("sizing %d FIFOs by the method %s", len(graph.inner) - len(fixed), method)
    # A search is many short runs, and cocotb takes longer to start than each of them lasts.
    engine = engine if method == "largefifo_rtlsim" else "native"
    with stopwatch.stage("sim_build"):
        trials = Trials(graph, new_folder(folder, "sizing"), engine, fixed)
    try:
        depths = METHODS[method](trials)
    except Broken as error:
        # No depth can mend this design. Its run will show why, with waves.
        trials.problem, depths = str(error), dict.fromkeys(graph.depths, 2)
    report = {"method": method}
    if trials.problem:
        log.warning("sizing FIFOs: %s", trials.problem)
        report["problem"] = trials.problem
    return graph.with_depths({**depths, **fixed}), report
