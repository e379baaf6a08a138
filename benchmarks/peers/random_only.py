"""A pytest plugin that takes away directed frames, coverage and layers driven alone, to show what they cost."""

from accelcheck.models.base import Model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.stimulus.inputs import random_frames

OnnxModel.stimulus = lambda model, count, rng: random_frames(model.graph, model.inputs, count, rng)
# Layers are driven only where there is coverage to count.
OnnxModel.coverage = Model.coverage
