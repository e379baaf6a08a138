"""Groups ports into streams by their names: `s_axis_tdata`, `in0_V_TVALID`, `io_in_bits`, `ready_o`, `ivld`."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from accelcheck.rtl.netlist import ModulePort
from accelcheck.streams.graph import Pins

_SPELLINGS = {
    "data": ("tdata", "data", "dat", "bits", "payload"),
    "valid": ("tvalid", "valid", "vld"),
    "ready": ("tready", "ready", "rdy"),
    "last": ("tlast", "last"),
    "keep": ("tkeep", "keep"),
    **{role: (f"t{role}",) for role in ("strb", "user", "id", "dest")},
}
_ROLES = {mark + word: role for role, words in _SPELLINGS.items() for word in words for mark in ("", "i", "o")}
_MARKS = ("i", "o", "in", "out")


def words(name: str) -> list[str]:
    return re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)


@dataclass
class Bundle:
    """The ports of one stream, by role."""

    name: str
    is_input: bool
    ports: dict[str, ModulePort] = field(default_factory=dict)

    @property
    def has_handshake(self) -> bool:
        return "data" in self.ports and all(role in self.ports for role in ("valid", "ready"))

    def pins(self, prefix: str = "") -> Pins:
        name = {role: prefix + port.name for role, port in self.ports.items()}.get
        keep = self.ports.get("keep")
        data = self.ports["data"]
        bits = keep.width or 0 if keep else 0
        return Pins(prefix + data.name, name("valid"), name("ready"), data.width, name("last"), name("keep"), bits)


def _role(port: ModulePort) -> tuple[str, tuple[str, ...], str] | None:
    """What a port does, the words that its stream's other ports share, and its name without the role."""
    parts = words(re.sub(r"(?<![A-Z])T(?=[A-Z][a-z])", "_", port.name))
    at = next((at for at in reversed(range(len(parts))) if parts[at].lower() in _ROLES), None)
    if at is None or port.width is None:
        return None
    role = _ROLES[parts[at].lower()]
    if port.width != 1 and role in ("valid", "ready", "last"):
        return None
    before, _, after = port.name.rpartition(parts[at])
    shared = tuple(word.lower() for word in parts[:at] + parts[at + 1 :] if word.lower() not in _MARKS)
    return role, shared, "_".join(filter(None, (before.strip("_"), after.strip("_"))))


def bundles(ports: Iterable[ModulePort]) -> list[Bundle]:
    """Each has data at least. The members of an interface have no direction, and count as an output."""
    groups: dict[tuple[tuple[str, ...], bool], Bundle] = {}
    stems: dict[str, str] = {}
    for port in ports:
        if port.direction != "INOUT" and (found := _role(port)):
            role, shared, stems[port.name] = found
            is_input = bool(port.direction) and port.is_input != (role == "ready")
            groups.setdefault((shared, is_input), Bundle("_".join(shared), is_input)).ports.setdefault(role, port)
    whole = [bundle for bundle in groups.values() if "data" in bundle.ports]
    for bundle in whole:
        stem = stems[bundle.ports["data"].name]
        if all(stems[port.name].lower() == stem.lower() for port in bundle.ports.values()):
            bundle.name = stem
    names = Counter(bundle.name for bundle in whole)
    for bundle in whole:
        if not bundle.name or names[bundle.name] > 1:
            bundle.name = f"{bundle.name}_{'in' if bundle.is_input else 'out'}".lstrip("_")
    return whole
