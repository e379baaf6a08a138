"""`accelcheck reduce`: shrinks a failing case, and writes it out for a bug report."""

import argparse
import logging
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from accelcheck.cli.case import add_case_options, backend_options, load_case_model
from accelcheck.errors import BadInput, CompilerFailure
from accelcheck.support.progress import log
from accelcheck.support.tables import counted, printable

if TYPE_CHECKING:
    from accelcheck.flow.build import Build
    from accelcheck.models.onnx_model import OnnxModel
    from accelcheck.reduction import Case

_REPEATED = ("target", "backend", "seed", "engine", "target_fps", "fifo_sizing", "config", "stall", "atol", "rtol")


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("reduce", help="shrink a failing model for a bug report", allow_abbrev=False)
    add_case_options(parser)
    add = parser.add_argument
    add("--stall", type=float, metavar="P", help="as for verify")
    add("--out", type=Path, default=Path("reduced"), metavar="DIR", help="where the small case goes (default: reduced)")
    add("--time-limit", type=float, default=1800, metavar="S", help="then write the smallest so far (default: 1800)")
    parser.set_defaults(run=_reduce)


def _described(case: Case) -> str:
    nodes = [node.op_type for node in case.proto.graph.node]
    ops = f" ({', '.join(nodes)})" if len(nodes) <= 6 else ""
    shapes = ", ".join("x".join(map(str, array.shape[1:])) or "scalar" for array in case.calls.values())
    return f"{counted(len(nodes), 'node')}{ops} on {shapes}, {counted(case.count, 'call')}"


def _reduce(options: argparse.Namespace) -> int:
    import numpy as np

    from accelcheck.flow.bench import Bench
    from accelcheck.flow.reference import generated
    from accelcheck.flow.request import Request
    from accelcheck.models.onnx_model import OnnxModel
    from accelcheck.reduction import reduce
    from accelcheck.reduction.report import FILES, write_report
    from accelcheck.support.writing import TrackedFolder

    def new_bench() -> Bench:
        return Bench(options.target, options.backend, engine=options.engine, seed=options.seed)

    if options.rtl:
        raise BadInput("reduce changes the model and compiles it again, so it cannot work on fixed RTL")
    if not options.model or not options.target or not (backend := new_bench().backend):
        raise BadInput("give a MODEL and a --target (see `accelcheck targets`)")
    if not 0 < options.time_limit <= math.inf:
        raise BadInput(f"--time-limit is a number of seconds above 0, not {options.time_limit}")
    if not isinstance(model := load_case_model(options), OnnxModel):
        raise BadInput(f"reduce takes ONNX models, and {options.model} is not one")
    given, rng = backend_options(backend, options), np.random.default_rng(options.seed)
    folder = TrackedFolder(options.out)
    for name in FILES:
        folder.refuse_foreign(name)
        if (options.out / name).resolve() in (Path(each).resolve() for each in (options.model, options.inputs) if each):
            raise BadInput(f"{options.out / name} is read by this run, which would overwrite it; choose another --out")

    def compile(candidate: OnnxModel) -> Build:
        return new_bench().compile(candidate, config=options.config, fifo_sizing=options.fifo_sizing, **given)

    def gives_rtl() -> bool:
        try:
            return compile(model).artifact.graph is not None
        except CompilerFailure:
            return False

    # Every attempt would say that it compiles.
    log.setLevel(logging.WARNING)
    # The frames are those that verify makes.
    fixed_point = backend.fixed_point or (not options.inputs and gives_rtl())
    request = Request(options.frames, options.inputs, None, options.atol, options.rtol, fixed_point)
    frames = request.input_frames(model.inputs, generated(request, model, rng, fixed_point))
    reduced = reduce(
        model,
        frames,
        compile,
        time_limit=options.time_limit,
        on_progress=lambda case: print(printable(f"still fails: {_described(case)}"), file=sys.stderr),
        stall=options.stall,
        atol=options.atol,
        rtol=options.rtol,
    )
    if reduced is None:
        raise BadInput(f"no check of {options.model} fails on {backend.name}, so there is nothing to reduce")
    options.config = options.config and options.config.absolute()
    repeated = {name.replace("_", "-"): getattr(options, name) for name in _REPEATED}
    verify = [f"--{name}={value}" for name, value in repeated.items() if value is not None]
    verify += [f"--option={each}" for each in options.option]
    write_report(reduced, folder, backend, given, verify, request.tolerance)
    ending = "" if reduced.finished else " The time ran out, so it may shrink further."
    lines = [
        f"{reduced.failure.check}: {reduced.failure.message}",
        f"Reduced {_described(reduced.original)} to {_described(reduced.case)}.",
        f"It took {reduced.attempts} attempts.{ending}",
        f"Run: python {options.out / 'reproduce.py'}",
    ]
    print(printable("\n".join(lines)))
    return 0
