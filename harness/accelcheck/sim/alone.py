"""Drives every layer by itself with directed frames, which the layers before it would never send.

The design is cut into a graph of many parts that run side by side, so that one build and one pass serve them all.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from accelcheck.sim import plan as plans
from accelcheck.sim.outcome import Outcome
from accelcheck.sim.passes import Conditions, FailedPass, PassRunner, beats_of, received
from accelcheck.sim.plan import Gate
from accelcheck.sim.protocol import first_breach
from accelcheck.stimulus.coverage import Coverage
from accelcheck.stimulus.directed import directed
from accelcheck.stimulus.ranges import Ranges
from accelcheck.streams.graph import Link, StreamGraph
from accelcheck.streams.layers import Layer
from accelcheck.streams.packing import pack
from accelcheck.streams.stitch import write_rtl
from accelcheck.streams.tensors import Sent, off_links, onto_link, tensor_of
from accelcheck.support.writing import new_folder

CYCLES = 200_000
"""About how long each layer is driven, unless its fewest frames take longer."""
FEWEST_FRAMES, MOST_FRAMES = 4, 1024
_MOST_ELEMENTS, _MOST_FIFO_BITS = 1 << 21, 1 << 27

Blame = tuple[Layer | None, FailedPass]


def _cycles(layer: Layer) -> int:
    return max(*(unit.cycles or 1 for unit in layer.units), *(link.stream.beats for link in layer.links))


def _most_frames(layer: Layer, budget: int) -> int:
    elements = max(link.stream.elements for link in (*layer.inputs, *layer.outputs))
    return max(FEWEST_FRAMES, min(MOST_FRAMES, budget // _cycles(layer), _MOST_ELEMENTS // elements))


def _stimulus(layer: Layer, ranges: Ranges, most: int, rng: np.random.Generator) -> Sent:
    """Directed frames, and two random ones if there is room, within what the layers before could produce."""
    names = dict.fromkeys(map(tensor_of, layer.inputs))
    aimed = {name: [*itertools.islice(directed(ranges, name, layer.nodes, most, rng), most)] for name in names}
    count = min(most, 2 + max(map(len, aimed.values())))
    sent = {}
    for name, frames in aimed.items():
        codes = np.vstack([*frames, ranges.box(name).random(count - len(frames), rng)])
        codes = codes.reshape(count, *layer.model.tensors[name].frame_shape)
        for link in layer.inputs:
            if tensor_of(link) == name:
                sent[link.name] = onto_link(layer.model, link, codes, clip=True)
    return sent


def _apart(layer: Layer, index: int, most: int) -> Layer:
    """With links of its own. Its FIFOs hold all that passes, so that no unit holds up the one before it."""

    def deep(link: Link) -> Link:
        depth = min(most * link.stream.beats, _MOST_FIFO_BITS // max(64, link.stream.bits))
        return replace(link, depth=max(depth, link.depth))

    inputs = (replace(link, name=f"in{index}_{link.name}", source=None, depth=0) for link in layer.inputs)
    outputs = (replace(link, name=f"out{index}_{link.name}", sink=None, depth=0) for link in layer.outputs)
    return replace(layer, inputs=tuple(inputs), inner=tuple(map(deep, layer.inner)), outputs=tuple(outputs))


class Alone:
    def __init__(
        self, design: StreamGraph, rtl: Path, layers: Sequence[Layer], ranges: Ranges, conditions: Conditions
    ) -> None:
        self.conditions = conditions = replace(conditions, engine="native", line_coverage=False)
        self.interval = max(map(_cycles, layers))
        most = [_most_frames(layer, max(CYCLES, FEWEST_FRAMES * self.interval)) for layer in layers]
        self.layers = [_apart(layer, index, most[index]) for index, layer in enumerate(layers)]
        rng = np.random.default_rng(conditions.seed)
        with conditions.stopwatch.stage("golden"):
            stimuli = [_stimulus(layer, ranges, count, rng) for layer, count in zip(self.layers, most, strict=True)]
        self.sent = {name: rows for sent in stimuli for name, rows in sent.items()}
        self.frames = {layer: len(self.sent[layer.inputs[0].name]) for layer in self.layers}
        graph = self._graph(design, rtl)
        beats = beats_of(replace(graph, links=tuple(link for layer in self.layers for link in layer.links)), self.sent)
        self.runner = PassRunner(graph, write_rtl(graph, new_folder(conditions.folder, "layers")), beats, conditions)

    def _graph(self, design: StreamGraph, rtl: Path) -> StreamGraph:
        """To the testbench, all of a layer's frames are one, so that each layer can have its own number."""
        links = [
            replace(link, stream=replace(link.stream, elements=count * link.stream.beats * link.stream.lanes))
            for layer, count in self.frames.items()
            for link in layer.links
        ]
        units = tuple(unit for layer in self.layers for unit in layer.units)
        probes = tuple(probe for probe in design.probes if probe.unit in {unit.name for unit in units})
        sources, headers, memories = (
            {name: rtl / name for name in files} for files in (design.sources, design.headers, design.memories)
        )
        design = replace(design, sources=sources, headers=headers, memories=memories)
        return replace(design, units=units, links=tuple(links), probes=probes)

    def run(self, coverage: Coverage) -> Blame | None:
        """The first layer that fails: at full rate, and then for a while under stalls."""
        graph = self.runner.graph
        plan = replace(plans.full_rate(graph, 1, self.conditions.seed), name="with each layer alone")
        outcome = self.runner.run(replace(plan, record="all"))
        outputs = {layer: received(outcome, layer.outputs, self.frames[layer]) for layer in self.layers}
        with self.conditions.stopwatch.stage("compare"):
            found = next(itertools.chain(self._breaches(outcome), self._wrong(outcome, outputs)), None)
        if found or (found := next(self._slow(outcome), None)):
            return found
        for layer in self.layers:
            coverage.add(off_links(layer.model, layer.outputs, outputs[layer]))
        # Pauses of several beats' time, so that they reach back through a layer to its input.
        span = min(
            8192, 16 + 4 * max(_cycles(each) // link.stream.beats for each in self.layers for link in each.outputs)
        )
        sinks = Gate(chance=0.25, longest_open=span, shortest_closed=1, longest_closed=2 * span)
        stalled = replace(plan, name="with each layer alone under stalls", sources=Gate(0.2), sinks=sinks)
        outcome = self.runner.run(replace(stalled, power_up="random", deadline=max(CYCLES // 4, self.interval)))
        return next(itertools.chain(self._breaches(outcome), self._changed(outcome, outputs)), None)

    def _blame(self, layer: Layer | None, check: str, outcome: Outcome, cycle: int, text: str) -> Blame:
        return layer, FailedPass(check, text, self.runner, outcome, int(cycle))

    def _breaches(self, outcome: Outcome) -> Iterator[Blame]:
        if outcome.stop:
            yield self._blame(None, "liveness", outcome, outcome.cycles, f"With each layer alone, {outcome.stop}.")
        owners = {link.name: layer for layer in self.layers for link in layer.links}
        if (faulty := outcome.first_fault) and (breach := first_breach(outcome)):
            wires = faulty.watch.link
            layer = owners[wires.link.name] if wires else None
            text = f"Driven alone, {layer.name if layer else 'a layer'} breaks the protocol: {breach.message}."
            yield self._blame(layer, "protocol", outcome, breach.cycle, text)

    def _wrong(self, outcome: Outcome, outputs: dict[Layer, Sent]) -> Iterator[Blame]:
        for layer, frames in self.frames.items():
            if (comparison := layer.first_wrong({**self.sent, **outputs[layer]})) and comparison.first_failure:
                frame, difference = comparison.first_failure
                link = layer.outputs[0]
                cycle = int(outcome.times(link)[: (frame + 1) * link.stream.beats].max(initial=0))
                wrong = comparison.counts["wrong"]
                text = f"Driven alone, {wrong} of a layer's {frames} frames differ. {difference.in_frame(frame)}"
                yield self._blame(layer, "outputs", outcome, cycle, text)
            for link in layer.outputs:
                passed, due = outcome.state(link).beats, frames * link.stream.beats
                if passed < due or (passed > due and not link.stream.runs_ahead):
                    text = f"Driven alone, {layer.name} sends {passed:,} beats where {due:,} are due."
                    yield self._blame(
                        layer, "liveness" if passed < due else "protocol", outcome, outcome.moved_at, text
                    )

    def _slow(self, outcome: Outcome) -> Iterator[Blame]:
        """A unit that breaks its backend's promise, though another may hide that in the whole design."""

        def gaps(link: Link) -> list[int]:
            return np.diff(outcome.frame_ends(link)).tolist()

        for layer, frames in self.frames.items():
            if any(link.depth == outcome.state(link).peak < frames * link.stream.beats for link in layer.inner):
                continue
            for unit in layer.units:
                if not unit.cycles or unit.slack is None:
                    continue
                fed = [gap for link in layer.inner if link.sink and link.sink.unit == unit.name for gap in gaps(link)]
                took = max(min(gaps(link)) for link in layer.links if link.source and link.source.unit == unit.name)
                if took > max([unit.cycles * (1 + unit.slack), *fed]):
                    text = f"Driven alone, {unit.name} takes {took:,} cycles a frame"
                    text += f", against its estimate of {unit.cycles:,}."
                    yield self._blame(layer, "throughput", outcome, took, text)

    def _changed(self, outcome: Outcome, outputs: dict[Layer, Sent]) -> Iterator[Blame]:
        for layer in self.layers:
            for link in layer.outputs:
                got = outcome.beats(link)
                right = pack(outputs[layer][link.name], link.stream)[: len(got)]
                wrong = np.flatnonzero((got != right).any(1))
                if wrong.size:
                    beat = int(wrong[0])
                    text = (
                        f"Driven alone, {layer.name} is right at full rate, but under stalls its beat {beat:,} differs."
                    )
                    yield self._blame(layer, "outputs", outcome, outcome.times(link)[beat], text)
