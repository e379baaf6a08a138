"""A design small enough to take through every stage many times."""

from pathlib import Path

from accelcheck import Artifact, Build
from accelcheck.datatypes import DataType
from accelcheck.streams.graph import End, Link, Pins, Stream, StreamGraph, Unit

ELEMENTS, CYCLES = 4, 16


def plus_one(frames):
    return (frames + 1) % 256


def adders(bench, count=1, *, last=False, names=("in", "out"), resources=None, file="adder.sv", **parameters):
    """`count` adders side by side, each with an input and an output of its own."""
    stream = Stream(DataType.parse("UINT8"), 1, ELEMENTS)
    units, links = [], []
    for index in range(count):
        ties = {} if last else {"in_last": 0}
        unit = Unit(f"adder{index}", "adder", parameters, ties=ties, cycles=CYCLES, resources=resources or {})
        sink, source = (
            End(
                unit.name, Pins(f"{side}_data", f"{side}_valid", f"{side}_ready", last=f"{side}_last" if last else None)
            )
            for side in ("in", "out")
        )
        units.append(unit)
        links += [Link(f"{names[0]}{index}", stream, None, sink), Link(f"{names[1]}{index}", stream, source, None)]
    graph = StreamGraph(tuple(units), tuple(links), {file: Path(__file__).with_name("adder.sv")})
    metrics = {"estimated_cycles_per_frame": CYCLES} | {f"estimated_{kind}": n for kind, n in (resources or {}).items()}
    return Build(bench, None, Artifact(graph=graph, metrics=metrics), bench.new_folder("build"))
