"""Where the time of a full-rate pass went."""

from typing import Any

from accelcheck.results.throughput import interval
from accelcheck.sim.outcome import Outcome
from accelcheck.streams.graph import Unit


def activity(outcome: Outcome) -> dict[str, Any]:
    """The `nodes`, `fifos` and `bottleneck` of a result's details."""
    graph, total, frames = outcome.testbench.graph, outcome.completions[-1], outcome.plan.frames
    nodes = []
    parts = [Unit(name, name) for name in outcome.testbench.nodes if all(name != unit.name for unit in graph.units)]
    for unit in (*graph.units, *parts):
        busy, blocked = (min(cycles, total) for cycles in outcome.activity[unit.name])
        shares = {"busy": busy, "blocked": blocked, "starved": max(0, total - busy - blocked)}
        nodes.append(
            {"name": unit.name, "estimated_cycles": unit.cycles, "measured_cycles": round(busy / frames, 1)}
            | {name: round(cycles / total, 4) for name, cycles in shares.items()}
            | {"resources": dict(unit.resources), "buffer_bits": unit.buffer_bits}
            | ({"peak": outcome.peaks[unit.name]} if outcome.peaks[unit.name] else {})
        )
    fifos = [
        {
            "name": link.fifo,
            "depth": link.depth,
            "peak": outcome.state(link).peak,
            "bits": link.depth * link.stream.bits,
        }
        for link in graph.inner
        if link.depth
    ]
    busiest = max(parts or graph.units, key=lambda unit: outcome.activity[unit.name][0])
    return {"nodes": nodes, "fifos": fifos, "bottleneck": busiest.name}


def tables(details: dict[str, Any]) -> dict[str, list[list[Any]]]:
    shares = ("busy", "starved", "blocked")
    nodes = [
        [node["name"], node["estimated_cycles"], node["measured_cycles"], *(f"{node[share]:.1%}" for share in shares)]
        for node in details["nodes"]
    ]
    found = {f"Nodes (bottleneck: {details['bottleneck']})": [["node", "estimate", "busy cycles", *shares], *nodes]}
    if held := [[node["name"], node["peak"]] for node in details["nodes"] if "peak" in node]:
        found["Beats held"] = [["instance", "peak"], *held]
    if details["fifos"]:
        found["FIFOs"] = [list(details["fifos"][0]), *(list(fifo.values()) for fifo in details["fifos"])]
    return found


def why_slow(outcome: Outcome, details: dict[str, Any]) -> str:
    """The node that is slower than promised, or else the FIFO that holds the others up."""
    graph, measured = outcome.testbench.graph, interval(outcome.completions)
    nodes = {node["name"]: node for node in details["nodes"]}
    busiest = nodes[details["bottleneck"]]
    if measured is None or len(nodes) == 1:
        return ""
    if busiest["measured_cycles"] > 0.95 * measured:
        estimate = f", against its estimate of {busiest['estimated_cycles']:,}" if busiest["estimated_cycles"] else ""
        return (
            f"The bottleneck is {busiest['name']}: busy for {busiest['measured_cycles']:,.0f} cycles a frame{estimate}."
        )
    if not graph.inner:
        return (
            f"No instance is busy all the time, so a FIFO may be too shallow. The busiest is {busiest['name']}, which "
            f"is blocked for {busiest['blocked']:.0%} of the time and starved for {busiest['starved']:.0%}."
        )
    # A link that needs room has a producer that waits on it at some times, and a consumer that waits at others.
    ends = {link: (nodes[link.source.unit], nodes[link.sink.unit]) for link in graph.inner if link.source and link.sink}
    link = max(ends, key=lambda link: min(ends[link][0]["blocked"], ends[link][1]["starved"]) * ends[link][1]["busy"])
    sender, receiver = ends[link]
    return (
        f"No node is busy all the time, so FIFOs are too shallow; most likely {link.fifo}, of depth {link.depth}: "
        f"{sender['name']} is blocked for {sender['blocked']:.0%} of the time, and {receiver['name']} starved for "
        f"{receiver['starved']:.0%}."
    )
