"""A plugin written from release 0.1.0's hooks.py and docs/writing-a-backend.md, with the imports that those show."""

import os
from pathlib import Path

import numpy as np

import accelcheck

RTL = Path(__file__).with_name("relu.sv")


def doubler(name):
    from accelcheck.models.base import Model, Port

    class Doubler(Model):
        inputs = (Port("x", (4,), np.dtype("int32")),)
        outputs = (Port("y", (4,), np.dtype("int32")),)

        def evaluate(self, frames):
            return {"y": frames["x"] * 2}

        def stimulus(self, count, rng):
            return {"x": rng.integers(0, 1000, (count, 4), np.int32)}

    model = Doubler()
    model.name = name
    return model


def relu(bits):
    from accelcheck.rewrites import chain

    quant = ("Quant", 1.0, 0.0, 4.0, {"signed": 1, "narrow": 0, "rounding_mode": "ROUND"})
    return chain((1, 8), quant, "Relu", quant, "Relu", quant)


def int4():
    from accelcheck.datatypes import DataType

    return DataType.parse("INT4")


class Drifting(accelcheck.Backend):
    """Wrong until the variable MENDED is set."""

    name = "drifting"
    families = ("cpu",)
    options = ("by",)

    def compile(self, job):
        drift = 0 if "MENDED" in os.environ else job.options["by"]
        return accelcheck.Artifact(execute=lambda x: {name: y + drift for name, y in job.model.evaluate(x).items()})


class Exact(accelcheck.Backend):
    name = "exact"
    families = ("cpu",)

    def compile(self, job):
        (job.folder / "program.bin").write_text("program")
        return accelcheck.Artifact(execute=job.model.evaluate, files=(job.folder / "program.bin",))


class Tables(accelcheck.Backend):
    """Hardware for the model `relu`: each of its two layers looks its result up in a table."""

    name = "tables"
    families = ("fpga",)

    def compile(self, job):
        from accelcheck.streams.graph import End, Link, Pins, Stream, StreamGraph, Unit

        def end(unit, side):
            return unit and End(unit, Pins(f"{side}_data", f"{side}_valid", f"{side}_ready"))

        (job.folder / "table.mem").write_text("\n".join("0123456700000000") + "\n")
        names, lanes = ["first", "second"], job.folding.get("first", {}).get("PE", 1)
        tensors = [node.output[0] for node in job.model.proto.graph.node if node.op_type == "Quant"]
        streams = [Stream(int4(), lanes, 8, tensor=name, runs_ahead=False) for name in tensors]
        ends = zip(["input", "middle", "output"], streams, [None, *names], [*names, None], strict=True)
        settings = {"cycles": 8 // lanes, "slack": 0.5, "config": {"PE": lanes}}
        graph = StreamGraph(
            units=tuple(Unit(name, "relu", {"LANES": lanes}, **settings) for name in names),
            links=tuple(Link(name, stream, end(source, "out"), end(sink, "in")) for name, stream, source, sink in ends),
            sources={"relu.sv": RTL},
            memories={"table.mem": job.folder / "table.mem"},
        )
        return accelcheck.Artifact(graph=graph)

    def mutants(self, design, ranges):
        from accelcheck.mutation.mutant import Mutant

        text = design.memories["table.mem"].read_text().replace("3", "4")
        return {"threshold": [lambda rng: Mutant("first", "gives 4 for 3", lambda: {"table.mem": text})]}


def lint(build, clean=True):
    build.bench.record(accelcheck.Check("lint", "passed" if clean else "failed", "estimated", "linted"))
    return "the linter's report"


def dirty(build):
    lint(build, clean=False)


@accelcheck.hookimpl
def accelcheck_backends():
    return [Drifting(), Exact(), Tables()]


@accelcheck.hookimpl
def accelcheck_models():
    from accelcheck.models.catalog import BuiltIn

    return [BuiltIn("relu", relu), BuiltIn("doubler", lambda bits: doubler(f"doubler-{bits}"))]


@accelcheck.hookimpl
def accelcheck_load_model(path):
    return doubler(path.stem) if path.suffix == ".doubler" else None


@accelcheck.hookimpl
def accelcheck_stages():
    return {"lint": lint, "dirty": dirty}


@accelcheck.hookimpl
def accelcheck_installers():
    return {"linter": lambda: "the linter is ready"}


@accelcheck.hookimpl
def accelcheck_commands(commands):
    commands.add_parser("greet").set_defaults(run=lambda options: print("hello") or 0)


@accelcheck.hookimpl
def accelcheck_report(result):
    print("reported", result.model, result.verdict)
