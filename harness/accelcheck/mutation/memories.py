"""A flipped bit in any memory file, for designs whose backend does not say what its memories mean."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from accelcheck.mutation.mutant import Mutant, Sites
from accelcheck.streams.graph import StreamGraph

# Comments and addresses are matched first, so that only data is left for the group.
_WORDS = re.compile(r"//[^\n]*|/\*.*?\*/|@\w+|([0-9a-fA-F]+)", re.DOTALL)


def _words(path: Path) -> list[re.Match[str]]:
    return [found for found in _WORDS.finditer(path.read_bytes().decode("latin-1")) if found[1]]


def _flipped(design: StreamGraph, name: str, rng: np.random.Generator) -> Mutant:
    words = _words(design.memories[name])
    word = words[index := int(rng.integers(len(words)))]
    at = int(rng.integers(*word.span()))
    # The low bit of a digit exists in binary files too, and in a word's first digit, whatever the word's width.
    digit, text = f"{int(word.string[at], 16) ^ 1:x}", word.string
    owners = [unit.name for unit in design.units if name.startswith(f"{unit.name}_") or len(design.units) == 1]
    description = f"has a bit flipped in word {index} of {name}"
    return Mutant(max(owners, key=len, default=""), description, lambda: {name: text[:at] + digit + text[at + 1 :]})


def sites(design: StreamGraph) -> Sites:
    return {"weight": [partial(_flipped, design, name) for name, path in design.memories.items() if _words(path)]}
