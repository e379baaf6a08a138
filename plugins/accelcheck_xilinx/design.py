"""What the tools need to know of a build: its part, its files and its ports."""

import re
from dataclasses import dataclass
from pathlib import Path

from accelcheck import BadInput, Build, Target, cache
from accelcheck.streams import DEFAULT_CLOCK_NS

# By the start of a part's name, under Yosys's names.
_FAMILIES = {r"x[acq]7": "xc7", r"x[acq](zu|k2[46]|au|u\d|[kv]u\d+p)": "xcup", r"x[acq][kv]u": "xcu"}


@dataclass(frozen=True)
class Design:
    target: Target
    part: str
    family: str
    clock_ns: float
    rtl: Path

    @property
    def digests(self) -> dict[str, str]:
        return digests(self.rtl)


def digests(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): cache.digest(path) for path in folder.rglob("*") if path.is_file()}


def design_of(build: Build) -> Design:
    graph, target = build.graph, build.bench.target
    if target is None or target.part is None:
        raise BadInput("synthesis and boards need a --target that names an FPGA part")
    part = target.part.lower()
    family = next((family for start, family in _FAMILIES.items() if re.match(start, part)), None)
    if family is None:
        raise BadInput(f"{target.part!r} is not a 7-series, UltraScale or UltraScale+ part")
    return Design(target, target.part, family, graph.clock_ns or target.clock_ns or DEFAULT_CLOCK_NS, build.rtl)
