"""What can go wrong, sorted by who is to blame."""

import difflib
from collections.abc import Iterable


class AccelcheckError(Exception):
    """An error whose message is all that the user needs to see."""

    exit_status = 2


class BadInput(AccelcheckError):
    """A file, option or name that the user gave is wrong."""


class Unsupported(BadInput):
    """The model is valid, but the backend cannot take it."""


class ToolError(AccelcheckError):
    """A tool or board broke. This says nothing about the design."""

    exit_status = 3


class MissingTool(ToolError):
    """A tool is absent or too old. `needed_for` is the `--require` word that makes this a failure, not a skip."""

    def __init__(self, message: str, needed_for: str = "") -> None:
        super().__init__(message)
        self.needed_for = needed_for


class CompilerFailure(AccelcheckError):
    """The compiler under test crashed, hung or wrote something unusable. Fails the `compile` check."""

    exit_status = 1


def unknown(kind: str, name: object, known: Iterable[object]) -> BadInput:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = {str(each).lower(): str(each) for each in known}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    listed = sorted(names.values())
    more = ", ..." if len(listed) > 30 else ""
    return BadInput(f"unknown {kind} {name!r}.{hint} Known: {', '.join(listed[:30]) or 'none'}{more}")


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """The entry of `known` that `name` spells, in any letter case."""
    names = list(known)
    if name in names:
        return name
    matches = [each for each in names if each.lower() == str(name).lower()]
    if len(matches) != 1:
        raise unknown(kind, name, names)
    return matches[0]
