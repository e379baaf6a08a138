"""Checks that a graph rewrite keeps a model's results, leaves its input alone, and fires only where it may.

>>> model = chain((1, 3, 4, 4), ("Mul", 2.0), ("MaxPool", {"kernel_shape": [2, 2]}))
>>> accel_rewrite(model, MoveMulPastMaxPool()).assert_kept(ops=["MaxPool", "Mul"])
"""

from accelcheck.rewrites.checks import Rewriter, Rewritten
from accelcheck.rewrites.models import chain, model_of
from accelcheck.rewrites.packages import Package, Rewrite

__all__ = ["Package", "Rewrite", "Rewriter", "Rewritten", "chain", "model_of"]
