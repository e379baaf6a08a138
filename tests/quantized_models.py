"""Small models of ONNX's and onnxruntime's quantized operators, and onnxruntime's results for them."""

import numpy as np
import onnx
import pytest

from accelcheck.models import OnnxModel, Writer, value_info


def node(op, inputs, outputs="y", **attributes):
    """Names are apart by spaces, and "-" leaves an input out."""
    names = ["" if name == "-" else name for name in inputs.split()]
    return onnx.helper.make_node(op, names, outputs.split(), **attributes)


def model(nodes, shape, opset=21, dtype=np.float32, **constants):
    """From the input "x" to the outputs of the last node."""
    weights = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output]
    graph = onnx.helper.make_graph(nodes, "model", [value_info("x", shape, dtype)], outputs, weights)
    opsets = [onnx.helper.make_opsetid("", opset)]
    version = onnx.helper.find_min_ir_version_for(opsets)
    opsets += [onnx.helper.make_opsetid(domain, 1) for domain in {each.domain for each in nodes} - {""}]
    proto = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=max(version, 8))
    made = OnnxModel("quantized", lambda: proto)
    for info in proto.graph.output:
        tensor = made.graph.tensors[info.name]
        info.CopyFrom(value_info(info.name, tensor.shape, tensor.dtype))
    return made


def noise(shape, dtype=np.float32, seed=0):
    """Floats from -2 to 2, or integers of the whole type."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.uniform(-2, 2, shape).astype(dtype)


def frames_for(made, count=8):
    (port,) = made.inputs
    return {port.name: noise((count, *port.frame_shape), port.dtype, seed=1)}


def by_onnxruntime(made, frames):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(made.proto.SerializeToString(), options)
    ((name, array),) = frames.items()
    calls = array.reshape(-1, *made.graph.tensors[name].shape)
    results = zip(*(session.run(None, {name: call}) for call in calls), strict=True)
    return {
        port.name: np.stack(result).reshape(-1, *port.frame_shape)
        for port, result in zip(made.outputs, results, strict=True)
    }


def assert_agrees_with_onnxruntime(made, frames=None):
    """In types and, but for a few borderline values, to the last digits; and by the rules of comparison."""
    frames = frames or frames_for(made)
    expected, got = made.evaluate(frames), by_onnxruntime(made, frames)
    for name, array in expected.items():
        assert array.dtype == got[name].dtype
        assert len(np.unique(array)) > 1
        close = 2e-3 if array.dtype == np.float16 else 1e-5
        assert np.isclose(array, got[name], rtol=close, atol=close, equal_nan=True).mean() > 0.97
    assert not made.compare(frames, expected, got).failed


def dense_layer(weight_bits=4, output_bits=7, domain=True):
    """A QONNX layer of four outputs between two quantizers. A list of bit widths has one for each output."""
    writer = Writer()

    def quant(x, scale, bits):
        return writer.node(
            "Quant", x, *map(writer.constant, (scale, 0, bits)), signed=1, narrow=1, rounding_mode="ROUND"
        )

    x, weights = quant(writer.input("x", (1, 6)), 0.125, 4), quant(writer.constant(noise((6, 4))), 0.25, weight_bits)
    # In the unit of the sums, so that there are no ties, which FINN rounds its own way.
    proto = writer.model({quant(writer.node("MatMul", x, weights), 1 / 32, output_bits): (1, 4)})
    if not domain:
        del proto.opset_import[1:]
        for each in proto.graph.node:
            each.domain = ""
    return OnnxModel("dense", lambda: proto)
