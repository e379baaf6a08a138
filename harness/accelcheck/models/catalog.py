"""Finds a model: built in, offered by a plugin, or in a file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from accelcheck import registry
from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput, choose, unknown

if TYPE_CHECKING:
    from collections.abc import Callable

    from accelcheck.models.base import Model


@dataclass(frozen=True)
class Bits:
    weights: int
    activations: int

    def __str__(self) -> str:
        return f"w{self.weights}a{self.activations}"

    @classmethod
    def parse(cls, text: object) -> Bits:
        found = re.fullmatch(r"w([1-8])a([1-8])", str(text).lower())
        if not found:
            nearest = str(unknown("bits", text, (f"w{w}a{a}" for w in range(1, 9) for a in range(1, 9))))
            raise BadInput(nearest.partition("Known:")[0] + "Write wXaY: weight and activation bits, each from 1 to 8")
        return cls(int(found[1]), int(found[2]))


@dataclass(frozen=True)
class BuiltIn:
    name: str
    make: Callable[[Bits], Model]
    fixed_bits: Bits | None = None
    """For a model that exists at one width only."""


def _lazy(module: str, function: str) -> Callable[[Bits], Model]:
    return lambda bits: getattr(import_module(f"accelcheck.zoo.{module}"), function)(bits)


DEFAULT_BITS = Bits(2, 2)
_OURS = (
    BuiltIn("tfc", _lazy("perceptrons", "tfc")),
    BuiltIn("sfc", _lazy("perceptrons", "sfc")),
    BuiltIn("lfc", _lazy("perceptrons", "lfc")),
    BuiltIn("cnv", _lazy("convnets", "cnv")),
    BuiltIn("resnet", _lazy("convnets", "resnet")),
    BuiltIn("mobilenet", _lazy("convnets", "mobilenet")),
    BuiltIn("tfc-mnist", _lazy("mnist", "tfc_mnist"), fixed_bits=Bits(2, 2)),
)


def built_ins() -> dict[str, BuiltIn]:
    offered = [each for answer in reversed(registry.plugins().hook.accelcheck_models()) for each in answer]
    return {each.name: each for each in (*_OURS, *offered)}


def is_file(name: str | Path) -> bool:
    """Whether a model's name stands for a file. A folder called `tfc` does not hide the built-in model."""
    return isinstance(name, Path) or bool(Path(name).suffix) or "/" in name or Path(name).is_file()


def resolve(name: str) -> tuple[BuiltIn, Bits | None]:
    """The built-in model for `tfc` or `tfc-w2a2`, and the bits that the name carries."""
    suffix = re.fullmatch(r"(.+)[-_](w\d+a\d+)", name, re.IGNORECASE)
    known = built_ins()
    return known[choose("model", suffix[1] if suffix else name, known)], Bits.parse(suffix[2]) if suffix else None


def load(model: str | Path, *, bits: str | None = None, input_type: str | None = None) -> Model:
    """The model in a file, or a built-in one such as `tfc` or `tfc-w4a4`.

    `input_type` is a QONNX type such as `UINT8`, for an input that has neither a quantizer nor a type annotation.
    """
    if is_file(model):
        if bits:
            raise BadInput(f"{model} is a file, and has its own bit widths")
        from accelcheck.models.onnx_model import read_onnx

        found: Model = registry.plugins().hook.accelcheck_load_model(path=Path(model)) or read_onnx(Path(model))
    else:
        built_in, named = resolve(str(model))
        asked = {each for each in (named, bits and Bits.parse(bits), built_in.fixed_bits) if each}
        if len(asked) > 1:
            raise BadInput(f"{model} is {named or built_in.fixed_bits}, so it cannot be {bits or named}")
        found = built_in.make(asked.pop() if asked else DEFAULT_BITS)
    return found.with_input_type(DataType.parse(input_type)) if input_type else found
