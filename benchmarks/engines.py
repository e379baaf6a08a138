"""Both engines and the build, beside their peers, in CPU time on the same RTL and stimulus.

python benchmarks/engines.py [small|wide|long ...]
"""

import sys

from accelcheck import Bench
from accelcheck.flow.reference import reference_for
from accelcheck.flow.request import Request
from accelcheck.sim.passes import beats_of
from accelcheck.sim.plan import full_rate
from accelcheck.sim.simulator import Simulator
from accelcheck.support.tables import table
from peers import BareLoop, Cocotb, cpu_seconds, no_cached_simulators, rate

DESIGNS = {"small": ("tfc-w2a2", 10_000), "wide": ("sfc-w2a2", 200_000), "long": ("resnet-w2a2", 10_000)}
CYCLES = 2_000_000


def rows(name):
    model, fps = DESIGNS[name]
    bench = Bench("pynq")
    build = bench.compile(model, target_fps=fps)
    frames = CYCLES // build.graph.cycles
    reference = reference_for(Request(frames), build.model, build.graph, bench.seed)
    beats = beats_of(build.graph, reference.host_of(build.graph).send(reference.inputs))

    def simulator(engine):
        return Simulator(build.graph, build.rtl, bench.new_folder("run"), engine)

    def speed(engine, share):
        ready = simulator(engine)
        ready.load(beats)
        return rate(lambda count: ready.run(full_rate(build.graph, count)).cycles, 2, frames // share)

    native, cocotb = speed("native", 1), speed("cocotb", 3)
    with no_cached_simulators(bench.new_folder("cache")):
        building = cpu_seconds(lambda: simulator("native"))
    bare = rate(BareLoop(build.rtl, bench.new_folder("bare"), beats["s_axis"]).run, 50_000, CYCLES)
    peer = Cocotb(build.rtl, bench.new_folder("cocotb"), beats["s_axis"])
    axi = rate(lambda cycles: peer.run("with_cocotbext_axi", cycles), 1000, 40_000)
    for what, ours, theirs in (
        ("native, against cocotbext-axi", native, axi),
        ("native, against a bare loop", native, bare),
        ("cocotb, against cocotbext-axi", cocotb, axi),
    ):
        yield name, what, f"{ours / 1e6:.3g} M/s", f"{theirs / 1e6:.3g} M/s", f"{ours / theirs:.3g}x"
    seconds = building, peer.build_seconds
    yield (
        name,
        "build, against cocotb's runner",
        *(f"{each:.1f} s" for each in seconds),
        f"{seconds[1] / building:.3g}x",
    )


if __name__ == "__main__":
    print(
        table(
            ("design", "what", "ours", "peer", "ratio"), [row for name in sys.argv[1:] or DESIGNS for row in rows(name)]
        )
    )
