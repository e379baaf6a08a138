"""What the design should compute. Run this file to write the same as a QONNX model, net.onnx."""

from pathlib import Path

import numpy as np
import onnx

_NIBBLES = [int(word, 16) for word in Path(__file__).with_name("weights.mem").read_text().split()]
WEIGHTS = (np.reshape(_NIBBLES, (16, 4)) + 8) % 16 - 8


def net(frames):
    return np.maximum(frames @ WEIGHTS, 0)


if __name__ == "__main__":
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 13, "qonnx.custom_op.general": 1]>
        net (float[1, 16] x) => (float[1, 4] y) <float step = {0.25}, float zero = {0}, float bits = {4}> {
            activations = qonnx.custom_op.general.Quant <signed = 1, narrow = 0> (x, step, zero, bits)
            weights = qonnx.custom_op.general.Quant <signed = 1, narrow = 0> (trained, step, zero, bits)
            sums = MatMul(activations, weights)
            positive = Relu(sums)
            y = Softmax(positive)
        }
    """)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(WEIGHTS / 4), "trained"))
    onnx.save(model, "net.onnx")
