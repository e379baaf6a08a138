"""An operator in plain terms, apart from any file format. Maps are NCHW."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from accelcheck.errors import BadInput, unknown

Shape = tuple[int, ...]
Pair = int | Sequence[int]
Pads = int | Sequence[int] | str

AUTO_PADS = ("valid", "same_upper", "same_lower")
BINARY = ("add", "sub", "mul", "max", "min")
UNARY = ("relu", "sigmoid", "tanh")
_SOURCES = ("constant", "input", "expression")
CHOICES: dict[str, tuple[str, ...]] = {
    "bias": ("none", "bias_add", "add_3d", "add_4d", "add_height", "add_width", "add_scalar"),
    "activation": ("none", "relu", "sigmoid"),
    "dtype": ("float32", "int4", "int8", "int16"),
    "quantizer": ("qonnx", "qdq"),
    "weights_from": _SOURCES,
    "bias_from": _SOURCES,
    "operand_from": _SOURCES,
    "broadcast": ("none", "channel", "width", "scalar"),
    "pool": ("max", "average"),
    "op": BINARY + UNARY,
}
"""The words that each argument of the builders takes."""


class Impossible(BadInput):
    """Each value is a known one, but no operator has them all."""


def pair(name: str, value: Pair) -> tuple[int, int]:
    sizes = (value, value) if isinstance(value, int) else tuple(value)
    if len(sizes) != 2 or not all(isinstance(size, int) and size > 0 for size in sizes):
        raise BadInput(f"{name} is a whole number above 0, or (height, width), not {value!r}")
    return sizes[0], sizes[1]


@dataclass(frozen=True)
class Window:
    """How a convolution or a pool moves over its input. Each pair is (height, width)."""

    size: tuple[int, int]
    kernel: tuple[int, int]
    strides: tuple[int, int]
    dilations: tuple[int, int]
    pads: tuple[int, ...]
    """Top, left, bottom, right; worked out already where `auto_pad` is set."""
    auto_pad: str | None
    ceil_mode: bool

    @classmethod
    def of(cls, size: Pair, kernel: Pair, pads: Pads, stride: Pair, dilation: Pair, ceil_mode: bool = False) -> Self:
        pairs = pair("size", size), pair("kernel", kernel), pair("stride", stride), pair("dilation", dilation)
        if not isinstance(pads, str):
            sides = (pads,) * 4 if isinstance(pads, int) else tuple(pads) * (2 if len(pads) == 2 else 1)
            if len(sides) != 4 or not all(isinstance(side, int) and side >= 0 for side in sides):
                raise BadInput(f"pads is a whole number, (top, left, bottom, right) or a word, not {pads!r}")
            return cls(*pairs, sides, None, ceil_mode)
        if pads not in AUTO_PADS:
            raise unknown("pads", pads, AUTO_PADS)
        totals = [
            0 if pads == "valid" else max(0, (math.ceil(n / s) - 1) * s + (k - 1) * d + 1 - n)
            for n, k, s, d in zip(*pairs, strict=True)
        ]
        less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
        return cls(*pairs, tuple(more + less if pads == "same_lower" else less + more), pads, ceil_mode)

    def starts(self, axis: int) -> range:
        """Where each window begins, counted from the first real element."""
        stride, before = self.strides[axis], self.pads[axis]
        last = self.size[axis] + self.pads[axis + 2] - (self.kernel[axis] - 1) * self.dilations[axis] - 1
        if last < -before:
            return range(0)
        return range(-before, min(last + stride, self.size[axis]) if self.ceil_mode else last + 1, stride)

    @property
    def output_size(self) -> tuple[int, int]:
        return len(self.starts(0)), len(self.starts(1))

    @property
    def traits(self) -> dict[str, int]:
        """The corners in which compilers go wrong, each for the axis that has the most of it."""
        found = []
        for axis, (size, stride) in enumerate(zip(self.size, self.strides, strict=True)):
            starts, reach = self.starts(axis), (self.kernel[axis] - 1) * self.dilations[axis] + 1
            unread = size + self.pads[axis + 2] - starts[-1] - reach
            traits = {
                "ragged": size % stride != 0,
                "lone_window": len(starts) == 1 and unread > 0,
                "dropped_window": self.ceil_mode and unread > 0,
                "overhang": max(0, -unread),
            }
            found.append(traits)
        return {name: max(each[name] for each in found) for name in found[0]}

    @property
    def always_sees_input(self) -> bool:
        return all(
            any(0 <= start + k * self.dilations[axis] < self.size[axis] for k in range(self.kernel[axis]))
            for axis in (0, 1)
            for start in self.starts(axis)
        )


@dataclass(frozen=True)
class Operator:
    """`activation(kind(input, operand) + bias)`."""

    kind: str
    """conv2d, dense, max_pool, average_pool, or an elementwise `op`."""
    input_shape: Shape
    output_shape: Shape
    window: Window | None = None
    groups: int = 1
    count_include_pad: bool = False
    operand_shape: Shape | None = None
    """Of the weights, (filters, channels / groups, height, width) or (outputs, inputs), or of the second operand."""
    operand_from: str = "constant"
    bias: str = "none"
    bias_shape: Shape | None = None
    bias_from: str = "constant"
    activation: str = "none"
    dtype: str = "float32"
    quantizer: str = "qonnx"
    zero_point: int = 0
    """Of the quantized inputs and outputs. Weights are symmetric."""

    @property
    def bits(self) -> int | None:
        return None if self.dtype == "float32" else int(self.dtype.removeprefix("int"))

    @property
    def has_weights(self) -> bool:
        return self.kind in ("conv2d", "dense")
