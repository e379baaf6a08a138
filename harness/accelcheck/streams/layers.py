"""Cuts a design at the links that carry the model's tensors. What lies between them has a golden model of its own."""

from dataclasses import dataclass, replace

from accelcheck.golden.comparing import compare_integers
from accelcheck.ir.comparison import Comparison
from accelcheck.ir.frames import Integers
from accelcheck.ir.graph import Graph, layer_name
from accelcheck.ir.node import Node
from accelcheck.streams.graph import Link, StreamGraph, Unit
from accelcheck.streams.tensors import Sent, off_links, tensor_of


@dataclass(frozen=True, eq=False)
class Layer:
    model: Graph
    nodes: tuple[Node, ...]
    """Empty where the units only move a tensor, as a width converter does."""
    units: tuple[Unit, ...]
    inputs: tuple[Link, ...]
    inner: tuple[Link, ...]
    outputs: tuple[Link, ...]

    @property
    def links(self) -> tuple[Link, ...]:
        return *self.inputs, *self.inner, *self.outputs

    @property
    def name(self) -> str:
        """The model's name for it, and the units' where those differ."""
        units, nodes = ", ".join(unit.name for unit in self.units), layer_name(self.nodes)
        return f"{nodes} (in {units})" if nodes not in ("", units) else units

    @property
    def details(self) -> dict[str, list[str]]:
        return {"nodes": [node.name for node in self.nodes], "units": [unit.name for unit in self.units]}

    def first_wrong(self, rows: Sent) -> Comparison | None:
        """A failed comparison of an output with what golden makes of these inputs, over the frames that are whole."""
        for output in self.outputs:
            links = (*self.inputs, output)
            if not (count := min(len(rows[link.name]) for link in links)):
                continue
            whole = {link.name: rows[link.name][:count] for link in links}
            feeds, observed = off_links(self.model, self.inputs, whole), off_links(self.model, [output], whole)
            comparison = compare_integers(self.model, Integers(feeds, observed))
            if comparison.first_failure:
                frame, difference = comparison.first_failure
                comparison.first_failure = frame, replace(difference, layer=self.name)
                return comparison
        return None


def layers_of(design: StreamGraph, model: Graph) -> list[Layer]:
    """In the design's order. A part whose outputs do not follow from its inputs alone is left out."""
    parts = {unit.name: {unit.name} for unit in design.units}
    for link in design.inner:
        if link.source and link.sink and not link.stream.tensor:
            joined = parts[link.source.unit] | parts[link.sink.unit]
            parts |= dict.fromkeys(joined, joined)
    layers = []
    for part in dict.fromkeys(frozenset(parts[unit.name]) for unit in design.units):
        sides: dict[tuple[bool, bool], list[Link]] = {}
        for link in design.links:
            source, sink = (bool(end and end.unit in part) for end in (link.source, link.sink))
            sides.setdefault((source, sink), []).append(link)
        inputs, inner, outputs = (tuple(sides.get(key, ())) for key in ((False, True), (True, True), (True, False)))
        given, wanted = ([tensor_of(link) for link in links] for links in (inputs, outputs))
        nodes = model.between(given, wanted)
        known = {*given, *(name for node in nodes for name in node.outputs)}
        if inputs and known.issuperset([*wanted, *(name for node in nodes for name in model.varying(node))]):
            units = tuple(unit for unit in design.units if unit.name in part)
            layers.append(Layer(model, tuple(nodes), units, inputs, inner, outputs))
    order = {unit.name: index for index, unit in enumerate(design.units)}
    return sorted(layers, key=lambda layer: order[layer.units[-1].name])
