"""`accelcheck verify`: one case, from the command line."""

from __future__ import annotations

import argparse
import os
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from accelcheck import registry
from accelcheck.cli.case import add_case_options, add_run_options, build_case, given_options, pairs, run_options, typed
from accelcheck.cli.verdict import conclude
from accelcheck.errors import BadInput, CheckFailed, CompilerFailure, ToolError
from accelcheck.progress import heartbeat, log
from accelcheck.result import Check, Result

if TYPE_CHECKING:
    from accelcheck.bench import Bench
    from accelcheck.build import Build
    from accelcheck.run import Run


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


def _limits(given: list[str]) -> dict[str, float]:
    limits = {name: typed(value) for name, value in pairs("--limit", given).items()}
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
    settings = given_options(options) | {"fifo_sizing": options.fifo_sizing, "config": named(options.config)}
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
