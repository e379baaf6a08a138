"""The faults that can be planted in a stream graph."""
