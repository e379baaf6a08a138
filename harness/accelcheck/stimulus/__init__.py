"""Frames that go looking for faults, and a measure of what they reached."""
