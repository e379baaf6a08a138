"""The steady rate, held to the estimate."""

from collections.abc import Mapping, Sequence

from accelcheck.errors import BadInput
from accelcheck.results.check import Check, Evidence

DEFAULT_SHARE = 0.9
"""Of the estimated rate, which a design must pass."""


def interval(completions: Sequence[int]) -> float | None:
    """Cycles from one frame to the next, given the cycle in which each was complete. Latency plays no part."""
    return float(completions[-1] - completions[0]) / (len(completions) - 1) if len(completions) > 1 else None


def throughput_check(metrics: Mapping[str, float], at_least: float, evidence: Evidence, why_slow: str = "") -> Check:
    if not 0 < at_least < 10:
        raise BadInput(f"at_least is a share of the estimate, such as 0.9, not {at_least}")
    measured, estimated = metrics.get("measured_cycles_per_frame"), metrics.get("estimated_cycles_per_frame")
    if measured is None:
        latency = f"; the first took {metrics['latency_cycles']:,.0f} cycles" if "latency_cycles" in metrics else ""
        return Check.skipped("throughput", f"a rate needs two frames{latency}")
    if not estimated:
        return Check.skipped("throughput", f"measured {measured:,.1f} cycles a frame, with no estimate to hold it to")
    share = estimated / measured
    text = f"{measured:,.1f} cycles a frame against an estimate of {estimated:,.0f}: {share:.3f} of the estimated rate"
    if share > at_least or share == at_least == 1:
        return Check("throughput", "passed", evidence, text)
    return Check("throughput", "failed", evidence, f"{text}, not above {at_least}. {why_slow}".strip())
