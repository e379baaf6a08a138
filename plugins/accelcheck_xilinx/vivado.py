"""The `vivado` stage: the design alone for resources and timing, or in the Zynq shell for a bitstream."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache as remembered
from pathlib import Path

from accelcheck import BadInput, Build, Check, MissingTool, ToolError, Unsupported, cache
from accelcheck.plugin import Tool, log, process
from accelcheck.streams import HW, TOP_FILE, StreamGraph, hdl_files
from accelcheck_xilinx import verdicts
from accelcheck_xilinx.design import Design, design_of, digests
from accelcheck_xilinx.farm.desk import try_lock
from accelcheck_xilinx.farm.settings import Farm, read_farm
from accelcheck_xilinx.overlay import read_overlay
from accelcheck_xilinx.reports import read_timing, read_utilization
from accelcheck_xilinx.shell import shell_verilog, word_bits

_PRODUCTS = ("vivado.log", "utilization.rpt", "timing.rpt", "overlay.bit", "overlay.hwh")
_NO_LICENCE = re.compile(r"^.*(\[Common 17-345\]|valid (Vivado Design Suite )?license was not found).*$", re.MULTILINE)
_SLOWEST_CLOCK = 1.1
"""As a share of the target's period. The processing system can only divide its PLL by whole numbers."""
_MARGIN = 1.0
"""The estimates follow Yosys, and Vivado divides work between LUTs and blocks in its own way."""


@dataclass(frozen=True)
class Implemented:
    checks: tuple[Check, ...]
    bit: Path | None
    """With its .hwh beside it. None without `bitstream`, or when a check failed."""


def find_vivado() -> Tool:
    home = os.environ.get("XILINX_VIVADO")
    found = shutil.which("vivado") or (home and shutil.which("vivado", path=Path(home, "bin")))
    if not found:
        raise MissingTool("Vivado is not installed; source its settings64.sh, or set XILINX_VIVADO", "vivado")
    return Tool(Path(found).absolute(), _version(found))


@remembered
def _version(program: str) -> str:
    said = process.run_tool([program, "-version"], limit=300)
    if found := re.search(r"vivado v\.?(\d[\w.]*)", said, re.IGNORECASE):
        return found[1]
    raise ToolError(f"{program} -version names no version: {said.strip()[:200]}")


def implement(build: Build, bitstream: bool = False, graph: StreamGraph | None = None) -> Implemented:
    """`graph` is the build's own, with the lengths of frames that only a run's arrays tell."""
    graph = graph or build.graph
    design, vivado, farm = design_of(build), find_vivado(), read_farm()
    script = "zynq_shell.tcl" if bitstream else "out_of_context.tcl"
    written = {"job.txt": _job(design, graph, bitstream)}
    if bitstream:
        written["accel_shell.v"] = shell_verilog(graph)
    kept = build.bench.new_folder("vivado")
    key = [vivado.version, script, written, design.digests, digests(HW / "tcl")]
    build.record.add_details({"versions": {"vivado": vivado.version}})
    try:
        made = cache.entry("vivado", key, lambda folder: _run(vivado, farm, script, design, written, kept, folder))
        _copy_products(made, kept)
    finally:
        prefix = "shell_" if bitstream else ""
        for path in sorted(kept.iterdir()):
            named = path if path.stem == "overlay" else path.rename(kept / f"{prefix}{path.name}")
            build.record.files[named.name] = named
    build.record.used.add("vivado")
    checks = _judge(build, design, f"Vivado {vivado.version}", made, bitstream)
    usable = bitstream and all(check.status == "passed" for check in checks)
    return Implemented(checks, kept / "overlay.bit" if usable else None)


def _judge(build: Build, design: Design, tool: str, made: Path, in_shell: bool) -> tuple[Check, ...]:
    utilization = read_utilization(_text(made / "utilization.rpt"))
    prefix = "shell" if in_shell else "vivado"
    verdicts.measure(build, prefix, utilization.used)
    # The estimate does not cover the shell.
    tool, estimates = (f"{tool}, with the shell,", {}) if in_shell else (tool, build.metrics)
    # A target may allow less than the part has. One that claims more must not pass what Vivado could not place.
    capacity = {kind: min(room, design.target.capacity.get(kind, room)) for kind, room in utilization.available.items()}
    resources = verdicts.resources_check(
        tool, utilization.used, capacity, estimates, verdicts.margin_of(build, _MARGIN)
    )
    timing = Check.skipped("timing", "the design is too large to place")
    if (made / "timing.rpt").exists():
        report = read_timing(_text(made / "timing.rpt"))
        clock_ns = 1000 / read_overlay(made / "overlay.bit", design.part).clock_mhz if in_shell else design.clock_ns
        timing = verdicts.timing_check(tool, report, clock_ns)
        if clock_ns > _SLOWEST_CLOCK * design.clock_ns:
            message = f"{tool} made a clock of {clock_ns:.4g} ns, and the target's is {design.clock_ns:g} ns"
            timing = Check("timing", "failed", "synthesized", message)
        verdicts.measure(build, prefix, {f"{kind.replace(' ', '_')}_slack_ns": ns for kind, ns in report.slack.items()})
    return verdicts.record(build, resources), verdicts.record(build, timing)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _copy_products(source: Path, folder: Path) -> None:
    for name in _PRODUCTS:
        if (source / name).exists():
            shutil.copyfile(source / name, folder / name)


