"""Finds outside tools on PATH or in accelcheck's own tool folder, and installs them from conda-forge."""

import os
import re
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

from accelcheck.errors import BadInput, MissingTool, ToolError
from accelcheck.support import process


@dataclass(frozen=True)
class Recipe:
    """How to find a program, and which packages of conda-forge hold it."""

    name: str
    program: str
    version_flag: str
    oldest: str
    packages: tuple[str, ...]
    needed_for: str
    """The `--require` word that makes its absence a failure."""


# cocotb 2.1 needs 5.036. Verilator's FST writer needs the zlib and lz4 headers.
VERILATOR = Recipe("verilator", "verilator", "--version", "5.036", ("verilator=5.052", "zlib", "lz4-c"), "simulation")
ICARUS = Recipe("icarus", "iverilog", "-V", "12.0", ("iverilog=13",), "simulation")


@dataclass(frozen=True)
class Tool:
    path: Path
    version: str


def root() -> Path:
    default = platformdirs.user_data_path("accelcheck") / "tools"
    return Path(os.environ.get("ACCELCHECK_TOOLS") or default).absolute()


def find(recipe: Recipe) -> Tool:
    """The tool from PATH when it is new enough, else the one that `accelcheck install` made."""
    name, problem = recipe.name, "is not installed"
    for folders in (None, root() / name / "bin"):
        if found := shutil.which(recipe.program, path=folders):
            version = _version(found, recipe.version_flag)
            if version and _numbers(version) >= _numbers(recipe.oldest):
                return Tool(Path(found).absolute(), version)
            problem = f"at {found} " + (f"is {version}, older than {recipe.oldest}" if version else "does not run")
    raise MissingTool(f"{name} {problem}. Run: accelcheck install {name}", recipe.needed_for)


@cache
def _version(program: str, flag: str) -> str | None:
    try:
        found = re.search(r"\d+\.\d+", process.run_tool([program, flag], limit=60))
    except ToolError:
        return None
    return found[0] if found else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def install(recipe: Recipe) -> str:
    name = recipe.name
    root().mkdir(parents=True, exist_ok=True)
    with FileLock(root() / f"{name}.lock"):
        try:
            tool = find(recipe)
        except MissingTool:
            _refuse_unusable_root()
            _fetch(recipe.packages, root() / name)
            _version.cache_clear()
            tool = find(recipe)
    return f"{name} {tool.version} is at {tool.path}"


def _refuse_unusable_root() -> None:
    """Verilator's wrapper, its C++ compiler and Icarus all use their own path unquoted."""
    for path in (root(), root().resolve()):
        if odd := re.search(r"""[\s"$&'()*;<>?\\`|]""", str(path)):
            mend = "set ACCELCHECK_TOOLS to a folder without it"
            raise BadInput(f"the tools cannot run from {path}, as it holds {odd[0]!r}; {mend}")


def _fetch(packages: tuple[str, ...], prefix: Path) -> None:
    import asyncio

    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=os.isatty(2))

    shutil.rmtree(prefix, ignore_errors=True)
    try:
        asyncio.run(solve_and_install())
    except BaseException as error:
        # Half an installation could answer `--version` and still lack its compiler.
        shutil.rmtree(prefix, ignore_errors=True)
        if not isinstance(error, Exception):
            raise
        raise ToolError(f"unable to install {', '.join(packages)} from conda-forge: {error}") from None
