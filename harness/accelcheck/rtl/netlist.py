"""The design as Verilator elaborates it: modules, ports and instances, read from its JSON tree."""

import json
import math
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelcheck.streams.wiring import identifier

Node = dict[str, Any]


@dataclass(frozen=True)
class ModulePort:
    name: str
    direction: str
    """INPUT, OUTPUT or INOUT; empty for a member of an interface."""
    width: int | None
    """None for what is not a packed vector."""
    address: str

    @property
    def is_input(self) -> bool:
        return self.direction == "INPUT"


def _unescaped(text: bytes) -> bytes:
    """Verilator writes bytes outside ASCII in octal, which JSON does not have."""
    return re.sub(rb"\\(?:\\|([0-3][0-7]{2}))", lambda found: bytes([int(found[1], 8)]) if found[1] else found[0], text)


def _read(path: Path) -> Any:
    limit = sys.getrecursionlimit()
    # A sum of a thousand terms is a tree a thousand deep.
    sys.setrecursionlimit(max(limit, 30_000))
    try:
        return json.loads(os.fsdecode(_unescaped(path.read_bytes())), strict=False)
    finally:
        sys.setrecursionlimit(limit)


def walk(*nodes: Node) -> Iterator[Node]:
    """The nodes and all below them."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        waiting += (child for value in node.values() if isinstance(value, list) for child in value)


def child(node: Node, key: str) -> Node:
    """An empty node where there is none."""
    return (node.get(key) or [{"type": ""}])[0]


def number(node: Node) -> int | None:
    """The value of a constant, which is written like 8'h2a."""
    found = node["type"] == "CONST" and re.fullmatch(r"\d+'s?h([0-9a-f]+)", node["name"])
    return int(found[1], 16) if found else None


def text(node: Node) -> str | None:
    """The value of a constant, as a string."""
    if (value := number(node)) is not None:
        return os.fsdecode(value.to_bytes(-(-value.bit_length() // 8)))
    if node["type"] != "CONST":
        return None
    return os.fsdecode(_unescaped(os.fsencode(node["name"].removeprefix('\\"').removesuffix('\\"')))).lstrip("\0")


def span(bounds: str) -> range:
    """The indices of `7:0` or `[0:7]`."""
    low, high = sorted(map(int, bounds.strip("[]").split(":")))
    return range(low, high + 1)


def items(node: Node, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """A module's statements, each with the path of the generate blocks that it is in."""
    for each in (*node.get("stmtsp", ()), *node.get("itemsp", ())):
        if each["type"] in ("GENBLOCK", "BEGIN"):
            name, bracket, index = each.get("name", "").partition("[")
            yield from items(each, f"{prefix}{identifier(name)}{bracket}{index}." if name else prefix)
        else:
            yield prefix, each


def source_name(node: Node) -> str:
    """A module's name in the RTL. Verilator gives it another for each set of parameters."""
    return (node.get("verilogName") or node["origName"]).removeprefix("\\").strip()


class Netlist:
    def __init__(self, tree: Path, meta: Path, cwd: Path) -> None:
        root = _read(tree)
        self.modules: list[Node] = [each for each in root.get("modulesp", ()) if each["type"] == "MODULE"]
        self._nodes = {node["addr"]: node for node in walk(root)}
        names = {key: each["filename"] for key, each in _read(meta)["files"].items()}
        self.files = {key: Path(os.path.normpath(cwd / name)) for key, name in names.items() if name[:1] != "<"}
        """All that were read, included ones too."""

    def __getitem__(self, address: str) -> Node:
        return self._nodes.get(address, {"type": ""})

    @property
    def tops(self) -> list[Node]:
        used = {node["modp"] for node in self._nodes.values() if node["type"] == "CELL"}
        return [module for module in self.modules if module["addr"] not in used]

    def place(self, node: Node) -> tuple[Path, int]:
        file, start, _ = node["loc"].split(",")
        return self.files[file], int(start.partition(":")[0])

    def ports(self, module: Node) -> list[ModulePort]:
        """Of an interface, its members."""
        return [
            ModulePort(
                each["name"], each.get("direction", "").replace("NONE", ""), self.width(each["dtypep"]), each["addr"]
            )
            for prefix, each in items(module)
            if each["type"] == "VAR" and not prefix and not each.get("isParam")
            if module["type"] == "IFACE" or each.get("direction", "NONE") != "NONE"
        ]

    @staticmethod
    def parameters(module: Node) -> dict[str, Node]:
        """Local ones too."""
        return {each["name"]: each for prefix, each in items(module) if each.get("isParam") and not prefix}

    def width(self, address: str) -> int | None:
        node = self[address]
        kind = node["type"]
        if kind == "BASICDTYPE" and node["keyword"] not in ("string", "real", "event", "chandle"):
            return len(span(node.get("range") or "0:0"))
        if kind in ("STRUCTDTYPE", "UNIONDTYPE") and node.get("packed"):
            widths = [self.width(member["dtypep"]) or 0 for member in node["membersp"]]
            return sum(widths) if kind == "STRUCTDTYPE" else max(widths)
        if kind == "PACKARRAYDTYPE":
            return math.prod([len(span(node["declRange"])), self.width(node["refDTypep"]) or 0])
        if kind in ("REFDTYPE", "ENUMDTYPE", "PARAMTYPEDTYPE", "CONSTDTYPE"):
            return self.width(node.get("refDTypep") or node["dtypep"])
        return None

    def refusals(self) -> Iterator[Node]:
        """Each $fatal, $error and assertion of an `initial` block that is sure to fail with these parameters."""
        waiting = [node for node in walk(*self.modules) if node["type"] == "INITIAL"]
        while waiting:
            node = waiting.pop()
            if node["type"] == "STOP":
                yield node
            # Verilator has by now made an assertion into an `if` on whether assertions are on.
            elif node["type"] in ("INITIAL", "BEGIN") or child(node, "condp")["type"] == "CEXPR":
                waiting += node.get("stmtsp", []) + node.get("thensp", [])

    def memory_reads(self) -> list[tuple[str, Node]]:
        """Each $readmemh and $readmemb whose file name is a constant."""
        reads = (node for node in self._nodes.values() if node["type"] == "READMEM")
        return [(name, node) for node in reads if (name := text(child(node, "filenamep")))]
