"""`accelcheck.matrix`: one pytest case for each combination of models, bit widths and any other axis."""

import annotationlib
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from accelcheck.errors import BadInput, unknown
from accelcheck.models.axes import Dims
from accelcheck.models.base import Model
from accelcheck.models.catalog import DEFAULT_BITS, Bits
from accelcheck.plugin import registry
from accelcheck.plugin.loading import is_file, load, load_sharing, resolve
from accelcheck.pytest_front.covering import Constraint, chosen_rows, raised

Rule = Callable[..., bool]
_OPERATOR_BUILDERS = {"conv2d", "pool2d", "dense", "elementwise"}


def matrix(
    builder: Callable[..., Any] | None = None,
    /,
    *,
    strength: int | None = None,
    where: Rule | Sequence[Rule] = (),
    **axes: Iterable[Any],
) -> pytest.MarkDecorator:
    """Parametrize a test over combinations of the axes, each of which is an argument of the test or of `builder`.

    `model` takes built-in names, paths and models, and `bits` the widths of the built-in ones, such as "w2a2". The
    test gets a Model, and need not take `bits`. A value may be a `pytest.param` with marks or an id.
    With a `builder`, such as `conv2d`, the test gets what it builds as `model`.
    With a `strength` of n, the rows are a few that hold every combination of values of any n axes.
    Each rule in `where` takes axes by name, and returns whether a row may have those values.
    """
    listed = {name: [values] if isinstance(values, str | Path) else list(values) for name, values in axes.items()}
    rules = (where,) if callable(where) else tuple(where)
    return pytest.mark.accelcheck_matrix(Matrix(listed, builder, strength, rules))


@dataclass(frozen=True)
class Matrix:
    axes: Mapping[str, list[Any]]
    builder: Callable[..., Any] | None
    strength: int | None
    rules: tuple[Rule, ...]

    @property
    def defaults(self) -> dict[str, Any]:
        """The builder's arguments."""
        parameters = _parameters(self.builder) if self.builder else {}
        return {name: each.default for name, each in parameters.items()}


@dataclass(frozen=True)
class Entry:
    """One value of an axis."""

    value: Any
    id: str
    marks: tuple[Any, ...] = ()


def spelled(value: Any) -> str | None:
    if isinstance(value, tuple | list):
        parts = [spelled(part) for part in value]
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
    text = spelled(Path(value) if axis == "model" and isinstance(value, str) else value)
    # A bare number says nothing about its axis, and an object's repr holds an address that changes between runs.
    speaks = text and not isinstance(value, int | float | tuple | list | None)
    return Entry(value, str(chosen or (text if speaks else f"{axis}={index if text is None else text}")), marks)


def _entries(axis: str, values: Sequence[Any], known: Sequence[Any] | None) -> list[Entry]:
    if not values:
        raise BadInput(f"the axis {axis!r} has no value")
    entries = [_entry(axis, index, value) for index, value in enumerate(values)]
    for entry in entries:
        if known is not None and entry.value not in known:
            raise unknown(axis, entry.value, known)
    return entries


@dataclass(frozen=True)
class Filter:
    """What `--model`, `--bits` and `--dim` ask for."""

    models: frozenset[tuple[str, Bits | None]]
    bits: frozenset[Bits]
    files: tuple[str, ...]
    dims: Dims

    @classmethod
    def parse(cls, models: Sequence[str], bits: Sequence[str], dims: Dims) -> Filter:
        named = [resolve(name) for name in models if not is_file(name)]
        files = tuple(name for name in models if is_file(name))
        for name in files:
            load_sharing(name, dims)
        return cls(
            frozenset((each.name, width) for each, width in named), frozenset(map(Bits.parse, bits)), files, dims
        )

    def keeps(self, name: str | None, bits: Bits | None) -> bool:
        if (self.models or self.files) and not self.models & {(name, bits), (name, None)}:
            return False
        return not self.bits or bits in self.bits


def _models(models: list[Entry], widths: list[Entry] | None, wanted: Filter) -> list[Entry]:
    """The two axes as one, whose values are (model, bits). A model with its own widths appears once."""
    found: dict[str, Entry] = {}
    for model in models:
        if not isinstance(model.value, str) or is_file(model.value):
            is_ours = isinstance(model.value, str | Path | Model)
            loaded = load_sharing(model.value, wanted.dims) if is_ours else model.value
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
    return [
        *found.values(),
        *(Entry((load_sharing(name, wanted.dims), None), Path(name).name) for name in wanted.files),
    ]


def argument_names(mark: pytest.Mark, metafunc: pytest.Metafunc) -> list[str]:
    given: Matrix = mark.args[0]
    return [name for name in [*given.axes, *(["model"] if given.builder else [])] if name in metafunc.fixturenames]


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    # An annotation may name what is imported only under TYPE_CHECKING.
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF).parameters


