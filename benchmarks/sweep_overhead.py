"""A sweep of 100 convolutions through pytest and accelcheck, beside a plain loop that calls the compiler.

    python benchmarks/sweep_overhead.py [tvm|onnxruntime|openvino|iree] [ROUNDS]

Each side is a new process, timed from start to exit, children included. The loop is given its models and inputs
ready-made, and checks nothing.
"""

import itertools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from accelcheck.operators import conv2d
from accelcheck.support.tables import table
from accelcheck_runtimes.backend import Runtime

FRAMES = 8
AXES = {
    "kernel": [1, 3],
    "stride": [1, 2],
    "size": [8, 9, 10, 11, 12],
    "bias": ["none", "bias_add", "add_3d", "add_4d", "add_width"],
}
SUITE = f"""
import accelcheck
from accelcheck.operators import conv2d

@accelcheck.matrix(conv2d, **{AXES})
def test_conv2d(accel, model):
    accel.compile(model).run({FRAMES}).assert_matches_golden()
"""
LOOP = """
import pathlib, numpy
for path in sorted(pathlib.Path().glob("*.onnx")):
    run, _ = build(path.read_bytes())
    for frame in numpy.load(path.with_suffix(".npy")):
        run({"input": frame[None]})
"""


def timed(command, folder):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    # Only what the two sides need: other installed pytest plugins would be counted against the sweep.
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    before, start = cpu(), time.perf_counter()
    subprocess.run([sys.executable, *command], cwd=folder, env=env, check=True, capture_output=True)
    return cpu() - before, time.perf_counter() - start


def main(compiler="tvm", rounds="3"):
    with tempfile.TemporaryDirectory() as folder:
        for number, values in enumerate(itertools.product(*AXES.values())):
            model = conv2d(**dict(zip(AXES, values, strict=True)))
            Path(folder, f"{number}.onnx").write_bytes(model.proto.SerializeToString())
            np.save(Path(folder, f"{number}.npy"), model.stimulus(FRAMES, np.random.default_rng(0))["input"])
        Path(folder, "test_sweep.py").write_text(SUITE)
        Path(folder, "loop.py").write_text(Runtime(compiler).standalone_driver() + LOOP)
        options = ["-p", "accelcheck.pytest_front.plugin", "--accel-target=cpu", f"--accel-backend={compiler}"]
        commands = ["loop.py"], ["-m", "pytest", *options, f"--accel-require={compiler}"]
        times = np.array([[timed(each, folder) for each in commands] for _ in range(int(rounds))])
    rows = [
        (kind, f"{loop:.1f}", f"{sweep:.1f}", f"{sweep / loop - 1:+.0%}")
        for kind, (loop, sweep) in zip(("CPU", "wall"), np.median(times, axis=0).T, strict=True)
    ]
    print(table((f"{compiler}, 100 cases", "plain loop (s)", "accelcheck (s)", "overhead"), rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
