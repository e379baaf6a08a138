"""Estimates and measurements under the keys of FINN's reports."""

from collections.abc import Mapping
from typing import Any

from accelcheck.streams.graph import StreamGraph

DEFAULT_CLOCK_NS = 10.0


def estimate_report(graph: StreamGraph) -> dict[str, Any]:
    if graph.slowest is None or graph.cycles is None:
        return {}
    clock_ns = graph.clock_ns or DEFAULT_CLOCK_NS
    latency = graph.latency or sum(unit.cycles or 0 for unit in graph.units)
    return {
        "critical_path_cycles": latency,
        "max_cycles": graph.cycles,
        "max_cycles_node_name": graph.slowest.name,
        "estimated_throughput_fps": 1e9 / (clock_ns * graph.cycles),
        "estimated_latency_ns": latency * clock_ns,
        "layers": {unit.name: {"cycles": unit.cycles, **unit.resources} for unit in graph.units},
    }


def simulation_report(graph: StreamGraph, metrics: Mapping[str, float]) -> dict[str, Any]:
    clock_ns = graph.clock_ns or DEFAULT_CLOCK_NS
    seconds = metrics["total_cycles"] * clock_ns * 1e-9
    report = {
        "N": metrics["frames"],
        "cycles": metrics["total_cycles"],
        "latency_cycles": metrics["latency_cycles"],
        "runtime[ms]": seconds * 1e3,
        "fclk[mhz]": 1e3 / clock_ns,
        "throughput[images/s]": metrics["frames"] / seconds,
    }
    if interval := metrics.get("measured_cycles_per_frame"):
        report |= {"interval_cycles": interval, "stable_throughput[images/s]": 1e9 / (clock_ns * interval)}
    return report
