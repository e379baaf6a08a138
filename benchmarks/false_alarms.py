"""Healthy networks on every backend that runs them, each under many seeds. Any failure is a false alarm.

python benchmarks/false_alarms.py [SEEDS] [BACKEND ...]
"""

import sys

from accelcheck import Bench, load
from accelcheck.support.tables import table

PERCEPTRONS = ["tfc-w1a1", "tfc-w2a2", "tfc-w4a4", "tfc-w8a8", "tfc-mnist"]
CONVOLUTIONAL = ["resnet-w2a2", "mobilenet-w4a4"]
FPS = {"target_fps": 10_000}
# Each backend's target, networks and options.
CASES = {
    "dataflow": ("pynq", PERCEPTRONS + CONVOLUTIONAL, FPS),
    "finn": ("pynq", ["tfc-w2a2", "tfc-w4a4", "tfc-mnist"], FPS),
    **dict.fromkeys(["onnxruntime", "tvm", "iree", "openvino"], ("cpu", PERCEPTRONS + CONVOLUTIONAL, {})),
}


def main(seeds="14", *backends):
    rows = []
    for backend in backends or CASES:
        target, names, options = CASES[backend]
        cases = borderline = alarms = 0
        for name in names:
            bench = Bench(target, backend)
            build = bench.compile(load(name), **options)
            for bench.seed in range(int(seeds)):
                run = build.run()
                failed = [check for check in run.checks.values() if check.status == "failed"]
                cases, alarms = cases + 1, alarms + bool(failed)
                borderline += run.metrics["borderline_frames"]
                for check in failed:
                    print(f"{backend} {name} seed {bench.seed}: {check}", file=sys.stderr)
        rows.append([backend, cases, borderline, alarms])
    print(table(["backend", "cases", "borderline frames", "false alarms"], rows))
    return any(row[-1] for row in rows)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
