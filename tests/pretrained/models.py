"""Pretrained networks as ONNX, for the nightly tests. Weights come from Hugging Face, and stay in its cache.

python tests/pretrained/models.py FOLDER
"""

import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from safetensors.numpy import load_file

from accelcheck.models.writer import Writer

IMAGE = (3, 224, 224)


@cache
def _downloaded():
    """All files at once, so that the hub is asked over one connection."""
    files = [("timm/resnet18.a1_in1k", "model.safetensors")]
    files += [("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx") for name in ("model", "model_quantized")]
    return {file: hf_hub_download(repository, file) for repository, file in files}


class _ResNet18(Writer):
    """timm's layers, with each BatchNormalization folded into its convolution, as exporters do."""

    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype
        self.weights = load_file(_downloaded()["model.safetensors"])

    def conv(self, x, name, norm, stride):
        weights = self.weights[f"{name}.weight"].astype(np.float64)
        gain, bias, mean, variance = (
            self.weights[f"{norm}.{part}"].astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        slope, size = gain / np.sqrt(variance + 1e-5), weights.shape[-1]
        folded = weights * slope[:, None, None, None], bias - mean * slope
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.node("Conv", x, *(self.constant(each, self.dtype) for each in folded), **window)

    def block(self, x, name, stride):
        y = self.node("Relu", self.conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", self.node("Add", y, x))

    def whole(self):
        x = self.input("image", ("batch", *IMAGE), self.dtype)
        x = self.node("Relu", self.conv(x, "conv1", "bn1", 2))
        x = self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for layer in (1, 2, 3, 4):
            x = self.block(x, f"layer{layer}.0", 1 if layer == 1 else 2)
            x = self.block(x, f"layer{layer}.1", 1)
        x = self.node("Flatten", self.node("GlobalAveragePool", x))
        dense = (self.constant(self.weights[f"fc.{part}"], self.dtype) for part in ("weight", "bias"))
        self.node("Gemm", x, *dense, transB=1)
        self.nodes[-1].output[0] = "logits"
        return self.model({"logits": ("batch", 1000)}, opset=17, dtype=self.dtype)


def resnet18(dtype=np.float32):
    """timm/resnet18.a1_in1k, with every tensor in `dtype`."""
    return _ResNet18(dtype).whole()


class _Calibration(quantization.CalibrationDataReader):
    """Frames like the generated ones: noise from -1 to 1, and smooth patterns."""

    def __init__(self):
        rng = np.random.default_rng(0)
        rows, columns = np.meshgrid(*(np.linspace(-1, 1, size) for size in IMAGE[1:]), indexing="ij")
        frames = [rng.uniform(-1, 1, IMAGE) for _ in range(8)]
        frames += [np.broadcast_to(each, IMAGE) for each in (-1, 1, rows, columns)]
        for cycles in (1, 2, 4, 8, 16, 32):
            down, across, phase = rng.uniform(-np.pi, np.pi, (3, IMAGE[0], 1, 1))
            frames.append(np.sin(cycles * (down * rows + across * columns) + phase))
        self.feeds = ({"image": frame[None].astype(np.float32)} for frame in frames)

    def get_next(self):
        return next(self.feeds, None)


def quantized_resnet18(form, **options):
    """In int8, by onnxruntime's quantizer, which takes the `options`. `form` is "QDQ" or "QOperator"."""
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(resnet18(), source)
        # onnxruntime advises unsigned activations for the QOperator form.
        activations = quantization.QuantType.QInt8 if form == "QDQ" else quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, path, _Calibration(), quantization.QuantFormat[form], activation_type=activations, **options
        )
        return onnx.load(path)


def minilm(file="model.onnx"):
    """The path of a file of Xenova/all-MiniLM-L6-v2, as downloaded. "model_quantized.onnx" is its 8-bit form."""
    return Path(_downloaded()[f"onnx/{file}"])


MODELS = {
    "resnet_f32": resnet18,
    "resnet_f16": lambda: resnet18(np.float16),
    "resnet_int8": lambda: quantized_resnet18("QDQ"),
    # With weights of 7 bits, no pair of products saturates on an x86 processor that lacks VNNI.
    "resnet_int8_reduced": lambda: quantized_resnet18("QDQ", reduce_range=True),
    "resnet_qop": lambda: quantized_resnet18("QOperator"),
    "minilm": minilm,
    "minilm_quantized": lambda: minilm("model_quantized.onnx"),
}


def write(name, folder):
    """Writes one of `MODELS` into `folder`, and gives its path."""
    model, path = MODELS[name](), Path(folder, f"{name}.onnx")
    if isinstance(model, Path):
        shutil.copyfile(model, path)
    else:
        onnx.save(model, path)
    return path


if __name__ == "__main__":
    for name in MODELS:
        print(write(name, sys.argv[1]))
