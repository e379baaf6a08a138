"""Places a design's sources, headers and memory files in the self-contained folder `rtl/`."""

import os
from collections import Counter
from pathlib import Path

from accelcheck.rtl.elaborate import search_path
from accelcheck.rtl.netlist import Netlist
from accelcheck.rtl.schema import DesignKeys, Placed, about
from accelcheck.rtl.sources import Sources, matching
from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.stitch import OWN_FILES


def files_of(path: Path, keys: DesignKeys, sources: Sources, netlist: Netlist) -> StreamGraph:
    """A graph that has its files, and no unit yet."""
    found = [each for each in dict.fromkeys(netlist.files.values()) if each not in sources.files and each.is_file()]
    homes = {netlist.place(module)[0] for module in netlist.modules}
    hdl = sources.files + [each for each in found if each in homes and each.parent in sources.libraries]
    headers = [each for each in found if each not in hdl]
    # A source may be included too, so any design with more than one file may need its folders.
    folders = [each for each in search_path(sources) if headers or each != sources.folder or _holds(each, hdl)]
    if len({each.name for each in headers}) == len(headers):
        # Not every tool looks beside the file that includes.
        folders += [each.parent for each in headers]
    root = os.path.commonpath([*folders, *(each.parent for each in hdl + headers)])
    clash = any(os.path.relpath(each, root) in OWN_FILES for each in hdl + headers)

    def name(each: Path) -> str:
        return Path("design" if clash else "", os.path.relpath(each, root)).as_posix()

    return StreamGraph(
        units=(),
        links=(),
        sources={name(each): each for each in hdl},
        headers={name(each): each for each in headers},
        # Verilator looks for sources too in these, and must find the listed file before another of its name.
        include_folders=tuple(dict.fromkeys([".", *map(name, folders)])),
        defines=sources.defines,
        memories=_memories(path, keys, sources, netlist),
    )


def _holds(folder: Path, files: list[Path]) -> bool:
    return any(each.is_relative_to(folder) for each in files)


def _memories(path: Path, keys: DesignKeys, sources: Sources, netlist: Netlist) -> dict[str, Path]:
    """A listed file can be read by its path from design.toml, or by its name alone, as in Vivado."""
    with about(path, "memories"):
        listed = [each for pattern in keys.memories for each in matching(pattern, sources.folder)]
    listed = [file for each in listed for file in (sorted(each.rglob("*")) if each.is_dir() else [each])]
    listed = list(filter(Path.is_file, dict.fromkeys(listed)))
    names = Counter(each.name for each in listed)
    memories = {each.name: each for each in listed if names[each.name] == 1}
    memories |= {os.path.relpath(each, sources.folder): each for each in listed}
    for name, node in netlist.memory_reads():
        reader, line = netlist.place(node)
        places = [sources.folder / name, reader.parent / name, *(each / name for each in sources.include_folders)]
        name = os.path.normpath(name)
        file = memories.get(name) or next(filter(Path.is_file, places), None)
        if file is None:
            hint = f"put it beside {path.name} or {reader.name}, or list it under `memories`"
            raise Placed(f"{reader}:{line}: the memory file {name!r} was not found; {hint}")
        if not Path(name).is_absolute():
            memories[name] = file
    return memories
