"""The command-stream verifier: its time beside Vela's, and the share of planted faults that it catches.

python benchmarks/command_stream.py [MODEL.tflite ...]
"""

import resource
import sys
import tempfile
import time
from collections import Counter

from accelcheck import Bench, load
from accelcheck.support.tables import table
from accelcheck_tflite.model import TfliteModel
from accelcheck_vela import vela_script
from accelcheck_vela.compiler import REPORTS, installed
from accelcheck_vela.flow import programs_of
from accelcheck_vela.settings import settings_of
from accelcheck_vela.stream.check import check_streams
from accelcheck_vela.stream.corrupt import corruptions
from accelcheck_vela.stream.verifier import verify
from accelcheck_vela.tflite.network import Network

ROUNDS = 7
SETUPS = [("ethos-u55-256", {}), ("ethos-u55-32", {"optimise": "Size"}), ("ethos-u65-512", {"core": "legacy"})]


def mobilenet() -> bytes:
    net = Network()
    x = net.conv(net.input(224, 224, 3), 32, 3, 2)
    for filters, stride in [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2)]:
        x = net.conv(net.conv(x, None, 3, stride), filters, 1)
    return net.finish(net.softmax(net.dense(net.mean(x), 1000)))


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(model, target, options):
    """CPU time. Vela is already imported, so its start is not counted. The verifier's parsing and listing are."""
    bench = Bench(target)
    build, settings = bench.compile(model, **options), settings_of(bench.target, options)
    source = next(build.folder.glob("*.tflite"))
    arguments = [str(source), *settings.arguments(build.folder / "vela.ini", installed().ini), *REPORTS]
    compiles, checks = [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            sys.stdout.flush()
            start = children_seconds()
            assert vela_script.run([*arguments, f"--output-dir={folder}"], f"{folder}/log") == 0
            compiles.append(children_seconds() - start)
        start = time.process_time()
        check, _ = check_streams([programs_of(build)])
        checks.append(time.process_time() - start)
    vela, ours = min(compiles), min(checks)
    setup = " ".join([target, *options.values()])
    return model.name, setup, check.status, f"{1e3 * vela:.0f}", f"{1e3 * ours:.1f}", f"{ours / vela:.2f}"


def where(program, offset):
    following = (layer for at, layer in sorted(program.layers.items()) if at >= offset)
    layer = next(following, None)
    return "in a softmax" if layer and layer.label.startswith("SOFTMAX") else "elsewhere"


def planted(models):
    counts = Counter()
    for model in models:
        for target, options in SETUPS[::2]:
            programs = programs_of(Bench(target).compile(model, **options))
            for number, program in enumerate(programs):
                for each in corruptions(program):
                    results = verify([*programs[:number], each.program, *programs[number + 1 :]])
                    place = where(program, each.command.offset)
                    counts[each.kind, place, any(result.findings for result in results)] += 1
    places = sorted({key[:2] for key in counts})
    return [(*key, counts[*key, True], counts[*key, True] + counts[*key, False]) for key in places]


def main():
    models = [load(name) for name in sys.argv[1:] or ["ds-cnn"]]
    larger = [load("inverted-residual"), TfliteModel("mobilenet-224", mobilenet)]
    rows = [timed(model, *setup) for model in models + larger for setup in SETUPS]
    print(table(("model", "setup", "verdict", "Vela ms", "verifier ms", "ratio"), rows), end="\n\n")
    print(table(("planted fault", "where", "caught", "of"), planted(models)))


if __name__ == "__main__":
    main()
