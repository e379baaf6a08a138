"""The `offload` check: which nodes a backend gave to the accelerator, and which fell back to the host."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from accelcheck.errors import choose
from accelcheck.results.check import Check

if TYPE_CHECKING:
    from accelcheck.ir.graph import Graph

_MOST_LISTED = 20


@dataclass(frozen=True)
class Placement:
    node: str
    op: str
    """As the model's format spells it, such as Conv or CONV_2D."""
    offloaded: bool
    reason: str = ""
    """Why it fell back, where the compiler says."""

    def __str__(self) -> str:
        return f"{self.node} ({self.op})" + (f": {self.reason}" if self.reason else "")


def _listed(placements: Sequence[Placement]) -> str:
    more = f"; and {len(placements) - _MOST_LISTED} more" if len(placements) > _MOST_LISTED else ""
    return "; ".join(map(str, placements[:_MOST_LISTED])) + more


def placements_between(graph: Graph, first: Sequence[str], last: Sequence[str]) -> list[Placement]:
    """Of the model's nodes, around hardware that runs from the tensors `first` to `last`."""
    hardware, head = set(graph.between(first, last)), set(graph.between(graph.inputs, first))
    placements = {}
    # One node of the file may be several here, as a Gemm is. It counts as offloaded if any of them is.
    for node in sorted(graph.nodes, key=hardware.__contains__):
        reason = "" if node in hardware else f"it comes {'before' if node in head else 'after'} the hardware"
        placements[node.name] = Placement(node.name, node.proto.op_type, node in hardware, reason)
    return list(placements.values())


def offload_check(placements: Sequence[Placement], device: str = "the accelerator") -> Check:
    """For `Artifact.checks`. It fails when nothing was offloaded."""
    host = [each for each in placements if not each.offloaded]
    message = f"{len(placements) - len(host)} of {len(placements)} nodes run on {device}"
    message += f". On the host: {_listed(host)}" if host else ""
    return Check.of("offload", len(host) < len(placements), "estimated", message)


def offload_details(placements: Sequence[Placement]) -> dict[str, Any]:
    """For `Artifact.details`, where `Build.assert_offloaded` finds the placements."""
    host = [each.node for each in placements if not each.offloaded]
    return {"placement": [asdict(each) for each in placements], "host_nodes": host}


def placement_check(details: Mapping[str, Any], names: Iterable[str], offloaded: bool) -> Check:
    """Whether every node with one of these operator types or names is where it should be. No name means all."""
    if "placement" not in details:
        return Check.skipped("offload", "this backend does not partition the graph")
    placements = [Placement(**each) for each in details["placement"]]
    # A misspelt name would match no node, and so pass.
    known = {name for each in placements for name in (each.op, each.node)}
    wanted = {choose("operator or node", name, known) for name in names}
    meant = [each for each in placements if not wanted or wanted & {each.op, each.node}]
    where, elsewhere = ("the accelerator", "the host") if offloaded else ("the host", "the accelerator")
    if astray := [each for each in meant if each.offloaded != offloaded]:
        return Check.of("offload", False, "estimated", f"expected on {where}, but on {elsewhere}: {_listed(astray)}")
    return Check.of("offload", bool(meant), "estimated", f"on {where}: {_listed(meant) or 'no node'}")
