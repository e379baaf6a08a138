"""Finds the ready/valid links between the instances inside a design."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from accelcheck.rtl.naming import Bundle, bundles
from accelcheck.rtl.netlist import Netlist, Node, child, items, number, span
from accelcheck.streams.graph import Pins, Probe
from accelcheck.streams.wiring import identifier


@dataclass(frozen=True)
class _End:
    """A stream on the boundary of the instance at `path`, or the signals of an interface that is declared there."""

    path: str
    name: str
    is_input: bool | None = field(default=None, compare=False)
    """None for an interface's own signals."""
    pins: Pins | None = field(default=None, compare=False)


class _Sets:
    """Things that have been found to be one."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def find(self, thing: Hashable) -> Hashable:
        while thing in self._parents:
            thing = self._parents[thing]
        return thing

    def join(self, first: Hashable, second: Hashable) -> None:
        if (first := self.find(first)) != (second := self.find(second)):
            self._parents[first] = second


@dataclass(frozen=True)
class Inside:
    probes: list[Probe]
    parts: dict[str, str]
    """By a data port of the top: the instance that its stream leads straight to."""


def _below(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


class _Finder:
    def __init__(self, netlist: Netlist) -> None:
        self.netlist, self.links = netlist, _Sets()
        self.ends: list[_End] = []
        self.loose: set[_End] = set()
        """Ends that are left unconnected."""

    def _net(self, node: Node) -> str | None:
        """A name for the wire that an expression is, which holds within its module."""
        if node["type"] == "VARREF":
            return node["name"] if self.netlist[node["varp"]].get("varType") == "IFACEREF" else node["varp"]
        if node["type"] == "VARXREF":
            dotted = node["dotted"].replace("__BRA__", "[").replace("__KET__", "]")
            return node["varp"] if node.get("containsGenBlock") else f"{dotted}.{node['name']}"
        if node["type"] in ("SEL", "ARRAYSEL"):
            whole = child(node, "fromp")
            index = number(child(node, "lsbp" if node["type"] == "SEL" else "bitp"))
            if index is not None and (name := self._net(whole)):
                return f"{name}[{index + span(self.netlist[whole['dtypep']].get('declRange', '0:0')).start}]"
        return None

    def _streams(self, module: Node, path: str) -> Iterator[tuple[_End, Bundle, Node | None]]:
        """Those on a module's boundary, each with its interface port if it comes through one."""
        for bundle in bundles(self.netlist.ports(module)):
            if bundle.has_handshake:
                yield _End(path, bundle.name, bundle.is_input, _pins(bundle, path)), bundle, None
        for _, port in items(module):
            kind = self.netlist[port["dtypep"]] if port.get("varType") == "IFACEREF" else {}
            modport = self.netlist[kind.get("modportp", "")]
            ways = {each["name"]: each.get("direction", "") for each in modport.get("varsp", ())}
            members = self.netlist.ports(self.netlist[kind["ifacep"]]) if ways else []
            for bundle in bundles(replace(each, direction=ways[each.name]) for each in members if each.name in ways):
                if bundle.has_handshake:
                    name = port["name"] if bundle.name in ("in", "out") else f"{port['name']}.{bundle.name}"
                    yield _End(path, name, bundle.is_input), bundle, port

    def visit(self, module: Node, path: str) -> None:
        wires = _Sets()
        met: list[tuple[_End, list[str | None]]] = []
        for end, bundle, port in self._streams(module, path):
            self.ends.append(end)
            handshake = [bundle.ports[role] for role in ("valid", "ready")]
            met.append((end, [f"{port['name']}.{each.name}" if port else each.address for each in handshake]))
        own = len(met)
        for prefix, node in items(module):
            assign = child(node, "stmtsp") if node["type"] == "ALWAYS" else node
            if assign["type"] == "ASSIGNW":
                sides = [self._net(child(assign, side)) for side in ("lhsp", "rhsp")]
                if all(sides):
                    wires.join(*sides)
            elif node["type"] == "CELL" and self.netlist[node["modp"]]["type"] == "IFACE":
                met += self._interface(node, path, prefix)
            elif node["type"] == "CELL" and not node.get("rangep"):
                met += self._instance(node, _below(path, prefix + identifier(node["name"])))
        by_wires: dict[tuple[Hashable, ...], list[int]] = {}
        for index, (_, nets) in enumerate(met):
            if all(nets):
                by_wires.setdefault(tuple(map(wires.find, nets)), []).append(index)
        for indices in by_wires.values():
            # A module that only passes the handshake through still has two links, with its logic between them.
            ends = [met[index][0] for index in indices]
            if sum(index < own for index in indices) < 2:
                for end in ends[1:]:
                    self.links.join(ends[0], end)

    def _interface(self, cell: Node, path: str, prefix: str) -> Iterator[tuple[_End, list[str | None]]]:
        bounds = [number(child(child(cell, "rangep"), side)) for side in ("leftp", "rightp")]
        suffixes = [f"[{index}]" for index in span("{}:{}".format(*bounds))] if cell.get("rangep") else [""]
        for bundle in bundles(self.netlist.ports(self.netlist[cell["modp"]])):
            if not bundle.has_handshake:
                continue
            for suffix in suffixes:
                name = prefix + identifier(cell["name"]) + suffix
                shown = name if bundle.name == "out" else f"{name}.{bundle.name}"
                self.ends.append(end := _End(path, shown, None, _pins(bundle, _below(path, name))))
                yield end, [f"{cell['name']}{suffix}.{bundle.ports[role].name}" for role in ("valid", "ready")]

    def _instance(self, cell: Node, path: str) -> Iterator[tuple[_End, list[str | None]]]:
        module = self.netlist[cell["modp"]]
        given = {pin.get("modVarp"): child(pin, "exprp") for pin in cell.get("pinsp", ()) if pin.get("exprp")}
        self.visit(module, path)
        for end, bundle, port in self._streams(module, path):
            handshake = [bundle.ports[role] for role in ("valid", "ready")]
            if port:
                whole = port["addr"] in given and self._net(given[port["addr"]])
                yield end, [f"{whole}.{each.name}" if whole else None for each in handshake]
            elif any(each.is_input and each.address not in given for each in (*handshake, bundle.ports["data"])):
                self.loose.add(end)
            else:
                yield end, [self._net(given[each.address]) if each.address in given else None for each in handshake]