def _known_values(metafunc: pytest.Metafunc) -> dict[str, Sequence[Any]]:
    # `bias` and `activation` are common names, so they mean the builders' only in a test that calls one.
    if _OPERATOR_BUILDERS.isdisjoint(inspect.unwrap(metafunc.function).__code__.co_names):
        return registry.axes()
    from accelcheck.operators import CHOICES

    return dict(CHOICES) | registry.axes()


def _axes(given: Matrix, metafunc: pytest.Metafunc, wanted: Filter) -> dict[str, list[Entry]]:
    known, defaults = _known_values(metafunc), given.defaults
    axes = {axis: _entries(axis, values, known.get(axis)) for axis, values in given.axes.items()}
    if given.builder and ("model" in axes or "model" not in metafunc.fixturenames):
        raise BadInput("with a builder, `model` is an argument of the test and not an axis")
    if unused := axes.keys() - {*metafunc.fixturenames, *defaults, *(["bits"] if "model" in axes else [])}:
        axis = min(unused)
        if given.builder:
            raise unknown("axis", axis, defaults)
        raise BadInput(f"the axis {axis!r} is not an argument of the test, so it would change nothing")
    if check := getattr(given.builder, "check", None):
        for axis in axes:
            if axis in defaults:
                for entry in axes[axis]:
                    check(axis, entry.value)
    if "model" in axes:
        axes["model"] = _models(axes["model"], axes.pop("bits", None), wanted)
    elif "bits" in axes and wanted.bits:
        axes["bits"] = [each for each in axes["bits"] if each.value in map(str, wanted.bits)]
    return axes


def _values(entries: Mapping[str, Entry]) -> dict[str, Any]:
    values = {axis: entry.value for axis, entry in entries.items()}
    if "model" in values:
        values["model"], values["bits"] = values["model"]
    return values


def _constraint(rule: Rule, axes: Mapping[str, list[Entry]], defaults: Mapping[str, Any]) -> Constraint:
    names = list(_parameters(rule))
    homes = {axis: axis for axis in axes} | ({"bits": "model"} if "model" in axes else {})
    for name in names:
        if name not in homes and name not in defaults:
            raise unknown("axis in `where`", name, [*homes, *defaults])
    scope = tuple(dict.fromkeys(homes[name] for name in names if name in homes))

    def allows(*indices: int) -> bool:
        values = {**defaults, **_values({axis: axes[axis][i] for axis, i in zip(scope, indices, strict=True)})}
        return bool(rule(**{name: values[name] for name in names}))

    return Constraint(scope, allows)


def expand(mark: pytest.Mark, metafunc: pytest.Metafunc, wanted: Filter) -> tuple[list[str], list[Any]]:
    """The argument names and rows for `parametrize`."""
    given: Matrix = mark.args[0]
    names, axes, defaults = argument_names(mark, metafunc), _axes(given, metafunc, wanted), given.defaults
    if not all(axes.values()) or (given.builder and not wanted.keeps(None, None)):
        return names, []
    constraints = [_constraint(rule, axes, defaults) for rule in (*getattr(given.builder, "rules", ()), *given.rules)]
    strength = raised(given.strength, metafunc.config.getoption("accel_strength"))
    chosen = chosen_rows({axis: len(entries) for axis, entries in axes.items()}, strength, constraints)
    if not (wanted.models or wanted.files or wanted.bits):
        for column, (axis, entries) in enumerate(axes.items()):
            if left_out := set(range(len(entries))) - {row[column] for row in chosen}:
                index = min(left_out)
                raise BadInput(f"no valid row has {entries[index].id} on the axis {axis!r}, so it would test nothing")
    rows = []
    for indices in chosen:
        row = {axis: axes[axis][index] for axis, index in zip(axes, indices, strict=True)}
        values, ids = _values(row), [entry.id for entry in row.values()]
        if given.builder:
            values["model"] = given.builder(**{axis: values[axis] for axis in axes if axis in defaults})
            ids = [_builder_id(axis, entry, defaults) for axis, entry in row.items()]
        marks = [mark for entry in row.values() for mark in entry.marks]
        rows.append(pytest.param(*map(values.get, names), id="-".join(filter(None, ids)) or "default", marks=marks))
    return names, rows


def _builder_id(axis: str, entry: Entry, defaults: Mapping[str, Any]) -> str:
    """A builder has many axes, so a row's id names each, and leaves out those at their default."""
    if axis in defaults and (entry.value == defaults[axis]) is True:
        return ""
    return entry.id if "=" in entry.id else f"{axis}={entry.id}"
