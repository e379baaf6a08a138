"""The metrics of a case that are followed from run to run, and how they moved. Lower is better for each."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from accelcheck.results.result import Result
from accelcheck.support.userfiles import Schema

Number = Annotated[float, Field(ge=0, allow_inf_nan=False)]
DEFAULT_MARGIN = 0.01

# Totals depend on the number of frames, and what a board measures varies from run to run.
_FOLLOWED = re.compile(
    r"(?!board_|total_)(.*_)?(cycles_per_frame|latency_cycles|bits|bytes|lut|lutram|ff|bram18|uram|dsp)"
)


class Snapshot(Schema):
    """The followed metrics of one result."""

    metrics: dict[str, Number]
    layers: dict[str, dict[str, Number]] = Field(default_factory=dict)
    """Never judged themselves: they say where a metric moved."""

    @classmethod
    def of(cls, result: Result) -> Self:
        layers = {each["name"]: {"bits": each.get("bits")} for each in result.details.get("fifos", ())}
        for node in result.details.get("nodes", ()):
            cycles = {name: node.get(name) for name in ("estimated_cycles", "measured_cycles")}
            layers[node["name"]] = cycles | (node.get("resources") or {})
        metrics = {name: value for name, value in result.metrics.items() if _FOLLOWED.fullmatch(name)}
        kept = {name: {key: value for key, value in _rounded(layer).items() if value} for name, layer in layers.items()}
        return cls(metrics=_rounded(metrics), layers={name: layer for name, layer in kept.items() if layer})


def _rounded(values: Mapping[str, float | None]) -> dict[str, float]:
    return {
        name: round(float(value), 2) for name, value in values.items() if value is not None and 0 <= value < math.inf
    }


@dataclass(frozen=True)
class Change:
    metric: str
    old: float
    new: float
    margin: float
    where: str
    """The layer that moved most, in words."""

    @property
    def worse(self) -> bool:
        return self.new > self.old

    @property
    def of_speed(self) -> bool:
        return "cycles" in self.metric

    def __str__(self) -> str:
        share = f" ({self.new / self.old - 1:+.1%}, margin {self.margin * 100:g}%)" if self.old else ""
        text = f"{self.metric} {'rose' if self.worse else 'fell'} from {self.old:,.10g} to {self.new:,.10g}{share}"
        return f"{text}; {self.where}" if self.where else text


def changes(old: Snapshot, new: Snapshot, margin_of: Callable[[str], float] = lambda _: DEFAULT_MARGIN) -> list[Change]:
    """The metrics that both have, and that moved by more than their margin. Measured ones come first."""
    found = []
    for name in sorted(old.metrics.keys() & new.metrics.keys(), key=lambda name: ("measured" not in name, name)):
        before, after, margin = old.metrics[name], new.metrics[name], margin_of(name)
        if round(abs(after - before) - before * margin, 6) > 0:
            found.append(Change(name, before, after, margin, _where(name, old, new, 1 if after > before else -1)))
    return found


def _where(metric: str, old: Snapshot, new: Snapshot, sign: int) -> str:
    if "cycles" not in metric:
        keys = ["bits"] if metric == "fifo_bits" else [metric.removeprefix("estimated_")]
    elif metric.startswith("estimated"):
        keys = ["estimated_cycles"]
    else:
        # Where no layer is slower, a FIFO that shrank is the likely cause.
        keys = ["measured_cycles", "bits"]
    for key in keys:
        before, after = ({name: layer.get(key, 0) for name, layer in each.layers.items()} for each in (old, new))
        if not any(before.values()):
            continue
        direction = -sign if key == "bits" and "cycles" in metric else sign
        moves = {name: direction * (after.get(name, 0) - before.get(name, 0)) for name in sorted(before | after)}
        name = max(moves, key=moves.__getitem__)
        if moves[name] > DEFAULT_MARGIN * before.get(name, 0):
            unit = key.replace("_", " ")
            return f"{name} moved most, from {before.get(name, 0):,.10g} to {after.get(name, 0):,.10g} {unit}"
    return ""
