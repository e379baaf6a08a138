"""Random layer shapes, widths and foldings give exact RTL, whose rate is the estimated one."""

import os

import pytest

from accelcheck import Bench
from accelcheck.sizing import METHODS
from accelcheck.sizing.minimal import KEPT_RATE
from accelcheck_dataflow.folding import Folding, divisors
from dataflow_models import RandomNetwork, compiled, depths, interval_at, trials_of

SEEDS = range(int(os.environ.get("ACCELCHECK_RANDOM_NETWORKS", "3")))
ON_IMAGES = ["plain", "grouped", "depthwise", "max_pool", "average_pool", "pad", "trunc", "residual", "concat"]
ENDINGS = [
    ["global_pool"],
    ["transpose", "dense"],
    ["reshape", "plain"],
    ["dense", "concat", "top1"],
    ["dense", "residual"],
]


def random_network(seed):
    """Two chains, in one and two dimensions. Seeds take the layers in turn, so that a few seeds hold them all."""
    network, outputs = RandomNetwork(seed), []
    for part in (2 * seed, 2 * seed + 1):
        layers = [ON_IMAGES[(2 * part + step) % len(ON_IMAGES)] for step in (0, 1)] + ENDINGS[part % len(ENDINGS)]
        outputs.append(network.chain(1 + (part + seed // 9) % 2, layers))
    return network, network.finish(*outputs)


def fold_at_random(monkeypatch, network):
    choose = Folding.choose

    def choose_any(self, name, kind, sizes, *rest):
        self.settings = {**self.settings, name: {key: network.pick(*divisors(size)[:5]) for key, size in sizes.items()}}
        return choose(self, name, kind, sizes, *rest)

    monkeypatch.setattr(Folding, "choose", choose_any)


@pytest.mark.parametrize("seed", SEEDS)
def test_exact_and_as_estimated(monkeypatch, seed):
    network, model = random_network(seed)
    fold_at_random(monkeypatch, network)
    bench = Bench("pynq", seed=seed)
    build = bench.compile(model, config=depths(4096))
    run = build.run(frames=400, stall=0.5, layers=seed % 3 == 0)
    run.assert_matches_golden()
    assert run.metrics["measured_cycles_per_frame"] == pytest.approx(build.graph.cycles, rel=0.01)
    # The interval shows only the slowest node, so hold the others to their own estimates too.
    for unit, node in zip(build.graph.units, bench.result().details["nodes"], strict=True):
        # A window with a long stride takes in more beats than it works on.
        skips = unit.module == "ac_window" and node["measured_cycles"] < unit.cycles
        assert skips or node["measured_cycles"] == pytest.approx(unit.cycles, rel=0.01), unit.name


@pytest.mark.parametrize("seed", SEEDS)
def test_every_sizing_method_keeps_the_rate(monkeypatch, seed):
    network, model = random_network(seed)
    fold_at_random(monkeypatch, network)
    build = compiled(model)
    trials = trials_of(build)
    for name, method in METHODS.items():
        assert interval_at(trials, method(trials), frames=400) <= trials.graph.cycles / KEPT_RATE, name
