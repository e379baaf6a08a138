"""The pytest side of the farm."""
