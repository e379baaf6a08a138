"""Checks the output folder of a FINN build that was made elsewhere."""
