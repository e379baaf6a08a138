"""Reads the TOML and JSON files that users write, into validated values."""

import json
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any

import pydantic

from accelcheck.errors import BadInput, unknown


class Schema(pydantic.BaseModel):
    """Base for a table in a user's file. An unknown key is an error that suggests the nearest."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            for key in table:
                if key not in cls.model_fields:
                    raise WrongKey(key, str(unknown("key", key, cls.model_fields)))
        return table


class WrongKey(ValueError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"unable to read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"unable to read {path}: it is not UTF-8 text; save it as UTF-8") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A merge can leave a key twice, and the later would win unseen."""
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} appears twice")
    return table


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path), object_pairs_hook=_once_each)
    except json.JSONDecodeError as error:
        raise BadInput(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise BadInput(f"{path}: not valid JSON: {error}") from None


def read_toml[S: Schema](path: Path, schema: type[S]) -> S:
    try:
        return schema.model_validate(tomllib.loads(read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path}: not valid TOML: {error}") from None
    except pydantic.ValidationError as error:
        raise error_at(path, *_first_problem(error)) from None


def _first_problem(error: pydantic.ValidationError) -> tuple[tuple[str | int, ...], str]:
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    return (*first["loc"], cause.key) if isinstance(cause, WrongKey) else first["loc"], str(cause or first["msg"])


def in_words(error: pydantic.ValidationError) -> str:
    """The first problem, after the keys that lead to it."""
    keys, message = _first_problem(error)
    return ": ".join([*map(str, keys), message])


def error_at(path: Path, keys: tuple[str | int, ...], message: str) -> BadInput:
    """An error about one key of a TOML file, with the line that sets it or the nearest table above it."""
    lines = read_text(path).splitlines()
    line, depth = 0, 0
    # tomllib keeps no positions, so find the shortest head of the file that holds the key.
    for count in range(1, min(len(lines), 2000) + 1):
        try:
            table: Any = tomllib.loads("\n".join(lines[:count]))
        except tomllib.TOMLDecodeError:
            continue
        reached = 0
        while reached < len(keys) and isinstance(table, dict) and keys[reached] in table:
            table = table[keys[reached]]
            reached += 1
        if reached > depth:
            line, depth = count, reached
    place = f"{path}:{line}" if line else str(path)
    return BadInput(f"{place}: {'.'.join(map(str, keys))}: {message}" if keys else f"{place}: {message}")
