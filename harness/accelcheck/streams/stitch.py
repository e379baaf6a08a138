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


@cache
def _template(name: str) -> jinja2.Template:
    text = (HW / "templates" / f"{name}.j2").read_text()
    return jinja2.Template(text, undefined=jinja2.StrictUndefined, keep_trailing_newline=True)


def render(name: str, **values: Any) -> str:
    return _template(name).render(values)


def hdl_files(graph: StreamGraph) -> dict[str, Path]:
    """The graph's sources, and the library modules that the top adds."""
    needed = ["ac_fifo.sv"] * any(link.depth for link in graph.inner)
    needed += ["ac_delay.sv"] * any(link.source and not link.source.pins.valid for link in graph.links)
    return {**graph.sources, **{name: HW / "lib" / name for name in needed}}


def write_rtl(graph: StreamGraph, folder: Path) -> Path:
    sources = hdl_files(graph)
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in {**sources, **graph.headers, **graph.memories}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
    links, instances = wire_up(graph)
    (folder / TOP_FILE).write_text(render(TOP_FILE, links=links, units=instances.values(), trial=False))
    lines = [f"+incdir+{name}" for name in graph.include_folders]
    lines += [f"+define+{name}={value}" if value else f"+define+{name}" for name, value in graph.defines.items()]
    lines += [*sources, TOP_FILE]
    (folder / "files.f").write_text("".join(f"{_quoted(line)}\n" for line in lines), encoding="utf-8")
    return folder


def _quoted(word: str) -> str:
    return '"' + word.replace('"', '\\"') + '"' if set(word) & set(" \t\"'") else word
