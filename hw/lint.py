"""Runs Verilator's lint, with every warning on, over each module of the library and the testbench."""

import subprocess
import sys
from pathlib import Path

from accelcheck.support import tools

HW = Path(__file__).parent
# Testbench code is not logic: it counts with blocking assignments, and starts from initial values.
_NOT_LOGIC = ["-Wno-BLKSEQ", "-Wno-PROCASSINIT", "-Wno-UNUSEDSIGNAL", "-Wno-UNUSEDPARAM"]
_WAIVED = {"lib": [], "tb": _NOT_LOGIC, "mutation": _NOT_LOGIC}

if __name__ == "__main__":
    lint = [str(tools.find(tools.VERILATOR).path), "--lint-only", "--quiet", "-Wall"]
    statuses = [
        subprocess.run([*lint, *waived, "-y", str(HW / folder), str(path)]).returncode
        for folder, waived in _WAIVED.items()
        for path in sorted((HW / folder).glob("*.sv"))
    ]
    sys.exit(any(statuses))
