"""What the frames of a run reached: the steps of each quantizer, and the range of each accumulator."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from accelcheck.golden.evaluation import chunks, evaluate
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.ir.values import Array
from accelcheck.stimulus.chains import channel_of_elements
from accelcheck.stimulus.ranges import Box, Ranges

MOST_ELEMENTS = 1 << 24
"""Of a long run, only the leading frames that hold this many are counted."""


class _Steps:
    """Which of the steps that each channel can reach it has reached."""

    def __init__(self, box: Box, channels: Array) -> None:
        count = int(channels.max()) + 1
        low, high = np.full(count, box.high.max()), np.full(count, box.low.min())
        np.minimum.at(low, channels, box.low)
        np.maximum.at(high, channels, box.high)
        sizes = (high - low) // box.step + 1
        self.box, self.origins, self.reachable = box, (np.cumsum(sizes) - sizes)[channels], int(sizes.sum())
        self.lows = low[channels]
        self.seen = np.zeros(self.reachable if self.reachable <= MOST_ELEMENTS else 0, bool)

    def add(self, rows: Array) -> None:
        if self.seen.size:
            places = rows.astype(np.int64).clip(self.box.low, self.box.high) - self.lows
            self.seen[self.origins + places // self.box.step] = True


class Coverage:
    def __init__(self, ranges: Ranges) -> None:
        self.ranges, self.graph = ranges, ranges.graph
        made = [(node, node.outputs[0]) for node in self.graph.nodes if node.outputs[0] in self.graph.tensors]
        whole = [(node, name) for node, name in made if self.graph.tensors[name].is_integer]
        steps = {
            name: _Steps(ranges.box(name), channel_of_elements(self.graph, name))
            for node, name in whole
            if node.op in STEP_OPS
        }
        self.steps = {name: each for name, each in steps.items() if each.seen.size}
        self.sums: dict[str, list[int]] = {name: [] for node, name in whole if node.op in ("MatMul", "Conv")}

    def add(self, codes: Mapping[str, Array]) -> None:
        """Count frames of some tensors' integers."""
        for name, frames in codes.items():
            if name in self.steps:
                self.steps[name].add(frames.reshape(len(frames), -1))
            elif name in self.sums:
                self.sums[name] += [int(frames.min()), int(frames.max())]

    def add_inputs(self, inputs: Frames) -> None:
        if not (names := [*self.steps, *self.sums]):
            return
        elements = sum(math.prod(self.graph.tensors[name].frame_shape) for name in names)
        count = min(frame_count(inputs), max(2, MOST_ELEMENTS // elements))
        for chunk in chunks(self.graph, count, keeps_all=True):
            feeds = {name: frames[:count][chunk] for name, frames in inputs.items()}
            self.add(evaluate(self.graph, feeds, names, names, fed_codes=()))

    def report(self) -> tuple[dict[str, float], dict[str, list[dict[str, Any]]]]:
        """The shares reached, as metrics, and a row for each quantizer and accumulator."""
        steps: list[dict[str, Any]] = [
            {"node": self.graph.producers[name].name, "reached": int(each.seen.sum()), "reachable": each.reachable}
            for name, each in self.steps.items()
        ]
        sums: list[dict[str, Any]] = []
        for name, seen in self.sums.items():
            box = self.ranges.box(name)
            used, reachable = [min(seen), max(seen)], [int(box.low.min()), int(box.high.max())]
            sums.append({"node": self.graph.producers[name].name, "used": used, "reachable": reachable})
        metrics = {}
        if steps:
            metrics["threshold_coverage"] = np.mean([row["reached"] / row["reachable"] for row in steps])
        if sums:
            metrics["accumulator_coverage"] = np.mean(
                [(np.ptp(row["used"]) + 1) / (np.ptp(row["reachable"]) + 1) for row in sums]
            )
        return {name: round(float(share), 4) for name, share in metrics.items()}, {
            "thresholds": steps,
            "accumulators": sums,
        }
