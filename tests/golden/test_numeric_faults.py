"""Numeric faults in random networks of every float type are caught, and their healthy twins raise no alarm.

ACCELCHECK_NETWORKS sets how many networks of each type are tried, and `-s` prints the share caught.
"""

import os

import numpy as np
import pytest

from accelcheck import Artifact, Backend, Bench, Unsupported
from accelcheck.models import OnnxModel
from float_graphs import FAULTS, random_network, rounding_every_step, with_fault

NETWORKS = int(os.environ.get("ACCELCHECK_NETWORKS", "6"))
FRAMES = 20
# How far one layer's weights are off. bfloat16 has an eighth of float16's precision.
SIZES = {"float64": 1e-9, "float32": 0.001, "float16": 0.05, "bfloat16": 0.4, "float8": 0.05}


class Plain(Backend):
    """Runs `proto` in place of the model that it is given."""

    name, families = "plain", ("cpu",)

    def __init__(self, proto, has_taps):
        self.proto, self.has_taps = proto, has_taps

    def compile(self, job):
        graph = job.model.graph

        def giving(names):
            def run(frames):
                values = rounding_every_step(self.proto, frames["x"])
                return {name: values[name] for name in names if name in values}

            return run

        return Artifact(execute=giving(graph.outputs), taps=giving(graph.tensors) if self.has_taps else None)


def outputs_check(model, backend):
    return Bench("cpu", backend).compile(model).run(FRAMES).checks["outputs"]


def networks(kind):
    for seed in range(NETWORKS):
        proto = random_network(kind, seed)
        yield seed, proto, OnnxModel(f"{kind} network {seed}", lambda proto=proto: proto)


@pytest.mark.parametrize("kind", SIZES)
def test_healthy_twins_pass(kind):
    pytest.importorskip("onnxruntime")
    alarms = []
    for _, proto, model in networks(kind):
        for backend in (Plain(proto, has_taps=True), "onnxruntime"):
            try:
                check = outputs_check(model, backend)
            except Unsupported:
                assert backend == "onnxruntime"
                continue
            if check.status != "passed":
                alarms.append(f"{model} on {getattr(backend, 'name', backend)}: {check.message}")
    assert not alarms, "\n".join(alarms)


@pytest.mark.parametrize("kind", SIZES)
def test_planted_faults_are_caught(kind):
    missed, missed_with_taps = [], []
    for seed, proto, model in networks(kind):
        for fault in FAULTS:
            faulty = with_fault(proto, fault, SIZES[kind], np.random.default_rng([seed, len(fault)]))
            if not outputs_check(model, Plain(faulty, has_taps=False)).failed:
                missed.append(f"{model}, {fault}")
                if not outputs_check(model, Plain(faulty, has_taps=True)).failed:
                    missed_with_taps.append(missed[-1])
    total = NETWORKS * len(FAULTS)
    shares = f"{total - len(missed)} of {total} by outputs alone, {total - len(missed_with_taps)} with taps"
    print(f"\n{kind}, weights {SIZES[kind]:g} off: caught {shares}.")
    assert not missed_with_taps
    assert len(missed) <= total / 4, missed
