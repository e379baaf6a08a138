"""The `resources` and `timing` checks, from what a synthesis tool counted."""

from collections.abc import Mapping

from accelcheck import BadInput, Build, Check
from accelcheck_xilinx.reports import Timing

_SMALL_SHARE = 0.01
"""An estimate that is short by less than this share of the part misleads nobody."""


def record(build: Build, check: Check) -> Check:
    """Add a tool's check to the build. The estimate's goes, and another tool's stays."""
    kept = [each for each in build.record.checks if (each.name, each.evidence) != (check.name, "estimated")]
    build.record.checks = [*kept, check]
    return check


def measure(build: Build, prefix: str, counts: Mapping[str, float]) -> None:
    build.record.metrics |= {f"{prefix}_{name}": count for name, count in counts.items()}


def margin_of(build: Build, default: float) -> float:
    target = build.bench.target
    margin = target.setting("resource_margin", default) if target else default
    if isinstance(margin, bool) or not isinstance(margin, int | float) or not margin >= 0:
        raise BadInput(f"the target's resource_margin is a share such as 0.5, not {margin!r}")
    return margin


def resources_check(
    tool: str, used: Mapping[str, int], capacity: Mapping[str, int], metrics: Mapping[str, float], margin: float
) -> Check:
    """Fails past the part, or more than `margin` above an `estimated_KIND` in `metrics`. Using less never fails."""
    parts, faults = [], []
    for kind, count in used.items():
        estimate, room = metrics.get(f"estimated_{kind}"), capacity.get(kind)
        parts.append(
            f"{count:,}{'' if room is None else f' of {room:,}'} {kind}"
            + ("" if estimate is None else f" (estimated {estimate:,.0f})")
        )
        if room is not None and count > room:
            faults.append(f"Too many {kind} for the part")
        elif estimate is not None and count - estimate > max(margin * estimate, _SMALL_SHARE * (room or 0)):
            faults.append(f"More than {margin:.0%} above the estimate of {kind}")
    return Check.of("resources", not faults, "synthesized", ". ".join([f"{tool} counts {', '.join(parts)}", *faults]))


def timing_check(tool: str, timing: Timing, clock_ns: float) -> Check:
    if timing.unclocked_pins or not {"setup", "hold"} <= timing.slack.keys():
        unclocked = f"{timing.unclocked_pins:,} pins have no clock" if timing.unclocked_pins else "it has no timed path"
        return Check("timing", "failed", "synthesized", f"{tool} could not time the design: {unclocked}")
    met = min(timing.slack.values()) >= 0 and not timing.failing_endpoints
    slack = ", ".join(f"{kind} {ns:+.3f}" for kind, ns in timing.slack.items())
    text = f"{tool} {'met' if met else 'missed'} {clock_ns:.4g} ns; worst slack in ns: {slack}"
    if not met:
        text += f". {timing.failing_endpoints:,} endpoints fail"
        text += f", the worst {timing.worst_path}" if timing.worst_path else ""
    return Check.of("timing", met, "synthesized", text)
