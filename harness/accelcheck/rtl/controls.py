"""Finds the top's clock and resets, from how the design uses its inputs and from their names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from accelcheck.errors import BadInput, choose
from accelcheck.rtl.naming import words
from accelcheck.rtl.netlist import ModulePort, Netlist, Node, child, walk
from accelcheck.rtl.schema import DesignKeys, about

_CLOCK = re.compile(r"(?:^|_)[a-z]?(?:clk|clock)(?:_i|_in)?$")
_RESET = re.compile(r"(?:^|_)(?P<before>n_?)?(?:a|s|p|h|sys)?(?:rst|reset)_?(?P<after>[nbl])?(?:_?i|_in)?$")


def _signal(node: Node) -> tuple[str, bool] | None:
    """The variable that an expression simply is, and whether it is that upright or inverted."""
    upright = True
    while node["type"] in ("NOT", "LOGNOT"):
        node, upright = child(node, "lhsp"), not upright
    return (node["varp"], upright) if node["type"] in ("VARREF", "VARXREF") else None


def _deciding(node: Node, level: bool) -> Iterator[tuple[str, bool]]:
    """The variables that alone force a condition to `level`, each with the level that does so."""
    waiting = [(node, level)]
    while waiting:
        node, level = waiting.pop()
        if node["type"] in ("NOT", "LOGNOT"):
            waiting.append((child(node, "lhsp"), not level))
        elif node["type"] in (("OR", "LOGOR") if level else ("AND", "LOGAND")):
            waiting += [(child(node, side), level) for side in ("lhsp", "rhsp")]
        elif node["type"] in ("VARREF", "VARXREF"):
            yield node["varp"], level


def _clears(branch: list[Node]) -> bool:
    values = [child(node, "rhsp") for node in walk(*branch) if node["type"] == "ASSIGNDLY"]
    return bool(values) and all(value["type"] == "CONST" for value in values)


def _forcing(node: Node) -> Iterator[tuple[str, bool]]:
    """The variables, each with a level, under which a statement sets registers to constants."""
    if node["type"] == "IF":
        cleared = [_clears(node.get(key, [])) for key in ("thensp", "elsesp")]
        if cleared[0] != cleared[1]:
            yield from _deciding(child(node, "condp"), cleared[0])
    elif node["type"] == "ASSIGNDLY":
        # Verilator folds an `if` around one register into its value.
        value = child(node, "rhsp")
        value = child(value, "fromp") if value["type"] == "SEL" else value
        if value["type"] == "COND":
            constant = [child(value, key)["type"] == "CONST" for key in ("thenp", "elsep")]
            if constant[0] != constant[1]:
                yield from _deciding(child(value, "condp"), constant[0])
        elif value["type"] in ("AND", "OR"):
            yield from _deciding(value, value["type"] == "OR")


class _Uses:
    """How each variable is used, by itself or through the wires and ports that it drives."""

    def __init__(self, netlist: Netlist) -> None:
        self.drives: dict[str, list[tuple[str, bool]]] = defaultdict(list)
        self.direct: dict[str, set[tuple[str, bool]]] = defaultdict(set)
        for node in walk(*netlist.modules):
            if node["type"] == "PIN" and (signal := _signal(child(node, "exprp"))):
                self.drives[signal[0]].append((node.get("modVarp", ""), signal[1]))
            elif node["type"] == "ASSIGNW" and (signal := _signal(child(node, "rhsp"))):
                self.drives[signal[0]].append((child(node, "lhsp").get("varp", ""), signal[1]))
            elif node["type"] == "ALWAYS":
                self._note(node)

    def _note(self, block: Node) -> None:
        senses = child(block, "sentreep").get("sensesp", [])
        edges = [each for each in senses if each["edgeType"] in ("POS", "NEG")]
        body = list(walk(*block.get("stmtsp", []))) if edges else []
        read = {node["varp"] for node in body if "varp" in node}
        for edge in edges:
            if signal := _signal(child(edge, "sensp")):
                use = "async" if len(edges) > 1 and signal[0] in read else "clock"
                self.direct[signal[0]].add((use, signal[1] == (edge["edgeType"] == "POS")))
        for node in body:
            for address, level in _forcing(node):
                self.direct[address].add(("sync", level))

    def levels(self, port: ModulePort, use: str) -> set[bool]:
        """The levels of a port at which it acts as a `clock`, or as an `async` or `sync` reset."""
        seen, waiting = set(), [(port.address, True)]
        while waiting:
            if (step := waiting.pop()) not in seen:
                seen.add(step)
                waiting += [(address, upright == step[1]) for address, upright in self.drives[step[0]]]
        return {level == upright for address, upright in seen for kind, level in self.direct[address] if kind == use}


def _plain(port: ModulePort) -> str:
    return "_".join(word.lower() for word in words(port.name) if not word.isdigit())


def _is_active_high(port: ModulePort, uses: _Uses) -> bool:
    name = _RESET.search(_plain(port))
    named_low = bool(name and (name["before"] or name["after"]))
    levels = uses.levels(port, "async") or uses.levels(port, "sync")
    if levels == {True} and named_low:
        raise BadInput(
            f'{port.name} is named as active low but used as active high; set reset_active = "high" or "low"'
        )
    return levels.pop() if len(levels) == 1 else not named_low


def controls(
    path: Path, keys: DesignKeys, netlist: Netlist, free: list[ModulePort]
) -> tuple[list[str], dict[str, bool]]:
    """Among the inputs that are `free`: the clocks, and each reset with whether it is active high."""
    ports, uses = {port.name: port for port in free if port.width == 1}, _Uses(netlist)
    with about(path, "reset"):
        resets = [choose("one-bit input", name, ports) for name in keys.reset or ()]
    with about(path, "clock"):
        clocks = [choose("one-bit input", name, ports.keys() - resets) for name in keys.clock or ()]
        if keys.clock is None:
            others = {name: port for name, port in ports.items() if name not in resets}
            clocks = [name for name, port in others.items() if uses.levels(port, "clock")]
            named = [name for name, port in others.items() if _CLOCK.search(_plain(port))]
            if len(clocks) > 1:
                raise BadInput(
                    f"the design has several clocks, and the testbench has one. To run all of them from it, which "
                    f"tests no crossing, set clock = {clocks}"
                )
            clocks = clocks or named
    if keys.reset is None:
        others = {name: port for name, port in ports.items() if name not in clocks}
        resets = [name for name, port in others.items() if _RESET.search(_plain(port)) or uses.levels(port, "async")]
    with about(path, "reset"):
        return clocks, {
            name: keys.reset_active == "high" if keys.reset_active else _is_active_high(ports[name], uses)
            for name in resets
        }
