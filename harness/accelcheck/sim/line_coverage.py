"""Verilator's line and toggle coverage of a design, summed over the passes of a run."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

_HEADER = "# SystemC::Coverage-3\n"
_MOST_LISTED = 200


def _fields(point: str) -> dict[str, str]:
    return dict(field.split("\x02", 1) for field in point.split("\x01")[1:])


class LineCoverage:
    def __init__(self, sources: Collection[str]) -> None:
        self.sources = set(sources)
        self.counts: Counter[str] = Counter()

    def add(self, folder: Path) -> None:
        """Count the pass that ran in `folder`, less the testbench."""
        path = folder / "coverage.dat"
        if not path.exists():
            return
        for line in path.read_text(encoding="utf-8").split("\n")[1:-1]:
            point, _, count = line.removeprefix("C '").rpartition("' ")
            if _fields(point)["f"].removeprefix("./") in self.sources:
                self.counts[point] += int(count)

    def write(self, path: Path) -> None:
        """As `verilator_coverage` reads it."""
        path.write_text(_HEADER + "".join(f"C '{point}' {count}\n" for point, count in self.counts.items()), "utf-8")

    def report(self) -> tuple[dict[str, float], dict[str, Any]]:
        reached: dict[str, list[bool]] = {}
        missed = set()
        for point, count in self.counts.items():
            fields = _fields(point)
            kind = "toggle" if fields["page"].startswith("v_toggle") else "line"
            reached.setdefault(f"{kind}_coverage", []).append(count > 0)
            if kind == "line" and not count:
                missed.add((fields["f"].removeprefix("./"), int(fields["l"])))
        shares = {name: round(sum(points) / len(points), 4) for name, points in reached.items()}
        return shares, {"lines_missed": [f"{name}:{line}" for name, line in sorted(missed)[:_MOST_LISTED]]}
