"""`accelcheck verify`: one case, from the command line."""

from __future__ import annotations

import argparse
import os
import runpy
import shlex
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelcheck import registry
from accelcheck.errors import BadInput, CheckFailed, CompilerFailure, ToolError, choose
from accelcheck.progress import heartbeat, log
from accelcheck.result import Check, Result
from accelcheck.tables import printable, table

if TYPE_CHECKING:
    from accelcheck.backend import Backend
    from accelcheck.bench import Bench
    from accelcheck.build import Build
    from accelcheck.outfiles import OutFolder
    from accelcheck.run import Run

_COVERAGE = {
    "threshold_coverage": "of threshold steps",
    "accumulator_coverage": "of accumulator ranges",
    "fifo_coverage": "of FIFOs full and empty",
    "line_coverage": "of lines",
    "toggle_coverage": "of toggles",
}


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


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--expect", metavar="Y.npy", help="expected outputs, or FILE.py:FUNCTION, in place of the golden model's")
    add("--stall", type=float, metavar="P", help="the chance that a port pauses; 0 runs only at full rate")
    add("--no-layers", action="store_true", help="do not also drive each layer of a design alone")


def run_options(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `Build.run`."""
    given = {name: getattr(options, name) for name in ("frames", "inputs", "stall", "atol", "rtol")}
    return given | {"expect": _expectation(options.expect), "layers": False if options.no_layers else None}


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("verify", help="compile a model, run it and check the result", allow_abbrev=False)
    add_case_options(parser)
    add_run_options(parser)
    add = parser.add_argument
    add("--device-outputs", type=Path, metavar="Y.npy", help="check what a device gave, instead of running")
    add("--require", action="append", default=[], metavar="WHAT", help="simulation, synthesis, vivado or board")
    add("--overlay", type=Path, metavar="FILE.bit", help="run your own bitstream on a board; its .hwh lies beside it")
    add("--limit", action="append", default=[], metavar="METRIC=VALUE", help="fail if a metric is above this")
    add(
        "--baseline",
        type=Path,
        metavar="FILE",
        help="fail if cycles, FIFOs, resources or memory rose above this file's",
    )
    add("--update-baseline", action="store_true", help="record this case in the baseline file, if it passes")
    add("--waves", action="store_true", help="write waves of the whole run to --out")
    add("--line-coverage", action="store_true", help="measure Verilator's line and toggle coverage of the RTL")
    add("--out", type=Path, metavar="DIR", help="write the results, arrays and RTL here")
    parser.set_defaults(run=partial(_verify, parser))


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


def _options(options: argparse.Namespace) -> dict[str, Any]:
    given = {name.replace("-", "_"): _typed(value) for name, value in _pairs("--option", options.option).items()}
    return given if options.target_fps is None else given | {"target_fps": options.target_fps}


def backend_options(backend: Backend, options: argparse.Namespace) -> dict[str, Any]:
    # A suite runs on many backends, and each takes the options that it knows. Here the user meant this one.
    given = _options(options)
    return {choose(f"option of {backend.name}", name, backend.options): value for name, value in given.items()}


def build_case(bench: Bench, options: argparse.Namespace) -> Build:
    from accelcheck.models.catalog import load

    model = load(options.model, input_type=options.input_type) if options.model else None
    if options.rtl:
        for flag in (flag for flag in ("backend", "target_fps", "fifo_sizing", "config") if getattr(options, flag)):
            raise BadInput(f"--{flag.replace('_', '-')} is for compiling, and does not go with --rtl")
        return bench.rtl(options.rtl, model, **_options(options))
    if model is None or bench.backend is None or bench.target is None:
        raise BadInput("give a MODEL and a --target (see `accelcheck targets`), or --rtl")
    given = backend_options(bench.backend, options)
    return bench.compile(model, config=options.config, fifo_sizing=options.fifo_sizing, **given)


def _expectation(text: str | None) -> Any:
    script, _, name = (text or "").rpartition(":")
    if not script.endswith(".py"):
        return text
    if not Path(script).is_file():
        raise BadInput(f"unable to read {script}: no such file")
    defined = _users_code(script, runpy.run_path, script)
    functions = {name: value for name, value in defined.items() if callable(value)}
    return partial(_users_code, script, functions[choose(f"function of {script}", name, functions)])


def _users_code(script: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    # An exit here would end the run with the script's own status, which may be 0.
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == script]
        raise BadInput(f"{script}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from None


def _limits(given: list[str]) -> dict[str, float]:
    limits = {name: _typed(value) for name, value in _pairs("--limit", given).items()}
    for name in (name for name, value in limits.items() if isinstance(value, str | bool)):
        raise BadInput(f"--limit {name} needs a number, not {limits[name]!r}")
    return limits


def _again(parser: argparse.ArgumentParser, options: argparse.Namespace) -> str:
    words = ["accelcheck", "verify"]
    for name, value in vars(options).items():
        flag = [] if name == "model" else [f"--{name.replace('_', '-')}"]
        if name not in ("run", "update_baseline") and value != parser.get_default(name):
            for each in value if isinstance(value, list) else [value]:
                words += flag if each is True else [*flag, str(each).removesuffix(".0" * isinstance(each, float))]
    return shlex.join(words)


def _baseline_key(result: Result, options: argparse.Namespace) -> str:
    """What was built and how. What the files hold is left out, so that a change in them is judged."""

    def named(path: Path | None) -> str | None:
        return os.path.relpath(path.resolve(), options.baseline.parent.resolve()) if path else None

    model = named(Path(options.model)) if options.model and Path(options.model).is_file() else result.model
    settings = _options(options) | {"fifo_sizing": options.fifo_sizing, "config": named(options.config)}
    words = [named(options.rtl), model, result.target, result.backend]
    for name, value in sorted(settings.items()):
        words.append(None if value is None else f"{name}={f'{value:.10g}' if isinstance(value, float) else value}")
    return " ".join(word for word in words if word)


def _given_files(options: argparse.Namespace) -> dict[str, Path]:
    from accelcheck.outfiles import CONFIG

    roles = {"inputs": options.inputs, "expected": options.expect, "outputs": options.device_outputs}
    roles |= {CONFIG: options.config, "the model": options.model, "the baseline": options.baseline}
    return {role: Path(path) for role, path in roles.items() if path and Path(path).is_file()}


def _run(bench: Bench, options: argparse.Namespace) -> tuple[Build | None, Run | None]:
    limits = _limits(options.limit)
    request = run_options(options)
    for name in bench.require & registry.backends().keys() - {bench.backend and bench.backend.name}:
        raise BadInput(f"{name} is required, but is not the backend of this run")
    build = run = None
    try:
        build = build_case(bench, options)
        run = build.run(**request, device_outputs=options.device_outputs)
        for stage in (stage for stage in registry.stages() if stage in bench.require):
            if stage == "board":
                on_board = {name: value for name, value in request.items() if name not in ("stall", "layers")}
                run = build.stage(stage, **on_board, overlay=options.overlay)
            else:
                build.stage(stage)
        build.check_limits(**limits)
    except (CompilerFailure, CheckFailed, ToolError) as error:
        # A fault that was found stands, even if a later stage lacks its tool or board.
        if not any(check.status == "failed" for check in bench.checks):
            raise
        if isinstance(error, ToolError):
            log.warning("%s", error)
    if bench.result().verdict != "failed":
        for word in sorted(bench.require - bench.used):
            bench.record(Check("outputs", "failed", "estimated", f"{word} is required, but this run did not use it"))
    return build, run


def _verify(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from accelcheck import baseline
    from accelcheck.bench import Bench
    from accelcheck.outfiles import OutFolder

    out = OutFolder(options.out, _given_files(options)) if options.out else None
    if options.waves and not out:
        raise BadInput("--waves needs --out, to keep them")
    if options.update_baseline and not options.baseline:
        raise BadInput("--update-baseline needs --baseline FILE")
    stored = baseline.Baseline.read(options.baseline, options.update_baseline) if options.baseline else None
    require = [word.strip() for each in options.require for word in each.split(",") if word.strip()]
    require += ["board"] if options.overlay else []
    bench = Bench(
        options.target,
        options.backend,
        engine=options.engine,
        seed=options.seed,
        require=require,
        waves=options.waves,
        line_coverage=options.line_coverage,
    )
    try:
        with heartbeat(lambda: bench.stopwatch.running):
            build, run = _run(bench, options)
    except ToolError:
        for label, path in out.keep_logs(bench.files).items() if out else ():
            log.info("%s: %s", label, path)
        raise
    if stored:
        key = _baseline_key(bench.result(), options)
        if options.update_baseline:
            passed = {key: bench.result()} if bench.result().verdict == "passed" else {}
            print(f"Baseline {options.baseline}: {baseline.update(options.baseline, passed)}.")
        else:
            check, bench.details["baseline"] = stored.judge(key, bench.result())
            bench.record(check or Check.skipped("baseline", "this run has no cycles, resources or memory to compare"))
    return conclude(bench.result(again=_again(parser, options)), out, build, run)


def conclude(result: Result, out: OutFolder | None, build: Build | None, run: Run | None) -> int:
    """Write, report and print a result. Returns the exit status."""
    if out:
        result = out.write(result, build, run)
    registry.plugins().hook.accelcheck_report(result=result)
    print(printable(_described(result, kept=bool(out))))
    return 0 if result.verdict == "passed" else 1


def _described(result: Result, kept: bool) -> str:
    parts = [
        f"{title}\n{table(rows[0], rows[1:])}\n" for title, rows in result.details.get("tables", {}).items() if rows
    ]
    if (host := result.details.get("host_nodes")) and not result.check("offload"):
        parts.append(f"On the host: {', '.join(host)}\n")
    if reached := [
        f"{result.metrics[name]:.0%} {words}" for name, words in _COVERAGE.items() if name in result.metrics
    ]:
        parts.append(f"Reached: {', '.join(reached)}\n")
    for check in result.checks:
        evidence = "" if check.status == "skipped" or check.name == "compile" else f" [{check.evidence}]"
        parts.append(f"{check.status:8}{check}{evidence}".replace("\n", "\n        "))
    if result.verdict == "failed":
        if result.waves:
            parts.append(f"{result.waves}." if kept else "Give --out DIR to keep the waves.")
        parts.append(f"Again: {result.again}")
    verdict = "NOT VERIFIED, as no check could run" if result.verdict == "skipped" else result.verdict.upper()
    outputs = result.check("outputs")
    unchecked = "" if outputs and outputs.status != "skipped" else "; outputs were not checked"
    return "\n".join([*parts, f"{verdict}: {result.case}, evidence {result.evidence}{unchecked}"])
