"""A pass must have been able to fail. This gives the verdict on outputs that matched."""

from dataclasses import dataclass

import numpy as np

from accelcheck.flow.reference import Reference
from accelcheck.ir.comparison import Comparison, plain_rules
from accelcheck.ir.frames import frame_count
from accelcheck.ir.vacuity import (
    LEAST_FOR_CONSTANT,
    Rules,
    has_distinct,
    passing_dead_device,
    smallest_error_caught,
    varies,
)
from accelcheck.support.tables import counted

_TIES = "Use a backend with taps, or inputs with fewer values on a step."
_VARY = "Give inputs that make them vary."


@dataclass(frozen=True)
class Sharpness:
    """How much a match is worth."""

    vacuous: str = ""
    """Why it is worth nothing."""
    remarks: tuple[str, ...] = ()
    smallest_error: float | None = None


def sharpness(reference: Reference, comparison: Comparison) -> Sharpness:
    rules = comparison.rules or plain_rules(reference.expected, reference.tolerance)
    expected, is_given = rules.expected, reference.tolerance is not None
    varying = [name for name, array in expected.items() if varies(array)]
    if not varying and has_distinct(reference.inputs, LEAST_FOR_CONSTANT):
        same = f"the expected outputs are the same for all {frame_count(expected)} frames"
        return Sharpness(f"{same}, so a dead design would pass too. {_VARY}")
    if dead := passing_dead_device(rules, expected):
        return Sharpness(f"a device that returns {dead} would pass too. {_advice(rules, is_given)}")
    if 2 * comparison.loose_frames > comparison.frames:
        far = f"{comparison.loose_frames} of {comparison.frames} frames are far from golden"
        return Sharpness(f"{far}, and rounding could make them so, but so could a fault. {_TIES}")
    remarks = []
    if not varying and frame_count(expected) > 1:
        remarks.append("all frames have the same answer, so a constant would pass too")
    for name in varying if len(expected) > 1 else ():
        if dead := passing_dead_device(rules, [name]):
            if is_given:
                return Sharpness(f"a device that returns {dead} for {name!r} would pass too. {_advice(rules, True)}")
            remarks.append(f"{name!r} was not checked, as rounding hides all that it holds")
    error = None if is_given else smallest_error_caught(rules)
    if error:
        remarks.append(
            f"an error of {np.format_float_positional(100 * error, 2, fractional=False, trim='-')}% would fail"
        )
    return Sharpness("", tuple(remarks), error)


def _advice(rules: Rules, is_given: bool) -> str:
    if not any(array.astype(np.float64).any() for array in rules.expected.values()):
        return f"The expected outputs of {counted(frame_count(rules.expected), 'frame')} are all zero. {_VARY}"
    if is_given:
        return "Give a smaller atol and rtol, or none."
    return "On these frames, the outputs are lost in rounding or are undefined. Give other inputs."
