"""The estimate and simulation reports of a build, as upstream FINN and finn-plus write them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import pydantic

from accelcheck import BadInput, Check
from accelcheck.plugin import in_words, read_json, throughput_check

_Count = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]


class _Estimate(pydantic.BaseModel):
    max_cycles: Annotated[_Count, pydantic.Field(gt=0)]
    max_cycles_node_name: str = ""


class _Upstream(pydantic.BaseModel):
    """Its `stable_throughput` is not read: most releases count the first frame in it, which doubles it at N = 2."""

    N: _Count
    cycles: _Count
    latency_cycles: _Count
    steady_state_frames: _Count = 0
    steady_state_cycles: _Count = 0
    TIMEOUT: _Count = 0
    UNFINISHED_INS: _Count = 0
    UNFINISHED_OUTS: _Count = 0


class _PlusOutput(pydantic.BaseModel):
    """finn-plus writes one of these for each last layer that finished a frame."""

    samples: _Count
    intervals: Annotated[list[_Count], pydantic.Field(min_length=1)]
    latency_cycles: list[_Count] = []


class _FifoSizes(pydantic.BaseModel):
    fifo_sizes: dict[str, _Count] = {}


@dataclass
class Reports:
    metrics: dict[str, float] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)


def _read[T](path: Path, kind: type[T], data: Any = None) -> T:
    try:
        return pydantic.TypeAdapter(kind).validate_python(read_json(path) if data is None else data)
    except pydantic.ValidationError as error:
        raise BadInput(f"{path}: not FINN's report: {in_words(error)}") from None


def read_reports(build: Path) -> Reports:
    folder, found = build / "report", Reports()
    if not (path := folder / "estimate_network_performance.json").is_file():
        raise BadInput(f"{build} is not the output folder of a FINN build with estimates: there is no {path}")
    estimate = _read(path, _Estimate)
    found.metrics["estimated_cycles_per_frame"] = estimate.max_cycles
    if (path := folder / "fifo_sizing.json").is_file() and (sizes := _read(path, _FifoSizes).fifo_sizes):
        found.metrics["fifo_bits"] = sum(sizes.values())
    if not (path := folder / "rtlsim_performance.json").is_file():
        found.checks.append(Check.skipped("throughput", f"the build has no report/{path.name}"))
        return found
    data = read_json(path)
    measured = (
        _plus(_read(path, list[_PlusOutput], data))
        if isinstance(data, list)
        else _upstream(_read(path, _Upstream, data))
    )
    if measured is None:
        found.checks.append(
            Check("liveness", "failed", "simulated", f"by {path.name}, FINN's simulation did not finish")
        )
        return found
    found.metrics |= measured
    slowest = ""
    if estimate.max_cycles_node_name:
        slowest = f"FINN expects {estimate.max_cycles_node_name} to be the slowest."
    check = throughput_check(found.metrics, 0.9, "simulated", slowest)
    found.checks.append(Check(check.name, check.status, check.evidence, f"by {path.name}, {check.message}"))
    return found


def _upstream(report: _Upstream) -> dict[str, float] | None:
    if report.TIMEOUT or report.UNFINISHED_INS or report.UNFINISHED_OUTS:
        return None
    frames = report.steady_state_frames or report.N - 1
    cycles = report.steady_state_cycles or report.cycles - report.latency_cycles
    steady = {"measured_cycles_per_frame": cycles / frames} if frames > 0 and cycles > 0 else {}
    return {"latency_cycles": report.latency_cycles} | steady


def _plus(outputs: list[_PlusOutput]) -> dict[str, float] | None:
    if not outputs:
        return None
    latencies = [cycles for each in outputs for cycles in each.latency_cycles]
    metrics = {"latency_cycles": max(latencies)} if latencies else {}
    # After one frame, its interval is only that frame's latency.
    if all(each.samples > 1 and min(each.intervals) > 0 for each in outputs):
        metrics["measured_cycles_per_frame"] = max(max(each.intervals) for each in outputs)
    return metrics