def _pins(bundle: Bundle, path: str) -> Pins:
    ports = {role: replace(port, name=identifier(port.name)) for role, port in bundle.ports.items()}
    return replace(bundle, ports=ports).pins(f"{path}." if path else "")


def _innermost(ends: list[_End], is_input: bool) -> _End | None:
    return max((end for end in ends if end.is_input is is_input), key=lambda end: len(end.path), default=None)


def look_inside(netlist: Netlist, top: Node, unit: str) -> Inside:
    """Logic that is in no instance with such streams goes by the name of the instance that it is in."""
    finder = _Finder(netlist)
    finder.visit(top, "")
    links: dict[Hashable, list[_End]] = {}
    for end in finder.ends:
        links.setdefault(finder.links.find(end), []).append(end)
    paths = {end.path for end in finder.ends}
    fed = {end.path for end in finder.ends if end.is_input}
    inside = Inside([], {})
    for ends in links.values():
        if not finder.loose.isdisjoint(ends):
            continue
        sender, receiver = _innermost(ends, False), _innermost(ends, True)
        if edges := [end for end in ends if not end.path and end.is_input is not None]:
            part = receiver if edges[0].is_input else sender
            if part and part.path and edges[0].pins:
                inside.parts[edges[0].pins.data] = part.path
            continue
        watched = next((end for end in (sender, *ends) if end and end.pins), None)
        if watched is None or watched.pins is None or (sender is None and receiver is None and len(paths) > 1):
            continue
        outermost = min(ends, key=lambda end: len(end.path))
        around = [path for path in paths if outermost.path.startswith(f"{path}.")]
        glue = outermost.path if outermost.is_input is None else max(around, key=len, default="")
        source, sink = ((end.path if end else glue) or unit for end in (sender, receiver))
        # What has no input, such as a stream of weights, offers beats for ever.
        must_drain = sender is None or sender.path in fed
        inside.probes.append(Probe(_below(watched.path, watched.name), unit, watched.pins, source, sink, must_drain))
    return inside
