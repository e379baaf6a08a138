"""Start-up, the cost to an unrelated pytest run, and growth with frames, layers and cases: CPU time and peak memory.

python benchmarks/scaling.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from accelcheck.support.tables import table

MATRIX = """
import accelcheck

@accelcheck.matrix(model=["tfc", "sfc"], bits=["w1a1", "w2a2"], n=range({}))
def test_case(accel, model, n):
    pass
"""
WITHOUT_US = [f"-pno:accelcheck{name}" for name in ("", "_allure", "_farm", "_vela", "_xilinx")]


def cost(folder, *arguments, rounds=2):
    """The least CPU seconds of several runs, so that builds are cached, and that run's megabytes."""
    found = []
    for _ in range(rounds):
        child = subprocess.Popen(
            [sys.executable, "-m", *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0, arguments
        found.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(found)


def write_chain(path, layers):
    import onnx

    from accelcheck.models.catalog import Bits
    from accelcheck.zoo.network import Network

    net = Network("chain", Bits(2, 2), (64,), calibration_frames=128)
    x = net.quantize(net.input, 2, 1.0, signed=False)
    for _ in range(layers):
        x = net.activation(net.batch_norm(net.dense(x, 64)))
    onnx.save(net.finish(x), path)


def rows(folder):
    yield "accelcheck --help", cost(folder, "accelcheck", "--help", rounds=5)
    (folder / "test_plain.py").write_text("def test_plain():\n    pass\n")
    pytest = ["pytest", "-q", "-p", "no:labgrid"]
    yield "an unrelated pytest run", cost(folder, *pytest, "test_plain.py", rounds=9)
    yield "the same without accelcheck", cost(folder, *pytest, *WITHOUT_US, "test_plain.py", rounds=9)
    for cases in (1_000, 10_000):
        (folder / "test_many.py").write_text(MATRIX.format(cases // 4))
        yield f"collect {cases:,} cases", cost(folder, *pytest, "--collect-only", "--target=pynq", "test_many.py")
    verify = ["accelcheck", "verify", "--target=pynq"]
    for frames in (1_000, 10_000):
        yield (
            f"verify tfc, {frames:,} frames",
            cost(folder, *verify, "tfc", "--target-fps=100000", f"--frames={frames}"),
        )
    # Imported late, because a child's peak memory is never below that of its parent.
    from peers import no_cached_simulators

    for layers in (4, 40):
        write_chain(folder / "chain.onnx", layers)
        (folder / "cache").mkdir(exist_ok=True)
        with no_cached_simulators(Path(tempfile.mkdtemp(dir=folder / "cache"))):
            yield f"verify {layers} dense layers, with the builds", cost(folder, *verify, "chain.onnx", rounds=1)
    mutate = ["accelcheck", "mutate", "tfc", "--target=pynq", "--target-fps=10000", "--kind=weight,threshold"]
    for count in (5, 50):
        yield f"mutate tfc, {2 * count} memory faults", cost(folder, *mutate, f"--count={count}")
    with no_cached_simulators(Path(tempfile.mkdtemp(dir=folder / "cache"))):
        yield "verify cnv at 1,000 fps, with the builds", cost(folder, *verify, "cnv", "--target-fps=1000", rounds=1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measured = [(what, f"{seconds:.2f}", f"{size:.0f}") for what, (seconds, size) in rows(Path(scratch))]
    print(table(("what", "CPU seconds", "MB"), measured))
