"""Copies the files of FINN's RTL library that a design needs, and rewords in the copies what Verilator rejects."""

import re
from collections.abc import Callable
from pathlib import Path

from accelcheck import ToolError


def _hoist_function(text: str) -> str:
    """Verilator cannot call a constant function that is declared inside a generate block."""
    found = re.search(r"^[ \t]*typedef [^;]*leaf_load_t.*?endfunction : init_leaf_loads\r?\n", text, re.M | re.S)
    place = re.search(r"^[ \t]*if\s*\(L < 1\)", text, re.M)
    if not found or not place or place.start() > found.start():
        return text
    return text[: place.start()] + found[0] + text[place.start() : found.start()] + text[found.end() :]


def _pack_struct(text: str) -> str:
    """Verilator's constant functions cannot return an unpacked struct."""
    return re.sub(r"typedef struct(?= \{[^}]*\} abits_t;)", "typedef struct packed", text)


_EDITS: dict[str, tuple[Callable[[str], str], str]] = {
    "add_multi.sv": (_hoist_function, "moves init_leaf_loads out of its generate block"),
    "fifo.sv": (_pack_struct, "packs the struct abits_t"),
}


def reworded(name: str, text: str) -> str:
    return _EDITS[name][0](text) if name in _EDITS else text


def copy_source(source: Path, target: Path) -> None:
    original = source.read_text(encoding="utf-8")
    text = reworded(source.name, original)
    if source.name in _EDITS and text == original:
        raise ToolError(
            f"{source} has changed: the edit that {_EDITS[source.name][1]}, which Verilator needs, no longer applies. "
            "Bring it up to date in accelcheck_finn/library.py"
        )
    target.write_text(text, encoding="utf-8")
