"""`accelcheck verify`: one case, from the command line."""

import argparse
import os
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelcheck.cli.case import (
    add_case_options,
    add_run_options,
    build_case,
    given_options,
    load_case_model,
    pairs,
    run_options,
    typed,
)
from accelcheck.cli.verdict import conclude, open_out_folder
from accelcheck.errors import BadInput, CompilerFailure, ToolError, Unsupported
from accelcheck.plugin import registry
from accelcheck.results.check import Check, CheckFailed
from accelcheck.results.result import Result
from accelcheck.support.progress import heartbeat, log

if TYPE_CHECKING:
    from accelcheck.flow.bench import Bench
    from accelcheck.flow.build import Build
    from accelcheck.flow.run import Run
    from accelcheck.plugin.stage import Stage


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("verify", help="compile a model, run it and check the result", allow_abbrev=False)
    add_case_options(parser)
    add_run_options(parser)
    add = parser.add_argument
    add("--device-outputs", type=Path, metavar="Y.npy", help="check what a device gave, instead of running")
    add("--require", action="append", default=[], metavar="WHAT", help=", ".join(["simulation", *registry.stages()]))
    for stage in registry.stages().values():
        for name, arguments in stage.flags.items():
            add(f"--{name.replace('_', '-')}", **arguments)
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
    for name, value in limits.items():
        if isinstance(value, str | bool):
            raise BadInput(f"--limit {name} needs a number, not {value!r}")
    return limits


def _again(parser: argparse.ArgumentParser, options: argparse.Namespace) -> str:
    words = ["accelcheck", "verify"]
    for name, value in vars(options).items():
        flag = [] if name == "model" else [f"--{name.replace('_', '-')}"]
        if name not in ("run", "update_baseline") and value != parser.get_default(name):
            for each in value if isinstance(value, list) else [value]:
                text = str(each).removesuffix(".0") if isinstance(each, float) else str(each)
                words += flag if each is True else [*flag, text]
    return shlex.join(words)


def _baseline_key(result: Result, options: argparse.Namespace) -> str:
    """What was built and how. What the files hold is left out, so that a change in them is judged."""

    def named(path: Path | None) -> str | None:
        return os.path.relpath(path.resolve(), options.baseline.parent.resolve()) if path else None

    model = named(Path(options.model)) if options.model and Path(options.model).is_file() else result.model
    settings = given_options(options) | {"fifo_sizing": options.fifo_sizing, "config": named(options.config)}
    settings |= {f"dim:{name}": size for name, size in result.details.get("dims", {}).items() if size > 1}
    words = [named(options.rtl), model, result.target, result.backend]
    for name, value in sorted(settings.items()):
        words.append(None if value is None else f"{name}={f'{value:.10g}' if isinstance(value, float) else value}")
    return " ".join(word for word in words if word)


def _given_files(options: argparse.Namespace) -> dict[str, Path]:
    from accelcheck.flow.out_folder import CONFIG

    roles = {"inputs": options.inputs, "expected": options.expect, "outputs": options.device_outputs}
    roles |= {CONFIG: options.config, "the model": options.model, "the baseline": options.baseline}
    return {role: Path(path) for role, path in roles.items() if path and Path(path).is_file()}


def _flags_given(stage: Stage, options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in stage.flags if getattr(options, name) is not None}


def _built(bench: Bench, options: argparse.Namespace) -> Build:
    """A device's outputs can be judged even where the backend refuses the model, as nothing is run on it."""
    from accelcheck.flow.build import Build
    from accelcheck.plugin.backend import Artifact

    try:
        return build_case(bench, options)
    except Unsupported as error:
        if not options.device_outputs or not options.model or options.rtl:
            raise
        refusal = Check.skipped("compile", f"{bench.subject.backend} does not take this model: {error}")
    return Build(bench, load_case_model(options), Artifact(checks=(refusal,)), bench.new_folder("build"))


def _run(bench: Bench, options: argparse.Namespace) -> tuple[Build | None, Run | None]:
    limits = _limits(options.limit)
    request = run_options(options)
    if others := sorted(bench.require & registry.backends().keys() - {bench.subject.backend}):
        raise BadInput(f"{others[0]} is required, but is not the backend of this run")
    build = run = None
    try:
        build = _built(bench, options)
        run = build.run(**request, device_outputs=options.device_outputs)
        frames = {name: value for name, value in request.items() if name not in ("stall", "layers")}
        for name, stage in registry.stages().items():
            if name in bench.require and stage.runs_frames:
                run = build.stage(name, **frames, **_flags_given(stage, options))
            elif name in bench.require:
                build.stage(name, **_flags_given(stage, options))
        build.check_limits(**limits)
    except (CompilerFailure, CheckFailed, ToolError) as error:
        # A fault that was found stands, even if a later stage lacks its tool or board.
        if not any(check.failed for check in bench.checks):
            raise
        if isinstance(error, ToolError):
            log.warning("%s", error)
    if bench.result().verdict != "failed":
        for word in sorted(bench.require.difference(bench.result().used)):
            bench.record(Check("outputs", "failed", "estimated", f"{word} is required, but this run did not use it"))
    return build, run


def _verify(parser: argparse.ArgumentParser, options: argparse.Namespace) -> int:
    from accelcheck.flow import baseline
    from accelcheck.flow.bench import Bench

    out = open_out_folder(options.out, _given_files(options))
    if options.waves and not out:
        raise BadInput("--waves needs --out, to keep them")
    if options.update_baseline and not options.baseline:
        raise BadInput("--update-baseline needs --baseline FILE")
    stored = baseline.Baseline.read(options.baseline, options.update_baseline) if options.baseline else None
    require = [word.strip() for each in options.require for word in each.split(",") if word.strip()]
    require += [name for name, stage in registry.stages().items() if _flags_given(stage, options)]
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
        with heartbeat(lambda: bench.logbook.stopwatch.running):
            build, run = _run(bench, options)
    except ToolError:
        for label, path in out.keep_logs(bench.result().files).items() if out else ():
            log.info("%s: %s", label, path)
        raise
    if stored:
        key = _baseline_key(bench.result(), options)
        if options.update_baseline:
            passed = {key: bench.result()} if bench.result().verdict == "passed" else {}
            print(f"Baseline {options.baseline}: {baseline.update(options.baseline, passed)}.")
        else:
            check, details = stored.judge(key, bench.result())
            nothing = Check.skipped("baseline", "this run has no cycles, resources or memory to compare")
            baseline.record_judgement(bench, check or nothing, details)
    return conclude(bench, bench.result(again=_again(parser, options)), out, build, run)
