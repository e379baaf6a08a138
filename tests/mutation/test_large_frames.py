"""Some generated frames reach as far as a model's types have room, at little cost."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import accelcheck
from accelcheck.stimulus.magnitudes import large_places
from accelcheck.stimulus.trials import Trials
from generated_frames import generated, inner
from text_models import noise, written


@pytest.mark.parametrize("kind", ["int32", "uint32", "int64", "uint64"])
def test_integers_reach_both_ends_of_their_type(kind):
    frames = generated(written(f"{kind}[1,32] x", "y = Transpose<perm=[0,1]>(x)"))["x"]
    assert (frames.min(), frames.max()) == (np.iinfo(kind).min, np.iinfo(kind).max)


def test_floats_reach_far_but_only_in_their_own_places():
    model = written("float[1,12] x", "m = MatMul(x, w) \n y = Relu(m)", w=noise(12, 4))
    far, near = generated(model)["x"], generated(model, large=False)["x"]
    peaks = np.abs(far[large_places(100)]).max(1)
    assert peaks.max() > 1e8
    assert peaks.min() < 1e-8
    assert np.flatnonzero((far != near).any(1)).tolist() == large_places(100).tolist()
    assert np.abs(near).max() <= 1
    assert not len(large_places(8))


def test_a_narrow_tensor_anywhere_limits_large_and_tiny_frames():
    model = written("float[1,12] x", "m = MatMul(x, w) \n h = Cast<to=10>(m) \n y = Cast<to=1>(h)", w=noise(12, 4))
    peaks = np.abs(inner(model, generated(model), "h")).max(1)[large_places(100)]
    assert 100 < peaks.max() < 65504 / 32
    assert 100 * np.finfo("f2").smallest_normal < peaks.min() < 0.1


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_narrow_floats_are_floats(dtype):
    kind = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()
    frames = generated(written(f"{kind}[1,12] x", "y = Cast<to=1>(x)"))["x"]
    assert frames.dtype == dtype
    assert np.isfinite(frames.astype(float)).all()
    assert len(np.unique(frames.astype(float))) > 50


def test_a_model_that_starts_with_a_quantizer_is_never_tried(monkeypatch):
    monkeypatch.setattr(Trials, "__call__", None)
    model = accelcheck.load("tfc-w2a2")
    np.testing.assert_equal(generated(model, 20), generated(model, 20, large=False))


def test_a_costly_model_is_tried_on_a_handful_of_frames(monkeypatch):
    tried, original = [], Trials.__call__

    def counted(self, frames, with_peaks=False):
        tried.append(len(frames["x"]))
        return original(self, frames, with_peaks)

    monkeypatch.setattr(Trials, "__call__", counted)
    frames = generated(written("float[1,128,100,100] x", "y = Conv(x, w)", w=noise(128, 128, 3, 3)), 20)["x"]
    assert sum(tried) <= 8
    assert frames.max() > 100
