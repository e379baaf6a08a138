"""If, Loop and Scan as ordinary nodes. Where a condition varies, both ways are taken and one is chosen."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import onnx

from accelcheck.errors import BadInput, Unsupported
from accelcheck.golden.loops import MOST_TURNS, Body
from accelcheck.ir.values import real
from accelcheck.models.draft import MAX_ELEMENTS, Draft
from accelcheck.models.reader import Site
from accelcheck.models.subgraphs import all_nodes

MOST_UNROLLED_NODES = 20_000
_MOST_OPTIONAL_TURNS = 128
"""A loop that may stop early is unrolled up to this trip count, as every frame pays for every turn."""
_ENDLESS = np.iinfo(np.int64).max


def _if(site: Site) -> list[str]:
    if len(site.node.inputs) != 1:
        raise BadInput(f"{site.node} needs one input, its condition")
    condition = site.node.inputs[0]
    if (known := site.known(condition)) is not None:
        branch = "then" if known else "else"
        return site.call(site.graph(f"{branch}_branch"), branch, [])
    chosen = site.call(site.graph("then_branch"), "then", [], condition)
    others = site.call(site.graph("else_branch"), "else", [], site.add("Not", condition))
    return _selected(site, condition, chosen, others, "which branch is taken")


def _selected(site: Site, condition: str, chosen: Sequence[str], others: Sequence[str], cause: str) -> list[str]:
    _require_alike(site, chosen, others, cause)
    return [site.select(condition, one, other) for one, other in zip(chosen, others, strict=True)]


def _require_alike(site: Site, some: Sequence[str], others: Sequence[str], cause: str) -> None:
    if len(some) != len(others):
        raise BadInput(f"{site.node}: the number of its results is both {len(some)} and {len(others)}")
    for one, other in zip(some, others, strict=True):
        if site.draft.dtype(one) != site.draft.dtype(other):
            raise BadInput(f"{site.node}: a result is both {site.draft.dtype(one)} and {site.draft.dtype(other)}")
        if site.shape(one) != site.shape(other):
            raise _shape_varies(site, f"a result has the shape {site.shape(one)} or {site.shape(other)}, by {cause}")


def _shape_varies(site: Site, detail: str) -> Unsupported:
    return Unsupported(f"{site.node}: {detail}; a shape that depends on the input's values is not supported")


def _fits(site: Site, body: onnx.GraphProto, turns: int) -> bool:
    return site.reader.nested_nodes + turns * max(1, len(list(all_nodes(body)))) <= MOST_UNROLLED_NODES


def _turn(site: Site, body: onnx.GraphProto, turn: int, inputs: Sequence[str], is_taken: str = "") -> list[str]:
    reader = site.reader
    reader.nested_nodes += not body.node
    if reader.nested_nodes >= MOST_UNROLLED_NODES or reader.nested_elements > MAX_ELEMENTS:
        raise _too_long(site)
    return site.call(body, str(turn), inputs, is_taken)


def _too_long(site: Site) -> Unsupported:
    limits = f"{MOST_UNROLLED_NODES:,} nodes or {MAX_ELEMENTS:,} elements"
    return Unsupported(f"{site.node} is too long: unrolled, the model's loops would have more than {limits}")


@contextmanager
def _aside(site: Site) -> Iterator[Draft]:
    """What is added meanwhile goes to a copy of the draft."""
    kept = site.draft
    site.reader.draft = kept.copy()
    try:
        yield site.draft
    finally:
        site.reader.draft = kept


def _stacked(site: Site, parts: Sequence[str], axis: int) -> str:
    shape = site.shape(parts[0])
    if any(site.shape(part) != shape for part in parts):
        raise BadInput(f"{site.node}: the shape of a scan output differs from turn to turn")
    axis = _axis(site, axis, len(shape) + 1)
    return site.add("Concat", *(site.view(part, (*shape[:axis], 1, *shape[axis:])) for part in parts), axis=axis)


def _axis(site: Site, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise BadInput(f"{site.node}: a tensor with {rank} axes has no axis {axis}")
    return axis % rank


def _scan(site: Site) -> list[str]:
    node, body = site.node, site.graph("body")
    if node.opset < 9:
        raise Unsupported(f"{node}: opset 8's Scan, which has a batch axis of its own, is not supported")
    count = node.attributes.get("num_scan_inputs", 0)
    if not 0 < count <= len(node.inputs) or len(body.output) < len(node.inputs) - count or "" in node.inputs:
        raise BadInput(f"{node}: num_scan_inputs does not fit its inputs and its graph")
    state, scanned = list(node.inputs[:-count]), node.inputs[-count:]

    def listed(attribute: str, length: int) -> Sequence[int]:
        if len(values := node.attributes.get(attribute, [0] * length)) != length:
            raise BadInput(f"{node}: {attribute} must have {length} entries")
        return list(values)

    axes = [
        _axis(site, axis, len(site.shape(x))) for x, axis in zip(scanned, listed("scan_input_axes", count), strict=True)
    ]
    sources = list(zip(scanned, axes, listed("scan_input_directions", count), strict=True))
    turns, *others = {site.shape(x)[axis] for x, axis, _ in sources}
    if others or not turns:
        raise BadInput(f"{node}: its scan inputs must have one length, above 0")
    if not _fits(site, body, turns):
        raise _too_long(site)
    rows = []
    for turn in range(turns):
        slices = [
            site.add("Gather", x, site.constant(turns - 1 - turn if backward else turn, np.int64), axis=axis)
            for x, axis, backward in sources
        ]
        results = _turn(site, body, turn, [*state, *slices])
        state = results[: len(state)]
        rows.append(results[len(state) :])
    layouts = (listed(attribute, len(rows[0])) for attribute in ("scan_output_axes", "scan_output_directions"))
    columns = zip(zip(*rows, strict=True), *layouts, strict=True)
    return [*state, *(_stacked(site, parts[::-1] if backward else parts, axis) for parts, axis, backward in columns)]


class _Loop:
    def __init__(self, site: Site) -> None:
        self.site, self.body = site, site.graph("body")
        trips, condition = (*site.node.inputs, "", "")[:2]
        self.has_condition = bool(condition)
        self.trips = trips or site.constant(_ENDLESS, np.int64)
        self.condition = condition or site.constant(True, bool)
        self.carried = list(site.node.inputs[2:])
        self.scan_outputs = len(self.body.output) - 1 - len(self.carried)
        if self.scan_outputs < 0 or "" in self.carried or len(self.body.input) < 2:
            raise BadInput(f"{site.node}: its graph must take and give a condition, and each value that it carries")

    def results(self) -> list[str]:
        site = self.site
        trips = site.known(self.trips)
        if trips is None:
            return self._as_one_node()
        if self._never_stops_early() and site.known(self.condition) and not _fits(site, self.body, trips):
            if self.scan_outputs or trips > MOST_TURNS:
                raise _too_long(site)
            return self._as_one_node()
        rows: list[list[str]] = []
        while len(rows) < trips and site.known(self.condition):
            inputs = [site.constant(len(rows), np.int64), self.condition, *self.carried]
            condition, *results = _turn(site, self.body, len(rows), inputs)
            self._refuse_if_disputed(condition)
            self.condition, self.carried = condition, results[: len(self.carried)]
            rows.append(results[len(self.carried) :])
        if len(rows) < trips and site.known(self.condition) is None:
            return self._going_on(len(rows), trips)
        if not rows:
            return [*self.carried, *self._empty_scans()]
        return [*self.carried, *(_stacked(site, parts, 0) for parts in zip(*rows, strict=True))]

    def _never_stops_early(self) -> bool:
        """Whether the graph gives back the condition that it was given, or the constant true."""
        makers, name = {node.output[0]: node for node in self.body.node if node.output}, self.body.output[0].name
        while (maker := makers.pop(name, None)) and maker.op_type == "Identity" and maker.input:
            name = maker.input[0]
        if maker and maker.op_type == "Constant" and maker.attribute and maker.attribute[0].name == "value":
            return bool(onnx.numpy_helper.to_array(maker.attribute[0].t).all())
        outer = self.site.scope.names.get(name, name)
        is_true_outside = not maker and outer in self.site.draft.values and self.site.known(outer)
        return name == self.body.input[1].name or bool(is_true_outside)

    def _refuse_if_disputed(self, condition: str) -> None:
        if not self.has_condition and not self.site.known(condition):
            raise Unsupported(
                f"{self.site.node} has no condition among its inputs, yet its graph may give false. "
                "ONNX says to go on and some runtimes stop, so give it the condition true"
            )

    def _empty_scans(self) -> list[str]:
        if not self.scan_outputs:
            return []
        site = self.site
        with _aside(site) as draft:
            results = site.call(self.body, "none", [site.constant(0, np.int64), self.condition, *self.carried])
        scans = results[-self.scan_outputs :]
        return [site.constant(np.zeros((0, *draft.values[name].shape)), draft.dtype(name)) for name in scans]

    def _going_on(self, done: int, trips: int) -> list[str]:
        """From the first turn that depends on the input. Unrolled, each node has bounds on its rounding."""
        site = self.site
        if not self.scan_outputs and trips - done <= _MOST_OPTIONAL_TURNS and _fits(site, self.body, trips - done):
            # A late turn that no frame reaches may be invalid, as with an index that counts the turns.
            with suppress(BadInput):
                with _aside(site) as draft:
                    results = self._optional_turns(range(done, trips))
                site.reader.draft = draft
                return results
        return self._as_one_node(done)

    def _optional_turns(self, turns: range) -> list[str]:
        site, goes_on, carried = self.site, self.condition, self.carried
        for turn in turns:
            inputs = [site.constant(turn, np.int64), site.constant(np.ones(site.shape(self.condition)), bool), *carried]
            condition, *results = _turn(site, self.body, turn, inputs, goes_on)
            carried = _selected(site, goes_on, results, carried, "the number of turns")
            goes_on = site.both(goes_on, condition)
        return carried

    def _as_one_node(self, done: int = 0) -> list[str]:
        site = self.site
        if self.scan_outputs:
            raise _shape_varies(site, "the length of its scan outputs is its number of turns")
        if not self.has_condition and not self._never_stops_early():
            self._refuse_if_disputed(site.constant(False, bool))
        body = self._kernel(done)
        condition = site.both(site.scope.is_taken, self.condition)
        inputs = (self.trips, condition, *self.carried, *body.captured)
        outputs = tuple(site.new_name("Loop") for _ in self.carried)
        node, draft = replace(site.node, inputs=inputs, outputs=outputs, attributes={"body": body}), site.draft
        if not any(name in draft.varying for name in inputs):
            draft.add(node)
            return list(outputs)
        # Not evaluated here, as it may never end on the sample.
        for name, first in zip(outputs, self.carried, strict=True):
            draft.add_varying(name, real(draft.values[first]), draft.dtype(first))
            draft.producers[name] = node
        draft.nodes.append(node)
        return list(outputs)

    def _kernel(self, done: int) -> Body:
        site, outer = self.site, self.site.draft
        firsts = [site.constant(done, np.int64), self.condition, *self.carried]
        with _aside(site) as draft:
            inputs = [draft.add_varying(site.new_name("state"), real(draft.values[x]), draft.dtype(x)) for x in firsts]
            # The kernel runs no turn that does not count.
            inner = Site(site.reader, site.node, replace(site.scope, is_taken=""))
            outputs = inner.call(self.body, "any", inputs)
            _require_alike(site, outputs[1:], inputs[2:], "the number of turns")
            site.known(outputs[0])
            draft = site.draft
        nodes = draft.nodes[len(outer.nodes) :]
        read = dict.fromkeys([*(name for node in nodes for name in node.inputs if name), *outputs])
        constants = {name: draft.values[name] for name in read if name not in draft.varying}
        return Body(nodes, constants, inputs, outputs, [name for name in read if name in outer.varying], done)


RULES: dict[str, Callable[[Site], list[str]]] = {"If": _if, "Scan": _scan, "Loop": lambda site: _Loop(site).results()}
