"""The `synthesis` stage: Yosys's `synth_xilinx`, which needs no vendor's tool."""

import json
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from accelcheck import Artifact, Build, ToolError, cache
from accelcheck.plugin import log, process, tools
from accelcheck.streams import End, StreamGraph, Unit, wire_up
from accelcheck_xilinx import verdicts
from accelcheck_xilinx.design import Design, design_of
from accelcheck_xilinx.programs import YOSYS

_SECONDS = 4 * 3600
_MARGIN = 0.5
_READ = (
    "read_slang -f files.f --top accel_top --ignore-assertions --ignore-timing --allow-use-before-declare"
    " --unroll-limit 1000000"
)
# What one cell takes. Memories and shift registers are made of LUTs, as AMD's CLB user guides (UG474, UG574) list.
_CELLS = {
    r"LUT\d|LUT6_2|INV|SRL16E|SRLC16E|SRLC32E|RAM(32|64)X1S": ("lut", 1),
    r"RAM(32|64)X1D|RAM128X1S": ("lut", 2),
    r"RAM(32|64)M|RAM128X1D|RAM256X1S": ("lut", 4),
    r"RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM32X16DR8|RAM64X8SW": ("lut", 8),
    r"(FD[RSCP]E|LD[CP]E)(_1)?": ("ff", 1),
    r"RAMB18E\d": ("bram18", 1),
    r"RAMB36E\d": ("bram18", 2),
    r"DSP48E\d": ("dsp", 1),
    r"CARRY[48]|MUXF[789]|BUFG|VCC|GND|\$scopeinfo": ("lut", 0),
}


def count_resources(cells: Mapping[str, int]) -> dict[str, int]:
    used = Counter(dict.fromkeys(("lut", "ff", "bram18", "dsp"), 0))
    for cell, count in cells.items():
        cost = next((cost for names, cost in _CELLS.items() if re.fullmatch(names, cell)), None)
        if cost is None:
            raise ToolError(f"Yosys left {count} cells of the kind {cell}, whose size is not known")
        used[cost[0]] += cost[1] * count
    return dict(used)


@dataclass(frozen=True)
class Synthesized:
    build: Build
    used: Mapping[str, int]

    def netlist(self) -> Build:
        """The design as LUTs, carry chains, flip-flops and DSP blocks, to `run` like any other build.

        Yosys has no working model of block RAM, so deep memories stay as it inferred them, with their contents.
        """
        build, design = self.build, design_of(self.build)
        commands = [
            f"{_synth(design)} -run :map_memory",
            "submod -name accel_memories t:$mem_v2 a:rom_style=block a:ram_style=block %u r:SIZE>64 %u %i",
            "design -save inferred",
            "blackbox accel_memories*",
            f"{_synth(design)} -run map_memory: -nobram",
            # Putting the cells' own models in their place leaves one module that needs no library.
            "design -stash mapped",
            "design -copy-from mapped accel_top",
            "design -copy-from inferred accel_memories*",
            "read_verilog -defer +/xilinx/cells_sim.v",
            "hierarchy -check -top accel_top",
            "proc; flatten; opt -full; rename -top accel_netlist; opt_clean -purge",
            "write_verilog -noattr ../made/netlist.v",
        ]
        with build.bench.logbook.stopwatch.stage("synthesis"):
            made = _yosys(build, design, commands)
        folder = build.bench.new_folder("netlist")
        graph = _around(build.graph, shutil.copyfile(made / "netlist.v", folder / "netlist.v"))
        estimate = {"estimated_cycles_per_frame": graph.cycles} if graph.cycles else {}
        return build.variant(Artifact(graph=graph, metrics=estimate))


def _around(graph: StreamGraph, netlist: Path) -> StreamGraph:
    """A graph of one unit, with the edge links of `graph`."""
    unit = Unit("netlist", "accel_netlist", resets={"rst_n": False}, cycles=graph.cycles)
    links = []
    for wires in wire_up(graph)[0]:
        if not wires.edge:
            continue
        ports = {signal.role: f"{wires.port}_t{signal.role}" for signal in wires.signals}
        end = End(unit.name, replace(wires.link.outer_pins, width=None, **ports))  # type: ignore[arg-type]
        links.append(replace(wires.link, sink=end) if wires.edge == "in" else replace(wires.link, source=end))
    return StreamGraph((unit,), tuple(links), {"netlist.v": netlist}, clock_ns=graph.clock_ns, latency=graph.latency)


def _synth(design: Design) -> str:
    return f"synth_xilinx -top accel_top -family {design.family} -flatten -noiopad -noclkbuf"


def synthesize(build: Build) -> Synthesized:
    design, version = design_of(build), tools.find(YOSYS).version
    margin = verdicts.margin_of(build, _MARGIN)
    commands = [
        f"{_synth(design)} -run :map_memory",
        # What a block RAM holds changes no count, and Yosys takes seconds over the contents of each one.
        "setparam -set INIT 0 t:$mem_v2 a:rom_style=block %i",
        f"{_synth(design)} -run map_memory:",
        "tee -q -o ../made/cells.json stat -json",
    ]
    made = _yosys(build, design, commands)
    used = count_resources(json.loads((made / "cells.json").read_text())["design"]["num_cells_by_type"])
    build.record.add_details({"versions": {"yosys": version}})
    verdicts.measure(build, "yosys", used)
    check = verdicts.resources_check(f"Yosys {version}", used, design.target.capacity, build.metrics, margin)
    verdicts.record(build, check)
    return Synthesized(build, used)


def _yosys(build: Build, design: Design, commands: Sequence[str]) -> Path:
    """The folder that the commands filled, as ../made. No name from a model or a user is among them."""
    yosys, script = tools.find(YOSYS), "\n".join([_READ, *commands])

    def make(folder: Path) -> None:
        log.info("synthesizing with Yosys %s", yosys.version)
        with tempfile.TemporaryDirectory(prefix="accelcheck-yosys-") as scratch:
            work = shutil.copytree(design.rtl, Path(scratch, "rtl"))
            Path(scratch, "made").symlink_to(folder)
            Path(scratch, "script.ys").write_text(script)
            command: list[str | Path] = [yosys.path, "-Q", "-s", "../script.ys"]
            finished = process.run(command, limit=_SECONDS, cwd=work, env={"TMPDIR": scratch})
        if finished.status != 0:
            build.record.files["yosys.log"] = path = build.bench.new_folder("yosys") / "yosys.log"
            path.write_text(finished.output, encoding="utf-8")
            errors = re.findall(r"^.*\berror: .*", finished.output, re.MULTILINE | re.IGNORECASE)
            raise ToolError(f"Yosys {finished.ending}:\n" + ("\n".join(errors[:5]) or finished.tail()))

    return cache.entry("yosys", [str(yosys.path), yosys.version, script, design.digests], make)
