"""A user's own RTL: from design.toml and the elaborated design to a stream graph of one unit."""

from accelcheck.rtl.ports import input_ports

__all__ = ["input_ports"]
