"""Shrinks a failing model and its input, for as long as they fail in the same way."""

from accelcheck.reduction.case import Case
from accelcheck.reduction.search import Failure, Reduced, reduce

__all__ = ["Case", "Failure", "Reduced", "reduce"]
