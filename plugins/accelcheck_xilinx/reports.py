"""Reads Vivado's text reports. A report that lacks a figure is an error, never a zero."""

import math
import re
from dataclasses import dataclass

from accelcheck import ToolError

# 7-series and UltraScale name their rows differently. A tile holds two 18 Kib blocks, and may be half used.
_ROWS = {
    "lut": ("(?:Slice|CLB) LUTs", 1),
    "ff": ("(?:Slice|CLB) Registers", 1),
    "bram18": ("Block RAM Tile", 2),
    "dsp": ("DSPs", 1),
}


@dataclass(frozen=True)
class Utilization:
    used: dict[str, int]
    available: dict[str, int]


def read_utilization(text: str) -> Utilization:
    """From `report_utilization`. Newer versions add a column, so the one before `Util%` is what is available."""
    used, available = {}, {}
    count = r" *(\d{1,12}(?:\.\d)?) *\|"
    for kind, (label, blocks) in _ROWS.items():
        row = re.search(rf"^\| {label}\*? *\|{count}(?:[^|\n]*\|){{1,2}}{count}[^|\n]*\|\s*?$", text, re.MULTILINE)
        if not row:
            raise ToolError(f"Vivado's utilization report has no row for {kind}")
        used[kind], available[kind] = (math.ceil(float(cell) * blocks) for cell in row.groups())
    return Utilization(used, available)


@dataclass(frozen=True)
class Timing:
    slack: dict[str, float]
    """The worst in ns, for `setup`, `hold` and `pulse width`. One that nothing constrains is left out."""
    failing_endpoints: int
    unclocked_pins: int
    worst_path: str | None


def read_timing(text: str) -> Timing:
    """From `report_timing_summary`."""
    table = re.search(r"^ *(WNS\(ns\) .*)\n[- \r]+\n(.+)", text.partition("Design Timing Summary")[2], re.MULTILINE)
    names, cells = (re.split(r" {2,}", table[1].strip()), table[2].split()) if table else ([], [])
    if len(names) != len(cells) or not {"WNS(ns)", "WHS(ns)"} <= set(names):
        raise ToolError("Vivado's timing report has no whole Design Timing Summary")
    # Vivado prints NA or inf where nothing is constrained.
    row = {name: float(cell) for name, cell in zip(names, cells, strict=True) if re.fullmatch(r"-?\d+(\.\d+)?", cell)}
    columns = {"setup": "WNS(ns)", "hold": "WHS(ns)", "pulse width": "WPWS(ns)"}
    unclocked = re.findall(r"There (?:is|are) (\d{1,12}) register/latch pins? with no clock", text)
    path = re.search(r"Slack \(VIOLATED\).*\n *Source: +(\S+).*\n.*\n *Destination: +(\S+)", text)
    return Timing(
        {kind: row[column] for kind, column in columns.items() if column in row},
        sum(int(count) for name, count in row.items() if name.endswith("Failing Endpoints")),
        sum(map(int, unclocked)),
        f"from {path[1]} to {path[2]}" if path else None,
    )
