"""Backends with planted faults, and a model to hide one in."""

import numpy as np
import onnx

from accelcheck import Artifact, Backend, CompilerFailure
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.writer import Writer
from accelcheck.rewrites import model_of


def thirty_nodes():
    """Five residual blocks of six nodes. Only the third has a Relu right after its MaxPool."""
    writer, rng = Writer(), np.random.default_rng(0)
    x = writer.input("input", (1, 6, 12, 12))
    for block in range(5):
        weights, bias = writer.constant(rng.normal(0, 0.2, (6, 6, 3, 3))), writer.constant(rng.normal(0, 0.2, 6))
        y = writer.node("Conv", x, weights, bias, pads=[1] * 4, kernel_shape=[3, 3])
        y = writer.node("Mul", y, writer.constant(rng.uniform(0.5, 1, (6, 1, 1))))
        y = writer.node("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4)
        y = writer.node("Relu" if block == 2 else "Tanh", y)
        x = writer.node("Tanh", writer.node("Sub", x, y))
    return model_of(writer, x)


class Planted(Backend):
    """Evaluates the model, after `plant` has changed it. `plant` gets each node, and the makers of its inputs."""

    name, families = "planted", ("cpu",)

    def __init__(self, plant):
        self.plant = plant

    def compile(self, job):
        proto = onnx.load_from_string(job.model.proto.SerializeToString())
        makers = {name: node.op_type for node in proto.graph.node for name in node.output}
        for node in proto.graph.node:
            self.plant(node, [makers.get(name) for name in node.input])
        return Artifact(execute=OnnxModel("planted", lambda: proto).evaluate)


def fuses_relu_wrongly(node, sources):
    if (node.op_type, sources[0]) == ("Relu", "MaxPool"):
        node.op_type = "Identity"


def crashes(node, sources):
    if node.op_type == "Relu":
        raise CompilerFailure(f"planted raised KeyError: no schedule for '{node.name}' after {len(sources)} tries")
    if node.op_type == "Conv" and sources[0] is None and node.name != "Conv_0":
        raise CompilerFailure("planted was killed by signal 11 (Segmentation fault)")
