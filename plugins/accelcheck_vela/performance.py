"""Holds Vela's estimates to themselves and to what the hardware can do, and gives them as metrics and tables."""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import asdict
from typing import Any

from accelcheck import Check
from accelcheck_tflite import work
from accelcheck_tflite.graph import Graph, Operator, short_name
from accelcheck_vela.report import LayerEstimate, Totals
from accelcheck_vela.settings import Settings

_SLOWEST = 10


def _least_weight_bytes(operators: Iterable[Operator]) -> float:
    """Vela compresses weights. This is half of what a Huffman and run-length code needs for them."""
    kernels = {bytes(kernel.data) for each in operators if (kernel := work.weights(each)) and kernel.data}
    coder = zlib.compressobj(wbits=-15, strategy=zlib.Z_RLE)
    return (sum(len(coder.compress(each)) for each in kernels) + len(coder.flush())) / 2 if kernels else 0


def fewest_cycles(operators: Sequence[Operator], totals: Totals, settings: Settings) -> tuple[int, str]:
    """A floor under any schedule of these operators, and what sets it."""
    macs, weight_bytes = sum(map(work.macs, operators)), _least_weight_bytes(operators)
    # U85 does twice its nominal MACs on weights that are 2:4 sparse.
    macs_per_cycle = settings.macs * (2 if "u85" in settings.accelerator else 1)
    bytes_per_second = totals.bytes_per_second[totals.weights_memory]
    bytes_per_cycle = bytes_per_second / totals.clock_hz if bytes_per_second and totals.clock_hz else math.inf
    return max(
        (macs // macs_per_cycle, f"{macs:,} MACs at {macs_per_cycle} a cycle"),
        (int(weight_bytes / bytes_per_cycle), f"{weight_bytes:,.0f} bytes of weights at {bytes_per_cycle:.3g} a cycle"),
    )


def contradictions(totals: Totals, layers: Sequence[LayerEstimate], complete: bool = True) -> Iterator[str]:
    """Layers that are not `complete` may add up to less than the totals."""
    for what, column, total in (
        ("cycles", [each.cycles for each in layers], totals.cycles),
        ("NPU cycles", [each.npu_cycles for each in layers], totals.npu_cycles),
        ("MACs", [each.macs for each in layers], totals.macs),
    ):
        added = math.fsum(column)
        if not math.isclose(added, total, rel_tol=1e-9) and (complete or added > total):
            yield f"the layers add up to {added:,.10g} {what}, and the summary says {total:,.10g}"
    rate = totals.inferences_per_second
    if rate is not None and not math.isclose(rate * totals.cycles, totals.clock_hz, rel_tol=1e-6):
        yield f"{rate:,.6g} inferences a second is not {totals.cycles:,.10g} cycles at {totals.clock_hz / 1e6:g} MHz"


def estimate_check(
    totals: Totals, layers: Sequence[LayerEstimate], graphs: Sequence[Graph], on_npu: Set[Operator], settings: Settings
) -> Check:
    if not on_npu:
        return Check.skipped("throughput", "nothing runs on the NPU, and Vela does not estimate the CPU's share")
    # A further subgraph is a branch or a loop body, which may never run.
    floor, cause = fewest_cycles([each for each in graphs[0].operators if each in on_npu], totals, settings)
    # Of a model with several subgraphs, the default core lists the layers of only the last.
    complete = len(graphs) == 1 or settings.core == "legacy"
    faults = list(contradictions(totals, layers, complete))
    if totals.accelerator.lower().replace("_", "-") != settings.accelerator:
        faults.append(f"the report is for {totals.accelerator}, not for {settings.accelerator}")
    if totals.cycles < floor:
        faults.append(f"{totals.cycles:,.0f} cycles are too few: {cause} take {floor:,}")
    if faults:
        lead = "Vela's estimate cannot be right: "
        findings = [lead + fault for fault in faults]
        return Check("throughput", "failed", "estimated", lead + "; ".join(faults), findings=findings)
    on_cpu = sum(each not in on_npu for graph in graphs for each in graph.operators)
    noun = "operator" if on_cpu == 1 else "operators"
    text = (
        f"Vela estimates {totals.cycles:,.0f} cycles, {totals.inferences_per_second or 0:,.6g} inferences a second at "
        f"{totals.clock_hz / 1e6:g} MHz, leaving out the CPU's share ({on_cpu} {noun}). "
        f"{'The layers add up' if complete else 'It lists the layers of one subgraph only'}, and the floor is {floor:,}"
    )
    return Check.of("throughput", True, "estimated", text)


def metrics(totals: Totals) -> dict[str, float]:
    used, access = totals.used_bytes, totals.access_cycles
    found: dict[str, float] = {
        "estimated_cycles_per_frame": round(totals.cycles),
        "npu_cycles": round(totals.npu_cycles),
        "sram_access_cycles": round(access["sram"]),
        "dram_access_cycles": round(access["dram"]),
        "flash_access_cycles": round(access["on_chip_flash"] + access["off_chip_flash"]),
        "sram_bytes": used["sram"],
        "dram_bytes": used["dram"],
        "flash_bytes": used["on_chip_flash"] + used["off_chip_flash"],
        "macs": totals.macs,
    }
    return found | ({"inferences_per_second": totals.inferences_per_second} if totals.inferences_per_second else {})


def details(totals: Totals, layers: Sequence[LayerEstimate]) -> dict[str, Any]:
    working = [each for each in layers if each.cycles]
    seen: Counter[str] = Counter()
    nodes = []
    for each in working:
        seen[name := short_name(each.name)] += 1
        name += f" #{seen[name]}" if seen[name] > 1 else ""
        nodes.append(
            {"name": name, "estimated_cycles": round(each.cycles), "resources": {"sram_bytes": each.sram_bytes}}
        )
    found = {"totals": asdict(totals), "layers": [asdict(each) for each in layers], "nodes": nodes}
    if not working or not totals.cycles:
        return found
    rows = [
        [
            each.operator,
            f"{each.cycles:,.0f}",
            f"{each.cycles / totals.cycles:.1%}",
            f"{each.macs:,}",
            f"{each.utilisation:.1f}%",
            f"{each.sram_bytes:,}",
            short_name(each.name),
        ]
        for each in sorted(working, key=lambda each: -each.cycles)[:_SLOWEST]
    ]
    header = ["operator", "cycles", "share", "MACs", "utilisation", "SRAM bytes", "name"]
    return found | {"tables": {"Slowest layers (Vela's estimate, without the CPU's share)": [header, *rows]}}
