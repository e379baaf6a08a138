"""A model's generated frames, and what golden makes of them inside it."""

import numpy as np

from accelcheck.golden.evaluation import evaluate


def generated(model, count=100, **options):
    return model.stimulus(count, np.random.default_rng(0), **options)


def inner(model, frames, name):
    return evaluate(model.graph, frames, [name])[name].astype(np.float64)
