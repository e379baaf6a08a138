"""A toy compiler and its models, copied into test projects as their conftest.

`faults.json`, in the folder that a run starts in, plants a fault in a model: {"double-w2a2": "wrong"}.
"""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np

import accelcheck
from accelcheck import Artifact, Backend, Check, Target
from accelcheck.models.base import Model, Port
from accelcheck.models.catalog import BuiltIn

SUITE = """
import accelcheck

@accelcheck.matrix(model=["double", "triple"], bits=["w1a1", "w2a2"])
def test_model(accel, model):
    "The toy <b>computes</b> what it should."
    accel.compile(model).run(frames=8).assert_passed()
"""
FAILING_CHECKS = ("liveness", "protocol", "layers", "command-stream", "a backend's own")
FAILING_CHECKS += ("resources", "throughput", "timing", "offload")


def plant(**faults):
    Path("faults.json").write_text(json.dumps({name.replace("_", "-"): fault for name, fault in faults.items()}))


class Scale(Model):
    inputs = (Port("x", (4,), np.dtype("int32")),)
    outputs = (Port("y", (4,), np.dtype("int32")),)

    def __init__(self, name, factor, bits):
        self.name, self.factor = f"{name}-{bits}", factor

    def evaluate(self, frames):
        return {"y": frames["x"] * self.factor}

    def stimulus(self, count, rng):
        return {"x": rng.integers(0, 1_000_000, (count, 4), np.int32)}


class Toy(Backend):
    families = ("toy",)
    options = ("lanes",)

    def __init__(self, name):
        self.name = name

    def version(self):
        return "1.2 beta"

    def compile(self, job):
        planted = json.loads(Path("faults.json").read_text()) if Path("faults.json").exists() else {}
        fault = planted.get(job.model.name)
        self.stop(fault)
        # "wrong protocol" is a wrong output beside a failed check.
        is_wrong, failing = str(fault).startswith("wrong"), str(fault).removeprefix("wrong ")

        def execute(frames):
            outputs = frames["x"] * job.model.factor
            outputs[1:2, 2] += is_wrong
            return {"y": outputs}

        cycles = {"slow": 150, "fast": 80, "nearly": 101}.get(fault, 100) // job.options.get("lanes", 1)
        lut = 900 if fault == "large" else 500
        second = planted.get("layer name", "Second")
        nodes = [
            {"name": "First", "estimated_cycles": 60, "measured_cycles": 60, "resources": {"lut": 200}},
            {"name": second, "estimated_cycles": 100, "measured_cycles": cycles, "resources": {"lut": lut - 200}},
        ]
        for node in nodes:
            node |= {
                "busy": node["measured_cycles"] / cycles,
                "starved": 0,
                "blocked": 1 - node["measured_cycles"] / cycles,
            }
        details = {"nodes": nodes, "fifos": [{"name": "First_fifo", "depth": 8, "peak": 5, "bits": 64}]}
        metrics = {"estimated_cycles_per_frame": 100, "measured_cycles_per_frame": np.float32(cycles), "fifo_bits": 64}
        if fault == "unmeasured":
            del metrics["measured_cycles_per_frame"]
        checks = (Check(failing, "failed", "executed", f"planted in {second}"),) if failing in FAILING_CHECKS else ()
        if fault == "two findings":
            checks = (Check("protocol", "failed", "executed", "first\nsecond", findings=["first", "second"]),)
        (job.folder / "toy.bin").write_text(job.model.name)
        return Artifact(
            execute=None if fault == "estimate only" else execute,
            files=(job.folder / "toy.bin",),
            checks=checks,
            metrics=metrics | {"estimated_lut": lut},
            details=details,
        )

    def stop(self, fault):
        if fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "endless":
            Path("started").write_text(str(os.getpid()))
            time.sleep(600)
        errors = {
            "crash": accelcheck.CompilerFailure("toy was killed by signal 11"),
            "lab": accelcheck.ToolError("the licence server is down"),
            "missing": accelcheck.MissingTool("toy is not installed. Run: get toy", "simulation"),
            "unsupported": accelcheck.Unsupported("toy cannot multiply"),
            "bad input": accelcheck.BadInput("lanes must divide 4"),
            "bug": KeyError("lanes"),
        }
        if fault in errors:
            raise errors[fault]


@accelcheck.hookimpl
def accelcheck_backends():
    return [Toy("toy"), Toy("rival")]


def burn(build):
    """A stage whose tool always breaks."""
    build.record.files["burner log"] = path = build.folder / "burner.log"
    path.write_text("no licence")
    raise accelcheck.ToolError("the burner broke")


@accelcheck.hookimpl
def accelcheck_stages():
    return {"burn": burn}


@accelcheck.hookimpl
def accelcheck_models():
    return [BuiltIn(name, partial(Scale, name, factor)) for name, factor in (("double", 2), ("triple", 3))]


@accelcheck.hookimpl
def accelcheck_targets():
    return [Target(name=name, family="toy", backend="toy") for name in ("desk", "rack")]


@accelcheck.hookimpl
def accelcheck_default_targets():
    return ["desk"]
