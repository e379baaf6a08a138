"""Writes a stream graph as a self-contained folder of RTL, whose top module is `accel_top`."""

import shutil
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.wiring import wire_up

HW = Path(str(files("accelcheck_hw")))
TOP_FILE = "accel_top.sv"
OWN_FILES = (TOP_FILE, "files.f", "ac_delay.sv")
"""Names in the folder that a user's files cannot have."""


@cache
def _template(name: str) -> jinja2.Template:
    text = (HW / "templates" / f"{name}.j2").read_text()
    return jinja2.Template(text, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)


def render(name: str, **values: Any) -> str:
    return _template(name).render(values)


def top_name(graph: StreamGraph) -> str:
    """A user's design may itself be a folder that was written here."""
    return "ac_wrapper" if any(unit.module == "accel_top" for unit in graph.units) else "accel_top"


def stored(name: str) -> str:
    """Where a memory file lies in the folder, even one that the RTL reads from above its working folder."""
    return "/".join("parent" if part == ".." else part for part in name.split("/"))


def hdl_files(graph: StreamGraph) -> dict[str, Path]:
    """The graph's sources, and the library modules that the top adds."""
    needed = []
    if any(link.depth for link in graph.inner):
        needed.append("ac_fifo.sv")
    if any(link.source and not link.source.pins.valid for link in graph.links):
        needed.append("ac_delay.sv")
    return {**graph.sources, **{name: HW / "lib" / name for name in needed}}


def write_rtl(graph: StreamGraph, folder: Path) -> Path:
    sources = hdl_files(graph)
    for name in (".", *graph.include_folders):
        (folder / name).mkdir(parents=True, exist_ok=True)
    memories = {stored(name): path for name, path in graph.memories.items()}
    for name, path in {**sources, **graph.headers, **memories}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
    links, instances = wire_up(graph)
    top = render(TOP_FILE, top=top_name(graph), links=links, units=instances.values(), trial=False)
    (folder / TOP_FILE).write_text(top)
    lines = [f"+incdir+{name}" for name in graph.include_folders]
    lines += [f"+define+{name}={value}" if value else f"+define+{name}" for name, value in graph.defines.items()]
    lines += [*sources, TOP_FILE]
    (folder / "files.f").write_text("".join(f"{_quoted(line)}\n" for line in lines), encoding="utf-8")
    return folder


def _quoted(word: str) -> str:
    return '"' + word.replace('"', '\\"') + '"' if set(word) & set(" \t\"'") else word
