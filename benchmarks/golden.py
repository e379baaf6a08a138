"""The golden model beside qonnx's executor at its best batch size, in CPU time a frame.

python benchmarks/golden.py [MODEL ...]
"""

import math
import os
import sys
import time
from functools import partial

# One thread each, so that CPU time holds no spinning.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.change_batchsize import ChangeBatchSize
from qonnx.transformation.infer_shapes import InferShapes
from qonnx.util.cleanup import cleanup_model

import accelcheck
from accelcheck.support.tables import table
from accelcheck.zoo import BUILT_INS

WIDTHS = ("w1a1", "w2a2", "w4a4", "w8a8")
ROUNDS = 5
MOST_ELEMENTS = 800_000


def least(works):
    """The best time of each. They take turns, so that a busy spell of the machine slows all of them."""
    times = dict.fromkeys(works, math.inf)
    for _ in range(ROUNDS):
        for name, work in works.items():
            start = time.process_time()
            work()
            times[name] = min(times[name], time.process_time() - start)
    return times


def built_in_models():
    for each in BUILT_INS:
        yield from [each.name] if each.fixed_bits else (f"{each.name}-{bits}" for bits in WIDTHS)


def row(name):
    model = accelcheck.load(name)
    (port,) = model.inputs
    batches = [size for size in (1, 10, 100, 1000) if size * np.prod(port.frame_shape) <= MOST_ELEMENTS]
    frames = model.stimulus(batches[-1], np.random.default_rng(0))
    cleaned = cleanup_model(ModelWrapper(model.proto, make_deepcopy=True))
    works = {"golden": partial(model.evaluate, frames)}
    for size in batches:
        batched = cleaned.transform(ChangeBatchSize(size)).transform(InferShapes())
        works[size] = partial(execute_onnx, batched, {batched.graph.input[0].name: frames[port.name][:size]})
    times = least(works)
    ours, theirs = times["golden"] / batches[-1], {size: times[size] / size for size in batches}
    best = min(theirs, key=theirs.get)
    return model.name, f"{1e3 * ours:.4f}", f"{1e3 * theirs[best]:.4f}", best, f"{theirs[best] / ours:.1f}x"


if __name__ == "__main__":
    # Both sides get the same single core.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    rows = map(row, sys.argv[1:] or built_in_models())
    print(table(("model", "golden (ms)", "qonnx (ms)", "at batch", "speed"), rows))
