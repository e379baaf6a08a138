"""A TFC trained on MNIST digits with Brevitas by examples/train_tfc_mnist.py, with digits that it never saw."""

from pathlib import Path

import numpy as np
import onnx

from accelcheck.ir.frames import Frames
from accelcheck.ir.values import Array
from accelcheck.models.catalog import Bits
from accelcheck.models.onnx_model import OnnxModel

_DATA = Path(__file__).with_name("data")


def digits() -> tuple[Array, Array]:
    """Frames in 0..1, and their labels."""
    with np.load(_DATA / "digits.npz") as stored:
        return stored["images"].astype(np.float32) / 255, stored["labels"]


class _DigitClassifier(OnnxModel):
    def stimulus(self, count: int, rng: np.random.Generator, large: bool = True) -> Frames:
        """Real digits take the place of half the random frames, for as long as they last."""
        ((name, frames),) = super().stimulus(count, rng, large).items()
        images = rng.permutation(digits()[0])[: len(frames[::4])]
        frames[: 4 * len(images) : 4] = images
        return {name: frames}


def tfc_mnist(bits: Bits) -> OnnxModel:
    return _DigitClassifier("tfc-mnist", lambda: onnx.load(_DATA / "tfc_mnist.onnx"))
