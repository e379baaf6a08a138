"""What the operators of a model ask of its inputs, traced back through the nodes that move, cast, shift or scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.gaps import whole_range
from accelcheck.golden.indices import indices_of
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, is_float, is_whole, real

MOVERS = frozenset({"View", "Transpose", "Slice", "Split", "Concat", "Expand", "Tile", "Gather", "GatherND"})
_ARGUMENTS = {
    **dict.fromkeys(("Log", "Sqrt", "ReduceLogSum"), (0, math.inf)),
    **dict.fromkeys(("Asin", "Acos", "Atanh"), (-1, 1)),
    "Acosh": (1, math.inf),
    "Log1p": (-1, math.inf),
}
_DIVISORS = {"Reciprocal": 0, "Div": 1, "Mod": 1}
_GUARD_DEPTH = 4
_MOST_TRIPS = 8
_NEGATIVE_INDICES_FROM = 11


@dataclass(frozen=True, eq=False)
class Domain:
    """Each element lies from `low` to `high`, and is not `pole`. All three broadcast against the tensor."""

    low: Array | float = -math.inf
    high: Array | float = math.inf
    pole: Array | float = math.nan
    counts: bool = False
    """Whether the values are indices or amounts, of which every one is worth trying."""

    def __and__(self, other: Domain) -> Domain:
        low, high = np.maximum(self.low, other.low), np.minimum(self.high, other.high)
        return Domain(low, high, np.fmax(self.pole, other.pole), self.counts or other.counts)

    def holds(self, values: Array) -> Array:
        return np.asarray((values >= self.low) & (values <= self.high) & (values != self.pole))

    def before(self, gain: Array | float, offset: Array | float) -> Domain:
        """The domain of x, if this is that of `gain * x + offset`."""
        gain = np.where(gain == 0, np.nan, gain)
        a, b, pole = ((each - offset) / gain for each in (self.low, self.high, self.pole))
        low, high = np.minimum(a, b), np.maximum(a, b)
        return Domain(np.where(low == low, low, -np.inf), np.where(high == high, high, np.inf), pole, self.counts)

    def of_sources(self, sources: Array, size: int) -> Domain:
        """The flat domain of a tensor, if this is that of a copy of its elements `sources`. -1 is none of them."""
        parts = []
        for join, start, part in (
            (np.maximum, -np.inf, self.low),
            (np.minimum, np.inf, self.high),
            (np.fmax, np.nan, self.pole),
        ):
            parts.append(np.full(size + 1, start))
            join.at(parts[-1], sources.ravel(), np.broadcast_to(part, sources.shape).ravel())
        return Domain(parts[0][:-1], parts[1][:-1], parts[2][:-1], self.counts)

    def shaped(self, shape: tuple[int, ...]) -> Domain:
        low, high, pole = (np.reshape(x, shape) if np.ndim(x) else x for x in (self.low, self.high, self.pole))
        return Domain(low, high, pole, self.counts)


def shape_of(graph: Graph, name: str) -> tuple[int, ...]:
    if name in graph.tensors:
        return graph.call_shape(name)
    return graph.constants[name].shape if name in graph.constants else ()


def is_guarded(graph: Graph, name: str, depth: int = _GUARD_DEPTH) -> bool:
    """Whether the model expects NaN in a tensor, as in `where(x > 0, log(x), 0)`."""

    def guards(node: Node) -> bool:
        if node.op in ("Where", "IsNaN", "IsInf"):
            return True
        made = node.outputs[0]
        return (
            node.op != "MatMul"
            and shape_of(graph, made) == shape_of(graph, name)
            and is_guarded(graph, made, depth - 1)
        )

    return depth > 0 and name not in graph.outputs and all(map(guards, graph.consumers(name)))


def arguments(graph: Graph, node: Node, from_end: bool = False) -> Iterator[tuple[int, Domain]]:
    """The operands of `node` that vary and cannot take every value, by position.

    `from_end` lets in the negative indices that count back from the end.
    """
    limits = _limits(graph, node, from_end and node.opset >= _NEGATIVE_INDICES_FROM)
    return ((position, domain) for position, domain in limits if node.inputs[position] in graph.tensors)


def _limits(graph: Graph, node: Node, from_end: bool) -> Iterator[tuple[int, Domain]]:
    if node.op in _ARGUMENTS:
        yield 0, Domain(*_ARGUMENTS[node.op])
    elif node.op in _DIVISORS:
        yield _DIVISORS[node.op], Domain(pole=0)
    elif node.op == "Pow":
        yield from _of_power(graph, node)
    elif node.op == "BatchNormalization":
        yield 4, Domain(0)
    elif node.op == "BitShift":
        yield 1, Domain(0, 8 * graph.tensors[node.outputs[0]].dtype.itemsize - 1, counts=True)
    elif node.op == "OneHot" and node.inputs[1] in graph.constants:
        depth = int(real(graph.constants[node.inputs[1]]).item())
        yield 0, Domain(-depth if from_end else 0, depth - 1, counts=True)
    elif node.op == "Loop":
        yield 0, Domain(0, _MOST_TRIPS, counts=True)
    elif node.op in ("CumSum", "CumProd"):
        rank = len(shape_of(graph, node.inputs[0]))
        yield 1, Domain(-rank if from_end else 0, rank - 1, counts=True)
    elif node.op == "Trilu" and len(node.inputs) == 2:
        *_, rows, columns = shape_of(graph, node.inputs[0])
        yield 1, Domain(-rows, columns, counts=True)
    elif node.op in ("QuantizeLinear", "Quant"):
        yield 1, Domain(0)
    elif node.op == "MaxUnpool":
        yield 1, Domain(0, math.prod(shape_of(graph, node.outputs[0])) - 1, counts=True)
    elif node.op in ("RoiAlign", "MaxRoiPool"):
        yield 1, _of_regions(graph, node)
    if indices := indices_of(node, [shape_of(graph, name) for name in node.inputs]):
        first = -1 - indices.last if from_end and indices.from_end else indices.first
        yield indices.operand, Domain(first, indices.last, counts=True)


def _of_regions(graph: Graph, node: Node) -> Domain:
    """Each begins in the image's upper left quarter and ends in its lower right one, so that none is inside out."""
    images, _, height, width = shape_of(graph, node.inputs[0])
    corner = np.array([width - 1, height - 1]) / node.attributes.get("spatial_scale", 1.0)
    low, high = np.r_[0, 0, corner / 2], np.r_[corner / 2, corner]
    if node.op == "MaxRoiPool":
        low, high = np.r_[0, low], np.r_[images - 0.25, high]
    return Domain(low, high, counts=True)


