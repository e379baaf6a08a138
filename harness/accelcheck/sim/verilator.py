"""Builds a simulator with Verilator: one translation unit, on a runtime and a header that are compiled once."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from accelcheck import cache as build_cache
from accelcheck.errors import CompilerFailure, MissingTool, ToolError
from accelcheck.streams.stitch import HW
from accelcheck.support import process, tools
from accelcheck.support.disk import refuse_full_disk
from accelcheck.support.progress import log

BUILD_SECONDS = 7200
_QUIET = ("-Wno-fatal", "-Wno-lint", "-Wno-style", "--quiet")
LANGUAGE = ("--no-timing", "--timescale", "1ns/1ps", "--relative-includes", *_QUIET)
"""How Verilator reads a design, for elaborating it and for simulating it."""
_OPTIONS = ("--cc", "-O3", "--assert", "--x-assign", "unique", "--prefix", "Vtop", "--output-split", "0")
_CXX_FLAGS = (
    "-std=gnu++17",
    "-w",
    "-pipe",
    "-pthread",
    "-fcf-protection=none",
    "-fno-stack-protector",
    "-DVL_USER_STOP",
)
_FAST = ("-O1", "-march=native")
# main.cpp calls the scheduler's own functions only in the versions whose loop it was checked against.
_DIRECT_VERSIONS = ("5.052",)


@dataclass(frozen=True)
class Flavour:
    """What a build can do beyond running."""

    vpi: bool = False
    waves: bool = False
    coverage: bool = False

    @property
    def options(self) -> list[str]:
        options = []
        if self.vpi:
            options.append("--vpi")
        if self.waves:
            options += ["--trace-fst", "--trace-structs"]
        if self.coverage:
            options += ["--coverage-line", "--coverage-toggle"]
        return options

    @property
    def defines(self) -> list[str]:
        values = {"VM_TRACE": self.waves, "VM_TRACE_FST": self.waves, "VM_COVERAGE": self.coverage, "VM_SC": False}
        defines = [f"-D{name}={int(value)}" for name, value in values.items()]
        # cocotb's main loop keeps the time itself, and the context's would stay at 0.
        if not self.vpi:
            defines.append("-DVL_TIME_CONTEXT")
        return defines

    @property
    def runtime(self) -> list[str]:
        extras = {"verilated_vpi": self.vpi, "verilated_fst_c": self.waves, "verilated_cov": self.coverage}
        return ["verilated", "verilated_threads", "verilated_dpi", *(name for name, used in extras.items() if used)]

    @property
    def libraries(self) -> list[str]:
        found = ["-latomic"]
        if self.waves:
            found += ["-llz4", "-lz"]
        if self.vpi:
            from cocotb_tools.config import libs_dir

            found += [f"-L{libs_dir}", "-Xlinker", "-rpath", "-Xlinker", str(libs_dir), "-lcocotbvpi_verilator"]
        return found


@dataclass(frozen=True)
class Toolchain:
    verilator: tools.Tool
    include: Path
    compiler: str
    identity: str
    """The compiler's own macros, which give its version and this processor's features."""

    @property
    def prefix(self) -> Path:
        """Where Verilator is installed, and with it the lz4 and zlib that waves need."""
        return self.verilator.path.parents[1]

    def compile(self, flavour: Flavour, *arguments: str | Path, cwd: Path) -> None:
        folders = (self.include, self.include / "vltstd", self.include / "fstcpp")
        flags = [*_CXX_FLAGS, *_FAST, *flavour.defines, *(f"-I{folder}" for folder in folders)]
        flags += ["-idirafter", f"{self.prefix}/include"]
        process.run_tool([self.compiler, *flags, *arguments], limit=BUILD_SECONDS, cwd=cwd)

    def key(self, flavour: Flavour) -> list[object]:
        versions = [str(self.verilator.path), self.verilator.version, self.identity]
        return [*versions, _CXX_FLAGS, _FAST, flavour.defines, flavour.runtime]


def toolchain() -> Toolchain:
    return _toolchain(tools.find(tools.VERILATOR))


@cache
def _toolchain(verilator: tools.Tool) -> Toolchain:
    include = Path(process.run_tool([verilator.path, "--getenv", "VERILATOR_ROOT"], limit=60).strip(), "include")
    named = re.search(r"^CXX = (\S+)", (include / "verilated.mk").read_text(), re.MULTILINE)
    program = named[1] if named else "c++"
    compiler = shutil.which(program, path=verilator.path.parent) or shutil.which(program)
    if compiler is None:
        raise MissingTool(f"Verilator needs the C++ compiler {program}, which is not on PATH", "simulation")
    macros = process.run_tool([compiler, *_FAST, "-dM", "-E", "-x", "c++", "/dev/null"], limit=60)
    return Toolchain(verilator, include, compiler, "".join(sorted(macros.splitlines())))


def _cocotb_main() -> Path:
    from cocotb_tools.config import share_dir

    return Path(share_dir) / "lib" / "verilator" / "verilator.cpp"


def _runtime(chain: Toolchain, flavour: Flavour) -> Path:
    """runtime.o, and runtime.h with its precompiled form."""
    headers = ["verilated", *(name for name in flavour.runtime[2:] if name != "verilated_vpi")]

    def make(folder: Path) -> None:
        log.info("compiling Verilator's runtime, once")
        (folder / "runtime.h").write_text("".join(f'#include "{name}.h"\n' for name in headers))
        (folder / "runtime.cpp").write_text("".join(f'#include "{name}.cpp"\n' for name in flavour.runtime))
        chain.compile(flavour, "-c", "runtime.cpp", "-o", "runtime.o", cwd=folder)
        chain.compile(flavour, "-x", "c++-header", "runtime.h", "-o", "runtime.h.gch", cwd=folder)

    return build_cache.entry("runtime", [chain.key(flavour), headers], make)


def source_key(flavour: Flavour) -> list[object]:
    own = [*sorted((HW / "sim").iterdir()), *([_cocotb_main()] if flavour.vpi else [])]
    return [
        toolchain().key(flavour),
        _OPTIONS,
        LANGUAGE,
        flavour.options,
        flavour.libraries,
        [*map(build_cache.digest, own)],
    ]


def build(arguments: list[str | Path], cwd: Path, flavour: Flavour, program: Path) -> None:
    """Verilate with `arguments`, which name the sources and the top module, and compile the result to `program`."""
    chain = toolchain()
    runtime = _runtime(chain, flavour)
    with tempfile.TemporaryDirectory(dir=program.parent) as scratch:
        folder = Path(scratch)
        command = [chain.verilator.path, *LANGUAGE, *_OPTIONS, *flavour.options, "--Mdir", folder, *arguments]
        require_success(process.run(command, limit=BUILD_SECONDS, cwd=cwd), folder)
        main = _cocotb_main() if flavour.vpi else HW / "sim" / "main.cpp"
        shutil.copyfile(main, folder / "main.inc")
        parts = [
            "files.h",
            "stops.h",
            "intrinsics.h",
            *sorted(path.name for path in folder.glob("Vtop*.cpp")),
            "main.inc",
        ]
        (folder / "all.cpp").write_text("".join(f'#include "{name}"\n' for name in parts))
        switches = {"DIRECT": chain.verilator.version in _DIRECT_VERSIONS, "WAVES": flavour.waves}
        library_paths = [f"-L{chain.prefix}/lib", "-Xlinker", f"-rpath={chain.prefix}/lib"] if flavour.waves else []
        chain.compile(
            flavour,
            *(f"-DAC_{name}={int(value)}" for name, value in switches.items()),
            *(
                "-include",
                runtime / "runtime.h",
                "-I.",
                f"-I{HW / 'sim'}",
                "all.cpp",
                runtime / "runtime.o",
                "-o",
                program,
            ),
            *library_paths,
            *flavour.libraries,
            cwd=folder,
        )


def defined(defines: Mapping[str, str]) -> list[str]:
    """Icarus reads these as Verilator does."""
    return [f"-D{name}={value}" if value else f"-D{name}" for name, value in defines.items()]


def require_success(finished: process.Finished, written: Path) -> None:
    """Blames the RTL only for errors that Verilator itself reports, and gives the first few with their lines."""
    # On a full disk, Verilator cuts the files in `written` short and still reports success.
    refuse_full_disk(written)
    if finished.status == 0:
        return
    errors = re.findall(r"^%Error(?:-\w+)?: (?!Exiting|Command Failed|Verilator )(.*)", finished.output, re.MULTILINE)
    if errors:
        raise CompilerFailure("\n".join(["the RTL does not compile:", *errors[:5]]))
    raise ToolError(f"verilator {finished.ending}:\n{finished.tail()}")
