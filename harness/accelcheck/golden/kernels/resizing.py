"""Resize and Upsample, one axis at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from accelcheck.errors import Unsupported
from accelcheck.golden.kernels.elementwise import refuse_integers
from accelcheck.golden.kernels.sampling import filter_taps
from accelcheck.golden.schemas import setting
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, along

_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Stretch:
    """What happens to one axis."""

    axis: int
    size: int
    resized: int
    scale: Fraction
    region: tuple[float, float]
    doubt: float
    """The share by which the scale may be off the one that was meant."""

    def sources(self, mode: str) -> Array:
        """Where each output lies in the input. Dividing last keeps a whole or half position exact."""
        index, last = np.arange(self.resized, dtype=np.float64), self.size - 1
        if mode in ("align_corners", "tf_crop_and_resize"):
            start, end = self.region
            if self.resized == 1:
                return index if mode == "align_corners" else index + (start + end) * last / 2
            return start * last + index * (end - start) * last / (self.resized - 1)
        if mode == "pytorch_half_pixel" and self.resized == 1:
            return index
        position = (index if mode == "asymmetric" else index + 0.5) * self.scale.denominator / self.scale.numerator
        if mode == "half_pixel_symmetric":
            position += float(self.size - self.resized / self.scale) / 2
        return position if mode in ("asymmetric", "tf_half_pixel_for_nn") else position - 0.5


def _stretches(node: Node, x: Array, roi: Array | None, scales: Array | None, sizes: Array | None) -> list[_Stretch]:
    axes = normalize_axis_tuple(node.attributes.get("axes", range(x.ndim)), x.ndim)
    given = [each for each in (scales, sizes) if each is not None and each.size]
    if len(given) != 1 or given[0].shape != (len(axes),) or not np.all(given[0] > 0):
        raise ValueError(f"it needs either scales or sizes: {len(axes)} of them, all above 0")
    lengths, by_scales = [x.shape[axis] for axis in axes], given[0] is scales
    if by_scales:
        # In float32, as the scales are: 10 elements at a scale of 0.7 make 7, though that 0.7 is a little less.
        single = given[0].astype(np.float32)
        resized = [int(np.float32(length) * scale) for length, scale in zip(lengths, single, strict=True)]
        ratios = [Fraction(scale) for scale in single.tolist()]
    else:
        resized = given[0].tolist()
        ratios = [Fraction(new, old) for new, old in zip(resized, lengths, strict=True)]
        if (policy := node.attributes.get("keep_aspect_ratio_policy", "stretch")) != "stretch":
            ratios = [min(ratios) if policy == "not_larger" else max(ratios)] * len(axes)
            resized = [math.floor(length * ratios[0] + Fraction(1, 2)) for length in lengths]
    regions = [(0.0, 1.0)] * len(axes)
    if setting(node, "coordinate_transformation_mode") == "tf_crop_and_resize":
        if roi is None or roi.size != 2 * len(axes):
            raise ValueError(f"tf_crop_and_resize needs a roi of {2 * len(axes)} numbers")
        regions = [(start, end) for start, end in roi.reshape(2, -1).T.tolist()]
        if by_scales and any(end - start != 1 for start, end in regions):
            raise Unsupported(f"{node}: a crop with scales is not supported, because runtimes differ on its size")
    doubt = 2.0**-23 if by_scales or set(regions) != {(0, 1)} else 2.0**-50
    return [_Stretch(*each, doubt) for each in zip(axes, lengths, resized, ratios, regions, strict=True)]


def _on_ties(position: Array, stretch: _Stretch) -> Array:
    """A position that misses a whole or a half only through the rounding of its scale is taken to be on it."""
    tie = np.rint(2 * position) / 2
    return np.where(np.abs(position - tie) <= stretch.doubt * (np.abs(tie) + 1), tie, position)


def _nearest(node: Node, x: Array, stretch: _Stretch, position: Array) -> Array:
    # Before opset 11, the specification does not say. This is what runtimes do.
    rounding = setting(node, "nearest_mode") or ("ceil" if stretch.scale < 1 else "floor")
    return x.take(_NEAREST[rounding](_on_ties(position, stretch)).astype(np.int64), stretch.axis, mode="clip")


def _interpolated(node: Node, x: Array, stretch: _Stretch, position: Array) -> Array:
    refuse_integers(node, x, "interpolating integers")
    cubic = setting(node, "cubic_coeff_a") if setting(node, "mode") == "cubic" else None
    widening = 1 / min(1.0, float(stretch.scale)) if setting(node, "antialias") and stretch.resized else 1.0
    indices, weights = filter_taps(position, cubic, widening)
    if setting(node, "exclude_outside"):
        weights = np.where((indices >= 0) & (indices < stretch.size), weights, 0)
    weights = (weights / weights.sum(0)).astype(x.dtype)
    y = np.zeros((*x.shape[: stretch.axis], stretch.resized, *x.shape[stretch.axis + 1 :]), x.dtype)
    for index, weight in zip(indices, weights, strict=True):
        y += x.take(index, stretch.axis, mode="clip") * along(weight, stretch.axis, x.ndim)
    return y


def _resized(
    node: Node, x: Array, roi: Array | None = None, scales: Array | None = None, sizes: Array | None = None
) -> Array:
    mode = setting(node, "coordinate_transformation_mode") or "asymmetric"
    resample = _nearest if setting(node, "mode") == "nearest" else _interpolated
    outside = np.zeros((), bool)
    # Axes that shrink go first, so that nothing on the way is larger than both the input and the result.
    for stretch in sorted(_stretches(node, x, roi, scales, sizes), key=lambda each: (each.scale > 1, -each.axis)):
        if stretch.scale == 1 and stretch.region == (0, 1):
            continue
        position = stretch.sources(mode)
        x = resample(node, x, stretch, position)
        if mode == "tf_crop_and_resize":
            position = _on_ties(position, stretch)
            outside = outside | along((position < 0) | (position > stretch.size - 1), stretch.axis, x.ndim)
    return np.where(outside, x.dtype.type(setting(node, "extrapolation_value")), x) if outside.any() else x


def _resize(node: Node, x: Array, *operands: Array | None) -> Array:
    return _resized(node, x, *operands) if node.opset >= 11 else _resized(node, x, None, *operands)


def _upsample(node: Node, x: Array, scales: Array | None = None) -> Array:
    get = node.attributes.get
    if scales is None:
        scales = np.array(get("scales") or [1, 1, get("height_scale"), get("width_scale")], np.float32)
    return _resized(node, x, None, scales)


KERNELS: dict[str, Callable[..., Array]] = {"Resize": _resize, "Upsample": _upsample}
