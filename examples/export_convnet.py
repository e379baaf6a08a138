"""Exports a small convolutional network from Brevitas, as QONNX and as standard ONNX (QCDQ). It is seeded, not trained.

pip install torch brevitas onnx onnxoptimizer onnxscript qonnx
python examples/export_convnet.py tests/dataflow/data
"""

import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import brevitas.nn as qnn
import onnx
import torch
from brevitas.export import export_onnx_qcdq, export_qonnx
from brevitas.quant import Int32Bias

BITS, SHAPE = 4, (3, 10, 10)


class Network(torch.nn.Module):
    def __init__(self, with_average):
        super().__init__()
        weights = {"weight_bit_width": BITS, "weight_scaling_per_output_channel": True}
        self.stem = torch.nn.Sequential(
            qnn.QuantIdentity(bit_width=8, return_quant_tensor=True),
            qnn.QuantConv2d(3, 8, 3, bias=True, bias_quant=Int32Bias, **weights),
            qnn.QuantReLU(bit_width=BITS),
            torch.nn.MaxPool2d(2),
        )
        self.branch = torch.nn.Sequential(
            qnn.QuantConv2d(8, 8, 3, padding=1, groups=8, bias=False, **weights),
            torch.nn.BatchNorm2d(8),
            qnn.QuantReLU(bit_width=BITS),
            qnn.QuantConv2d(8, 8, 1, bias=True, **weights),
        )
        self.shared_scale = qnn.QuantIdentity(bit_width=BITS)
        self.head = torch.nn.Sequential(
            qnn.QuantReLU(bit_width=BITS, return_quant_tensor=True),
            qnn.TruncAvgPool2d(2, bit_width=BITS) if with_average else torch.nn.MaxPool2d(2),
            torch.nn.Flatten(),
            qnn.QuantLinear(32, 5, bias=True, weight_bit_width=BITS),
        )

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.shared_scale(x) + self.shared_scale(self.branch(x)))


def write(export, path, with_average):
    torch.manual_seed(0)
    model = Network(with_average)
    for _ in range(30):  # In training mode, these passes set the activations' scales.
        model(torch.rand(16, *SHAPE) * 2 - 1)
    export(model.eval(), torch.zeros(1, *SHAPE), export_path=str(path), opset_version=13, dynamo=False)
    exported = onnx.load(path)
    for node in exported.graph.node:
        node.ClearField("doc_string")  # The exporter puts stack traces here.
    onnx.save(exported, path)


if __name__ == "__main__":
    write(export_qonnx, Path(sys.argv[1]) / "brevitas_qonnx.onnx", with_average=True)
    write(export_onnx_qcdq, Path(sys.argv[1]) / "brevitas_qcdq.onnx", with_average=False)
