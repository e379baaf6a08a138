"""The built-in compiler's estimates beside Yosys's counts. Takes a few minutes; name designs to run fewer.

python benchmarks/resources.py [MODEL@FPS ...]
"""

import sys

from accelcheck import Bench
from accelcheck.support.tables import table

# The estimates were fitted to single modules of TFC, CNV and the residual network.
TUNED_ON = ["tfc-w2a2@10000", "cnv-w1a1@1000"]
HELD_OUT = ["sfc-w2a2@20000", "lfc-w1a2@1000", "mobilenet-w4a4@10000"]
KINDS = ("lut", "ff", "bram18", "dsp")


def row(design):
    model, _, fps = design.partition("@")
    build = Bench("pynq").compile(model, target_fps=float(fps))
    used = build.stage("synthesis").used
    cells = []
    for kind in KINDS:
        estimate = build.metrics.get(f"estimated_{kind}", 0)
        cells.append(f"{used[kind]:,} / {estimate:,}" + (f" ({estimate / used[kind] - 1:+.0%})" if used[kind] else ""))
    return design, *cells, build.checks["resources"].status


if __name__ == "__main__":
    header = ("design", *(f"{kind}: Yosys / estimate" for kind in KINDS), "resources")
    print(table(header, map(row, sys.argv[1:] or TUNED_ON + HELD_OUT)))
