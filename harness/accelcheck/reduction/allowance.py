"""How far each output element may be from golden's, for a script that has only numpy to judge with."""

import numpy as np

from accelcheck.golden.spread import Spread
from accelcheck.golden.undefined import undefined_elements
from accelcheck.ir.comparison import Tolerance, beyond, distance
from accelcheck.ir.frames import Frames, frame_count
from accelcheck.ir.graph import Graph
from accelcheck.ir.values import Array, float_info, is_float

_SAMPLES, _MARGIN = 32, 4
_SHARE_OF_FAULT = 0.25


@np.errstate(all="ignore")
def for_rounding(graph: Graph, frames: Frames, expected: Frames, tolerance: Tolerance | None) -> dict[str, Array]:
    """From golden's spread. It is infinite for an element that has no one right value."""
    allowed = {name: np.zeros(array.shape) for name, array in expected.items()}
    names = [name for name, array in expected.items() if array.size]
    samples = Spread(graph, frames, (), names, (), ()).draw(range(frame_count(frames)), _SAMPLES)
    undefined = undefined_elements(graph, frames, names)
    for name in names:
        right = expected[name]
        centre = np.stack([each.centre[name] for each in samples])
        radius = _MARGIN * np.stack([each.farthest[name] for each in samples])
        # Golden's own outputs are rounded too.
        radius += np.nan_to_num(distance(right, centre), nan=np.inf, posinf=np.inf) * np.isfinite(right.astype(float))
        if is_float(right.dtype):
            limits = float_info(right.dtype)
            radius += Tolerance(float(limits.tiny), float(limits.eps)).around(right)
            radius = np.maximum(radius, tolerance.around(right) if tolerance else 0)
        lost = np.stack([np.broadcast_to(each.lost[name], right.shape[1:]) for each in samples])
        allowed[name] = np.where(lost | undefined.get(name, False), np.inf, np.nan_to_num(radius, posinf=np.inf))
    return allowed


def that_shows(got: Frames, expected: Frames, rounding: Frames) -> dict[str, Array] | None:
    """For floats, as far above `rounding` as the fault leaves room for. None if no single element shows the fault."""
    wrong = {
        name: beyond(got[name], right, rounding[name]) & np.isfinite(rounding[name]) for name, right in expected.items()
    }
    if not any(mask.any() for mask in wrong.values()):
        return None
    allowed = dict(rounding)
    for name, right in expected.items():
        if is_float(right.dtype):
            errors = distance(got[name], right)[wrong[name]]
            allowed[name] = np.maximum(rounding[name], _SHARE_OF_FAULT * errors[np.isfinite(errors)].max(initial=0))
    return allowed
