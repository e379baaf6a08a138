"""`accelcheck.matrix`: one pytest case for each combination of models, bit widths and any other axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from accelcheck import registry
from accelcheck.errors import BadInput, unknown
from accelcheck.models.catalog import DEFAULT_BITS, Bits, is_file, load, resolve

MAX_CASES = 1_000_000


def matrix(**axes: Iterable[Any]) -> pytest.MarkDecorator:
    """Parametrize a test over every combination of the axes, each of which is an argument of the test.

    `model` takes built-in names, paths and models, and `bits` the widths of the built-in ones, such as "w2a2". The
    test gets a Model, and need not take `bits`. A value may be a `pytest.param` with marks or an id.
    """
    listed = {name: [values] if isinstance(values, str | Path) else list(values) for name, values in axes.items()}
    return pytest.mark.accelcheck_matrix(listed)


@dataclass(frozen=True)
class Entry:
    """One value of an axis."""

    value: Any
    id: str
    marks: tuple[Any, ...] = ()


def _text(value: Any) -> str | None:
    if isinstance(value, tuple | list):
        parts = [_text(part) for part in value]
        return None if None in parts else "x".join(map(str, parts))
    if isinstance(value, Path):
        return value.name
    if value is None or isinstance(value, str | int | float):
        return str(value)
    name = getattr(value, "name", None) or getattr(value, "__name__", None)
    return name if isinstance(name, str) else None


def _entry(axis: str, index: int, given: Any) -> Entry:
    marks: tuple[Any, ...]
    value, marks, chosen = given, (), None
    if isinstance(given, type(pytest.param())):
        (value,), marks, chosen = given.values, tuple(given.marks), given.id
    text = _text(Path(value) if axis == "model" and isinstance(value, str) else value)
    # A bare number says nothing about its axis, and an object's repr holds an address that changes between runs.
    speaks = text and not isinstance(value, int | float | tuple | list | None)
    return Entry(value, str(chosen or (text if speaks else f"{axis}={index if text is None else text}")), marks)


def _entries(axis: str, values: Sequence[Any]) -> list[Entry]:
    if not values:
        raise BadInput(f"the axis {axis!r} has no value")
    entries = [_entry(axis, index, value) for index, value in enumerate(values)]
    known = registry.axes().get(axis)
    for entry in entries:
        if known is not None and entry.value not in known:
            raise unknown(axis, entry.value, known)
    return entries


@dataclass(frozen=True)
class Filter:
    """What `--model` and `--bits` ask for."""

    models: frozenset[tuple[str, Bits | None]]
    bits: frozenset[Bits]
    files: tuple[str, ...]

    @classmethod
    def parse(cls, models: Sequence[str], bits: Sequence[str]) -> Filter:
        named = [resolve(name) for name in models if not is_file(name)]
        files = tuple(name for name in models if is_file(name))
        for name in files:
            load(name)
        return cls(frozenset((each.name, width) for each, width in named), frozenset(map(Bits.parse, bits)), files)

    def keeps(self, name: str | None, bits: Bits | None) -> bool:
        if (self.models or self.files) and not self.models & {(name, bits), (name, None)}:
            return False
        return not self.bits or bits in self.bits


def _models(models: list[Entry], widths: list[Entry] | None, wanted: Filter) -> list[Entry]:
    """The two axes as one, whose values are (model, bits). A model with its own widths appears once."""
    found: dict[str, Entry] = {}
    for model in models:
        if not isinstance(model.value, str) or is_file(model.value):
            loaded = load(model.value) if isinstance(model.value, str | Path) else model.value
            if wanted.keeps(None, None):
                found[f"{len(found)}"] = Entry((loaded, None), model.id, model.marks)
            continue
        built_in, named = resolve(model.value)
        own = named or built_in.fixed_bits
        for width in [Entry(own or DEFAULT_BITS, "")] if own or not widths else widths:
            bits = Bits.parse(width.value)
            if wanted.keeps(built_in.name, bits):
                loaded = load(model.value, bits=str(bits))
                found[loaded.name] = Entry((loaded, str(bits)), loaded.name, model.marks + width.marks)
    return [*found.values(), *(Entry((load(name), None), Path(name).name) for name in wanted.files)]


def expand(mark: pytest.Mark, metafunc: pytest.Metafunc, wanted: Filter) -> tuple[list[str], list[Any]]:
    """The argument names and rows for `parametrize`."""
    given, arguments = mark.args[0], metafunc.fixturenames
    axes = {axis: _entries(axis, values) for axis, values in given.items()}
    for axis in axes.keys() - {*arguments, *(["bits"] if "model" in axes else [])}:
        raise BadInput(f"the axis {axis!r} is not an argument of the test, so it would change nothing")
    if "model" in axes:
        axes["model"] = _models(axes["model"], axes.pop("bits", None), wanted)
    elif "bits" in axes and wanted.bits:
        axes["bits"] = [each for each in axes["bits"] if each.value in map(str, wanted.bits)]
    if (count := math.prod(map(len, axes.values()))) > MAX_CASES:
        raise BadInput(f"the matrix has {count:,} cases, and the limit is {MAX_CASES:,}")
    names = [axis for axis in given if axis in arguments]
    rows = []
    for entries in itertools.product(*axes.values()):
        values = {axis: entry.value for axis, entry in zip(axes, entries, strict=True)}
        if "model" in values:
            values["model"], values["bits"] = values["model"]
        marks = [mark for entry in entries for mark in entry.marks]
        rows.append(pytest.param(*map(values.get, names), id="-".join(entry.id for entry in entries), marks=marks))
    return names, rows
