"""`accelcheck report` and `accelcheck nightly`."""

import argparse
import shlex
from pathlib import Path


def add_commands(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    report = commands.add_parser("report", help="build an HTML report from `pytest --alluredir`", allow_abbrev=False)
    add = report.add_argument
    add(
        "results",
        nargs="*",
        type=Path,
        default=[Path("allure-results")],
        metavar="RESULTS",
        help="default: allure-results",
    )
    add("--out", type=Path, default=Path("allure-report"), metavar="DIR", help="default: allure-report")
    add("--single-file", action="store_true", help="write only index.html, which opens without a web server")
    add(
        "--history",
        type=Path,
        metavar="FILE",
        help="earlier runs, to which this one is added; default: DIR/history.jsonl",
    )
    add("--name", default="accelcheck", help="the report's title")
    report.set_defaults(run=_report)
    nightly = commands.add_parser("nightly", help="run a plan into a dated folder, and say what changed")
    nightly.add_argument("plan", nargs="?", type=Path, default=Path("nightly.toml"), help="default: nightly.toml")
    nightly.set_defaults(run=_nightly)


def _report(options: argparse.Namespace) -> int:
    from accelcheck_allure.generator import Look, build

    history = options.history or options.out / "history.jsonl"
    print(f"Report: {build(options.results, options.out, history, Look(options.name, options.single_file))}")
    if not options.single_file:
        print(f"It needs a web server, such as: python -m http.server -b 127.0.0.1 -d {shlex.quote(str(options.out))}")
    return 0


def _nightly(options: argparse.Namespace) -> int:
    from accelcheck_allure.nightly import run_night

    return run_night(options.plan)
