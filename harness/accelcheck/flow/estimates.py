"""Checks that need no run: estimates against the target's capacity, and metrics against a user's limits."""

import math
from collections import Counter
from collections.abc import Mapping

from accelcheck.errors import BadInput, choose
from accelcheck.plugin.targets import Target
from accelcheck.results.check import Check, Evidence
from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.memory import fifo_resources


def hardware_estimates(graph: StreamGraph, target: Target | None) -> tuple[dict[str, float], list[Check]]:
    metrics: dict[str, float] = {"fifo_bits": graph.fifo_bits}
    # Also when it is 0, or a baseline would take the metric for lost.
    metrics["buffer_bits"] = sum(unit.buffer_bits for unit in graph.units)
    if graph.cycles:
        metrics["estimated_cycles_per_frame"] = graph.cycles
    if graph.latency:
        metrics["estimated_latency_cycles"] = graph.latency
    if not any(unit.resources for unit in graph.units):
        return metrics, []
    parts = {unit.name: unit.resources for unit in graph.units}
    parts |= {link.fifo: fifo_resources(link) for link in graph.inner}
    totals: Counter[str] = Counter()
    for part in parts.values():
        totals.update(part)
    metrics |= {f"estimated_{kind}": count for kind, count in totals.items()}
    return metrics, [_capacity_check(parts, totals, target)] if target and target.capacity else []


def _capacity_check(parts: Mapping[str, Mapping[str, int]], totals: Mapping[str, int], target: Target) -> Check:
    kinds = [kind for kind in target.capacity if kind in totals]
    text = ", ".join(f"{totals[kind]:,} of {target.capacity[kind]:,} {kind}" for kind in kinds)
    over = [kind for kind in kinds if totals[kind] > target.capacity[kind]]
    for kind in over:
        largest = max(parts, key=lambda name: parts[name].get(kind, 0))
        text += f". Too many {kind} for {target.name}; {largest} takes {parts[largest][kind]:,}"
    return Check.of("resources", not over, "estimated", text)


def limit_checks(metrics: Mapping[str, float], limits: Mapping[str, float]) -> list[Check]:
    checks = []
    for given, limit in limits.items():
        name = choose("metric", given, metrics)
        if not math.isfinite(limit):
            raise BadInput(f"the limit on {name} must be a finite number, not {limit}")
        within = metrics[name] <= limit
        text = f"{name} is {metrics[name]:,.10g}, {'within' if within else 'above'} its limit of {limit:,.10g}"
        evidence: Evidence = "simulated" if name.startswith(("measured", "latency")) else "estimated"
        checks.append(Check.of("throughput" if "cycles" in name else "resources", within, evidence, text))
    return checks
