"""Tries whether a node gives the same for stacked rows as for each batch alone."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from accelcheck.golden import operators
from accelcheck.golden.any_batch import Form
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, Quantized, Value, is_float, real

_BATCHES = 3
_MOST_ROWS = 67
_SMALL = 1 << 12
"""Up to this many elements, a node gets every trial and a tall stack. In a larger one, one trial has enough values."""
_LARGE_VALUE = 1e4
_POOL = 4099
# Integers may be indices, so a trial in which the node fails proves nothing, and the next has a narrower range.
_INTEGER_RANGES = ((-100, 100), (0, 3), (-1, 0), (0, 1), (1, 2))


def keeps_rows_apart(node: Node, form: Form, values: Mapping[str, Value], varying: Container[str]) -> bool:
    """Whether `form`, on any stack of rows, gives what `node` gives for them in batches of the model's own size."""
    names = list(dict.fromkeys(name for name in node.inputs if name in varying))
    rows = values[names[0]].shape[0]
    elements = max(math.prod(values[name].shape) for name in (*names, *node.outputs))
    height = max(_BATCHES * rows, min(_MOST_ROWS, _SMALL * rows // max(1, elements)))
    known = {name: values[name] for name in node.inputs if name} | dict(form.constants)
    valid, is_telling = 0, False
    for trial, batches in enumerate(_trials({name: values[name] for name in names})):
        try:
            results = [_applied(node, known | batch) for batch in batches]
        except Exception:  # Outside the node's domain. numpy and the reference evaluator raise many kinds.
            continue
        # Every row comes first in some trial, and no row keeps its neighbours.
        order = _order(_BATCHES * rows, height, trial)
        for chosen in (order, order[:1]) if rows > 1 else (order,):
            stack = {name: _rows([batch[name] for batch in batches], chosen) for name in names}
            if not _gives(form.node, known | stack, results, chosen):
                return False
        valid += 1
        is_telling |= any(not np.array_equal(a, b) for a, b in zip(results[0], results[-1], strict=True))
        if is_telling and elements > _SMALL:
            break
    return is_telling or valid == len(_INTEGER_RANGES)


def _applied(node: Node, values: Mapping[str, Value]) -> list[Array]:
    return [real(each) for each in operators.apply(node, [values[name] if name else None for name in node.inputs])]


def _gives(node: Node, values: Mapping[str, Value], batches: Sequence[Sequence[Array]], chosen: Array) -> bool:
    try:
        results = _applied(node, values)
        expected = [np.concatenate(parts)[chosen] for parts in zip(*batches, strict=True)]
    except Exception:  # It cannot take this many rows.
        return False
    return all(map(_same, results, expected, strict=True))


def _same(got: Array, expected: Array) -> bool:
    """Up to the order of a sum, which may change with the number of rows."""
    if got.shape != expected.shape:
        return False
    if np.array_equal(got, expected):
        return True
    if not is_float(expected.dtype):
        return False
    share = 1e-9 if expected.dtype == np.float64 else 1e-5
    got, expected = (each.astype(np.float64, copy=False).reshape(len(each), -1) for each in (got, expected))
    largest = np.abs(expected).max(1, keepdims=True, where=np.isfinite(expected), initial=0)
    is_near = np.abs(got - expected) <= share * largest
    return bool(np.all(is_near | (got == expected) | (np.isnan(got) & np.isnan(expected))))


@cache
def _order(count: int, height: int, trial: int) -> Array:
    """Each of `count` rows at least once, and `height` in all."""
    rng = np.random.default_rng(trial)
    return np.concatenate([rng.permutation(count), rng.integers(count, size=height - count)])


def _rows(parts: Sequence[Value], chosen: Array) -> Value:
    if isinstance(first := parts[0], Quantized):
        return replace(
            first, codes=np.concatenate([each.codes for each in parts if isinstance(each, Quantized)])[chosen]
        )
    return np.concatenate([real(each) for each in parts])[chosen]


def _trials(samples: Mapping[str, Value]) -> Iterator[list[dict[str, Value]]]:
    """Each is a few batches of the node's operands."""
    rng = np.random.default_rng(0)

    def uniform(shape: tuple[int, ...]) -> Array:
        # Drawing every value of a large tensor would take longer than the node does.
        count = _BATCHES * math.prod(shape)
        return np.resize(rng.random(min(count, _POOL)), (_BATCHES, *shape))

    for trial in range(len(_INTEGER_RANGES)):
        drawn = {name: _batches(sample, trial, uniform) for name, sample in samples.items()}
        yield [{name: batches[index] for name, batches in drawn.items()} for index in range(_BATCHES)]


def _batches(sample: Value, trial: int, uniform: Callable[[tuple[int, ...]], Array]) -> list[Value]:
    shares = uniform(sample.shape)

    def whole(low: int, high: int) -> Array:
        numbers = np.floor(low + shares * (high - low + 1))
        # The first and the last batch differ everywhere.
        numbers[-1] = np.where(numbers[0] == high, low, numbers[0] + 1)
        return numbers

    if isinstance(sample, Quantized):
        codes = whole(sample.low, sample.high).astype(sample.codes.dtype)
        return [replace(sample, codes=each) for each in codes]
    if is_float(sample.dtype):
        return list(_floats(shares, trial))
    low, high = (0, 1) if sample.dtype == bool else _INTEGER_RANGES[trial]
    return list(whole(low, high).astype(np.int64).astype(sample.dtype))


def _floats(shares: Array, trial: int) -> Array:
    """A maximum or a threshold over rows shows only beside larger values, and a weight of 0 only beside a NaN."""
    if trial == 1:
        return shares * 0.8 + 0.1
    numbers = shares * 4 - 2
    if trial in (0, 2, 4):
        numbers[1] *= _LARGE_VALUE
        numbers[2] = -numbers[1]
    if trial in (0, 4):
        special = np.resize([np.nan, np.inf] if trial == 0 else [-np.inf, 0], numbers[1].shape)
        numbers[1] = np.where(shares[2] < (0.5 if special.size < 64 else 0.02), special, numbers[1])
    return numbers
