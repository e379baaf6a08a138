"""`accelcheck finn-build`."""

import argparse
import shlex
from pathlib import Path

from accelcheck import BadInput

_REQUEST = ("inputs", "expect", "frames", "stall")


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("finn-build", help="check the output folder of a FINN build", allow_abbrev=False)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the build's output_dir")
    add("model", nargs="?", metavar="MODEL", help="default: the build's own streamlined model")
    add("--inputs", type=Path, metavar="X.npy", help="input frames; default: generated ones")
    add("--expect", type=Path, metavar="Y.npy", help="expected outputs, in place of the golden model's")
    add("--frames", type=int, metavar="N", help="how many frames to generate")
    add("--stall", type=float, metavar="P", help="the chance that a port pauses; 0 runs only at full rate")
    add("--seed", type=int, default=0, metavar="S", help="for stimulus and stalls")
    add("--require", choices=["simulation"], help="fail if the stitched Verilog cannot be simulated")
    add("--out", type=Path, metavar="DIR", help="write the results, arrays and RTL here")
    parser.set_defaults(run=_check)


def _check(options: argparse.Namespace) -> int:
    from accelcheck import Bench
    from accelcheck.cli import conclude, open_out_folder
    from accelcheck.plugin import heartbeat
    from accelcheck_finn.existing.check import open_build

    if options.out and options.out.resolve().is_relative_to(options.folder.resolve()):
        raise BadInput("--out must lie outside the build, whose reports have the same names as ours")
    files = {"inputs": options.inputs, "expected": options.expect}
    out = open_out_folder(options.out, {role: path for role, path in files.items() if path})
    bench = Bench(seed=options.seed, require=filter(None, [options.require]))
    request = {key: getattr(options, key) for key in _REQUEST}
    with heartbeat(lambda: bench.logbook.stopwatch.running):
        build = open_build(bench, options.folder, options.model, request)
        run = build.run(**request) if build else None
    words = ["accelcheck", "finn-build", options.folder, *filter(None, [options.model])]
    words += [
        f"--{key}={value}" for key in (*_REQUEST, "seed", "require") if (value := getattr(options, key)) is not None
    ]
    result = bench.result(options.folder.resolve().name, shlex.join(map(str, words)))
    return conclude(bench, result, out, build, run)
