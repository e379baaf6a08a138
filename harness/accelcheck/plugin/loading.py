"""Finds a model by its name or its file: built in, or offered by a plugin."""

import re
from pathlib import Path
from typing import Any

from accelcheck.datatypes import DataType
from accelcheck.errors import BadInput, choose
from accelcheck.models.axes import Dims
from accelcheck.models.base import Model
from accelcheck.models.catalog import DEFAULT_BITS, Bits, BuiltIn
from accelcheck.models.onnx_model import read_onnx
from accelcheck.plugin import registry
from accelcheck.zoo import BUILT_INS


def built_ins() -> dict[str, BuiltIn]:
    offered = [each for answer in reversed(registry.plugins().hook.accelcheck_models()) for each in answer]
    return {each.name: each for each in (*BUILT_INS, *offered)}


def is_file(name: str | Path) -> bool:
    """Whether a model's name stands for a file. A folder called `tfc` does not hide the built-in model."""
    return isinstance(name, Path) or bool(Path(name).suffix) or "/" in name or Path(name).is_file()


def resolve(name: str) -> tuple[BuiltIn, Bits | None]:
    """The built-in model for `tfc` or `tfc-w2a2`, and the bits that the name carries."""
    suffix = re.fullmatch(r"(.+)[-_](w\d+a\d+)", name, re.IGNORECASE)
    known = built_ins()
    return known[choose("model", suffix[1] if suffix else name, known)], Bits.parse(suffix[2]) if suffix else None


def load(
    model: str | Path,
    *,
    bits: str | None = None,
    input_type: str | None = None,
    dims: Dims | None = None,
    inputs: Any = None,
) -> Model:
    """The model in a file, or a built-in one such as `tfc` or `tfc-w4a4`.

    `input_type` is a QONNX type such as `UINT8`, for an input that has neither a quantizer nor a type annotation.
    Symbolic axes take their sizes from `dims`, such as `{"width": 64}`, then from the frames in `inputs`. Any others
    get small defaults.
    """
    found = _found(model, bits)
    if input_type:
        found = found.with_input_type(DataType.parse(input_type))
    return _checked(found.with_dims(dims or {}).sized_for(inputs))


def load_sharing(model: Model | str | Path, dims: Dims) -> Model:
    """As `load`, for sizes that many models share."""
    if isinstance(model, Model):
        return model.with_shared_dims(dims)
    return _checked(_found(model, None).with_shared_dims(dims))


def _checked(model: Model) -> Model:
    """A user's file is refused now. A built-in model is made on first use."""
    if model.path:
        _ = model.inputs
    return model


def _found(model: str | Path, bits: str | None) -> Model:
    if is_file(model):
        if bits:
            raise BadInput(f"{model} is a file, and has its own bit widths")
        return registry.plugins().hook.accelcheck_load_model(path=Path(model)) or read_onnx(Path(model))
    built_in, named = resolve(str(model))
    asked = {each for each in (named, bits and Bits.parse(bits), built_in.fixed_bits) if each}
    if len(asked) > 1:
        raise BadInput(f"{model} is {named or built_in.fixed_bits}, so it cannot be {bits or named}")
    return built_in.make(asked.pop() if asked else DEFAULT_BITS)
