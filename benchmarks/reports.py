"""What `--alluredir` and `--junitxml` add to a passing run, in CPU time, and how long the HTML report takes.

python benchmarks/reports.py [ROUNDS [PYTEST ARGUMENTS]]
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from accelcheck.support.tables import table

ROOT = Path(__file__).parents[1]


def cpu_seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(rounds: str = "3", *selection: str) -> None:
    suite = ["pytest", *(selection or ("-m", "vivado", "--target", "pynq"))]
    # With every simulator built already, the run is at its shortest and reporting at its largest share.
    cpu_seconds(*suite)
    plain, reported = [], []
    with tempfile.TemporaryDirectory() as folder:
        for index in range(int(rounds)):
            plain.append(cpu_seconds(*suite))
            reported.append(cpu_seconds(*suite, f"--alluredir={folder}/{index}", f"--junitxml={folder}/junit.xml"))
        html = cpu_seconds("accelcheck", "report", f"{folder}/0", f"--out={folder}/html", "--single-file")
        cases = len(list(Path(folder, "0").glob("*-result.json")))
    base, added = median(plain), median(reported) - median(plain)
    row = (cases, f"{base:.2f} s", f"{base + added:.2f} s", f"{added / base:+.1%}", f"{html:.2f} s")
    print(table(("cases", "plain", "with reports", "added", "HTML report"), [row]))


if __name__ == "__main__":
    main(*sys.argv[1:])
