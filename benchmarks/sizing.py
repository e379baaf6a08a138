"""The FIFO bits of each sizing method, and the CPU time of `minimal` beside largefifo_rtlsim under a Python driver.

Both times include a build. The peer's is extrapolated: the cycles that largefifo_rtlsim simulates, at the rate that its
driver reaches over 30,000 cycles.

python benchmarks/sizing.py [resnet-w2a2|cnv-w2a2 ...]
"""

import sys

import numpy as np

from accelcheck import Bench
from accelcheck.plugin.registry import SIZING_METHODS
from accelcheck.sizing import METHODS
from accelcheck.sizing.trials import Trials
from accelcheck.support.tables import table
from peers import Cocotb, cpu_seconds, no_cached_simulators, rate

DESIGNS = {"resnet-w2a2": 10_000, "cnv-w2a2": 1_000}


class CountedTrials(Trials):
    cycles = 0

    def run(self, *arguments, **settings):
        outcome = super().run(*arguments, **settings)
        self.cycles += outcome.cycles
        return outcome


def row(model):
    bench = Bench("pynq")
    build = bench.compile(model, target_fps=DESIGNS[model], config={"Defaults": {"depth": 16384}})
    trials, bits = {}, {}

    def size(method):
        trials[method] = CountedTrials(build.graph, bench.new_folder("sizing"), "native", {})
        bits[method] = build.graph.with_depths(METHODS[method](trials[method])).fifo_bits

    for method in SIZING_METHODS[1:]:
        size(method)
    with no_cached_simulators(bench.new_folder("cache")):
        ours = cpu_seconds(lambda: size("minimal"))
    peer = Cocotb(build.rtl, bench.new_folder("cocotb"), np.zeros((1, 1), np.uint64))
    speed = rate(lambda cycles: peer.run("driven_each_cycle", cycles), 1000, 30_000)
    theirs = peer.build_seconds + trials["largefifo_rtlsim"].cycles / speed
    sizes = [f"{count:,}" for count in (*map(bits.get, SIZING_METHODS), build.metrics["buffer_bits"])]
    return model, *sizes, f"{ours:.1f} s", f"{theirs:.0f} s", f"{theirs / ours:.1f}x"


if __name__ == "__main__":
    header = ("model", *SIZING_METHODS, "inner buffers", "minimal takes", "the peer (extrapolated)", "speed")
    print(table(header, map(row, sys.argv[1:] or DESIGNS)))
