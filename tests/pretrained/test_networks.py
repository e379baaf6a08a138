"""Networks that others trained pass with default settings, and fail with one layer's weights 5% off."""

from functools import cache

import numpy as np
import onnx
import openvino
import pytest
from onnx import numpy_helper

from accelcheck import Artifact, Backend, Bench, Job, load
from accelcheck.models import OnnxModel
from accelcheck.plugin import registry
from pretrained.models import write

NETWORKS = ["minilm", "resnet_f32", "resnet_f16", "resnet_int8"]


@pytest.fixture(scope="module")
def path_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    return cache(lambda name: write(name, folder))


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("name", NETWORKS)
def test_it_passes(path_of, name, backend):
    run = Bench("cpu", backend).compile(path_of(name)).run()
    if (name, backend) == ("resnet_int8", "openvino"):
        # For the fault that the last two tests show.
        run.assert_fails("outputs", match="frames differ")
    else:
        run.assert_passed()


class Substituting(Backend):
    """Compiles the model in `path` in place of the one that it is given."""

    name, families = "substituting", ("cpu",)

    def __init__(self, backend, path, has_taps):
        self.backend, self.path, self.has_taps = registry.find_backend(backend), path, has_taps

    def compile(self, job):
        artifact = self.backend.compile(Job(load(self.path), job.target, job.folder, {}))
        return artifact if self.has_taps else Artifact(execute=artifact.execute)


def with_weights_off(path, place, folder):
    """`place` is the share of the way through the layers. In int8, the weights' scale is changed."""
    proto = onnx.load(path)
    tensors = {tensor.name: tensor for tensor in proto.graph.initializer}
    scales = {node.output[0]: node.input[1] for node in proto.graph.node if node.op_type == "DequantizeLinear"}
    weights = [node.input[1] for node in proto.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    layers = [tensors[name] for name in (scales.get(each, each) for each in weights) if name in tensors]
    tensor = layers[round(place * (len(layers) - 1))]
    values = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array((values * 1.05).astype(values.dtype), tensor.name))
    onnx.save(proto, folder / "faulty.onnx")
    return folder / "faulty.onnx"


@pytest.mark.parametrize(
    ("backend", "place", "has_taps"), [("onnxruntime", 0, False), ("onnxruntime", 0.8, False), ("openvino", 0.5, True)]
)
@pytest.mark.parametrize("name", NETWORKS)
def test_it_fails_with_one_layers_weights_off(path_of, tmp_path, name, backend, place, has_taps):
    if (name, backend) == ("resnet_int8", "openvino"):
        # OpenVINO fails this one with no fault planted.
        backend = "onnxruntime"
    faulty = Substituting(backend, with_weights_off(path_of(name), place, tmp_path), has_taps)
    Bench("cpu", faulty).compile(path_of(name)).run().assert_fails("outputs", match="frames differ|together|one layer")


def test_openvino_does_not_round_a_convolution_that_it_fuses_with_a_residual_add(path_of):
    """Shown with no accelcheck, on the first residual block and an even image."""
    import onnxruntime

    proto = onnx.shape_inference.infer_shapes(onnx.load(path_of("resnet_int8")))
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    makers = {node.output[0]: node for node in proto.graph.node}
    add = next(node for node in proto.graph.node if node.op_type == "Add")
    (quantizer,) = (node for node in proto.graph.node if add.output[0] in node.input)
    unrounded = {name: makers[makers[name].input[0]].input[0] for name in add.input}
    (branch,) = (name for name, source in unrounded.items() if makers[source].op_type == "Conv")
    (skip,) = set(add.input) - {branch}
    part, image = onnx.utils.Extractor(proto).extract_model, np.ones((1, 3, 224, 224), np.float32)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    tapped = part(["image"], [quantizer.output[0], unrounded[branch], skip]).SerializeToString()
    right, sums, skipped = onnxruntime.InferenceSession(tapped, options).run(None, {"image": image})
    core, block = openvino.Core(), part(["image"], [quantizer.output[0]]).SerializeToString()
    got = core.compile_model(core.read_model(block), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(image)[0]

    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    scale, zero = (constants[name] for name in quantizer.input[1:])
    without_rounding = np.clip(np.rint((sums + skipped) / scale) + zero, -128, 127)
    assert np.mean(got != right) > 0.2
    assert np.mean(got != without_rounding) < 0.001


def test_that_is_all_that_is_wrong_with_it(path_of):
    """Its outputs pass for a model that only clips there. Weights of 7 bits saturate on no processor."""
    path = path_of("resnet_int8_reduced")
    proto = onnx.load(path)
    makers = {node.output[0]: node for node in proto.graph.node}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    for add in [node for node in proto.graph.node if node.op_type == "Add"]:
        dequantizer = makers[add.input[0]]
        scale, zero = (constants[name].astype(np.float32).item() for name in dequantizer.input[1:])
        ends = [numpy_helper.from_array(np.float32((end - zero) * scale), f"{add.name}{end}") for end in (-128, 127)]
        proto.graph.initializer.extend(ends)
        operands = [makers[dequantizer.input[0]].input[0], *(end.name for end in ends)]
        dequantizer.CopyFrom(onnx.helper.make_node("Clip", operands, dequantizer.output))
    backend = Substituting("openvino", path, has_taps=False)
    Bench("cpu", backend).compile(OnnxModel("clipping", lambda: proto)).run().assert_passed()
