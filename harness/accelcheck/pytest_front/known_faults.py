"""Expected failures, read from a TOML file."""
