"""From a job to a stream graph."""

import math

from accelcheck import Artifact, BadInput, Job, Unsupported
from accelcheck.ir import Graph
from accelcheck.models import OnnxModel
from accelcheck.streams import DEFAULT_CLOCK_NS
from accelcheck_dataflow.folding import Folding
from accelcheck_dataflow.lowering import Lowering
from accelcheck_dataflow.netlist import Netlist
from accelcheck_dataflow.partition import Partition, partition

# With no target_fps, a design gets about this many multipliers, and is not hurried past this many cycles a frame.
_DEFAULT_MULTIPLIERS, _DEFAULT_LEAST_CYCLES = 256, 1024


def compile_job(job: Job) -> Artifact:
    model = job.model
    if not isinstance(model, OnnxModel):
        raise Unsupported(f"{model.path or model.name}: dataflow compiles ONNX and QONNX models")
    graph, clock_ns, fps = model.graph, job.target.clock_ns or DEFAULT_CLOCK_NS, job.options.get("target_fps")
    if fps is not None and not (isinstance(fps, int | float) and 0 < fps < math.inf):
        raise BadInput(f"target_fps must be a number above 0, not {fps!r}")
    try:
        parts = partition(graph)
        budget = 1e9 / (clock_ns * fps) if fps else _default_budget(graph, parts)
        folding = Folding(job.folding, budget)
        netlist = Netlist(job.folder, folding)
        Lowering(model, netlist).lower(parts)
        folding.refuse_unknown_nodes()
    except BadInput as error:
        raise type(error)(f"{model.path or model.name}: {error}") from None
    design = netlist.graph(clock_ns)
    if fps and (slowest := folding.too_slow(design.units)) and slowest.cycles:
        raise BadInput(
            f"{model.path or model.name}: target_fps {fps:,g} is out of reach: {slowest.name} needs {slowest.cycles:,} "
            f"cycles a frame at best, which is {1e9 / (clock_ns * slowest.cycles):,.0f} fps at {clock_ns:g} ns"
        )
    return Artifact(graph=design)


def _default_budget(graph: Graph, parts: Partition) -> int:
    products = 0
    for node in parts.nodes:
        if node.op in ("MatMul", "Conv") and node.inputs[1] in graph.constants:
            shape = graph.constants[node.inputs[1]].shape
            terms = shape[0] if node.op == "MatMul" else math.prod(shape[1:])
            products += terms * math.prod(graph.tensors[node.outputs[0]].frame_shape)
    return max(_DEFAULT_LEAST_CYCLES, products // _DEFAULT_MULTIPLIERS)
