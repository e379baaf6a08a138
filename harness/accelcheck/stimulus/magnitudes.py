"""Frames of very large and very small floats, and of integers as wide as their type, as far as the model has room."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from accelcheck.golden.gaps import whole_range
from accelcheck.golden.indices import SCATTERS
from accelcheck.golden.quantizers import STEP_OPS
from accelcheck.ir.frames import Frames, frame_count, leading
from accelcheck.ir.graph import Graph
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, float_info, is_float
from accelcheck.stimulus.domains import Domain, shape_of
from accelcheck.stimulus.trials import Trials

_WORK, _LEAST_TRIALS = 3e8, 4


@dataclass(frozen=True)
class _Aim:
    """Each has sizes to try in turn, until the model has room for one."""

    exponents: tuple[int, ...]
    """Floats are multiplied by 2 to this power."""
    bits: tuple[int, ...]
    """Integers have up to this many bits, beside their sign."""
    mixed: bool = False
    """Whether each element has a size of its own, up to that."""


_AIMS = (
    # Past 88, where a float32 exponential overflows.
    _Aim((8, 6, 4, 2), (64, 60, 52, 40, 29, 24, 14, 11)),
    _Aim((-12, -6, -3), (33, 28, 20, 13, 10)),
    _Aim((30, 17, 11, 5, 3), (56, 44, 31, 26, 17, 12)),
    _Aim((-30, -20, -8, -4), (25, 16, 9)),
    _Aim((14, 7, 3), (64, 58, 48, 30, 22, 15), mixed=True),
)
# Squares of floats within 2 to the power of plus or minus this, and their sums, are normal numbers in float32.
_EXPONENT = 48
_PARTIAL_SUMS = 64
_NORMS = {"LayerNormalization", "RMSNormalization", "InstanceNormalization", "GroupNormalization", "LpNormalization"}
_NORMS |= {"MeanVarianceNormalization", "LRN", "ReduceL2", "LpPool", "GlobalLpPool"}
_AVERAGES = {"ReduceMean", "AveragePool", "GlobalAveragePool"}
# The specification writes these with an exponential, or promises no accuracy for large arguments.
_WITH_EXPONENTIAL = {"Softplus", "Mish", "ReduceLogSumExp", "LogCumSumExp"}
_PERIODIC = {"Sin", "Cos", "Tan", "Mod"}
_DECIDING = {"Softmax", "LogSoftmax", "Attention", "RNN", "GRU", "LSTM", "GridSample", *STEP_OPS}
# Any other operator's integer operands, past the first, are settings.
_INTEGER_OPERANDS = {"Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "Clip", "PRelu", "MatMul", "Einsum"}
_INTEGER_OPERANDS |= {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Where", "Concat", "CastLike"}
_INTEGER_OPERANDS |= {"BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift", "DequantizeLinear", "QuantizeLinear"}
_INTEGER_OPERANDS |= {"Gather", "GatherElements", "GatherND", "MatMulInteger", "ConvInteger", *SCATTERS}
_GENERATORS = {"BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix", "Range", "ConstantOfShape"}


def large_places(count: int) -> Array:
    """The frames of a run that may be of extreme size: a tenth of them, and none of the first eight."""
    places = np.arange(0, count, 2)
    return places[(places % 50 >= 8) & (places % 50 < 8 + 2 * len(_AIMS))]


def sets_amount_of_work(graph: Graph, name: str) -> bool:
    """Whether an input reaches a loop, a size or a like setting, where a large value could take for ever."""
    reached = {name}
    for node in graph.nodes:
        for position, operand in enumerate(node.inputs):
            if operand not in reached:
                continue
            is_setting = (position > 0 and node.op not in _INTEGER_OPERANDS) or node.op in _GENERATORS
            if node.op == "Loop" or (is_setting and graph.tensors[operand].dtype.kind == "i"):
                return True
            reached.update(node.outputs)
    return False


def _operand_limit(graph: Graph, node: Node, name: str) -> float:
    largest, size = float(float_info(graph.tensors[name].dtype).max), math.prod(graph.call_shape(name))
    if node.op in _NORMS:
        return math.sqrt(largest / size) / 2
    if node.op in _AVERAGES:
        return largest / 2 * math.prod(shape_of(graph, node.outputs[0])) / size
    if node.op in _WITH_EXPONENTIAL:
        return math.log(largest / size)
    if node.op == "Gelu":
        return math.cbrt(largest) / 2
    if node.op in _PERIODIC:
        return 2.0**6
    return 2.0**9 if node.op in _DECIDING else math.inf


def _room(graph: Graph, name: str) -> tuple[float, float]:
    """Between which sizes the largest value of a tensor may lie."""
    info, consumers = float_info(graph.tensors[name].dtype), graph.consumers(name)
    normal = float(info.smallest_normal)
    least = math.sqrt(normal) * 4 if any(node.op in _NORMS for node in consumers) else normal * 2**7
    most = min([float(info.max) / _PARTIAL_SUMS, *(_operand_limit(graph, node, name) for node in consumers)])
    return max(least, 2.0**-_EXPONENT), min(most, 2.0**_EXPONENT)


def _has_room(graph: Graph, peaks: Mapping[str, Array], usual: Mapping[str, Array]) -> Array | bool:
    """A tensor may be as far out as it is for an ordinary frame, like the logits under a mask."""
    fits: Array | bool = True
    for name, peak in peaks.items():
        least, most = _room(graph, name)
        # In a narrow type, zeros may be what is left of an underflow.
        is_zero = (peak == 0) & (graph.tensors[name].dtype.itemsize >= 4)
        fits &= (peak <= max(most, 1.01 * usual[name][0])) & (is_zero | (peak >= min(least, usual[name][0] / 4)))
    return fits


def _integers(like: Array, bits: int, mixed: bool, rng: np.random.Generator) -> Array:
    low, high = whole_range(like.dtype) or (0, 0)
    low, high = max(low, -(1 << bits)), min(high, (1 << bits) - 1)
    values = rng.integers(low, high, like.shape, like.dtype, endpoint=True)
    if not mixed:
        return values
    values >>= rng.integers(0, high.bit_length(), like.shape, like.dtype)
    return np.select([rng.random(like.shape) < 1 / 8 for _ in range(2)], np.array([low, high], like.dtype), values)


def _resized(frame: Array, domain: Domain, aim: _Aim, turn: int, rng: np.random.Generator) -> Array:
    """Elements that would leave their domain stay as they are."""
    values = frame.ravel()
    if is_float(frame.dtype):
        exponent = aim.exponents[min(turn, len(aim.exponents) - 1)]
        exponents = rng.integers(-exponent, exponent, values.shape, endpoint=True) if aim.mixed else exponent
        resized = np.ldexp(values.astype(np.float64), exponents).astype(frame.dtype)
    else:
        resized = _integers(values, aim.bits[min(turn, len(aim.bits) - 1)], aim.mixed, rng)
    return np.where(domain.holds(resized.astype(np.float64)), resized, values).reshape(frame.shape)


def reach_further(trials: Trials, frames: Frames, domains: Mapping[str, Domain], rng: np.random.Generator) -> None:
    """Changes the inputs that `domains` names at `large_places`, in place. A frame with no room stays as it is."""
    left = max(_LEAST_TRIALS, trials.affordable(_WORK))
    places = large_places(frame_count(frames))[: max(2, left // 2)]
    if not domains or not len(places):
        return
    usual = trials(leading(frames, 1), with_peaks=True).peaks
    waiting = {int(place): _AIMS[index % len(_AIMS)] for index, place in enumerate(places)}
    has_integers = not all(is_float(frames[name].dtype) for name in domains)
    turn = 0
    while waiting and left > 0:
        rows = np.array(list(waiting)[:left])
        tried = {name: array[rows] for name, array in frames.items()}
        with np.errstate(all="ignore"):
            for name, domain in domains.items():
                for index, row in enumerate(rows):
                    tried[name][index] = _resized(tried[name][index], domain, waiting[row], turn, rng)
        trial = trials(tried, with_peaks=True)
        peaks = {name: peak for name, peak in trial.peaks.items() if name in usual}
        fits = trial.fits & _has_room(trials.graph, peaks, usual)
        for name in domains:
            frames[name][rows[fits]] = tried[name][fits]
        left, turn = left - len(rows), turn + 1
        waiting = {
            place: aim
            for place, aim in waiting.items()
            if place not in rows[fits] and turn < len(aim.bits if has_integers else aim.exponents)
        }
