"""A design's layers, each judged by itself."""
