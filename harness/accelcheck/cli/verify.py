"""`accelcheck verify`: one case, from the command line."""

from __future__ import annotations

import argparse
import runpy
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelcheck import registry
from accelcheck.errors import BadInput, CheckFailed, CompilerFailure, choose
from accelcheck.tables import printable, table

if TYPE_CHECKING:
    from accelcheck.bench import Bench
    from accelcheck.build import Build
    from accelcheck.result import Result


def add_case_options(parser: argparse.ArgumentParser) -> None:
    """The options that say what to build, for every command that builds something."""
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a model file, or a built-in name such as tfc-w2a2")
    add("--target", metavar="T", help="see `accelcheck targets`")
    add("--backend", metavar="B", help="default: the target's own")
    add("--rtl", type=Path, metavar="design.toml", help="check your own RTL; needs no target")
    add("--input-type", metavar="TYPE", help="such as UINT8, for an input with no quantizer or type annotation")
    add("--inputs", type=Path, metavar="X.npy", help="input frames; default: generated ones")
    add("--frames", type=int, metavar="N", help="how many frames to generate")
    add("--seed", type=int, default=0, metavar="S", help="for stimulus and stalls")
    add("--engine", default="native", metavar="E", help=", ".join(registry.ENGINES))
    add("--target-fps", type=float, metavar="F", help="fold the design to reach this rate")
    add("--fifo-sizing", metavar="METHOD", help=", ".join(registry.SIZING_METHODS))
    add("--config", type=Path, metavar="FILE", help="folding and FIFO depths, such as a final_hw_config.json")
    add("--option", action="append", default=[], metavar="NAME=VALUE", help="an option of the backend")
    add("--atol", type=float, help="replace the derived bound on float outputs")
    add("--rtol", type=float, help="likewise, relative to the expected value")


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("verify", help="compile a model, run it and check the result", allow_abbrev=False)
    add_case_options(parser)
    add = parser.add_argument
    add("--expect", metavar="Y.npy", help="expected outputs, or FILE.py:FUNCTION, in place of the golden model's")
    add("--device-outputs", type=Path, metavar="Y.npy", help="check what a device gave, instead of running")
    add("--stall", type=float, metavar="P", help="the chance that a port pauses; 0 runs only at full rate")
    add("--require", action="append", default=[], metavar="WHAT", help="simulation, synthesis, vivado or board")
    add("--limit", action="append", default=[], metavar="METRIC=VALUE", help="fail if a metric is above this")
    add("--waves", action="store_true", help="write waves of the whole run to --out")
    add("--out", type=Path, metavar="DIR", help="write the results, arrays and RTL here")
    parser.set_defaults(run=_verify)


def _pairs(flag: str, given: list[str]) -> dict[str, str]:
    for each in (each for each in given if "=" not in each):
        raise BadInput(f"{flag} takes NAME=VALUE, not {each!r}")
    return {name.strip(): value.strip() for name, _, value in (each.partition("=") for each in given)}


def _typed(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(text.lower(), text)


def build_case(bench: Bench, options: argparse.Namespace) -> Build:
    from accelcheck.models.catalog import load

    model = load(options.model, input_type=options.input_type) if options.model else None
    given = {name.replace("-", "_"): _typed(value) for name, value in _pairs("--option", options.option).items()}
    if options.rtl:
        for flag in (flag for flag in ("backend", "target_fps", "fifo_sizing", "config") if getattr(options, flag)):
            raise BadInput(f"--{flag.replace('_', '-')} is for compiling, and does not go with --rtl")
        return bench.rtl(options.rtl, model, **given)
    if model is None or bench.backend is None or bench.target is None:
        raise BadInput("give a MODEL and a --target (see `accelcheck targets`), or --rtl")
    if options.target_fps is not None:
        given["target_fps"] = options.target_fps
    # A suite runs on many backends, and each takes the options that it knows. Here the user meant this one.
    given = {choose(f"option of {bench.backend.name}", name, bench.backend.options): given[name] for name in given}
    return bench.compile(model, config=options.config, fifo_sizing=options.fifo_sizing, **given)


def _expectation(text: str | None) -> Any:
    script, _, name = (text or "").rpartition(":")
    if not script.endswith(".py"):
        return text
    if not Path(script).is_file():
        raise BadInput(f"unable to read {script}: no such file")
    functions = {name: value for name, value in runpy.run_path(script).items() if callable(value)}
    return functions[choose(f"function of {script}", name, functions)]


def _limits(given: list[str]) -> dict[str, float]:
    limits = {name: _typed(value) for name, value in _pairs("--limit", given).items()}
    for name in (name for name, value in limits.items() if isinstance(value, str | bool)):
        raise BadInput(f"--limit {name} needs a number, not {limits[name]!r}")
    return limits


def _verify(options: argparse.Namespace) -> int:
    from accelcheck.bench import Bench
    from accelcheck.outfiles import OutFolder

    if options.waves and not options.out:
        raise BadInput("--waves needs --out, to keep them")
    out = OutFolder(options.out) if options.out else None
    require = [word.strip() for each in options.require for word in each.split(",")]
    limits = _limits(options.limit)
    bench = Bench(
        options.target, options.backend, engine=options.engine, seed=options.seed, require=require, waves=options.waves
    )
    for name in bench.require & registry.backends().keys() - {bench.backend and bench.backend.name}:
        raise BadInput(f"{name} is required, but is not the backend of this run")
    build = run = None
    try:
        build = build_case(bench, options)
        run = build.run(
            options.frames,
            inputs=options.inputs,
            expect=_expectation(options.expect),
            device_outputs=options.device_outputs,
            stall=options.stall,
            atol=options.atol,
            rtol=options.rtol,
        )
        for stage in (stage for stage in registry.stages() if stage in bench.require):
            build.stage(stage)
        build.check_limits(**limits)
    except (CompilerFailure, CheckFailed):
        if not any(check.status == "failed" for check in bench.checks):
            raise
    result = bench.result(again=shlex.join(["accelcheck", *sys.argv[1:]]))
    if out:
        result = out.write(result, build, run, keep=[options.inputs, options.expect, options.device_outputs])
    registry.plugins().hook.accelcheck_report(result=result)
    print(printable(_described(result, kept=bool(out))))
    return 0 if result.verdict == "passed" else 1


def _described(result: Result, kept: bool) -> str:
    parts = [f"{title}\n{table(rows[0], rows[1:])}\n" for title, rows in result.details.get("tables", {}).items()]
    if host := result.details.get("host_nodes"):
        parts.append(f"On the host: {', '.join(host)}\n")
    for check in result.checks:
        evidence = "" if check.status == "skipped" or check.name == "compile" else f" [{check.evidence}]"
        parts.append(f"{check.status:8}{check}{evidence}".replace("\n", "\n        "))
    if result.verdict == "failed":
        if "waves" in result.files:
            at = f" at cycle {result.details['failing_cycle']:,}" if "failing_cycle" in result.details else ""
            parts.append(f"Waves: {result.files['waves']}{at}." if kept else "Give --out DIR to keep the waves.")
        parts.append(f"Again: {result.again}")
    verdict = "NOT VERIFIED, as no check could run" if result.verdict == "skipped" else result.verdict.upper()
    return "\n".join([*parts, f"{verdict}: {result.case}, evidence {result.evidence}"])
