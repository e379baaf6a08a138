"""A user's own RTL: from design.toml and the elaborated design to a stream graph of one unit."""
