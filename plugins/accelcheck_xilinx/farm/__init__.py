"""The boards of a lab: farm.toml, leases by file lock or labgrid, and the way to a board over SSH."""
