"""A conftest in which `dataflow` has the faults that `faults.json` names: {"tfc-w2a2": "wrong"}."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

from accelcheck_dataflow import Dataflow


class Planted(Dataflow):
    def compile(self, job):
        fault = json.loads(Path("faults.json").read_text()).get(job.model.name)
        if fault == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "slow":
            job = replace(job, options={"target_fps": job.options["target_fps"] / 2})
        artifact = super().compile(job)
        if fault == "wrong":
            weights = [path for name, path in artifact.graph.memories.items() if "weights" in name][-1]
            words = weights.read_text().split()
            words[0] = f"{int(words[0], 16) ^ 1:0{len(words[0])}x}"
            weights.write_text("\n".join(words))
        return artifact


def accelcheck_backends():
    return [Planted()]
