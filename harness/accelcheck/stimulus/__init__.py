"""Frames that go looking for faults, and a measure of what they reached."""

from accelcheck.stimulus.directed import patterns
from accelcheck.stimulus.inputs import mixed_in
from accelcheck.stimulus.ranges import Box, Ranges

__all__ = ["Box", "Ranges", "mixed_in", "patterns"]
