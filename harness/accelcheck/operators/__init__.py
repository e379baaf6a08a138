"""Builders of one-operator models, for sweeps on any target.

>>> accel.compile(conv2d(kernel=3, stride=2, bias="add_3d", dtype="int8")).run().assert_matches_golden()
"""

from accelcheck.operators.builders import conv2d, dense, elementwise, pool2d
from accelcheck.operators.description import CHOICES, Operator, Window
from accelcheck.operators.model import OperatorModel
from accelcheck.operators.numbers import Constant, Numbers, Quantization

__all__ = [
    "CHOICES",
    "Constant",
    "Numbers",
    "Operator",
    "OperatorModel",
    "Quantization",
    "Window",
    "conv2d",
    "dense",
    "elementwise",
    "pool2d",
]
