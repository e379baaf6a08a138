"""Runs a user's own cocotb tests against a build, and reports each to pytest."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import pytest

from accelcheck import process
from accelcheck.errors import BadInput, choose
from accelcheck.result import Check, Status
from accelcheck.sim import engines
from accelcheck.sim.outcome import design_stop, memory_fault
from accelcheck.sim.simulator import link_memories
from accelcheck.streams.stitch import TOP_FILE, hdl_files

if TYPE_CHECKING:
    from accelcheck.build import Build


@dataclass(frozen=True)
class Verdict:
    """Of one cocotb test."""

    name: str
    status: Status
    message: str


def _design(build: Build) -> engines.Design:
    """A user's RTL is its own top, so that tests written for it run unchanged."""
    graph = build.graph
    if build.bench.backend is None:
        unit = graph.units[0]
        return engines.Design(graph, build.rtl, [*graph.sources], unit.module, public=None, parameters=unit.parameters)
    return engines.Design(graph, build.rtl, [*hdl_files(graph), TOP_FILE], "accel_top", public=None)


def _verdicts(results: Path) -> list[Verdict]:
    try:
        cases = list(ElementTree.parse(results).iter("testcase"))
    except (OSError, ElementTree.ParseError):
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
    faults = [f"{len(failed)} of {len(verdicts)} tests failed: {', '.join(failed)}"] * bool(failed)
    if stop := memory_fault(finished.output) or design_stop(finished.output):
        faults.append(stop)
    elif finished.status != 0 or not verdicts:
        faults.append(f"{'' if verdicts else 'no test ran: '}the simulator {finished.ending}:\n{finished.tail()}")
    if not faults and not passed:
        return Check.skipped("cocotb", "every test was skipped")
    return Check.of("cocotb", not faults, "simulated", "; ".join(faults) or f"{passed} of {len(verdicts)} tests passed")


def run_tests(
    build: Build, module: Path, only: str = "", engine: str | None = None, seconds: float = 600
) -> tuple[Check, list[Verdict]]:
    """Run the tests of `module` whose names match the regular expression `only`, within `seconds` in all."""
    bench = build.bench
    if not module.is_file() or module.suffix != ".py" or not module.stem.isidentifier():
        raise BadInput(f"{module} is not a Python file that can be imported; give the file that holds the cocotb tests")
    engine = choose("engine for cocotb tests", engine or bench.engine.replace("native", "cocotb"), engines.COCOTB)
    with bench.stopwatch.stage("sim_build"):
        program = engines.build(_design(build), engine, waves=bench.waves)
    folder = link_memories(build.graph, build.rtl, bench.new_folder("cocotb"))
    environment = program.environment | {
        "PYTHONPATH": os.pathsep.join([str(module.parent.absolute()), program.environment["PYTHONPATH"]]),
        "COCOTB_TEST_MODULES": module.stem,
        "COCOTB_TEST_FILTER": only,
        "COCOTB_REWRITE_ASSERTION_FILES": os.environ.get("COCOTB_REWRITE_ASSERTION_FILES", module.name),
        "COCOTB_RANDOM_SEED": str(bench.seed),
    }
    tracing = ["--trace", "--trace-file", "waves.fst"] * (bench.waves and engine != engines.ICARUS)
    with bench.stopwatch.stage("run"):
        finished = process.run([*program.command, *tracing], limit=seconds, cwd=folder, env=environment)
    bench.used.add("simulation")
    bench.files["cocotb log"] = folder / "cocotb.log"
    bench.files["cocotb log"].write_text(finished.output, encoding="utf-8")
    if (folder / "waves.fst").exists():
        bench.files["waves"] = folder / "waves.fst"
    verdicts = _verdicts(folder / environment["COCOTB_RESULTS_FILE"])
    return bench.record(_judged(verdicts, finished)), verdicts


def _report(verdict: Verdict) -> None:
    if verdict.status == "skipped":
        pytest.skip("skipped by cocotb")
    if verdict.status == "failed":
        pytest.fail(verdict.message, pytrace=False)


@dataclass(frozen=True)
class CocotbRunner:
    """What the `accel_cocotb` fixture gives."""

    folder: Path
    """That of the calling test, from which a module's path starts."""
    subtests: pytest.Subtests

    def __call__(
        self, build: Build, module: str | Path, *, only: str = "", engine: str | None = None, seconds: float = 600
    ) -> list[Verdict]:
        """Each cocotb test becomes a subtest. The calling test fails if one fails, or if none ran."""
        __tracebackhide__ = True
        check, verdicts = run_tests(build, self.folder / module, only, engine, seconds)
        for verdict in verdicts:
            with self.subtests.test(verdict.name):
                _report(verdict)
        if check.status == "failed":
            print(build.bench.files["cocotb log"].read_text(encoding="utf-8"))
        build.bench.assert_passed([check])
        return verdicts
