import os
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from accelcheck.operators import conv2d, pool2d

EXAMPLE = Path(__file__).parents[2] / "examples" / "reference_backend"


@pytest.fixture(scope="module")
def verify(tmp_path_factory):
    """Runs `accelcheck verify` with the example installed, but not into this environment."""
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", source], check=True
    )

    def run(model):
        command = [sys.executable, "-m", "accelcheck", "verify", model, "--target", "cpu", "--backend", "reference"]
        environment = os.environ | {"PYTHONPATH": str(folder / "site")}
        done = subprocess.run([*command, "--frames", "3"], env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return run


def saved(model, folder):
    onnx.save(model.proto, folder / "model.onnx")
    return folder / "model.onnx"


def test_it_is_short():
    assert sum(len(path.read_text().splitlines()) for path in EXAMPLE.glob("*.*")) < 60


def test_a_right_model_passes(verify, tmp_path):
    status, output = verify(saved(conv2d(), tmp_path))
    assert status == 0, output
    assert "compile: reference" in output


def test_the_evaluators_own_fault_is_found(verify, tmp_path):
    status, output = verify(saved(pool2d(size=(9, 10), kernel=3, stride=2, pads="same_lower"), tmp_path))
    assert status == 1, output


def test_a_quantized_model_is_unsupported(verify):
    status, output = verify("tfc")
    assert status == 2
    assert "only standard ONNX operators" in output