def _of_power(graph: Graph, node: Node) -> Iterator[tuple[int, Domain]]:
    name, of_floats = node.inputs[1], is_float(graph.tensors[node.outputs[0]].dtype)
    if name in graph.constants:
        exponent = real(graph.constants[name]).astype(np.float64)
        if not is_whole(exponent):
            yield 0, Domain(0)
        elif np.any(exponent < 0):
            yield 0, Domain(pole=0)
    elif is_float(graph.tensors[name].dtype) and of_floats:
        yield 0, Domain(0)
    else:
        yield 0, Domain(pole=0 if of_floats else math.nan)
        yield 1, Domain(-3 if of_floats else 0, 3, counts=True)


def _numbered(graph: Graph, name: str) -> Array:
    return np.arange(math.prod(shape_of(graph, name))).reshape(shape_of(graph, name))


def _spread(graph: Graph, domain: Domain, name: str, shape: tuple[int, ...]) -> Domain:
    """The domain of the tensor `name`, if `domain` is that of its broadcast to `shape`."""
    sources = _numbered(graph, name)
    return domain.of_sources(np.broadcast_to(sources, shape), sources.size).shaped(sources.shape)


def _through_mover(graph: Graph, node: Node, domain: Domain, output: int) -> Iterator[tuple[str, Domain]]:
    data = node.inputs if node.op == "Concat" else node.inputs[:1]
    if any(name in graph.tensors for name in node.inputs[len(data) :]):
        return
    settings = [real(graph.constants[name]) if name else None for name in node.inputs[len(data) :]]
    for name in set(data) & graph.tensors.keys():
        numbers = [(_numbered(graph, each) + 1.0) * (each == name) for each in data]
        sources = operators.apply_real(node, [*numbers, *settings])[output].astype(np.int64) - 1
        yield name, domain.of_sources(sources, math.prod(shape_of(graph, name))).shaped(shape_of(graph, name))


