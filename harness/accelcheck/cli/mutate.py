"""`accelcheck mutate`: plants faults in a build, and reports which of them a run catches."""

import argparse
import json
import logging
import os
import sys
from functools import partial
from pathlib import Path

from accelcheck.cli.case import add_case_options, add_run_options, build_case, run_options
from accelcheck.errors import BadInput, choose
from accelcheck.mutation.mutant import KINDS
from accelcheck.support.progress import log
from accelcheck.support.tables import printable, table

MOST_OF_A_KIND = 10_000


def add_command(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = commands.add_parser("mutate", help="plant faults, and see which a run catches", allow_abbrev=False)
    add_case_options(parser)
    add_run_options(parser)
    add = parser.add_argument
    add("--kind", action="append", default=[], metavar="K", help=f"default: all of {', '.join(KINDS)}")
    add("--count", type=int, default=5, metavar="N", help="mutants of each kind (default: 5)")
    add("--jobs", type=int, default=os.cpu_count() or 1, metavar="N", help="how many run at once")
    add("--out", type=Path, metavar="DIR", help="write mutants.json here")
    parser.set_defaults(run=_mutate)


def _mutate(options: argparse.Namespace) -> int:
    from accelcheck import campaign
    from accelcheck.flow.bench import Bench
    from accelcheck.support.writing import TrackedFolder, write_atomically

    asked = [choose("kind of fault", word.strip(), KINDS) for each in options.kind for word in each.split(",")]
    kinds = list(dict.fromkeys(asked)) or KINDS
    if not 0 < options.count <= MOST_OF_A_KIND or options.jobs < 1:
        raise BadInput(f"--count is from 1 to {MOST_OF_A_KIND:,}, and --jobs at least 1")
    if out := TrackedFolder(options.out) if options.out else None:
        out.refuse_foreign("mutants.json")
    settings = run_options(options)
    build = build_case(Bench(options.target, options.backend, engine=options.engine, seed=options.seed), options)
    drawn = campaign.draw([build], kinds, options.count, options.seed)
    missing = [kind for kind in kinds if kind not in {each for _, each, _ in drawn}]
    if not drawn or (asked and missing):
        raise BadInput(f"this design has no place for a fault of the kind {' or '.join(missing)}")
    # Every mutant would say what it simulates.
    log.setLevel(logging.WARNING)
    campaign.refuse_unhealthy(drawn, **settings)
    fates, rows = [], []
    for fate in campaign.in_parallel(partial(campaign.fate, **settings), drawn, options.jobs):
        fates.append(fate)
        what = f"{fate.mutant.unit or 'the design'} {fate.mutant.description}"
        print(printable(f"{len(fates)} of {len(drawn)}, {fate.status}: {what}"), file=sys.stderr)
        rows.append(
            {"kind": fate.kind, "fault": what, "status": fate.status, "only_alone": fate.only_alone}
            | {"layer_named": fate.named, "proof": fate.mutant.equivalent, "failed": [*map(str, fate.failed)]}
        )
    counts = campaign.tally(fates)
    if out:
        text = json.dumps({"format": 1, "seed": options.seed, "counts": counts, "mutants": rows}, indent=2)
        write_atomically(out.claim("mutants.json"), text + "\n")
    print(table(["kind", *counts["all"]], [[kind, *row.values()] for kind, row in counts.items()]))
    if missing:
        print(f"No place for: {', '.join(missing)}")
    for row in rows:
        if row["status"] == "survived":
            print(printable(f"Survived ({row['kind']}): {row['fault']}"))
    return 1 if counts["all"]["survived"] else 0
