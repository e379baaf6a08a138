"""Faults in this compiler's memories and parameters, for `accelcheck mutate`."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from accelcheck.plugin import Mutant, Site, Sites
from accelcheck.stimulus import Ranges
from accelcheck.streams import Link, StreamGraph, Unit, in_stream_order


def _number(unit: Unit, name: str) -> int:
    return int(unit.parameters[name])


def _input(design: StreamGraph, unit: Unit) -> Link:
    return next(link for link in design.links if link.sink and link.sink.unit == unit.name)


def _weight(design: StreamGraph, unit: Unit, rng: np.random.Generator) -> Mutant:
    name, bits = str(unit.parameters["WEIGHT_FILE"]), _number(unit, "WEIGHT_BITS")
    word = int(rng.integers(_number(unit, "GROUPS") * _number(unit, "ROW_FOLDS") * _number(unit, "COLUMN_FOLDS")))
    bit = int(rng.integers(_number(unit, "PE") * _number(unit, "SIMD") * bits))

    def memories() -> dict[str, str]:
        lines = design.memories[name].read_text().split()
        lines[word] = f"{int(lines[word], 16) ^ 1 << bit:x}"
        return {name: "\n".join(lines) + "\n"}

    return Mutant(unit.name, f"has bit {bit % bits} of weight {bit // bits} in word {word} flipped", memories)


class _Thresholds:
    """A thresholding unit's memories, as one row of rising thresholds for each channel."""

    def __init__(self, design: StreamGraph, unit: Unit) -> None:
        self.unit, self.lanes, self.stages = unit, _number(unit, "PE"), _number(unit, "STAGES")
        self.never = 1 << _number(unit, "IN_BITS")
        words = np.zeros((self.lanes * _number(unit, "FOLDS"), (1 << self.stages) - 1), np.int64)
        for name, part in self._files(words).items():
            part.flat[:] = [int(word, 16) for word in design.memories[name].read_text().split()]
        self.falling, self.values = np.divmod(words, 2 * self.never)
        self.is_real = (self.values > 0) & (self.values < self.never)

    def _files(self, words: NDArray[np.int64]) -> dict[str, NDArray[np.int64]]:
        gaps = [1 << self.stages - 1 - stage for stage in range(self.stages)]
        return {
            f"{self.unit.parameters['FILE_PREFIX']}{lane:03x}_{stage:x}.mem": words[
                lane :: self.lanes, gap - 1 :: 2 * gap
            ]
            for lane in range(self.lanes)
            for stage, gap in enumerate(gaps)
        }

    def texts(self, values: NDArray[np.int64]) -> dict[str, str]:
        words = self.falling * 2 * self.never + values.clip(0, self.never)
        return {name: "".join(f"{word:x}\n" for word in part.flat) for name, part in self._files(words).items()}

    def level(self, values: NDArray[np.int64], channel: int, value: int) -> int:
        """As the unit's binary search finds it."""
        level = 0
        for stage in reversed(range(self.stages)):
            gap = 1 << stage
            if (value >= values[channel, level + gap - 1]) != self.falling[channel, level + gap - 1]:
                level += gap
        return level


def _threshold(design: StreamGraph, ranges: Ranges, unit: Unit, rng: np.random.Generator) -> Mutant:
    table, stream = _Thresholds(design, unit), _input(design, unit).stream
    places = np.argwhere(table.is_real)
    channel, index = map(int, places[rng.choice(len(places))])
    moved, by = table.values.copy(), int(rng.choice([-1, 1]))
    moved[channel, index] += by
    # The one input that the threshold now treats differently.
    offset = int(min(moved[channel, index], table.values[channel, index]))
    value, proof = offset + stream.dtype.min, ""
    if table.level(moved, channel, offset) == table.level(table.values, channel, offset):
        proof = f"the search for {value} never reads that threshold"
    elif stream.tensor:
        box, shape = ranges.box(stream.tensor), ranges.graph.tensors[stream.tensor].frame_shape
        elements = in_stream_order(np.arange(box.size).reshape(1, *shape), stream)[0, channel :: len(moved)]
        proof = "" if box.holds(np.array(value), elements).any() else f"that channel's input is never {value}"
    description = f"has threshold {index} of channel {channel} one too {'high' if by > 0 else 'low'}"
    return Mutant(unit.name, description, partial(table.texts, moved), equivalent=proof)


def _rounding(design: StreamGraph, unit: Unit, rng: np.random.Generator) -> Mutant:
    table = _Thresholds(design, unit)
    steps = np.diff(table.values[:, :2]) * table.is_real[:, :2].all(1, keepdims=True)
    if rng.random() < 0.5 and np.any(np.abs(steps) > 1):
        description, shift = "truncates where it should round", steps // 2
    else:
        description, shift = "has its thresholds rounded down, not up", -np.ones(1, np.int64)
    return Mutant(unit.name, description, partial(table.texts, table.values + shift * table.is_real))


def _signedness(unit: Unit, name: str, rng: np.random.Generator) -> Mutant:
    signed = 1 - _number(unit, name)
    operand = "weights" if name.startswith("WEIGHT") else name.removesuffix("_SIGNED").lower().replace("in", "input")
    return Mutant(unit.name, f"reads its {operand} as {'signed' if signed else 'unsigned'}", parameters={name: signed})


def _pad(design: StreamGraph, unit: Unit, rng: np.random.Generator) -> Mutant:
    stream = _input(design, unit).stream
    channels = range(_number(unit, "FOLDS") * stream.lanes)
    wrong = channels if rng.random() < 0.5 else [int(rng.choice(channels))]
    pad = _number(unit, "PAD") ^ sum(1 << channel * stream.dtype.bits for channel in wrong)
    which = "every channel" if len(wrong) > 1 else f"channel {wrong[0]}"
    return Mutant(unit.name, f"pads {which} with a value that is one off", parameters={"PAD": pad})


def _pads(unit: Unit) -> bool:
    def axis(size: str, along: str, before: str) -> bool:
        reach = (_number(unit, f"OUT_{size}") - 1) * _number(unit, f"STRIDE_{along}")
        reach += (_number(unit, f"KERNEL_{size}") - 1) * _number(unit, f"DILATION_{along}")
        return _number(unit, before) > 0 or reach >= _number(unit, f"IN_{size}")

    return unit.module == "ac_window" and (axis("ROWS", "Y", "PAD_TOP") or axis("COLUMNS", "X", "PAD_LEFT"))


def sites(design: StreamGraph, ranges: Ranges) -> Sites:
    stepping = [
        each for each in design.units if each.module == "ac_threshold" and _Thresholds(design, each).is_real.any()
    ]
    signs: list[Site] = [
        partial(_signedness, unit, name)
        for unit in design.units
        for name in unit.parameters
        if name.endswith("_SIGNED") and not unit.parameters.get(name.replace("SIGNED", "BIPOLAR"))
    ]
    return {
        "weight": [partial(_weight, design, unit) for unit in design.units if unit.module == "ac_mvu"],
        "threshold": [partial(_threshold, design, ranges, unit) for unit in stepping],
        "rounding": [partial(_rounding, design, unit) for unit in stepping],
        "signedness": signs,
        "pad": [partial(_pad, design, unit) for unit in design.units if _pads(unit)],
    }
