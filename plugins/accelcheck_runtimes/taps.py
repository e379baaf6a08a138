"""A second form of a model, which gives its inner tensors as outputs too."""

import onnx

from accelcheck.golden import STEP_OPS
from accelcheck.ir import Graph
from accelcheck.models import value_info


def with_inner_outputs(proto: onnx.ModelProto, graph: Graph) -> onnx.ModelProto:
    # A tap stops fusion, and so moves borderline values. Up to the last quantizer, only quantizers are tapped.
    last = max((index for index, node in enumerate(graph.nodes) if node.op in STEP_OPS), default=0)
    wanted = [node.outputs[0] for index, node in enumerate(graph.nodes) if index >= last or node.op in STEP_OPS]
    made = {name for node in proto.graph.node for name in node.output} - set(graph.outputs)
    inner = [graph.tensors[name] for name in wanted if name in made and graph.tensors[name].dtype.kind in "fiub"]
    tapped = onnx.ModelProto()
    tapped.CopyFrom(proto)
    tapped.graph.output.extend(value_info(each.name, each.shape, each.dtype) for each in inner)
    return tapped