@contextmanager
def _turn(farm: Farm) -> Iterator[None]:
    """Waits until fewer than the allowed number of runs are under way."""
    slots = [farm.state_folder / "vivado" / f"{number}.lock" for number in range(farm.vivado.runs)]
    announced = False
    while not (lock := next(filter(None, map(try_lock, slots)), None)):
        if not announced:
            log.info("waiting for one of %d Vivado runs to end", farm.vivado.runs)
        announced = True
        time.sleep(0.2)
    try:
        yield
    finally:
        lock.release()


def _run(
    vivado: Tool, farm: Farm, script: str, design: Design, written: dict[str, str], kept: Path, folder: Path
) -> None:
    # Vivado stumbles over spaces and accents in paths, so it works on copies and is given relative names.
    with _turn(farm), tempfile.TemporaryDirectory(prefix="accelcheck-vivado-") as scratch:
        work = shutil.copytree(design.rtl, Path(scratch, "rtl"))
        shutil.copytree(HW / "tcl", Path(scratch, "tcl"))
        for name, text in written.items():
            (work / name).write_text(text, encoding="utf-8")
        log.info("running Vivado %s: %s", vivado.version, script)
        command = ["-mode", "batch", "-nojournal", "-nolog", "-notrace", "-source", f"../tcl/{script}"]
        finished = process.run([vivado.path, *command], limit=farm.vivado.seconds, cwd=work)
        (work / "vivado.log").write_text(finished.output, encoding="utf-8")
        _copy_products(work, kept)
    wanted = _PRODUCTS if "accel_shell.v" in written else _PRODUCTS[:3]
    missing = [name for name in wanted if not (kept / name).exists()]
    if (finished.status != 0 or missing) and not _too_large(kept):
        if refusal := _NO_LICENCE.search(finished.output):
            raise MissingTool(f"Vivado has no licence for this run: {refusal[0].strip()}", "vivado")
        errors = re.findall(r"^ERROR: .*", finished.output, re.MULTILINE)
        ending = finished.ending if finished.status != 0 else f"wrote no {missing[0]}"
        raise ToolError(f"Vivado {ending}:\n" + ("\n".join(errors[:10]) or finished.tail()))
    _copy_products(kept, folder)


def _too_large(folder: Path) -> bool:
    if (folder / "timing.rpt").exists() or not (folder / "utilization.rpt").exists():
        return False
    report = read_utilization(_text(folder / "utilization.rpt"))
    return any(count > report.available[kind] for kind, count in report.used.items())


def _job(design: Design, graph: StreamGraph, bitstream: bool) -> str:
    """The lines that hw/tcl/job.tcl reads."""
    lines = [("part", design.part), ("family", design.family), ("clock_ns", f"{design.clock_ns:.3f}")]
    lines += [("source", name) for name in (*hdl_files(graph), TOP_FILE)]
    lines += [("include", folder) for folder in graph.include_folders]
    lines += [("define", f"{name}={value}" if value else name) for name, value in graph.defines.items()]
    if bitstream:
        if not re.match(r"x[acq](7z|zu|k2[46])", design.part.lower()):
            raise Unsupported(f"a bitstream needs a Zynq part, and {design.part} is not one")
        lines.append(("clock_mhz", f"{1000 / design.clock_ns:.6g}"))
        lines += [("sender", str(word_bits(link))) for link in graph.inputs]
        lines += [("receiver", str(word_bits(link))) for link in graph.outputs]
        if board_part := design.target.setting("board_part"):
            lines.append(("board_part", str(board_part)))
    for key, value in lines:
        if not value.isprintable():
            raise BadInput(f"Vivado cannot take the {key} {value!r}")
    return "".join(f"{key} {value}\n" for key, value in lines)
