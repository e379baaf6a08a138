"""final_hw_config.json and FINN-style folding files: the settings of each node, and the depth of each FIFO."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accelcheck.errors import BadInput, unknown
from accelcheck.streams.graph import StreamGraph
from accelcheck.support.userfiles import read_json

ConfigSource = Mapping[str, Mapping[str, Any]] | str | Path
MAX_DEPTH = 1 << 20
_PORT_DEPTHS = ("inFIFODepths", "outFIFODepths")


@dataclass(frozen=True)
class Config:
    origin: str = "config"
    nodes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What the backend reads: `Defaults`, and each node's folding."""
    fifos: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The keys that concern FIFOs, by entry."""

    def depths(self, graph: StreamGraph) -> dict[str, int]:
        """The depths that this file fixes. A FIFO's own entry comes before its nodes' lists and the default."""
        depths: dict[str, int] = {}
        for name, entry in self.fifos.items():
            if name != "Defaults" and entry.keys() & set(_PORT_DEPTHS):
                for fifo, depth in self._port_depths(graph, name, entry):
                    depths[fifo] = max(depth, depths.get(fifo, 0))
        for name, entry in self.fifos.items():
            if name == "Defaults":
                if misplaced := entry.keys() & set(_PORT_DEPTHS):
                    key = min(misplaced)
                    raise BadInput(f"{self.origin}: Defaults: {key} belongs to a node; the default is `depth`")
                for depth in default_values("depth", entry.get("depth", []), "StreamingFIFO"):
                    depths = dict.fromkeys(graph.depths, self._depth(name, depth)) | depths
            elif "depth" in entry:
                if name not in graph.depths:
                    raise BadInput(f"{self.origin}: {unknown('FIFO', name, graph.depths)}")
                depths[name] = self._depth(name, entry["depth"])
        return depths

    def _port_depths(self, graph: StreamGraph, name: str, entry: Mapping[str, Any]) -> list[tuple[str, int]]:
        if name not in (units := [unit.name for unit in graph.units]):
            raise BadInput(f"{self.origin}: {unknown('node', name, units)}")
        found = []
        for key, end in zip(_PORT_DEPTHS, ("sink", "source"), strict=True):
            ports = {at.pins.data: link for link in graph.links if (at := getattr(link, end)) and at.unit == name}
            links = [ports[port] for port in sorted(ports)]
            if not isinstance(listed := entry.get(key, []), list) or len(listed) > len(links):
                raise BadInput(f"{self.origin}: {name}: {key} must be a list, with a depth for each of its ports")
            pairs = zip(links, listed, strict=False)
            found += [(link.fifo, self._depth(name, depth)) for link, depth in pairs if link.source and link.sink]
        return found

    def _depth(self, name: str, depth: Any) -> int:
        if type(depth) not in (int, float) or not 0 <= depth <= MAX_DEPTH or depth % 1:
            raise BadInput(f"{self.origin}: {name}: a depth is a whole number from 0 to {MAX_DEPTH:,}, not {depth!r}")
        return int(depth)


def default_values(key: str, setting: Any, kind: str) -> list[Any]:
    """The default for this kind of node, if any. FINN writes values, each followed by the kinds that it is for."""
    if not isinstance(setting, list):
        return [setting]
    kinds = [each if isinstance(each, list) else [each] for each in setting[1::2]]
    if len(setting) % 2 or not all(isinstance(name, str) for names in kinds for name in names):
        raise BadInput(f'Defaults: {key} is one value, or pairs such as [4, ["MVAU"]], not {setting!r}')
    pairs = zip(setting[::2], kinds, strict=True)
    return [value for value, names in pairs if any(name == "all" or name.startswith(kind) for name in names)][-1:]


def read_config(source: ConfigSource | None) -> Config:
    if source is None:
        return Config()
    origin, table = (str(source), read_json(Path(source))) if isinstance(source, str | Path) else ("config", source)
    if not isinstance(table, Mapping) or not all(isinstance(entry, Mapping) for entry in table.values()):
        raise BadInput(f'{origin}: a config maps names to settings, as in {{"MatMul_0": {{"PE": 4, "SIMD": 8}}}}')
    nodes, fifos = {}, {}
    for name, entry in table.items():
        fifos[name] = {key: value for key, value in entry.items() if key in ("depth", *_PORT_DEPTHS)}
        rest = {key: value for key, value in entry.items() if key not in fifos[name]}
        if "depth" in entry and name != "Defaults":
            for key, value in rest.items():
                if (key, value) not in _FIFO_STYLE:
                    raise BadInput(f"{origin}: {name}: {key} = {value!r} is not supported; a FIFO takes only `depth`")
        elif rest or not fifos[name]:
            nodes[name] = rest
    return Config(origin, nodes, fifos)


_FIFO_STYLE = (("ram_style", "auto"), ("impl_style", "rtl"))


def config_of(graph: StreamGraph) -> dict[str, dict[str, Any]]:
    nodes = {unit.name: dict(unit.config) for unit in graph.units if unit.config}
    return {"Defaults": {}} | nodes | {name: {"depth": depth} for name, depth in graph.depths.items()}
