"""Runs a user's own cocotb tests against a build."""

import os
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from accelcheck.errors import BadInput, choose
from accelcheck.flow.build import Build
from accelcheck.results.check import Check, Status
from accelcheck.sim import engines
from accelcheck.sim.outcome import design_stop, memory_fault
from accelcheck.sim.simulator import link_memories
from accelcheck.streams.stitch import TOP_FILE, hdl_files
from accelcheck.support import process


@dataclass(frozen=True)
class Verdict:
    """Of one cocotb test."""

    name: str
    status: Status
    message: str


def _design(build: Build) -> engines.Compilation:
    """A user's RTL is its own top, so that tests written for it run unchanged."""
    graph = build.graph
    if build.backend is None:
        unit = graph.units[0]
        return engines.Compilation(
            graph, build.rtl, [*graph.sources], unit.module, public=None, parameters=unit.parameters
        )
    return engines.Compilation(graph, build.rtl, [*hdl_files(graph), TOP_FILE], "accel_top", public=None)


def _verdicts(results: Path) -> list[Verdict]:
    try:
        cases = list(ElementTree.parse(results).iter("testcase"))
    except OSError, ElementTree.ParseError:
        return []
    verdicts = []
    for case in cases:
        fault = next((each for each in case if each.tag in ("failure", "error")), None)
        status: Status = "failed" if fault is not None else "passed" if case.find("skipped") is None else "skipped"
        message = "" if fault is None else (fault.text or "").strip() or fault.get("message", "see the log")
        verdicts.append(Verdict(case.get("name", ""), status, message))
    return verdicts


def _judged(verdicts: list[Verdict], finished: process.Finished) -> Check:
    failed = [each.name for each in verdicts if each.status == "failed"]
    passed = sum(each.status == "passed" for each in verdicts)
    faults = [f"{len(failed)} of {len(verdicts)} tests failed: {', '.join(failed)}"] if failed else []
    if stop := memory_fault(finished.output) or design_stop(finished.output):
        faults.append(stop)
    elif finished.status != 0 or not verdicts:
        faults.append(f"{'' if verdicts else 'no test ran: '}the simulator {finished.ending}:\n{finished.tail()}")
    if not faults and not passed:
        return Check.skipped("cocotb", "every test was skipped")
    return Check.of("cocotb", not faults, "simulated", "; ".join(faults) or f"{passed} of {len(verdicts)} tests passed")


def run_tests(
    build: Build, module: Path, only: str = "", engine: str | None = None, seconds: float = 600
) -> tuple[Check, list[Verdict], str]:
    """Run the tests of `module` whose names match the regular expression `only`, within `seconds` in all.

    Returns the `cocotb` check, the verdict of each test, and the log.
    """
    bench = build.bench
    if not module.is_file() or module.suffix != ".py" or not module.stem.isidentifier():
        raise BadInput(f"{module} is not a Python file that can be imported; give the file that holds the cocotb tests")
    engine = choose("engine for cocotb tests", engine or bench.engine.replace("native", "cocotb"), engines.COCOTB)
    record, stopwatch = bench.open_record(build.record.subject), bench.logbook.stopwatch
    with bench.working_on(record), stopwatch.stage("sim_build"):
        program = engines.build(_design(build), engine, waves=bench.waves)
    folder = link_memories(build.graph, build.rtl, bench.new_folder("cocotb"))
    environment = program.environment | {
        "PYTHONPATH": os.pathsep.join([str(module.parent.absolute()), program.environment["PYTHONPATH"]]),
        "COCOTB_TEST_MODULES": module.stem,
        "COCOTB_TEST_FILTER": only,
        "COCOTB_REWRITE_ASSERTION_FILES": os.environ.get("COCOTB_REWRITE_ASSERTION_FILES", module.name),
        "COCOTB_RANDOM_SEED": str(bench.seed),
    }
    tracing = ["--trace", "--trace-file", "waves.fst"] if bench.waves and engine != engines.ICARUS else []
    with stopwatch.stage("run"):
        finished = process.run([*program.command, *tracing], limit=seconds, cwd=folder, env=environment)
    record.used.add("simulation")
    record.files["cocotb log"] = folder / "cocotb.log"
    record.files["cocotb log"].write_text(finished.output, encoding="utf-8")
    if (folder / "waves.fst").exists():
        record.files["waves"] = folder / "waves.fst"
    verdicts = _verdicts(folder / environment["COCOTB_RESULTS_FILE"])
    record.put(check := _judged(verdicts, finished))
    return check, verdicts, finished.output
