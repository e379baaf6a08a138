"""Simulates a stream graph: the testbench, the engines that drive it, and what they report."""