def affine(graph: Graph, node: Node) -> tuple[Array | float, Array | float] | None:
    """The gain and offset of a node that has one varying operand."""
    if node.op == "Neg":
        return -1, 0
    if node.op not in ("Add", "Sub", "Mul", "Div") or len(graph.varying(node)) != 1:
        return None
    is_first = node.inputs[0] in graph.tensors
    constant = real(graph.constants[node.inputs[is_first]]).astype(np.float64)
    if node.op == "Div":
        return (1 / constant, 0) if is_first else None
    if node.op == "Sub":
        return (1, -constant) if is_first else (-1, constant)
    return (1, constant) if node.op == "Add" else (constant, 0)


def _carried(graph: Graph, node: Node, domain: Domain, output: int) -> Iterator[tuple[str, Domain]]:
    """What a domain of one of its results asks of a node's operands."""
    varying, made = graph.varying(node), graph.tensors[node.outputs[output]]
    shape = graph.call_shape(made.name)
    if node.op in MOVERS:
        yield from _through_mover(graph, node, domain, output)
    elif node.op in ("Cast", "CastLike") and made.dtype.kind != "b" and node.inputs[0] in graph.tensors:
        truncates = is_float(graph.tensors[node.inputs[0]].dtype) and not is_float(made.dtype)
        yield node.inputs[0], replace(domain, high=domain.high + 0.75) if truncates else domain
    elif node.op in ("Round", "Floor", "Ceil") and domain.counts:
        yield varying[0], replace(domain, high=np.floor(domain.high) + 0.75 * (node.op == "Floor"))
    elif line := affine(graph, node):
        yield varying[0], _spread(graph, domain.before(*line), varying[0], shape)
    elif node.op == "Add" and domain.counts:
        yield from ((name, _spread(graph, domain.before(2, 0), name, shape)) for name in varying)


def _cast_to_integers(graph: Graph, node: Node) -> Domain | None:
    """Floats from -1 to 1 would all become 0."""
    if node.op != "Cast" or not is_float(graph.tensors[node.inputs[0]].dtype):
        return None
    ends = whole_range(graph.tensors[node.outputs[0]].dtype)
    return Domain(max(ends[0], -128), min(ends[1], 127 if ends[0] else 255), counts=True) if ends else None


def input_domains(graph: Graph, from_end: bool = False) -> dict[str, Domain]:
    """Flat, for each input of which something is asked. What lies behind a layer is left to trials."""
    domains: dict[str, Domain] = {}
    with np.errstate(all="ignore"):
        for node in reversed(graph.between(graph.inputs, graph.outputs)):
            asked = [
                each
                for output, name in enumerate(node.outputs)
                if name in domains
                for each in _carried(graph, node, domains[name], output)
            ]
            if not asked and (cast := _cast_to_integers(graph, node)):
                asked.append((node.inputs[0], cast))
            for position, domain in arguments(graph, node, from_end):
                if domain.counts or not is_guarded(graph, node.outputs[0]):
                    asked.append((node.inputs[position], domain))
            for name, domain in asked:
                domains[name] = domains[name] & domain if name in domains else domain
    numbers = {name: _numbered(graph, name) for name in graph.inputs if name in domains}
    return {name: domains[name].of_sources(each, each.size) for name, each in numbers.items()}
