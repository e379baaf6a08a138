"""Builds a design for an engine, once, and says how to start it."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accelcheck import cache
from accelcheck.errors import CompilerFailure, ToolError
from accelcheck.sim import verilator
from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.stitch import HW
from accelcheck.streams.wiring import literal
from accelcheck.support import process, tools
from accelcheck.support.progress import log

ICARUS = "cocotb-icarus"
# One function for a whole cycle runs 5% faster, but past this it takes the C++ compiler twice as long.
_MANY_UNITS = 50
COCOTB = ("cocotb", ICARUS)


@dataclass(frozen=True)
class Compilation:
    """What to compile: files of `rtl`, and more that are written when a build is needed."""

    graph: StreamGraph
    rtl: Path
    files: Sequence[str]
    top: str
    write_extra: Callable[[Path], list[Path]] = lambda folder: []
    extra_key: object = None
    """Whatever decides the contents of those further files."""
    public: Sequence[str] | None = ()
    """The top's signals that cocotb may reach. None is all, in every module."""
    parameters: Mapping[str, int | float | str] = field(default_factory=dict)
    """Of the top."""

    def overrides(self, prefix: str) -> list[str]:
        return [f"{prefix}{name}={literal(value)}" for name, value in self.parameters.items()]

    @property
    def key(self) -> list[object]:
        graph = self.graph
        digests = [(name, cache.digest(self.rtl / name)) for name in (*self.files, *graph.headers)]
        options = [graph.include_folders, list(graph.defines.items()), self.overrides("")]
        return [digests, options, self.top, self.extra_key, self.public]

    def arguments(self, scratch: Path) -> list[str | Path]:
        """Verilator and Icarus read these alike, from within `rtl`."""
        options = [f"-I{folder}" for folder in (*self.graph.include_folders, HW / "tb")]
        options += verilator.defined(self.graph.defines)
        return [*options, *(f"./{name}" for name in self.files), *self.write_extra(scratch)]


@dataclass(frozen=True)
class Program:
    command: list[str | Path]
    versions: dict[str, str]
    environment: dict[str, str] = field(default_factory=dict)


def build(design: Compilation, engine: str, *, waves: bool = False, coverage: bool = False) -> Program:
    if engine == ICARUS:
        return _icarus(design, waves)
    flavour = verilator.Flavour(vpi=engine == "cocotb", waves=waves, coverage=coverage)

    def make(folder: Path) -> None:
        log.info("building the simulator")
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            arguments = ["--top-module", design.top, *design.overrides("-G"), *design.arguments(Path(scratch))]
            if len(design.graph.units) > _MANY_UNITS:
                arguments += ["--output-split-cfuncs", "2000"]
            if flavour.vpi and design.public is None:
                arguments.append("--public-flat-rw")
            elif flavour.vpi:
                lines = [f'public_flat_rw -module "{design.top}" -var "{name}"\n' for name in design.public or ()]
                Path(scratch, "public.vlt").write_text("".join(["`verilator_config\n", *lines]))
                arguments.insert(0, Path(scratch, "public.vlt"))
            verilator.build(arguments, design.rtl, flavour, folder / "simulator")

    program = cache.entry("simulator", [verilator.source_key(flavour), design.key], make) / "simulator"
    versions = {"verilator": verilator.toolchain().verilator.version}
    if not flavour.vpi:
        return Program([program], versions)
    return Program([program], versions, _cocotb_environment(design.top) | {"COCOTB_TRUST_INERTIAL_WRITES": "1"})


def _icarus(design: Compilation, waves: bool) -> Program:
    from cocotb_tools.config import lib_entry

    icarus = tools.find(tools.ICARUS)

    def make(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, "options.f").write_text("+timescale+1ns/1ps\n")
            options = [
                "-g2012",
                "-grelative-include",
                "-gsupported-assertions",
                "-s",
                design.top,
                "-f",
                f"{scratch}/options.f",
            ]
            if waves:
                options.append("-DAC_DUMP")
            command: list[str | Path] = [
                icarus.path,
                *options,
                *design.overrides(f"-P{design.top}."),
                "-o",
                folder / "design.vvp",
                *design.arguments(Path(scratch)),
            ]
            finished = process.run(command, limit=verilator.BUILD_SECONDS, cwd=design.rtl)
        if finished.status != 0:
            errors = [line for line in finished.output.splitlines() if "error" in line or "sorry" in line]
            raise CompilerFailure("Icarus cannot compile the RTL:\n" + ("\n".join(errors[:5]) or finished.tail()))

    compiled = cache.entry("simulator", [str(icarus.path), icarus.version, waves, design.key], make) / "design.vvp"
    start = [icarus.path.with_name("vvp"), "-m", lib_entry("vpi", "icarus"), compiled, "-fst" if waves else "-none"]
    return Program([str(word) for word in start], {"icarus": icarus.version}, _cocotb_environment(design.top))


def _cocotb_environment(top: str) -> dict[str, str]:
    from cocotb_tools.config import pygpi_entry_point
    from find_libpython import find_libpython

    if (library := find_libpython()) is None:
        raise ToolError(f"cocotb needs a Python with a shared library (libpython), and {sys.executable} has none")
    return {
        "GPI_USERS": f"{library};{pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(Path(each).absolute()) for each in sys.path),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": "accelcheck.sim.cocotb_driver",
        "COCOTB_TEST_FILTER": "",
        "COCOTB_TESTCASE": "",
        # Rewriting loads every pytest plugin, in each pass.
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_RESULTS_FILE": "results.xml",
        "COCOTB_ANSI_OUTPUT": "0",
    }
