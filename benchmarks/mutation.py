"""Mutants of three networks, under accelcheck's default run and under the usual practice, side by side.

    python benchmarks/mutation.py [MUTANTS_OF_EACH_KIND] [SEED] [JOBS]

The usual practice is as many uniform random frames as the default run has, at full rate, and `allclose` at 1e-3 on the
final outputs. It is given a watchdog too, so that a hang counts as caught.
"""

import os
import sys
from collections import Counter

import numpy as np

from accelcheck import Bench, campaign
from accelcheck.flow.reference import reference_for
from accelcheck.flow.request import Request
from accelcheck.ir import frame_count
from accelcheck.mutation.mutant import KINDS
from accelcheck.sim.passes import Conditions, PassRunner, beats_of, received
from accelcheck.sim.plan import full_rate
from accelcheck.stimulus.inputs import random_frames
from accelcheck.support.progress import Stopwatch
from accelcheck.support.tables import table

NETWORKS = {"tfc-w2a2": 10_000, "cnv-w2a2": 1_000, "resnet-w2a2": 10_000}


def usual_practice_catches(build, mutant):
    faulty, model = campaign.planted(build, mutant), build.model
    seed = build.bench.seed
    count = frame_count(reference_for(Request(), model, build.graph, seed).inputs)
    frames = random_frames(model.graph, model.inputs, count, np.random.default_rng(seed))
    reference = reference_for(Request(inputs=frames), model, faulty.graph, seed)
    host, conditions = reference.host_of(faulty.graph), Conditions(faulty.folder, Stopwatch())
    runner = PassRunner(faulty.graph, faulty.rtl, beats_of(faulty.graph, host.send(frames)), conditions)
    outcome = runner.run(full_rate(faulty.graph, count))
    if len(outcome.completions) < count:
        return True
    outputs = host.outputs(frames, received(outcome, faulty.graph.outputs, count))
    return not all(np.allclose(outputs[name], right, 1e-3, 1e-3) for name, right in reference.expected.items())


def both(build, kind, mutant):
    return build.model.name, campaign.fate(build, kind, mutant), usual_practice_catches(build, mutant)


def main(each="34", seed="0", jobs=None):
    builds = [Bench("pynq", seed=int(seed)).compile(name, target_fps=fps) for name, fps in NETWORKS.items()]
    drawn = campaign.draw(builds, KINDS, int(each), int(seed))
    campaign.refuse_unhealthy(drawn)
    fates, missed = [], Counter()
    for network, fate, usual in campaign.in_parallel(both, drawn, int(jobs or os.cpu_count())):
        fates.append(fate)
        if not usual and fate.status != "equivalent":
            missed.update([fate.kind, "all"])
        unnamed = ", layer not named" if fate.status == "caught" and not fate.named else ""
        print(f"{fate.status}{unnamed}: {network} {fate.mutant.unit} {fate.mutant.description}", file=sys.stderr)
    counts = campaign.tally(fates)
    rows = [[kind, *row.values(), missed[kind]] for kind, row in counts.items()]
    print(table(["kind", *counts["all"], "survived the usual practice"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
